"""The input formats, and parsing a file of any of them in parts. Each has a module here and an entry in `FORMATS`."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import PurePath

import pyarrow as pa

from chunker.config.schema import Input
from chunker.inputs.fields import Numbered
from chunker.inputs.files import (
    MAX_ROW_BYTES,
    TEXT_TOO_LONG,
    BadDocumentError,
    FileNotes,
    InputFile,
    Part,
    unclear_encoding,
    uncompressed_name,
)
from chunker.inputs.formats import columnar, delimited, json_files, plain_text, python_rows
from chunker.inputs.pages import pages_of, pages_without_text
from chunker.inputs.rows import Roles

UNSUPPORTED = "unsupported"  # the format of files that are surely documents, but cannot be read
_UNSUPPORTED_ENDINGS = (
    ".doc .docm .rtf .odt .pages .wpd .wps .ppt .pptx .odp .msg .eml .mht .mhtml .xhtml .epub .xps .djvu .tif .tiff"
)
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


def _converter(module: str) -> Callable[[InputFile, Input, FileNotes], str]:
    """Import a converter when it is first needed, so that runs on other files start sooner."""
    return lambda *arguments: import_module(f"{__name__}.{module}").document(*arguments)


def _ending(file: InputFile) -> str:
    return uncompressed_name(PurePath(file.name)).suffix.lower()


def _refuse(file: InputFile, *_: object) -> str:
    is_scan = _ending(file).startswith(".tif")
    remedy = "Make a PDF with text of it by OCR, such as with ocrmypdf" if is_scan else "Save it as .docx or .pdf"
    raise BadDocumentError(f"chunker reads no {_ending(file)} files. {remedy}")


FORMATS = {
    "jsonl": Format([".jsonl", ".jsonlines", ".ndjson"], json_files.records, json_files.parts),
    "json": Format([".json"], json_files.records, json_files.parts),
    "csv": Format([".csv"], delimited.records),
    "tsv": Format([".tsv"], delimited.records),
    "parquet": Format([".parquet", ".pq"], columnar.parquet_records, columnar.parquet_parts, columnar.parquet_schema),
    "arrow": Format([".arrow", ".feather"], columnar.arrow_records, schema=columnar.arrow_schema),
    "python": Format([], python_rows.records, schema=python_rows.schema),
    "text": Format([".txt", ".md"], plain_text.questions, document=plain_text.document),
    "pdf": Format([".pdf"], document=_converter("pdf"), library="pypdfium2"),
    "docx": Format([".docx"], document=_converter("word"), library="lxml"),
    "html": Format([".html", ".htm"], document=_converter("html"), library="lxml"),
    UNSUPPORTED: Format(_UNSUPPORTED_ENDINGS.split(), document=_refuse),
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
        columns = settings.documents.columns
        record = {columns.id: file.document_id, columns.text: _text_or_nothing(file, settings, notes)}
        return iter([(1, record)])
    assert format.records
    return format.records(part, settings, roles, notes)


def _text_or_nothing(file: InputFile, settings: Input, notes: FileNotes) -> str:
    """Return a document's text. If it is a bad one, note the problem."""
    text = ""
    if file.notes:
        vars(notes).update(vars(file.notes))
        text = file.converted.read_bytes().decode() if file.converted else ""
    else:
        try:
            text = document_text(file, settings, notes)
        except BadDocumentError as error:
            notes.problem = str(error)
    notes.pages = len(pages_of(text))
    notes.pages_without_text = pages_without_text(text)
    return text


def document_text(file: InputFile, settings: Input, notes: FileNotes) -> str:
    """Read or convert a file that is one document, or raise BadDocumentError."""
    read = FORMATS[file.format].document
    assert read
    try:
        text = read(file, settings, notes)
    except PermissionError:
        raise BadDocumentError("you may not read it. Check its permissions") from None
    except FileNotFoundError:
        raise BadDocumentError("it is gone, or is a link that leads nowhere. Mend or remove it") from None
    except UnicodeError as error:
        raise BadDocumentError(f"it {unclear_encoding(error)}") from None
    except (OSError, EOFError, zlib.error, pa.ArrowInvalid) as error:
        if getattr(error, "errno", None):  # the disk is at fault, and not the file
            raise
        raise BadDocumentError(f"it is cut or damaged ({str(error).rstrip('. ')}). Copy it again") from None
    if not text or text.isspace():
        raise BadDocumentError(f"its {_ending(file)} file is blank. Replace or remove it")
    if len(text.encode()) > MAX_ROW_BYTES:
        raise BadDocumentError(TEXT_TOO_LONG)
    return text


def declared_schema(file: InputFile) -> pa.Schema | None:
    """Return the columns and their types, if the file states them."""
    schema_of = FORMATS[file.format].schema
    with file.named_errors():
        return schema_of(file) if schema_of else None
