"""Finding the characters that an answer covers, also when its offset is wrong.

Also noticing a word such as CANNOTANSWER, which is appended to every context so that "no answer" has a span.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chunker.arrays import Array, bounds_of
from chunker.inputs.answers import GivenAnswer

_NEAR = 16  # characters from its offset, within which the nearest occurrence of an answer is taken
_WORDS_OF_A_PHRASE = 3  # so many do not fit a place by chance
_MISCOUNTS = {"utf16": "offset in UTF-16 units", "bytes": "offset in UTF-8 bytes", "crlf": "offset with CRLF as one"}
_ONLY_OCCURRENCE = "only occurrence"
# From each of these code points on, a character counts one more.
_WIDER_FROM = {"utf16": [0x10000], "utf16_crlf": [0x10000], "bytes": [0x80, 0x800, 0x10000], "crlf": []}
_INSIDE_NUMBER = re.compile(r"(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)")
_INSIDE_FIGURE = re.compile(
    r"""(?x)
      (?<=\d) (?=[:/]\d) | (?<=\d[:/]) (?=\d)  # 10:30 and 1/2
    | (?<=\d) (?<!\d{4}) (?<![.,]\d) (?<![.,]\d\d) (?<![.,]\d{3}) (?=[ '’\xa0\u202f]\d{3}\b)  # 1 500, not 4.5 500
    | (?<=\d[ '’\xa0\u202f]) (?<!\d{4}.) (?<![.,]\d.) (?<![.,]\d\d.) (?<![.,]\d{3}.) (?=\d{3}\b)
    | (?<=\s[-−.]) (?=\d)  # -5 and .5
    """
)
_AT_HYPHEN_OR_APOSTROPHE = re.compile(r"(?<=\w)(?=[-‐‑'’]\w)|(?<=\w[-‐‑'’])(?=\w)")
_INSIDE_LETTERS = re.compile(r"(?<=[A-Za-z])[A-Za-z]")
_INSIDE_DIGITS = re.compile(r"(?<=\d)\d")
_DIGITS_AND_MARKS = re.compile(r"\d+(?:[.,]\d+)*")
_ONE_NUMBER = re.compile(r"\d{1,3},\d+|\d+,\d\d?|\d{1,3}(,\d{2,3})*,\d{3}|.*\..*")  # and no list, such as 12,15,19
_LONGEST_NUMBER = 40
_LONGEST_MARKER = 40
_PUNCTUATION = ".,;:!?。\"'“”„«»"
_ALIKE = ("'’", "-‐‑–—")
_SHORTEST_STEM = 4
_SPACING = re.compile(r"\\[nrt]|\s")  # Label Studio writes a line break as a backslash and an n


class PlacedAnswer(NamedTuple):
    """An answer with its span. One that has neither a span nor a note is free text, for a model to write."""

    text: str  # as it was given, like the offset
    answer_start: int | None
    start: int | None = None  # characters, without white space at the edges; None if the answer has no place
    end: int | None = None
    note: str | None = None  # how it was repaired, or why it has no place
    again: bool = False  # whether this is only a further place of the answer before it
    cuts_word: bool = False  # whether it came without a text, and starts or ends inside a word


AnswerFields: TypeAlias = tuple[str, int | None, int | None, int | None, str | None, bool, bool]  # of a PlacedAnswer


class Context:
    """A text, and the ways to count into it. Each is worked out once, however many answers need it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tables: dict[str, Array] = {}

    def starts(self, offset: int, unit: str) -> range:
        """Return the characters at which an offset may lie: none if it is inside one, and two at a CRLF."""
        if unit == "characters" or (unit in ("utf16", "bytes") and self.text.isascii()):
            return range(offset, min(offset, len(self.text)) + 1)
        table = self._table(unit)
        if unit == "words":
            return range(table[offset], table[offset] + 1) if offset < len(table) else range(0)
        return range(table.searchsorted(offset), table.searchsorted(offset, "right"))

    def start(self, offset: int, unit: str) -> int | None:
        if unit == "characters":
            return offset  # even beyond the text, since a repair may find the answer near it
        return next(iter(self.starts(offset, unit)), None)

    def end(self, offset: int, unit: str) -> int | None:
        ends = self.starts(offset, unit)
        if not ends:
            return None
        return ends[0] - 1 if unit == "words" else ends[0]  # a word ends before the space that leads to the next

    def _table(self, unit: str) -> Array:
        """Return where each word starts, or else how many units lie before each character."""
        if unit not in self._tables:
            codes = np.frombuffer(self.text.encode("utf-32-le"), np.uint32)
            if unit == "words":
                table = np.concatenate([[0], np.flatnonzero(codes == ord(" ")) + 1, [len(codes) + 1]])
            else:
                widths = np.ones(len(codes), np.int8)
                for limit in _WIDER_FROM[unit]:
                    widths += codes >= limit
                if unit.endswith("crlf"):
                    widths[1:] -= (codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))
                table = bounds_of(widths)
            self._tables[unit] = table
        return self._tables[unit]


def place_plain(cell: Any, context: str) -> list[AnswerFields] | None:
    """Place quickly what most rows have: SQuAD's two lists, with every text at its offset. Give None for all else."""
    if type(cell) is not dict or len(cell) != 2:
        return None
    texts = cell.get("text")
    starts = cell.get("answer_start")
    if type(texts) is not list or type(starts) is not list or len(texts) != len(starts):
        return None
    placed: list[AnswerFields] = []
    for text, start in zip(texts, starts):  # noqa: B905
        is_plain = type(text) is str and type(start) is int and start >= 0 and text and text == text.strip()
        if not (is_plain and context.startswith(text, start)):
            return None
        placed.append((text, start, start, start + len(text), None, False, False))
    return placed


def place(answer: GivenAnswer, context: Context, unit: str, repair: bool) -> PlacedAnswer:
    """Find an answer's span: at its offsets, or else by a repair. If it has none, the note says why."""
    given, offset, given_end = answer
    start = None if offset is None else context.start(offset, unit)
    end = None if given_end is None else context.end(given_end, unit)
    if not given:
        return _place_span(answer, context.text, start, end)
    text = given.strip()
    indent = 0 if len(text) == len(given) or unit == "words" else given.index(text)
    if start is not None and context.text.startswith(text, start + indent):
        stop = start + indent + len(text)
        # An end may be the last character's place or the next one's, and may take in the text's white space.
        end_fits = end is not None and stop - 1 <= end <= start + len(given)
        is_repaired = repair and given_end is not None and not end_fits and unit != "words"
        return PlacedAnswer(given, offset, start + indent, stop, "end taken from text" if is_repaired else None)
    if start is not None and end is not None and _differ_in_spacing(text, context.text[start:end]):
        return _place_span(answer, context.text, start, end)
    if not repair:
        cause = "no offset" if offset is None else "not at its offset"
        return PlacedAnswer(given, offset, note=f"{cause}, and labels.misaligned is reject")
    for method, starts in _repairs(context, text, indent, offset if unit == "characters" else None, start):
        if len(starts) == 1:
            return PlacedAnswer(given, offset, starts[0], starts[0] + len(text), method)
    cause = "ambiguous: it occurs more than once" if starts else "not in the context"
    if not starts and text in context.text:
        cause = "only part of a word or a number"
    return PlacedAnswer(given, offset, note=cause)


def place_text_target(answer: GivenAnswer, context: Context, unit: str, repair: bool) -> list[PlacedAnswer]:
    """Place an answer at its offset, or else wherever the context has its words. If nowhere, it is free text."""
    if answer.start is not None:
        placed = place(answer, context, unit, repair)
        is_placed_by_offset = placed.start is not None and placed.note != _ONLY_OCCURRENCE
        if is_placed_by_offset or not answer.text or not repair:
            return [placed]
    spans = mentions(context.text, answer.text)
    if not spans:
        return [PlacedAnswer(answer.text, answer.start)]
    first, *others = spans
    return [
        PlacedAnswer(answer.text, answer.start, *first, "every occurrence" if others else _ONLY_OCCURRENCE),
        *(PlacedAnswer(answer.text, answer.start, *span, again=True) for span in others),
    ]


def _differ_in_spacing(text: str, span: str) -> bool:
    """Tell whether spacing is all they differ in. A span that is only shifted onto a space is left to repairs."""
    return text != span.strip() and _SPACING.sub("", text) == _SPACING.sub("", span) != ""


def _place_span(answer: GivenAnswer, context: str, start: int | None, end: int | None) -> PlacedAnswer:
    """Place an answer by its offsets alone, without the white space at its edges."""
    if start is None or end is None or not start < end <= len(context):
        return PlacedAnswer("", answer.start, note=f"its span, which ends at {answer.end}, does not fit the context")
    span = context[start:end]
    if span.isspace():
        return PlacedAnswer(span, answer.start, note="its span is only white space")
    start += len(span) - len(span.lstrip())
    end = start + len(span.strip())
    cuts_word = not answer.text and _breaks_word(context, start, end)
    return PlacedAnswer(span, answer.start, start, end, cuts_word=cuts_word)


def _repairs(
    context: Context, text: str, indent: int, miscounted: int | None, start: int | None
) -> Iterator[tuple[str, list[int]]]:
    """Yield each way to repair, in order, with the starts that it gives.

    `indent` counts the white space that was given before the text. `miscounted` is an offset to try in other units.
    """
    if miscounted is not None:
        for unit, method in _MISCOUNTS.items():
            starts: list[int] = []
            for at in context.starts(miscounted, unit):
                starts += range(indent + 1) if at == 0 else [at + indent]  # a context may have lost its own indent
            starts = [at for at in starts if context.text.startswith(text, at)]
            yield method, [at for at in starts if not _breaks_number(context.text, at, at + len(text))]
    if start is not None:
        meant = start + indent
        near = list(_occurrences(context.text, text, max(meant - _NEAR, 0), meant + _NEAR + len(text)))
        near = [at for at in near if not _is_joined(context.text, at, at + len(text))] or near
        gap = min((abs(at - meant) for at in near), default=0)
        yield "nearest occurrence", [at for at in near if abs(at - meant) == gap]
    yield _ONLY_OCCURRENCE, list(islice(_occurrences(context.text, text, 0, len(context.text)), 2))


def _occurrences(context: str, text: str, low: int, high: int) -> Iterator[int]:
    """Yield where a text starts, but not inside a number, nor a short text inside a word, as "no" is in "north"."""
    is_phrase = len(text.split()) >= _WORDS_OF_A_PHRASE
    at = context.find(text, low, high)
    while at >= 0:
        end = at + len(text)
        if _stands_alone(context, at, end) or (is_phrase and not _breaks_number(context, at, end)):
            yield at
        at = context.find(text, at + 1, high)


def only_place(context: str, text: str) -> int | None:
    """Return where a text starts, if it stands exactly once outside of other words and numbers."""
    starts = (at for at in _occurrences(context, text, 0, len(context)) if _stands_alone(context, at, at + len(text)))
    first_two = list(islice(starts, 2))
    return first_two[0] if len(first_two) == 1 else None


def _stands_alone(context: str, start: int, end: int) -> bool:
    breaks_figure = _INSIDE_FIGURE.match(context, start) or _INSIDE_FIGURE.match(context, end)
    return not breaks_figure and not _breaks_word(context, start, end)


def _breaks_word(context: str, start: int, end: int) -> bool:
    return _is_inside_word(context, start) or _is_inside_word(context, end)


def _is_joined(context: str, start: int, end: int) -> bool:
    """Tell whether a text is one part of something like "non-refundable" or "can't"."""
    return bool(_AT_HYPHEN_OR_APOSTROPHE.match(context, start) or _AT_HYPHEN_OR_APOSTROPHE.match(context, end))


def _breaks_number(context: str, start: int, end: int) -> bool:
    return _is_inside_number(context, start) or _is_inside_number(context, end)


def is_inside_figure(context: str, at: int) -> bool:
    """Tell whether a place is inside a number, a time, a fraction, or between a number and its sign."""
    return _is_inside_number(context, at) or _INSIDE_FIGURE.match(context, at) is not None


def _is_inside_number(context: str, at: int) -> bool:
    """Tell whether a place is inside 2030, 2.5 or 1,500,000. Between the items of 12,15,19 it is not."""
    if not _INSIDE_NUMBER.match(context, at):
        return _INSIDE_DIGITS.match(context, at) is not None
    nearby = _DIGITS_AND_MARKS.finditer(context, max(at - _LONGEST_NUMBER, 0), at + _LONGEST_NUMBER)
    return any(each.start() < at < each.end() and _ONE_NUMBER.fullmatch(each[0]) for each in nearby)


def mentions(context: str, text: str) -> list[tuple[int, int]]:
    """Find where the context has these words, in any case and spacing, and with or without punctuation round them.

    Parts of words count only if the text nowhere stands alone, as in "5kg", "12,15,19" or "Бергене".
    """
    bare = text.strip().strip(_PUNCTUATION).strip()
    in_words: list[tuple[int, int]] = []
    for words in filter(None, dict.fromkeys([text.strip(), bare])):
        spans = [span for span in _spans_like(context, words) if not _breaks_number(context, *span)]
        if whole := [span for span in spans if not _breaks_word(context, *span)]:
            return whole
        in_words = in_words or spans
    if len(bare.split()) >= _WORDS_OF_A_PHRASE:
        return in_words
    if len(bare) < _SHORTEST_STEM and bare.isalpha():
        return []
    return [span for span in in_words if not any(_INSIDE_LETTERS.match(context, at) for at in span)]


def _spans_like(context: str, text: str) -> list[tuple[int, int]]:
    patterns = []
    for form in dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]):
        words = ["".join(map(_character_pattern, word)) for word in form.split()]
        patterns.append(r"\s+".join(words))
    return [match.span() for match in re.finditer("|".join(patterns), context, re.IGNORECASE)]


def _character_pattern(character: str) -> str:
    return next((f"[{alike}]" for alike in _ALIKE if character in alike), re.escape(character))


def _is_inside_word(context: str, at: int) -> bool:
    """Tell whether a place is inside a word or a number.

    Only scripts with capitals count. Others put no space between words, or none before a particle.
    """
    pair = context[at - 1 : at + 1] if at else ""
    joins_letters = len(pair) == 2 and all(each.isdigit() or each.isupper() or each.islower() for each in pair)
    return joins_letters or _INSIDE_NUMBER.match(context, at) is not None


def end_words(contexts: Iterable[str], answers: Iterable[tuple[str, str]]) -> Counter[tuple[str, str]]:
    """Count how often each word ends a context, and how often it is also the answer in a (context, answer) pair."""
    found = Counter(("context", _last_word(context)) for context in contexts)
    return found + Counter(("answer", text.strip()) for context, text in answers if text.strip() == _last_word(context))


def end_marker(words: Counter[tuple[str, str]]) -> str | None:
    """Return the word that marks "no answer", if any. Among few contexts it must be in capitals, to rule out chance."""
    endings = Counter({word: times for (role, word), times in words.items() if role == "context"})
    for word, contexts in endings.most_common(1):
        is_shared = contexts > 0.9 * endings.total() and (contexts > 5 or word.isupper())
        if word and is_shared and words["answer", word]:
            return word
    return None


def _last_word(text: str) -> str:
    return "".join(text[-_LONGEST_MARKER:].split()[-1:])
