"""Files with one passage a row: JSON lines or Parquet."""

from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from chunker.answers.answer import plain_json
from chunker.arrays import Array
from chunker.inputs.columns_kept import names_beside
from chunker.readers.executor import Passes
from chunker.store.destination import Destination
from chunker.windows.passages import Passage, passages_of
from chunker.windows.source import WindowSource

_SCHEMA = pa.schema(
    {
        "window_id": pa.string(),
        "sample_index": pa.int64(),
        "window_index": pa.int32(),
        "example_id": pa.string(),
        "document_id": pa.string(),
        "question": pa.string(),
        "text": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "answers": pa.list_(pa.struct({"text": pa.string(), "start": pa.int64(), "end": pa.int64()})),
        "messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string()})),
    }
)
_COLUMNS = _SCHEMA.names
# A row may come back as a reply, where these would mean something else.
_OF_REPLIES = ("score", "error", "cut_off", "custom_id")


def write_passages(source: WindowSource, rows: Array, destination: Destination, passes: Passes) -> None:
    from pyarrow import parquet

    with destination.open() as file:
        if destination.path.suffix.lower() == ".parquet":
            # Passages seldom repeat, so looking for those that do would only take time.
            with parquet.ParquetWriter(file, _table(source, rows[:0]).schema, use_dictionary=False) as writer:
                for table in passes.over_rows("writing", partial(_table, source), source, rows):
                    writer.write_table(table)
        else:
            for lines in passes.over_rows("writing", partial(_lines, source), source, rows):
                file.write(lines)


def _kept_names(source: WindowSource) -> list[str]:
    return names_beside((*_COLUMNS, *_OF_REPLIES), source.kept_schema.names)


def _row(passage: Passage) -> dict[str, Any]:
    row = {name: getattr(passage, name) for name in _COLUMNS}
    row["answers"] = [each._asdict() for each in passage.answers]
    return row


def _lines(source: WindowSource, rows: Array) -> bytes:
    names, lines = _kept_names(source), []
    for _, of_sample in groupby(passages_of(source, rows), lambda each: each.sample_index):
        passages = list(of_sample)
        kept = dict(zip(names, plain_json(passages[0].kept).values(), strict=True))
        lines += [to_json(_row(each) | kept) + b"\n" for each in passages]
    return b"".join(lines)


def _table(source: WindowSource, rows: Array) -> pa.Table:
    table = pa.Table.from_pylist(list(map(_row, passages_of(source, rows))), _SCHEMA)
    indices = source.numbers("sample_index", rows)
    for name, own_name in zip(_kept_names(source), source.kept_schema.names, strict=True):
        table = table.append_column(name, source.of_samples(own_name, indices))
    return table
