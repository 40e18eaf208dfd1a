"""JSON lines, and files that are one JSON value."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Literal

import numpy as np
from pydantic_core import from_json

from chunker.config.schema import Input
from chunker.errors import DataError
from chunker.inputs import nested
from chunker.inputs.fields import Numbered, Record
from chunker.inputs.files import MAX_ROW_BYTES, FileNotes, InputFile, Part
from chunker.inputs.rows import Roles

_MAX_VALUE_BYTES = 2 << 30
_MAX_DEPTH = 200  # the parser's own limit


def records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    file = part.file
    structure = _structure(file, settings)
    if structure == "one value":
        yield from _records_of_one_value(file, settings)
        return
    for number, line in _lines(part):
        record = _parse_line(file, number, line)
        if structure == "lines" or isinstance(record, str):
            yield number, record
        elif not nested.is_header(record):
            yield from ((number, row) for row in nested.flatten(record, settings))


def parts(whole: Part, settings: Input, part_bytes: int) -> Iterator[Part]:
    """Divide a large file between its lines, unless it is compressed or one JSON value."""
    if whole.size <= part_bytes or whole.file.compression or _structure(whole.file, settings) == "one value":
        yield whole
        return
    start = 0
    line = 1
    with whole.file.open() as stream:
        while chunk := stream.read(part_bytes):
            stream.readline(MAX_ROW_BYTES + 1)
            end = stream.tell()
            yield replace(whole, size=end - start, first=line, extent=range(start, end))
            start = end
            line += 1 + int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


def _lines(part: Part) -> Iterator[tuple[int, bytes]]:
    """Yield the lines that are not blank, with their numbers."""
    number = part.first
    bytes_left = part.size if part.extent else math.inf
    with part.file.open() as stream:
        if part.extent:
            stream.seek(part.extent.start)
        while bytes_left > 0:
            line = stream.readline(MAX_ROW_BYTES + 1)
            if not line:
                return
            if len(line) > MAX_ROW_BYTES:
                raise part.file.too_long(f"line {number}")
            if not is_blank(line):
                yield number, line
            number += 1
            bytes_left -= len(line)


def is_blank(line: bytes) -> bool:
    bare = line.removeprefix(BOM_UTF8)
    return not bare or bare.isspace()


def parse_json(line: bytes) -> Any:
    return from_json(line.removeprefix(BOM_UTF8), cache_strings="keys")


def _parse_line(file: InputFile, number: int, line: bytes) -> Record | str:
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
    """Turn a message of the JSON parser into the reason why a row is bad."""
    if "recursion" in message or "depth" in message:
        return f"it is nested more than {_MAX_DEPTH} levels deep"
    if "utf-8 sequence" in message:
        return "it has binary data that is not UTF-8"
    if "surrogate" in message or "end of hex escape" in message:
        return "it holds half of a surrogate pair, which is not text"
    return f"it is not valid JSON ({message.replace('line 1 ', '')})"


def _structure(file: InputFile, settings: Input) -> Literal["one value", "lines", "nested lines"]:
    """Tell whether the file is one JSON value, has a row on each line, or a context with its questions on each."""
    with file.open() as stream:
        lines = iter(lambda: stream.readline(MAX_ROW_BYTES + 1), b"")
        first_two = list(islice((line for line in lines if not is_blank(line)), 2))
    if not first_two:
        return "lines"
    if file.format == "json" and len(first_two) == 1:
        return "one value"
    try:
        first = parse_json(first_two[0])
    except ValueError:
        return "one value" if file.format == "json" else "lines"
    is_nested = isinstance(first, dict) and nested.level_of(first, settings)
    return "nested lines" if is_nested or nested.is_header(first) else "lines"


def _records_of_one_value(file: InputFile, settings: Input) -> Iterator[Numbered]:
    value = _load_value(file)
    if _is_keyed_table(value):
        raise DataError(
            f"{file} is an object of rows or columns by their keys. Save it as a list of rows; in pandas, "
            'with to_json(orient="records").'
        )
    items = value if isinstance(value, list) else [value]
    yield from enumerate((row for item in items for row in nested.flatten(item, settings)), 1)


def _is_keyed_table(value: Any) -> bool:
    """Tell whether a value is an object of several objects that all have the same keys."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    first = next(iter(value.values()))
    return all(isinstance(each, dict) and each.keys() == first.keys() for each in value.values())


def _load_value(file: InputFile) -> Any:
    with file.open() as stream:
        head = stream.read(MAX_ROW_BYTES)
    if len(head) == MAX_ROW_BYTES and _decompressed_size(file) > _MAX_VALUE_BYTES:
        raise DataError(
            f"{file} is one JSON value of more than {_MAX_VALUE_BYTES >> 30} GiB, which is the limit, since it "
            "must be read whole. Split it, or save it as JSONL, which has no limit."
        )
    try:
        with file.open() as stream:
            # This parser lets half a surrogate pair through, so that it spoils one row and not the file.
            return json.loads(head if len(head) < MAX_ROW_BYTES else stream.read())
    except RecursionError:
        raise DataError(f"{file} is nested more than {_MAX_DEPTH} levels deep. Flatten it.") from None
    except UnicodeError:
        raise
    except ValueError as error:
        raise DataError(
            f"{file} is not valid JSON: {error}. Mend it or copy it again; "
            "if it has one row a line, set input.format: jsonl."
        ) from None


def _decompressed_size(file: InputFile) -> int:
    """Count the bytes no further than the limit, and without holding them."""
    if not file.compression:
        return file.size
    total = 0
    with file.open() as stream:
        while chunk := stream.read(1 << 20):
            total += len(chunk)
            if total > _MAX_VALUE_BYTES:
                break
    return total
