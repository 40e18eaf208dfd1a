"""Any input as parts that can be read apart from each other, and any part as records."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered
from chunker.inputs.files import MAX_ROW_BYTES, FileNotes, InputFile
from chunker.inputs.formats import columnar, delimited, json_files, plain_text, python_rows
from chunker.inputs.formats.python_rows import PythonRows
from chunker.inputs.rows import Roles

PART_BYTES = 1 << 20
_LARGEST_PART_BYTES = 16 << 20


@dataclass(frozen=True)
class Part:
    """A whole file, some of the bytes of plain JSONL, or some of the row groups of Parquet."""

    input: int  # the file's position among the inputs
    file: InputFile
    size: int
    first: int = 1  # the number of its first line or row
    span: range | None = None


def parts_of(number: int, file: InputFile, settings: Input) -> Iterator[Part]:
    wanted = min(max(file.size // 32, PART_BYTES), _LARGEST_PART_BYTES)
    with file.named_errors():
        if file.format == "parquet":
            yield from (Part(number, file, *each) for each in columnar.row_group_runs(file, wanted))
        elif file.size > wanted and json_files.has_plain_lines(file, settings):
            yield from (Part(number, file, *each) for each in _line_runs(file, wanted))
        else:
            yield Part(number, file, file.size)


def _line_runs(file: InputFile, size: int) -> Iterator[tuple[int, int, range]]:
    """The size, first line and bytes of each run of whole lines."""
    start, line = 0, 1
    with file.open() as stream:
        while chunk := stream.read(size):
            stream.readline(MAX_ROW_BYTES + 1)
            yield stream.tell() - start, line, range(start, stream.tell())
            start, line = stream.tell(), line + 1 + int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


def read_records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    """Without roles, records have all their columns. With them, they have at least those that are wanted."""
    file, partitions = part.file, part.file.partitions
    records = _records(part, settings, roles, notes)
    if file.format == "python":  # its errors are the caller's own
        yield from records
        return
    with file.named_errors():
        if partitions:
            records = ((n, partitions | record if isinstance(record, dict) else record) for n, record in records)
        yield from records


def declared_schema(part: Part) -> pa.Schema | None:
    """The columns and their types, if the format states them."""
    if isinstance(part.file, PythonRows):
        return python_rows.schema_of(part.file.data)
    with part.file.named_errors():
        return columnar.schema_of(part.file) if part.file.format in ("parquet", "arrow") else None


def _records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    file, wanted = part.file, roles.wanted if roles else None
    if isinstance(file, PythonRows):
        return python_rows.records(file.data, wanted, settings)
    if file.format == "parquet":
        return columnar.parquet_records(file, part.span, part.first, wanted, roles.text if roles else None)
    if file.format == "arrow":
        return columnar.arrow_records(file, wanted)
    if file.format in ("csv", "tsv"):
        return delimited.records(file, roles, settings, notes)
    if file.format == "text":
        read = plain_text.document if file.holds_documents else plain_text.questions
        return read(file, settings, notes)
    return json_files.records(file, part.span, part.first, settings)
