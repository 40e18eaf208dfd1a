"""The Arrow files of a unit: its samples, and either its windows or its tokens.

The samples of earlier formats are converted as they are loaded. Manifests and saved Chunkers need no such step: each
format only added fields to them, and those have defaults.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, column_to_numpy, list_array, to_arrow, to_numpy
from chunker.errors import OutputError
from chunker.files.disk import FileFacts, TempFile
from chunker.inputs.blocks import KEPT
from chunker.windows.tokenizing import TokenPool


def write_stream(folder: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> tuple[TempFile, FileFacts]:
    file = TempFile.inside(folder)
    with file.open() as stream, pa.ipc.new_stream(stream, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return file, stream.facts()


def map_file(path: Path) -> pa.Buffer:
    """Map a file into memory. Its bytes stay readable after it is replaced or deleted."""
    with pa.memory_map(bytes(path)) as file:
        return file.read_buffer()


def read_stream(data: pa.Buffer, path: Path) -> pa.Table:
    try:
        return pa.ipc.open_stream(data).read_all()
    except (pa.ArrowInvalid, OSError):
        raise OutputError(f"{path} is corrupt. The next `chunker run` rebuilds it.") from None


def pack_tokens(pool: TokenPool, vocab_size: int, with_offsets: bool) -> pa.RecordBatch:
    """Make one row of each token, in the narrowest types that hold them all."""
    columns = {"id": pool.ids.astype(np.uint16 if vocab_size <= 1 << 16 else np.int32)}
    if with_offsets:
        starts, widths = np.zeros((2, len(pool.ids)), np.int32)  # targets come last, and have no offsets
        starts[: len(pool.offsets)] = pool.offsets[:, 0]
        np.subtract(pool.offsets[:, 1], pool.offsets[:, 0], out=widths[: len(pool.offsets)])
        is_narrow = widths.view(np.uint32).max(initial=0) < 1 << 8  # unsigned, so a negative width is wide
        columns |= {"start": starts, "width": widths.astype(np.uint8) if is_narrow else widths}
    return pa.RecordBatch.from_pydict({name: to_arrow(values) for name, values in columns.items()})


@dataclass(frozen=True)
class _PackedOffsets:
    """Starts and widths that are indexed like an array of (start, end) pairs."""

    starts: Array
    widths: Array

    def __getitem__(self, tokens: slice | Array) -> Array:
        pairs = np.repeat(self.starts[tokens, None], 2, axis=1)
        pairs[:, 1] += self.widths[tokens]
        return pairs


def unpack_tokens(table: pa.Table) -> TokenPool:
    columns = {name: to_numpy(table[name].chunk(0)) for name in table.column_names}
    offsets = _PackedOffsets(columns["start"], columns["width"]) if "start" in columns else None
    return TokenPool(columns["id"], offsets)


def from_format_1(old: pa.RecordBatch, windows: pa.Table, kept: list[str]) -> pa.RecordBatch:
    """Convert samples to format 2. Format 1 has kept columns only on its windows, so a sample without any has nulls."""
    index = to_numpy(old["sample_index"])
    owners = column_to_numpy(windows["sample_index"])
    first_window = to_arrow(np.searchsorted(owners, index), np.isin(index, owners))
    return pa.RecordBatch.from_pydict(
        {
            **{name: old[name] for name in ("example_id", "line", "question", "context", "answers", "rejected")},
            "sample_offset": to_arrow(index - index[0]),
            "file_offset": to_arrow(np.zeros(len(old), np.int32)),
            "document_id": pa.nulls(len(old), pa.string()),
            "aliases": list_array(np.zeros(len(old), int), pa.nulls(0, pa.string())),
            **{KEPT + name: windows[name].take(first_window).combine_chunks() for name in kept},
        }
    )


def from_format_2(old: pa.RecordBatch) -> pa.RecordBatch:
    """Add the flags of later formats, which are all false."""
    columns = dict(zip(old.schema.names, old.columns, strict=True))
    answers = old["answers"].values
    fields = {field.name: answers.field(field.name) for field in answers.type}
    fields |= dict.fromkeys(("again", "cuts_word", "target_unknown"), to_arrow(np.zeros(len(answers), bool)))
    per_row = np.diff(to_numpy(old["answers"].offsets))
    columns["answers"] = list_array(per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))
    columns["only_aliases"] = to_arrow(np.zeros(len(old), bool))
    return pa.RecordBatch.from_pydict(columns, metadata=old.schema.metadata)
