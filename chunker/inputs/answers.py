"""The many ways to write answers, as one small grammar.

answers = null | text | span | object | a list of answers | any of these, written out in a cell
span    = [start, end] | [start, end, label] | a text, a start, and perhaps an end and a label, in a list
object  = keys for a text, a start and an end, each with one value or with lists that run side by side
"""

import math
import re
from contextlib import suppress
from typing import Any, NamedTuple

from chunker.inputs.fields import decode
from chunker.text import quote

TEXT_KEYS = ("text", "string", "answer_text", "answer")
# The keys of a start, each with that of its end. Those in characters come first.
OFFSET_KEYS = {
    "answer_start": "answer_end",
    "start": "end",
    "begin": "end",
    "startOffset": "endOffset",
    **{f"start_{what}": f"end_{what}" for what in ("offset", "char", "index", "idx", "position", "token", "byte")},
    **{f"{what}_start": f"{what}_end" for what in ("span", "char", "token")},
}
_OFFSET = re.compile(r"(-1|[0-9]{1,10})(\.0)?")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0")


class GivenAnswer(NamedTuple):
    """An answer as the input has it. It has a text, or both offsets, or all three."""

    text: str
    start: int | None
    end: int | None


class UnreadableError(ValueError):
    """A value has no meaning in its column. The message is the reason why its row is bad."""


def parse_answers(value: Any, starts: Any, ends: Any, context: str) -> list[GivenAnswer]:
    """Parse a row's answers. The offset columns `starts` and `ends` count only if `value` is bare text or missing."""
    if isinstance(value, dict):
        return _object(value, context)
    if value == "null" and value in context and starts is None:
        raise UnreadableError("its answer null may be that word or no answer; give an answer_start, or write []")
    value = _decode_cell(value, context)
    starts = _decode_cell(starts, "")
    ends = _decode_cell(ends, "")
    if isinstance(value, list) and _is_span(value) and (starts is not None or _are_numbers_in(value, context)):
        return _side_by_side(value, starts, ends, context)
    return _answers(value, starts, ends, context)


def alias_texts(cell: Any) -> list[str]:
    """Return the further texts that score as right. The cell has a list, perhaps written out, or a single text."""
    with suppress(UnreadableError):
        cell = _decode_cell(cell, "")
    texts = [as_text(each) for each in _flat(cell) if isinstance(each, str | int | float)]
    return list(filter(None, texts))


def without_other_keys(value: Any) -> Any:
    """Return the same answers, less the fields that the grammar does not look at."""
    if isinstance(value, dict):
        return {key: value[key] for key in (*TEXT_KEYS, *OFFSET_KEYS, *OFFSET_KEYS.values()) if key in value}
    return list(map(without_other_keys, value)) if isinstance(value, list) else value


