"""Finding a configured column in a record."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from chunker.config.schema import Columns, Input

Record: TypeAlias = dict[str, Any]
# A record, or the reason why there is none, with its line or row number.
Numbered: TypeAlias = tuple[int, Record | str]

ABSENT: Any = object()


def lookup(record: Any, name: str, default: Any = None) -> Any:
    """The value at `name`, where `a.b` is a key of its own or else a nested field."""
    if not isinstance(record, dict):
        return default
    if name in record:
        return record[name]
    outer, dot, inner = name.partition(".")
    return lookup(record.get(outer), inner, default) if dot else default


def field_names(record: Record, depth: int = 2) -> Iterator[str]:
    for name, value in record.items():
        yield name
        if depth and isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in field_names(value, depth - 1))


def answer_columns(columns: Columns) -> list[str]:
    """Where answers may be, in order of preference."""
    if columns.answers is None:
        return []
    return ["answers", "answer_text", "answers.text"] if columns.answers == "answers" else [columns.answers]


def start_columns(columns: Columns) -> list[str]:
    """Where the offsets of answers that are bare text may be. Flattening puts them beside `answers.text`."""
    if columns.answer_start == "answer_start" and columns.answers:
        return ["answer_start", f"{columns.answers.removesuffix('.text')}.answer_start"]
    return [columns.answer_start] if columns.answer_start else []


def first_value(record: Record, names: list[str]) -> Any:
    for name in names:
        if (value := lookup(record, name)) is not None:
            return value
    return None


def row_columns(columns: Columns) -> list[str]:
    names = [columns.id, columns.question, columns.context, *answer_columns(columns), *start_columns(columns)]
    return list(dict.fromkeys(name for name in names if name))


def wanted_columns(settings: Input) -> list[str]:
    return list(dict.fromkeys([*row_columns(settings.columns), *settings.keep]))
