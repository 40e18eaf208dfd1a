"""Finding a quote in a text. Both are reduced to the characters that count, so that style makes no difference."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array
from chunker.inputs.placing import is_inside_figure
from chunker.text import UNSPACED

QUOTATION_MARKS = '"“”„‟«»「」『』'
_MOST_PLACES = 32
_LONGEST_GAP = 200  # characters
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys(QUOTATION_MARKS, '"')
    | dict.fromkeys("‘’‚‹›`´ʼ", "'")
    | dict.fromkeys("‐‑‒–—―−－", "-")
    | dict(zip("。．٫，٬！？；：（）／⁄％٪", "...,,!?;:()//%%", strict=True))
)
_NUMBER_SIGNS = ".,:/-+±<>≤≥="
# Unicode calls these letters or accents, but they only change how a text looks.
_DECORATION = re.compile("[\u0640\ufe00-\ufe0f\U000e0100-\U000e01ef]")
# Any sign but those of 1.5, 1,500, 10:30, 1/2, 3-5, -5, .5, < 5 and 18+.
_OUTSIDE_NUMBER = re.compile(
    r"""(?x) [-.,:/+±<>≤≥=] (?!
          (?<=\d[.:/]) \d
        | (?<=\d,) \d{1,3} (?!\d)
        | (?: (?<=\d-) | (?<=\d\ -) ) \ ? \d
        | (?<=[-.]) (?<![^ ].) \d
        | (?<=[+±<>≤≥=]) =? \ ? [-.]? \d
        | (?<=\d\+)
    )"""
)
_ALPHANUMERIC = re.compile(r"[^\W_]")
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)(?! \d{3}(?!\d)) +(?=\d)")  # as in 1, 2, but not in 1 500
_DIGIT = re.compile(r"\d")
_ELLIPSIS = re.compile(r"…|\.\.\.|\. \. \.")
_ONLY_PUNCTUATION = re.compile(r"""[-\s.,;:!?…_*"']*""")

_PLAIN_EDGE = re.compile(r"(?<= )[A-Za-z]|(?<=[A-Za-z])[ .,]")  # as most are, which spares the other tests
_JOINER = r"(?:[-‐‑\xad](?:\r?\n)?|[\u200c\u200d\u2060])"
_ENDS_IN_JOINER = re.compile(rf"{_JOINER}\Z")
_BEGINS_WITH_JOINER = re.compile(_JOINER)
_INSIDE_CONTRACTION = re.compile(r"(?i)(?<=n)['’]t\b|(?<=\w['’])(s|t|d|m|ll|re|ve)\b")
_BEFORE_UNIT = re.compile(r"(?<=\d)[-‐‑][^\W\d]")  # 30 is a whole number in 30-day
# Korean writes a particle onto the end of a word, and Arabic and Hebrew write one onto its beginning.
_BEFORE_PARTICLE = re.compile("[가-힣]")
_AFTER_PARTICLE = re.compile(r"(?<=\b[وفبكلוהבלמשכ])")


class Place(NamedTuple):
    start: int
    end: int

    def overlaps(self, other: "Place") -> bool:
        return self.start < other.end and other.start < self.end


