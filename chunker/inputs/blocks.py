"""Any input file as a series of blocks: runs of rows that can be stored as bytes and read without the rest."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar

import pyarrow as pa
from pydantic_core import PydanticSerializationError, from_json, to_json

from chunker import digests
from chunker.config.schema import Input
from chunker.inputs import columnar, delimited, json_files
from chunker.inputs.fields import Numbered, row_columns, wanted_columns
from chunker.inputs.files import MAX_ROW_BYTES, InputFile

T = TypeVar("T")

_SMALLEST, _LARGEST = 1 << 20, 16 << 20
_FEWEST_ITEMS = 8


@dataclass(frozen=True)
class Block:
    """Describes a payload of bytes, which travels beside it."""

    kind: Literal["lines", "records", "table"]  # JSONL as it lay; a number and a JSON value a line; an Arrow stream
    counted_in: Literal["line", "row"]
    first: int  # the number of its first line or row
    rows: int
    size: int
    digest: str
    offset: int | None = None  # where the payload lies in the input file, if it does


def read_blocks(file: InputFile, settings: Input) -> Iterator[tuple[Block, bytes]]:
    with file.named_errors():
        if file.format in ("parquet", "arrow"):
            yield from _table_blocks(columnar.batches(file, wanted_columns(settings)))
        elif file.format in ("csv", "tsv"):
            yield from _record_blocks(file, delimited.records(file, wanted_columns(settings)), "line")
        elif (layout := json_files.layout_of(file, settings.columns)) == "document":
            yield from _record_blocks(file, json_files.document_records(file, settings.columns), "row")
        elif layout == "nested lines":
            yield from _record_blocks(file, json_files.nested_line_records(file, settings.columns), "line")
        else:
            yield from _line_blocks(file)


def read_records(file: InputFile, block: Block, payload: bytes, settings: Input) -> Iterator[Numbered]:
    with file.named_errors():
        if block.kind == "table":
            table = read_table(payload)
            names = [name for name in row_columns(settings.columns) if name in table.column_names]
            yield from enumerate(table.select(names).to_pylist() or [{}] * len(table), block.first)
            return
        for number, line in enumerate(_lines(payload), block.first):
            if block.kind == "records":
                label, _, value = line.partition(b" ")
                yield int(label), from_json(value) if value.startswith(b'"') else json_files.parse_line(file, 0, value)
            elif not json_files.is_blank(line):
                yield number, json_files.parse_line(file, number, line)


def read_table(payload: bytes) -> pa.Table:
    return pa.ipc.open_stream(payload).read_all()


def _lines(payload: bytes) -> Iterator[bytes]:
    """Several times as fast as `split` on long lines."""
    start = 0
    while start < len(payload):
        end = payload.find(b"\n", start)
        end = len(payload) if end < 0 else end
        yield payload[start:end]
        start = end + 1


def _groups(items: Iterable[T], weigh: Callable[[T], int]) -> Iterator[list[T]]:
    """Groups start small, so that a small file uses every core, and grow, so that a large one has few shards.

    A cut depends only on what lies before it, so appending rows changes the last group alone.
    """
    group: list[T] = []
    weight = before = 0
    target = _SMALLEST
    for item in items:
        group.append(item)
        weight += weigh(item)
        if weight >= target and (len(group) >= _FEWEST_ITEMS or weight >= _LARGEST):
            yield group
            group, weight, before = [], 0, before + weight
            target = min(max(before // 32, _SMALLEST), _LARGEST)
    if group:
        yield group


def _line_blocks(file: InputFile) -> Iterator[tuple[Block, bytes]]:
    first, offset = 1, 0
    for lines in _groups(json_files.read_lines(file), len):
        payload, rows = b"".join(lines), len(lines) - sum(map(json_files.is_blank, lines))
        if rows:
            place = None if file.compression else offset
            yield Block("lines", "line", first, rows, len(payload), digests.of_bytes(payload), place), payload
        first, offset = first + len(lines), offset + len(payload)


def _record_blocks(
    file: InputFile, records: Iterable[Numbered], counted_in: Literal["line", "row"]
) -> Iterator[tuple[Block, bytes]]:
    def as_line(numbered: Numbered) -> bytes:
        number, record = numbered
        try:
            value = to_json(record)
        except (PydanticSerializationError, ValueError) as error:
            value = to_json(json_files.json_problem(str(error)))
        if len(value) > MAX_ROW_BYTES:
            raise file.too_long(f"{counted_in} {number}")
        return b"%d %b\n" % (number, value)

    for lines in _groups(map(as_line, records), len):
        payload, first = b"".join(lines), int(lines[0].partition(b" ")[0])
        yield Block("records", counted_in, first, len(lines), len(payload), digests.of_bytes(payload)), payload


def _table_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Block, bytes]]:
    first = 1
    for group in _groups(batches, lambda batch: batch.nbytes):
        table, sink = pa.Table.from_batches(group).combine_chunks(), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        payload = sink.getvalue().to_pybytes()
        yield Block("table", "row", first, len(table), len(payload), digests.of_bytes(payload)), payload
        first += len(table)
