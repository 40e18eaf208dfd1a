"""`windows.boundaries: sentences`: where a text may be cut, and the windows that follow from that.

A compact output is cut each time it is opened, so each format version keeps the rule that it was written with.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array
from chunker.text import UNSPACED

# These also stand inside numbers, names and addresses, so they end a sentence only before white space.
_SPACED_ENDS = ".!?…‼‽⁇⁈⁉"
# Chinese and Japanese; Arabic and Urdu; Indic; Armenian; Greek; Ethiopic; Burmese; Khmer; Tibetan.
_SURE_ENDS = "。｡．！？\u061f\u06d4।॥\u0589\u037e።፧။។៕།"
# What stays with its sentence: brackets, quotes, Markdown's emphasis, and the marks of writing direction.
_CLOSERS = "\\)\\]\\}）］｝」』】》〉〕\"'”’»›＂*_\u200e\u200f"
_CITATIONS = r"(?:\[[0-9]+\])*"
# These often stand before a capital or a bracket, where no other rule doubts their full stop.
_LONGER_ABBREVIATIONS = ("approx", "art", "assoc", "excl", "fig", "incl", "messrs", "para", "sched", "sec", "vol")
# A token such as 。“ joins two sentences. If the two are too long together, this level cuts after that token.
_JOINED_SENTENCES = 1


@cache
def _sentence_end(doubts_full_stops: bool) -> re.Pattern[str]:
    """Match up to the start of the next sentence. `re` scans fastest for one opening set of characters."""
    after_mark = rf"[{_CLOSERS}“‘«‹]* (?:\s»)? {_CITATIONS} \s+"  # with German and French quotes
    full_stop = _sure_full_stop(after_mark) if doubts_full_stops else f"(?<=[.]) {after_mark}"
    return re.compile(
        rf"""(?x)
        [{_SPACED_ENDS}{_SURE_ENDS}\n\r\u2029] (?:
            {full_stop}
          | (?<=[{_SPACED_ENDS.replace(".", "")}]) {after_mark}
          | (?<=\n) [^\S\n]* \n \s*  # a blank line
          | (?<=\r) [^\S\r\n]* \r (?!\n) \s*
          | (?<=\u2029) \s*
          | (?<=[{_SURE_ENDS}]) (?<!．(?=\d)) [{_SURE_ENDS}{_CLOSERS}]* {_CITATIONS} \s*
          | (?<=[!?]) (?=[“‘「『《（]?{UNSPACED.pattern})
        )"""
    )


def _sure_full_stop(after_mark: str) -> str:
    """Match no full stop that may end an abbreviation. A missed end costs little, and a false one loses an answer."""
    letters = list(map(chr, range(0x2000)))  # Latin, Greek, Cyrillic and Armenian lie below this
    small = "".join(filter(str.islower, letters))
    capital = "".join(filter(str.isupper, letters))
    short_words = [r"\w", r"\w\w", rf"[{capital}]\w\w", rf"[{capital}]\w\w\w"]  # as v., al., Mrs. and Prof.
    doubtful = [*short_words, *(f"(?i:{word})" for word in _LONGER_ABBREVIATIONS)]
    after_other_word = "".join(rf"(?<!\b{word}\.)" for word in doubtful)
    rest_of_clause_number = rf"[\d.]*\.\d*\s+[{capital}]"  # as in "4.2 Notice", which does begin a sentence
    return rf"(?<=\.) {after_other_word} {after_mark} (?! [\s{small}] | [(\[]?\d(?!{rest_of_clause_number}) )"


def between_sentences(text: str, low: int, high: int, doubts_full_stops: bool) -> Iterator[tuple[int, int]]:
    """Yield the gaps in `text[low:high]`: where one sentence ends, and where the next starts."""
    starts = [low, *map(re.Match.end, _sentence_end(doubts_full_stops).finditer(text, low, high))]
    return ((start + len(text[start:following].rstrip()), following) for start, following in pairwise(starts))


def between_words(text: str, low: int, high: int) -> Iterator[tuple[int, int]]:
    return map(re.Match.span, re.compile(r"\s+").finditer(text, low, high))


def _between_characters(text: str, low: int, high: int) -> Iterator[tuple[int, int]]:
    return map(re.Match.span, re.compile(r"(?<=\S)\s*").finditer(text, low, high))


class _Segments(NamedTuple):
    """The sentences of a text, or the words of a sentence, and so on. Any tokens between two are white space."""

    starts: Sequence[int]
    stops: Sequence[int]
    # For each token from the first on, which spares a search for each window:
    ended: Sequence[int]  # how many segments stop at or before it
    next_start: Sequence[int]  # the earliest start from it on

    @classmethod
    def of(cls, starts: Array, stops: Array) -> "_Segments":
        starts = starts.astype(np.int32)
        stops = stops.astype(np.int32)
        ended = np.arange(len(stops), dtype=np.int32).repeat(stops - np.append(starts[0], stops[:-1]))
        later = np.append(starts, stops[-1])
        next_start = later.repeat(later - np.append(starts[0] - 1, starts))
        # Single numbers are read several times as fast from these views as from arrays.
        return cls(starts.data, stops.data, ended.data, next_start.data)


class Document:
    """A context, with the offsets of its tokens. All places that it takes and gives are numbers of tokens."""

    def __init__(self, text: str, offsets: Array, format_version: int) -> None:
        self._text = text
        self._segments: dict[tuple[int, int], _Segments] = {}  # by level and first token
        sentences = partial(between_sentences, doubts_full_stops=format_version > 5)
        # Each gives the characters at which one segment ends and the next begins. A segment that is too long for a
        # window is cut at the next level, and after these between any two tokens.
        self._levels = (sentences, sentences, between_words, _between_characters)
        # Sorted, whatever the offsets: the earliest start from each token on, and the latest end up to it.
        self._starts = np.minimum.accumulate(offsets[::-1, 0])[::-1].copy()
        self._ends = np.maximum.accumulate(offsets[:, 1])
        start = int(self._ends.searchsorted(np.int32(len(text) - len(text.lstrip())), "right"))
        stop = int(self._starts.searchsorted(np.int32(len(text.rstrip()))))
        # Without the white space at its ends, unless there is nothing else.
        self._trimmed = (start, stop) if start < stop else (0, len(offsets))

    def cut(self, room: int, stride: int) -> list[int]:
        """Return where each window starts and where it stops, in one flat list."""
        start, stop = self._trimmed
        edges: list[int] = []
        last_start = self._cut(edges, 0, start, stop, room, stride)
        return [*edges, last_start, stop]

    def _cut(self, edges: list[int], level: int, start: int, stop: int, room: int, stride: int) -> int:
        """Add to `edges` all windows of these tokens but the last, which may take what follows. Return its start."""
        if stop - start <= room:
            return start
        starts, stops, ended, next_start = self.segments(level, start, stop)
        first = start  # of the window that is being filled
        new_stop = stops[0]  # the new segment is the first that no window has held
        while True:
            if new_stop > first + room:
                first = self._cut(edges, level + 1, first, new_stop, room, stride)
            if stop <= first + room:
                return first
            new = ended[first + room - start]
            new_stop = stops[new]
            window_stop = stops[new - 1]
            edges += first, window_stop
            # The next window shares at most `stride` tokens, and has room for the new segment.
            earliest = window_stop - stride
            if earliest < new_stop - room:  # much quicker here than `max`
                earliest = new_stop - room
            first = next_start[earliest - start]
            if first >= window_stop:
                first = starts[new]

    def segments(self, level: int, start: int, stop: int) -> _Segments:
        """Divide these tokens, which are the whole text at level 0, and else a segment of the level above."""
        if level == len(self._levels):
            return _Segments.of(np.arange(start, stop), np.arange(start, stop) + 1)
        if (level, start) not in self._segments:
            found = self._levels[level](self._text, int(self._starts[start]), int(self._ends[stop - 1]))
            gaps = np.fromiter(chain.from_iterable(found), np.int32)
            stops = self._starts.searchsorted(gaps[::2])
            starts = self._ends.searchsorted(gaps[1::2], "right")
            if level == _JOINED_SENTENCES:
                starts = np.maximum(starts, stops)
            is_cut = (start < stops) & (stops <= starts) & (starts < stop)  # not if a token lies across the gap
            starts = np.append(start, starts[is_cut])
            stops = np.append(stops[is_cut], stop)
            has_tokens = starts < stops
            self._segments[level, start] = _Segments.of(starts[has_tokens], stops[has_tokens])
        return self._segments[level, start]
