"""The words of texts, in the form in which `windows.top_k` compares them. No tokenizer plays a part."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, ranges, run_bounds, slices, to_numpy
from chunker.text import UNSPACED

# What a character is to a word. A mark belongs to the character before it.
_SEPARATOR, _LETTER, _SYLLABLE, _MARK = range(4)
# Korean has spaces, but its words change their endings too much to be compared whole.
_HANGUL = re.compile("[\uac00-\ud7a3\u1100-\u115f]")
_ALSO_MARKS = re.compile("[\u00ad\u1160-\u11ff]")  # the soft hyphen, and the rest of a decomposed Hangul syllable
_IGNORED = re.compile("[\u00ad\u0300-\u036f]")  # the soft hyphen and accents
_CODE_POINTS = "utf-32-le"
_STEM_LENGTH = 6
_CHARACTERS_AT_ONCE = 1 << 18


class Words(NamedTuple):
    """The words of some texts. A *place* counts characters through all the texts."""

    vocabulary: dict[str, int]  # the number of each distinct word
    numbers: Array  # of the words, in the order of their places
    places: Array  # at which they start
    text_places: Array  # at which each text starts, and one more

    def between(self, start: int, stop: int) -> Array:
        """Return the numbers of the words that start at the places [start, stop)."""
        low, high = self.places.searchsorted(np.array([start, stop], self.places.dtype))  # or all are converted
        return self.numbers[low:high]


def split_words(texts: Sequence[str]) -> Words:
    """Find the runs of letters and digits. A long one also gives its stem, as a further word at the same place.

    In a script without spaces, each character and each pair of characters is a word.
    """
    joined = "\n".join(["", *texts, ""])
    points = np.frombuffer(joined.encode(_CODE_POINTS), np.uint32)
    starts, stops = _word_edges(points)
    text_places = 1 + bounds_of([len(text) + 1 for text in texts])
    if not len(starts):
        return Words({}, starts, starts, text_places)
    spellings, spelling_numbers = _distinct(points, starts, stops)
    folded = _fold(spellings)
    vocabulary: dict[str, int] = {}
    whole = np.array([vocabulary.setdefault(word, len(vocabulary)) for word in folded], np.int32)
    stems = np.array([vocabulary.setdefault(_stem(word), len(vocabulary)) for word in folded], np.int32)

    at = np.flatnonzero((stems != whole)[spelling_numbers])
    numbers = np.insert(whole[spelling_numbers], at, stems[spelling_numbers[at]])
    places = np.insert(starts, at, starts[at])
    return Words(vocabulary, numbers, places, text_places)


def _stem(word: str) -> str:
    """Cut off the ending, in any language, so that "governs" finds "governed". Numbers stay whole."""
    return word if word[:1].isdigit() else word[:_STEM_LENGTH]


def _word_edges(points: Array) -> tuple[Array, Array]:
    """Return where each word starts and stops. The first and the last character must be separators."""
    kinds = _kinds(points)
    marks = np.flatnonzero(kinds == _MARK)
    runs = run_bounds(marks - np.arange(len(marks)))
    kinds[marks] = np.repeat(kinds[marks[runs[:-1]] - 1], np.diff(runs))

    is_edge = kinds == _SYLLABLE
    is_edge[1:] |= kinds[1:] != kinds[:-1]
    is_edge[marks] = False
    edges = np.flatnonzero(is_edge).astype(np.int32)

    # Between two edges lies a piece of one kind.
    piece_kinds = kinds[edges]
    single = np.flatnonzero(piece_kinds != _SEPARATOR)
    paired = np.flatnonzero((piece_kinds[:-1] == _SYLLABLE) & (piece_kinds[1:] == _SYLLABLE))
    before = single.searchsorted(paired)
    return np.insert(edges[single], before, edges[paired]), np.insert(edges[single + 1], before, edges[paired + 2])


def _kinds(points: Array) -> Array:
    present = [*range(128), *np.unique(points[points > 127]).tolist()]
    table = np.zeros(present[-1] + 1, np.uint8)
    table[present] = list(map(_kind, present))
    return np.asarray(table[points])


@cache
def _kind(point: int) -> int:
    character = chr(point)
    if unicodedata.category(character).startswith("M") or _ALSO_MARKS.match(character):
        return _MARK
    if not character.isalnum():
        return _SEPARATOR
    return _SYLLABLE if UNSPACED.match(character) or _HANGUL.match(character) else _LETTER


def _distinct(points: Array, starts: Array, stops: Array) -> tuple[str, Array]:
    """Return the distinct spellings, each on a line, and the number of each word's. Arrow does this fastest."""
    chunks = []
    for part in slices(stops - starts, _CHARACTERS_AT_ONCE):
        lengths = stops[part] - starts[part]
        bounds = (points.itemsize * bounds_of(lengths)).astype(np.int32)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(points[ranges(starts[part], lengths)])]
        chunks.append(pa.Array.from_buffers(pa.binary(), len(lengths), buffers))
    encoded = pa.chunked_array(chunks, pa.binary()).dictionary_encode().combine_chunks()
    lines = "\n".encode(_CODE_POINTS).join(encoded.dictionary.to_pylist())
    return lines.decode(_CODE_POINTS), to_numpy(encoded.indices)


def _fold(lines: str) -> list[str]:
    """Leave out what makes no other word: case, accents, ligatures and the width of characters."""
    plain = _IGNORED.sub("", unicodedata.normalize("NFKD", lines).casefold())
    return unicodedata.normalize("NFC", plain).splitlines()
