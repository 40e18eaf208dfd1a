"""Dividing a file of any format into parts that workers can load separately, and loading the records of a part."""

from collections.abc import Iterator

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered
from chunker.inputs.files import FileNotes, InputFile, Part
from chunker.inputs.formats import FORMATS
from chunker.inputs.rows import Roles

PART_BYTES = 1 << 20
_LARGEST_PART_BYTES = 16 << 20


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
