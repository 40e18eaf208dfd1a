"""The input formats, and parsing a file of any of them in parts. Each has a module here and an entry in `FORMATS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered
from chunker.inputs.files import FileNotes, InputFile, Part
from chunker.inputs.formats import columnar, delimited, html, json_files, pdf, plain_text, python_rows, word
from chunker.inputs.rows import Roles

PART_BYTES = 1 << 20
_LARGEST_PART_BYTES = 16 << 20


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
    # For a file that is one document: return its text, or raise BadDocumentError.
    document: Callable[[InputFile, Input, FileNotes], str] | None = None
    # For a document that must be converted: the module that does it, from the extra `documents`.
    library: str | None = None


FORMATS = {
    "jsonl": Format([".jsonl", ".jsonlines", ".ndjson"], json_files.records, json_files.parts),
    "json": Format([".json"], json_files.records, json_files.parts),
    "csv": Format([".csv"], delimited.records),
    "tsv": Format([".tsv"], delimited.records),
    "parquet": Format([".parquet", ".pq"], columnar.parquet_records, columnar.parquet_parts, columnar.parquet_schema),
    "arrow": Format([".arrow", ".feather"], columnar.arrow_records, schema=columnar.arrow_schema),
    "python": Format([], python_rows.records, schema=python_rows.schema),
    "text": Format([".txt", ".md"], plain_text.questions, document=plain_text.document),
    "pdf": Format([".pdf"], document=pdf.document, library="pypdfium2"),
    "docx": Format([".docx"], document=word.document, library="lxml"),
    "html": Format([".html", ".htm"], document=html.document, library="lxml"),
}


def parts_of(number: int, file: InputFile, settings: Input) -> Iterator[Part]:
    whole = Part(number, file, file.size)
    part_bytes = min(max(whole.size // 32, PART_BYTES), _LARGEST_PART_BYTES)
    divide = FORMATS[file.format].parts
    with file.named_errors():
        yield from divide(whole, settings, part_bytes) if divide else [whole]


def parse_records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    """Yield a part's records, with all their columns or, given roles, at least with those that the roles want."""
    partitions = part.file.partitions
    with part.file.named_errors():
        records = _records(part, settings, roles, notes)
        if partitions:
            records = ((n, partitions | record if isinstance(record, dict) else record) for n, record in records)
        yield from records


def _records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    file = part.file
    format = FORMATS[file.format]
    if file.is_document:
        assert settings.documents
        assert format.document
        columns = settings.documents.columns
        record = {columns.id: file.document_id, columns.text: format.document(file, settings, notes)}
        return iter([(1, record)])
    assert format.records
    return format.records(part, settings, roles, notes)


def declared_schema(file: InputFile) -> pa.Schema | None:
    """Return the columns and their types, if the file states them."""
    schema_of = FORMATS[file.format].schema
    with file.named_errors():
        return schema_of(file) if schema_of else None
