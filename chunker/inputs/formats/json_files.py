"""JSON lines, and files that are one JSON value."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pydantic_core import from_json

from chunker.config.schema import Input
from chunker.errors import DataError
from chunker.inputs import nested
from chunker.inputs.fields import Numbered, Record
from chunker.inputs.files import MAX_ROW_BYTES, InputFile

MAX_DOCUMENT_BYTES = 2 << 30
MAX_DEPTH = 200  # the parser's own limit


def is_blank(line: bytes) -> bool:
    return not (bare := line.removeprefix(BOM_UTF8)) or bare.isspace()


def records(file: InputFile, span: range | None, first: int, settings: Input) -> Iterator[Numbered]:
    """Of the whole file, or of the lines in a span of its bytes."""
    structure = _structure(file, settings)
    if structure == "document":
        yield from _document_records(file, settings)
        return
    for number, line in _lines(file, span, first):
        record = parse_line(file, number, line)
        if structure == "lines" or isinstance(record, str):
            yield number, record
        elif not nested.is_header(record):
            yield from ((number, row) for row in nested.flatten(record, settings))


def has_plain_lines(file: InputFile, settings: Input) -> bool:
    return file.format in ("json", "jsonl") and not file.compression and _structure(file, settings) != "document"


def _lines(file: InputFile, span: range | None, number: int) -> Iterator[tuple[int, bytes]]:
    """Those that are not blank."""
    with file.open() as stream:
        left = len(span) if span else math.inf
        if span:
            stream.seek(span.start)
        while left > 0 and (line := stream.readline(MAX_ROW_BYTES + 1)):
            if len(line) > MAX_ROW_BYTES:
                raise file.too_long(f"line {number}")
            if not is_blank(line):
                yield number, line
            number, left = number + 1, left - len(line)


def parse_json(line: bytes) -> Any:
    return from_json(line.removeprefix(BOM_UTF8), cache_strings="keys")


def parse_line(file: InputFile, number: int, line: bytes) -> Record | str:
    try:
        value = parse_json(line)
    except ValueError as error:
        try:
            line.decode()
        except UnicodeDecodeError as cause:
            # The rest of the file is suspect too, so this is more than a bad row.
            raise DataError(
                f"{file}, line {number}: not UTF-8 ({cause.reason} at byte {cause.start + 1}). "
                "Save the file again as UTF-8."
            ) from None
        return json_problem(str(error))
    return value if isinstance(value, dict) else nested.NOT_AN_OBJECT


def json_problem(message: str) -> str:
    if "recursion" in message or "depth" in message:
        return f"it is nested more than {MAX_DEPTH} levels deep"
    if "utf-8 sequence" in message:
        return "it has binary data that is not UTF-8"
    if "surrogate" in message or "end of hex escape" in message:
        return "it holds half of a surrogate pair, which is not text"
    return f"it is not valid JSON ({message.replace('line 1 ', '')})"


def _first_lines(file: InputFile) -> list[bytes]:
    with file.open() as stream:
        lines = iter(lambda: stream.readline(MAX_ROW_BYTES + 1), b"")
        return list(islice((line for line in lines if not is_blank(line)), 2))


def _structure(file: InputFile, settings: Input) -> str:
    """`document`, `lines` of one row each, or `nested lines` of a context and its questions."""
    lines = _first_lines(file)
    if not lines:
        return "lines"
    if file.format == "json" and len(lines) == 1:
        return "document"
    try:
        first = parse_json(lines[0])
    except ValueError:
        return "document" if file.format == "json" else "lines"
    is_nested = isinstance(first, dict) and nested.level_of(first, settings)
    return "nested lines" if is_nested or nested.is_header(first) else "lines"


def _document_records(file: InputFile, settings: Input) -> Iterator[Numbered]:
    document = _load_document(file)
    if _is_keyed_table(document):
        raise DataError(
            f"{file} is an object of rows or columns by their keys. Save it as a list of rows; in pandas, "
            'with to_json(orient="records").'
        )
    items = document if isinstance(document, list) else [document]
    yield from enumerate((row for item in items for row in nested.flatten(item, settings)), 1)


def _is_keyed_table(document: Any) -> bool:
    first, *others = document.values() if isinstance(document, dict) and len(document) > 1 else [None]
    return isinstance(first, dict) and all(isinstance(each, dict) and each.keys() == first.keys() for each in others)


def _load_document(file: InputFile) -> Any:
    with file.open() as stream:
        head = stream.read(MAX_ROW_BYTES)
    if len(head) == MAX_ROW_BYTES and _plain_size(file) > MAX_DOCUMENT_BYTES:
        raise DataError(
            f"{file} is one JSON value of more than {MAX_DOCUMENT_BYTES >> 30} GiB, which is the limit, since it "
            "must be read whole. Split it, or save it as JSONL, which has no limit."
        )
    try:
        with file.open() as stream:
            # This parser lets half a surrogate pair through, so that it spoils one row and not the file.
            return json.loads(head if len(head) < MAX_ROW_BYTES else stream.read())
    except RecursionError:
        raise DataError(f"{file} is nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    except UnicodeError:
        raise
    except ValueError as error:
        raise DataError(
            f"{file} is not valid JSON: {error}. Mend it or copy it again; "
            "if it has one row a line, set input.format: jsonl."
        ) from None


def _plain_size(file: InputFile) -> int:
    """The size once decompressed, counted no further than the limit and without holding it."""
    if not file.compression:
        return file.path.stat().st_size
    total = 0
    with file.open() as stream:
        while total <= MAX_DOCUMENT_BYTES and (chunk := stream.read(1 << 20)):
            total += len(chunk)
    return total