class _Table(dict[int, str | None]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str | None:
        self[code] = self._translate(chr(code)) or None
        return self[code]


def _counts(character: str) -> bool:
    """Tell whether a character is compared. The signs of a number are checked apart, since they depend on digits."""
    category = unicodedata.category(character)
    is_writing = category[0] in "LMN" and not _DECORATION.match(character)
    return is_writing or category == "Sc" or character in "%‰"


def _compared(character: str, signs: str = "") -> str:
    """Return what a character is compared as, which may be several or none."""
    plain = plain_marks(character).replace("İ", "i").replace("ı", "i")
    parts = plain_marks(unicodedata.normalize("NFKD", plain).casefold()) if _counts(plain) else plain
    return "".join(each for each in parts if _counts(each) or each in signs)


_COMPARED = _Table(_compared)
_WIDTHS = _Table(lambda character: chr(len(_compared(character))))
_WITH_SIGNS = _Table(lambda character: _compared(character, _NUMBER_SIGNS) or " ")


def _reduced(text: str, table: _Table = _COMPARED) -> str:
    return unicodedata.normalize("NFD", text.translate(table))  # which only puts a letter's accents in order


def _spaced(text: str) -> str:
    """Reduce a text, but keep the signs of its numbers, and put a space for all else."""
    return _OUTSIDE_NUMBER.sub(" ", _reduced(text, _WITH_SIGNS))


def plain_marks(text: str) -> str:
    """Write each quotation mark, dash and wide mark as the one that a keyboard has."""
    return text.translate(_PLAIN_MARKS)


def has_words(text: str) -> bool:
    return bool(_reduced(text))


def words_of(text: str) -> list[str]:
    """Return a text's words as they are compared. In a script without spaces, each character is one."""
    spaced = _spaced(text)
    return (spaced if spaced.isascii() else UNSPACED.sub(r" \g<0> ", spaced)).split()


class Searchable:
    """The stretch of a context from `start` to `end`, in which quotes are looked for. Places count from the context."""

    def __init__(self, context: str, start: int = 0, end: int | None = None) -> None:
        self.context = context
        self.text = context[start:end]
        self.whole = Place(start, start + len(self.text))

    @cached_property
    def _characters(self) -> str:
        return _reduced(self.text)

    @cached_property
    def _positions(self) -> Array:
        """Tell where each of the compared characters stands in the text."""
        widths = np.frombuffer(_widths(self.text), np.uint8)
        positions = np.flatnonzero(widths > 0)
        return positions if len(positions) == len(self._characters) else positions.repeat(widths[positions])

    def places(self, quote: str, is_cut_off: bool = False) -> list[Place]:
        """List where a quote stands, in order. If it stands anywhere exactly as it is written, only those count."""
        quote = quote.strip()
        places = self._plain_places(quote, is_cut_off)
        if places or not _ELLIPSIS.search(quote):
            return places
        parts = [part for part in _ELLIPSIS.split(quote, _MOST_PLACES) if has_words(part)]
        return self._places_of_parts(parts, is_cut_off) if len(parts) > 1 else []

    def marks_around(self, at: int) -> str:
        """Return the punctuation and white space between the words on either side of a position."""
        before = _ALPHANUMERIC.split(self.context[max(at - _LONGEST_GAP, 0) : at][::-1], 1)[0]
        after = _ALPHANUMERIC.split(self.context[at : at + _LONGEST_GAP], 1)[0]
        return plain_marks(before[::-1] + after)

    def _plain_places(self, quote: str, is_cut_off: bool) -> list[Place]:
        if _ONLY_PUNCTUATION.fullmatch(quote):
            return []
        for search in (self._exact_places, self._alike_places):
            whole = (self._as_whole_words(place, is_cut_off) for place in search(quote))
            if places := list(islice(filter(None, whole), _MOST_PLACES)):
                return places
        return []

    def _exact_places(self, quote: str) -> Iterator[Place]:
        for at in _occurrences(quote, self.text):
            start = self.whole.start + at
            yield Place(start, start + len(quote))

    def _alike_places(self, quote: str) -> Iterator[Place]:
        wanted = _reduced(quote)
        for first in _occurrences(wanted, self._characters):
            stop = first + len(wanted)
            if self._is_inside_character(first) or self._is_inside_character(stop):
                continue
            start = int(self._positions[first])
            end = int(self._positions[stop - 1]) + 1
            widths = _widths(quote)
            opening = quote[: len(widths) - len(widths.lstrip(b"\0"))]
            closing = quote[len(widths.rstrip(b"\0")) :]
            place = self._with_punctuation(Place(self.whole.start + start, self.whole.start + end), opening, closing)
            if not _DIGIT.search(quote) or _have_same_signs(quote, self.context[place.start : place.end]):
                yield place

    def _is_inside_character(self, at: int) -> bool:
        """Tell whether a compared character is the second part of such as é or ﬁ."""
        return 0 < at < len(self._positions) and bool(self._positions[at - 1] == self._positions[at])

    def _with_punctuation(self, place: Place, opening: str, closing: str) -> Place:
        """Take in the marks round a place that the quote has too."""
        if not (opening or closing):
            return place
        before = self.context[max(place.start - len(opening), self.whole.start) : place.start]
        after = self.context[place.end : min(place.end + len(closing), self.whole.end)]
        before = _shared_marks(before[::-1], opening[::-1])[::-1]
        after = _shared_marks(after, closing)
        text = before + self.context[place.start : place.end] + after
        if sum(map(text.count, QUOTATION_MARKS)) % 2:  # it only happens to lie where the reply put its own
            before = before.lstrip(QUOTATION_MARKS)
            after = after.rstrip(QUOTATION_MARKS)
        return Place(place.start - len(before), place.end + len(after))

    def _as_whole_words(self, place: Place, is_cut_off: bool) -> Place | None:
        """Refuse a place that splits a word. If the window or the limit of tokens split it, take in the rest."""
        start, end = place
        if _starts_inside_word(self.context, start):
            if start > self.whole.start:
                return None
            while _starts_inside_word(self.context, start):
                start -= 1
        if _ends_inside_word(self.context, end):
            if end < self.whole.end and not is_cut_off:
                return None
            while _ends_inside_word(self.context, end):
                end += 1
        return Place(start, end)

    def _places_of_parts(self, parts: list[str], is_cut_off: bool) -> list[Place]:
        """List the shortest stretches that have all the parts of `A … B`, in order."""
        starts = {place.end: place.start for place in self._plain_places(parts[0].strip(), False)}  # by their ends
        for number, part in enumerate(parts[1:], 2):
            longer = {}
            for end, start in starts.items():
                rest = Searchable(self.context, end, self.whole.end)
                for place in rest._plain_places(part.strip(), is_cut_off and number == len(parts))[:1]:
                    longer[place.end] = start
            starts = longer
        return [Place(start, end) for end, start in starts.items()]


def _occurrences(part: str, text: str) -> Iterator[int]:
    at = text.find(part) if part else -1
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def _widths(text: str) -> bytes:
    """Tell for each character how many it is compared as."""
    return text.translate(_WIDTHS).encode()


def _have_same_signs(quote: str, found: str) -> bool:
    """Compare the numbers of two texts. A line break may stand for a space, or lie inside a number."""
    return any(_with_signs(quote, line_break) == _with_signs(found, line_break) for line_break in (" ", ""))


def _with_signs(text: str, line_break: str) -> str:
    spaced = _spaced(line_break.join(text.splitlines()))
    return _BETWEEN_NUMBERS.sub("_", spaced).replace(" ", "").lstrip("+±<>≤≥=")


def _shared_marks(text: str, marks: str) -> str:
    """Return the beginning of a text whose characters are among the marks, in their order."""
    remaining = iter(plain_marks(marks))
    size = 0
    while size < len(text) and plain_marks(text[size]) in remaining:
        size += 1
    return text[:size].rstrip()


def _starts_inside_word(text: str, at: int) -> bool:
    return _splits_word(text, at) and not _AFTER_PARTICLE.match(text, at)


def _ends_inside_word(text: str, at: int) -> bool:
    return _splits_word(text, at) and not (_BEFORE_PARTICLE.match(text, at) or _BEFORE_UNIT.match(text, at))


def _splits_word(text: str, at: int) -> bool:
    """Tell whether a position is inside such as 1500, 1.5, unlawful, non-refundable or can't."""
    if not 0 < at < len(text) or _PLAIN_EDGE.match(text, at):
        return False
    if unicodedata.category(text[at])[0] == "M" and _counts(text[at]):
        return True
    if is_inside_figure(text, at) or _INSIDE_CONTRACTION.match(text, at):
        return True
    left = _ENDS_IN_JOINER.search(text, max(at - 3, 1), at)
    right = _BEGINS_WITH_JOINER.match(text, left.start() if left else at)
    before = right.start() - 1 if right else at - 1
    after = right.end() if right else at
    return after < len(text) and _is_of_a_word(text[before]) and _is_of_a_word(text[after])


def _is_of_a_word(character: str) -> bool:
    category = unicodedata.category(character)
    return (category[0] in "LM" or category == "Nd") and _counts(character) and not UNSPACED.match(character)
