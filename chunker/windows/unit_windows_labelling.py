"""Which answer labels each window."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, count_distinct, pair_keys, ranges, run_starts
from chunker.windows.cutting import Cuts
from chunker.windows.samples import Samples

# A label is the number of an answer among those of its unit, or one of these.
NO_ANSWER, PART_OF_ANSWER = -1, -2
_BEYOND_ANY_CONTEXT = 2**31 - 1


class _Answers(NamedTuple):
    """Those that can be a label."""

    number: Array  # among all answers of the unit
    given: Array  # which answer of the input it is; a text target is here once for each place where it occurs
    row: Array
    first: Array  # tokens of the context
    last: Array
    free: Array
    distinct: Array  # whether no earlier answer of its row gives the same label


class Labelling:
    """`window` and `label` have one entry a window. With `each`, a window comes once for each answer in it."""

    def __init__(self, samples: Samples, good: Array, cuts: Cuts, each: bool) -> None:
        answers = _usable_answers(samples, good)
        answer, window, is_whole = _overlaps(answers, cuts)  # the next two choose among these pairs
        fitting = _fitting_pairs(answers, answer, window, is_whole)
        used = fitting if each else fitting[run_starts(window[fitting])]

        copies = np.bincount(window[used], minlength=len(cuts.first))
        self.window = np.repeat(np.arange(len(copies)), np.maximum(copies, 1))  # a place in the cuts
        has_only_parts = np.bincount(window, minlength=len(copies)) > 0
        has_only_parts[window[is_whole]] = False
        self.label = np.where(has_only_parts, PART_OF_ANSWER, NO_ANSWER)[self.window]
        self.label[copies[self.window] > 0] = answers.number[answer[used]]

        held, usable, labelling = (count_distinct(answers.given[answer[pairs]]) for pairs in (is_whole, fitting, used))
        self.lost_answers, self.unused_answers = count_distinct(answers.given) - held, usable - labelling


def _fitting_pairs(answers: _Answers, answer: Array, window: Array, is_whole: Array) -> Array:
    """Those that can be a label, by window and then in the input's order. A text target counts once in a window."""
    (pairs,) = (is_whole & answers.distinct[answer]).nonzero()
    pairs = pairs[np.argsort(window[pairs], kind="stable")]
    return np.asarray(pairs[run_starts(window[pairs]) | run_starts(answers.given[answer[pairs]])])


def _usable_answers(samples: Samples, good: Array) -> _Answers:
    first, last, free = map(samples.answer_array, ("first_token", "last_token", "free"))
    (number,) = (good[samples.answer_rows] & ((first >= 0) | free)).nonzero()
    row, first, last, free = samples.answer_rows[number], first[number], last[number], free[number]
    # Equal texts share their target's tokens.
    end = np.where(free, samples.answer_array("target_at")[number], last)
    # With the row in both keys, they are nearly in order already, which sorts several times as fast.
    keys = [pair_keys(row, end), pair_keys(row, first)]
    order, distinct = np.lexsort(keys), np.zeros(len(number), bool)
    distinct[order] = run_starts(keys[0][order]) | run_starts(keys[1][order])
    given = np.cumsum(~samples.answer_array("again"))[number]
    return _Answers(number, given, row, first, last, free, distinct)


def _overlaps(answers: _Answers, cuts: Cuts) -> tuple[Array, Array, Array]:
    """Each answer with each window that holds any of it, and whether that is all of it. A free one is in all."""
    stop = cuts.first + cuts.size
    first, last = np.where(answers.free, 0, answers.first), np.where(answers.free, _BEYOND_ANY_CONTEXT, answers.last)
    low = pair_keys(cuts.sample, stop).searchsorted(pair_keys(answers.row, first), "right")
    high = pair_keys(cuts.sample, cuts.first).searchsorted(pair_keys(answers.row, last), "right")
    answer, window = np.repeat(np.arange(len(low)), high - low), ranges(low, high - low)
    is_inside = (cuts.first[window] <= first[answer]) & (last[answer] < stop[window])
    return answer, window, is_inside | answers.free[answer]
