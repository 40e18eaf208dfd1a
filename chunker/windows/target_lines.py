"""The lines of a window's target with `labels.answers: all`: which answers they quote, and with which tokens."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of, run_starts
from chunker.windows.samples import Samples

LINE_END = " \n"  # without the space, some tokenizers would join a full stop and the line break
_AFTER_ANY_PLACE = 2**31 - 1


def on_one_line(text: str) -> str:
    """Put one space in place of each stretch of white space that has a line break."""
    return " ".join(filter(None, map(str.strip, text.splitlines())))


class TargetLines(NamedTuple):
    """The lines of some targets, by window and then in their order. Each array has one entry a line."""

    window: Array
    answer: Array  # its number in the unit
    at: Array  # of its tokens in the pool, which begin with `LINE_END` unless it is its window's first
    length: Array

    @classmethod
    def of(cls, samples: Samples, window: Array, answer: Array) -> "TargetLines":
        """Make a line for each pair of a window and an answer."""
        is_first = run_starts(window)
        at = samples.answer_array("target_at")[answer]
        length = samples.answer_array("target_length")[answer]
        further_length = samples.answer_array("further_length")[answer]
        return cls(window, answer, np.where(is_first, at, at + length), np.where(is_first, length, further_length))

    def ends(self) -> Array:
        """Count the tokens of each line's target up to the line's end."""
        bounds = bounds_of(self.length)
        return np.asarray(bounds[1:] - bounds[self.window.searchsorted(self.window)])


def choose_quotes(samples: Samples, window: Array, answer: Array) -> Array:
    """Choose among pairs of a window and an answer in it. Return the numbers of those to quote, in their order.

    Of overlapping answers the one that ends first is kept, since that leaves room for most others. Free answers come
    last. A text is quoted once in a window, since its line could not say which place is meant.
    """
    free = samples.answer_array("free")[answer]
    start = np.where(free, _AFTER_ANY_PLACE, samples.answer_array("start")[answer])
    end = np.where(free, _AFTER_ANY_PLACE, samples.answer_array("end")[answer])
    text = samples.answer_array("target_at")[answer]  # equal texts share their tokens
    order = np.lexsort([-start, end, window])
    columns = order, run_starts(window[order]), start[order], end[order], text[order]

    chosen = []
    reached = 0
    quoted: set[int] = set()
    for pair, begins_window, own_start, own_end, own_text in np.column_stack(columns).tolist():
        if begins_window:
            reached = 0
            quoted.clear()
        if own_start >= reached and own_text not in quoted:
            chosen.append(pair)
            reached = own_end
            quoted.add(own_text)
    return np.array(chosen, np.int64)
