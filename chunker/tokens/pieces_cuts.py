"""Where a text may be cut into pieces that tokenize alone as they do in the whole.

A cut lies before a space that follows anything but white space. Depending on the tokenizer, one also lies before a
line feed, before each Chinese character, and before the last of a run of spaces, so that indentation does not make a
known word a new piece. cut_rules.py says which tokenizer allows what.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from chunker.arrays import Array

# SentencePiece's normalizer deletes these, and the library then shifts offsets in a way that depends on the whole text.
DELETED_CONTROLS = "".join(map(chr, [*range(0x01, 0x09), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F]))


@cache
def is_visible(character: str) -> bool:
    return character > " " and not character.isspace()


@dataclass(frozen=True)
class CutRule:
    obstacle: str | None = None  # why texts are encoded whole, if they are
    may_end_piece: Callable[[str], bool] = is_visible
    cuts_line_feeds: bool = False
    cuts_runs: bool = False
    cuts_ideographs: bool = False
    deletes_controls: bool = False
    token_starts: frozenset[int] = frozenset()  # before an added token, a run of spaces stays whole

    @cached_property
    def _barred_ascii(self) -> list[int]:
        return [code for code in range(0x21, 0x80) if not self.may_end_piece(chr(code))]

    def marks(self, data: Array) -> Array:
        """For each byte of UTF-8, whether a cut lies before it."""
        spaces: Array = (data == 0x20) | (data == 0x0A) if self.cuts_line_feeds else data == 0x20
        # ASCII's white space and control characters all lie at or below the space.
        marks = np.zeros_like(spaces)
        marks[1:] = spaces[1:] & (data[:-1] > 0x20)
        for code in self._barred_ascii:
            marks[1:] &= data[:-1] != code
        after_wide = np.flatnonzero(marks[1:] & (data[:-1] >= 0x80)) + 1
        marks[after_wide] = self._may_end_before(data, after_wide)
        if self.cuts_runs:
            ends_run = spaces[:-2] & spaces[1:-1] & (data[2:].view(np.int8) > 0x20)
            for code in self.token_starts:
                ends_run &= data[2:] != code
            marks[1:-1] |= ends_run
        if self.cuts_ideographs and (data - np.uint8(0xE4)).min() < 6:  # U+4E00 to U+9FFF
            marks[:-1] |= (data[:-1] - np.uint8(0xE5) < 5) | ((data[:-1] == 0xE4) & (data[1:] >= 0xB8))
        return marks

    def _may_end_before(self, data: Array, places: Array) -> Array:
        """Each distinct character is judged once."""
        tails = np.zeros(len(places), np.uint32)
        is_open = np.ones(len(places), bool)  # while the character's first byte is not reached
        for back in range(4):
            byte = data.take(places - 1 - back, mode="clip")
            tails |= (byte * is_open).astype(np.uint32) << np.uint32(8 * back)
            is_open &= byte < 0xC0
        distinct, which = np.unique(tails, return_inverse=True)
        characters = [tail.to_bytes(4, "big").decode(errors="ignore")[-1] for tail in distinct.tolist()]
        return np.array(list(map(self.may_end_piece, characters)), bool)[which]

    def deleted_controls(self, data: Array) -> Array:
        """The positions of the characters that make a text unfit for cutting."""
        if not self.deletes_controls:
            return np.empty(0, np.int64)
        at = np.flatnonzero((data < 0x20) | (data == 0x7F) | (data == 0xC2))
        codes = np.where(data[at] == 0xC2, data.take(at + 1, mode="clip"), data[at])
        return at[np.isin(codes, list(map(ord, DELETED_CONTROLS)))]
