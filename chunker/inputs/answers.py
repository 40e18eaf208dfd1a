"""The many ways to write answers, as one list of text and offset."""

import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

from chunker.inputs import cells
from chunker.text import quote

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0")


class Answer(NamedTuple):
    text: str
    start: int | None


class UnreadableError(ValueError):
    """A value has no meaning in its column. The message is the reason why its row is bad."""


def parse_answers(value: Any, starts: Any, context: str) -> list[Answer]:
    """`starts` is the offset column, which counts only if `value` holds nothing but text. Blanks are left out."""
    if value == "null" and value in context and starts is None:
        raise UnreadableError("its answer null may be that word or no answer; give an answer_start, or write []")
    if isinstance(value, str):
        value = _decode_cell(value, context)
    if isinstance(value, dict):
        pairs = _pairs(*_object(value), context)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        pairs = [pair for item in value if item is not None for pair in _pairs(*_object(item), context)]
    else:
        pairs = _pairs(value, _decode_cell(starts, "") if isinstance(starts, str) else starts, context)
    return [answer for answer in pairs if answer.text and not answer.text.isspace()]


def as_text(value: Any) -> str | None:
    """An id or an answer as text. Tables turn whole numbers into floats, and empty cells into NaN."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float):
        return None if math.isnan(value) else str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, list | dict):
        raise UnreadableError(f"{quote(value)} stands where text should")
    return str(value)


def _decode_cell(cell: str, context: str) -> Any:
    """An answer such as `[1]`, which the context has, stays text."""
    bare = cell.strip()
    if bare != "null" and not bare.startswith(("{", "[", '"')):
        return cell
    if bare != "[]" and bare in context:
        return cell
    with suppress(ValueError):
        return cells.decode(bare)
    if bare.startswith(("{", "[{")):
        raise UnreadableError(f"its answers are not valid JSON: {quote(cell)}")
    return cell


def _object(value: Any) -> tuple[Any, Any]:
    if not isinstance(value, dict) or (value and "text" not in value):
        raise UnreadableError(f"its answers need the keys text and answer_start, but are {quote(value)}")
    return value.get("text"), value.get("answer_start", value.get("start"))


def _pairs(texts: Any, starts: Any, context: str) -> list[Answer]:
    if texts is None:
        return []
    texts = texts if isinstance(texts, list) else [texts]
    if starts is None or starts == []:
        starts = [None] * len(texts)
    starts = starts if isinstance(starts, list) else [starts]
    if texts and len(texts) != len(starts):
        raise UnreadableError(f"its answers' texts and offsets differ in number: {len(texts)} and {len(starts)}")
    return [Answer(_text(text, context), _offset(start)) for text, start in zip(texts, starts, strict=False)]


def _text(value: Any, context: str) -> str:
    """A column of numbers with gaps turns 1999 into 1999.0, so the context decides between the two."""
    text = repr(value) if isinstance(value, float) and math.isfinite(value) else as_text(value) or ""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole and text not in context else text


def _offset(value: Any) -> int | None:
    if type(value) is int and value < 2**62:
        return value if value >= 0 else None
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    try:
        number = float(value.removesuffix(",0") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        number = math.inf
    if math.isnan(number):
        return None
    if isinstance(value, bool) or not number.is_integer() or number >= 2**62:
        raise UnreadableError(f"its answer_start is {quote(value)}, which is not an offset")
    return _offset(int(number))
