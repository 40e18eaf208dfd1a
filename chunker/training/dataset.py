"""Windows as a `datasets.Dataset`. That library is slow to import, so it is imported here alone, and late."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa

from chunker import digests
from chunker.store.folder import shard_name
from chunker.store.output import Output
from chunker.store.shards import map_file
from chunker.training.selection import Selection


def stored_dataset(output: Output) -> Any:
    """Map the shards as `load_from_disk` would, but that takes a path with `::` in it for a chain of URLs."""
    from datasets import Dataset, table

    files = [shard_name(unit.key, "windows") for unit in output.manifest.units]
    output.contents(files)  # checks them, which `datasets` does not
    paths = [output.folder.absolute() / name for name in files]
    shards = table.concat_tables([table.MemoryMappedTable.from_file(str(path)) for path in paths])
    return Dataset(shards, fingerprint=output.manifest.fingerprint)


def assembled_dataset(selection: Selection) -> Any:
    """Map the windows from a temporary file without a name, which takes disk space while the Dataset lives."""
    from datasets import Dataset, table

    output = selection.output
    source = selection.source
    is_whole = selection.is_whole and not selection.overrides
    if output and output.manifest.layout == "windows" and is_whole and not output.missing_or_truncated():
        return stored_dataset(output)
    with tempfile.NamedTemporaryFile(prefix="chunker-") as file:
        with pa.ipc.new_stream(file.file, source.schema) as writer:
            for batch in source.record_batches(selection.rows):
                writer.write_batch(batch)
        file.flush()
        windows = pa.ipc.open_stream(map_file(Path(file.name))).read_all()
    rows = digests.of_bytes(selection.rows.astype(int).tobytes())
    fingerprint = output and digests.of_values(output.manifest.fingerprint, source.config.model_dump_json(), rows)
    return Dataset(table.InMemoryTable(windows), fingerprint=fingerprint)