def as_text(value: Any) -> str | None:
    """Return an id or an answer as text. Tables turn whole numbers into floats, and empty cells into NaN."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, list | tuple | dict):
        raise UnreadableError(f"{quote(value)} stands where text should")
    return str(value)


def _decode_cell(cell: Any, context: str) -> Any:
    """Return the value that a cell has written out. An answer such as `[1]`, which the context has, stays text."""
    if not isinstance(cell, str):
        return cell
    bare = cell.strip()
    looks_written_out = bare == "null" or bare.startswith(("{", "[", "(", '"'))
    if not looks_written_out or (bare in context and bare != "[]"):
        return cell
    with suppress(ValueError):
        value = decode(bare)
        return value if isinstance(value, tuple) or not bare.startswith("(") else cell
    if bare.startswith(("{", "[{")):
        raise UnreadableError(f"its answers are not valid JSON: {quote(cell)}")
    return cell


def _is_span(items: Any) -> bool:
    return [type(item) for item in items[:4]] in ([int, int], [int, int, str])


def _are_numbers_in(items: list[Any], context: str) -> bool:
    """Tell whether a list such as [1999, 2004] is two answers rather than one span."""
    fits = 0 <= items[0] < items[1] <= len(context)
    return not fits or all(re.search(rf"(?<!\d){number}(?!\d)", context) for number in items[:2])


def _answers(value: Any, starts: Any, ends: Any, context: str, is_inner: bool = False) -> list[GivenAnswer]:
    if isinstance(value, dict):
        return _object(value, context)
    if isinstance(value, list | tuple):
        if _is_span(value):
            return _side_by_side(None, value[0], value[1], context)
        answer = _text_with_offsets(value, context, is_inner) if starts is None else None
        if answer:
            return [answer]
        holds_lists = any(isinstance(item, list | tuple) for item in value)
        if any(isinstance(item, dict) for item in _flat(value)) or (holds_lists and starts is None):
            return [answer for item in value for answer in _answers(item, None, None, context, is_inner=True)]
    return _side_by_side(value, starts, ends, context)


def _text_with_offsets(written: Any, context: str, is_inner: bool) -> GivenAnswer | None:
    """Parse a list such as [29, "Bergen"], ["Bergen", [29, 35]] or ["Bergen", 29, 35, "LOC"] as one answer.

    It could also be several answers, so its text must be at that offset. In a list within a list that has no label, a
    true number that fits the context is enough, since a wrong offset is the likelier there.
    """
    items = []
    for item in written:
        items += item if isinstance(item, list) and all(map(_is_offset, item)) else [item]
    if not 2 <= len(items) <= 4 or not all(isinstance(each, str | int | float) for each in items):
        return None
    most_labels = 1 if is_inner else 0
    misplaced = None
    for at, text in enumerate(items):
        offsets = list(filter(_is_offset, items[:at] + items[at + 1 :]))
        labels = len(items) - 1 - len(offsets)
        if isinstance(text, str) and 1 <= len(offsets) <= 2 and labels <= most_labels:
            for answer in _side_by_side(text, offsets[0], offsets[1:], context):
                if answer.start is not None and context.startswith(answer.text, answer.start):
                    return answer
                if is_inner and not labels and not isinstance(offsets[0], str) and offsets[0] <= len(context):
                    misplaced = answer
    return misplaced


def _is_offset(value: Any) -> bool:
    return bool(_OFFSET.fullmatch(str(value)))


def _object(value: dict[str, Any], context: str) -> list[GivenAnswer]:
    text = next((key for key in TEXT_KEYS if key in value), None)
    start = next((key for key in OFFSET_KEYS if key in value), "")
    end = OFFSET_KEYS[start] if OFFSET_KEYS.get(start) in value else "end"
    if value and not text and not (start and end in value):
        raise UnreadableError(
            f"its answers need the keys text and answer_start, or start and end, but are {quote(value)}"
        )
    return _side_by_side(value.get(text or ""), value.get(start), value.get(end), context)


def _flat(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        return [] if value is None else [value]
    return [each for item in value for each in (_flat(item) if isinstance(item, list | tuple) else [item])]


def _side_by_side(texts: Any, starts: Any, ends: Any, context: str) -> list[GivenAnswer]:
    """Pair texts, starts and ends. Leave out blank texts without a span, which is how data sets say "no answer"."""
    texts = _flat(texts)
    starts = _flat(starts)
    ends = _flat(ends)
    if texts and starts and len(texts) != len(starts):
        raise UnreadableError(f"its answers' texts and offsets differ in number: {len(texts)} and {len(starts)}")
    if not texts and starts and ends and len(starts) != len(ends):
        raise UnreadableError(f"its answers' starts and ends differ in number: {len(starts)} and {len(ends)}")
    if not texts and ends:
        starts = starts or [None] * len(ends)
    answers = []
    for at in range(len(texts) or min(len(starts), len(ends))):
        text = _text(texts[at], context) if texts else ""
        start = _offset(starts[at], "start") if starts else None
        try:
            end = _offset(ends[at], "end") if ends and len(ends) == len(starts) else None
        except UnreadableError:
            if not texts:
                raise
            end = None  # a text needs none
        if text and not text.isspace():
            answers.append(GivenAnswer(text, start, end))
        elif start is not None and end is not None and start != end and not text:
            answers.append(GivenAnswer("", start, end))
        elif end and not texts:
            empty = "is empty; an end is the place after the last character or word"
            raise UnreadableError(f"its span that ends at {end} {'has no start' if start is None else empty}")
    return answers


def _text(value: Any, context: str) -> str:
    """Return an answer's text. A column of numbers with gaps turns 1999 into 1999.0, so the context decides."""
    if type(value) is str and not value.endswith("0"):
        return value
    text = repr(value) if isinstance(value, float) and math.isfinite(value) else as_text(value) or ""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole and text not in context else text


def _offset(value: Any, edge: str) -> int | None:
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
        raise UnreadableError(f"its answer_{edge} is {quote(value)}, which is not an offset")
    return _offset(int(number), edge)
