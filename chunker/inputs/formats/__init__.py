"""The input formats. Each has a module here and an entry in `FORMATS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered
from chunker.inputs.files import FileNotes, InputFile, Part
from chunker.inputs.formats import columnar, delimited, json_files, plain_text, python_rows
from chunker.inputs.rows import Roles


@dataclass(frozen=True)
class Format:
    """The functions that load one kind of file. They report a damaged file by raising OSError with the reason."""

    endings: list[str]
    # For a table: yield the records of a part. Given roles, it may leave out the columns that they do not want.
    records: Callable[[Part, Input, Roles | None, FileNotes], Iterator[Numbered]] | None = None
    # For a table that workers can share: divide the whole file into parts of about so many bytes.
    parts: Callable[[Part, Input, int], Iterator[Part]] | None = None
    # For a table that states the types of its columns.
    schema: Callable[[InputFile], pa.Schema | None] | None = None
    # For a file that is one document: return its text.
    document: Callable[[InputFile, Input, FileNotes], str] | None = None


FORMATS = {
    "jsonl": Format([".jsonl", ".jsonlines", ".ndjson"], json_files.records, json_files.parts),
    "json": Format([".json"], json_files.records, json_files.parts),
    "csv": Format([".csv"], delimited.records),
    "tsv": Format([".tsv"], delimited.records),
    "parquet": Format([".parquet", ".pq"], columnar.parquet_records, columnar.parquet_parts, columnar.parquet_schema),
    "arrow": Format([".arrow", ".feather"], columnar.arrow_records, schema=columnar.arrow_schema),
    "python": Format([], python_rows.records, schema=python_rows.schema),
    "text": Format([".txt", ".md"], plain_text.questions, document=plain_text.document),
}
