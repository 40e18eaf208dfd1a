"""Which answer labels each window."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, count_distinct, ranges, run_starts
from chunker.windows.cutting import Cuts
from chunker.windows.samples import Samples

# A label is the number of an answer among those of its unit, or one of these.
NO_ANSWER, PART_OF_ANSWER = -1, -2
_BEYOND_ANY_CONTEXT = 2**31 - 1


class Labelling(NamedTuple):
    window: Array  # a place in the cuts; with `each`, a window comes once for each answer in it
    label: Array
    lost_answers: int
    unused_answers: int


class _Answers(NamedTuple):
    """Those that can be a label."""

    number: Array  # among all answers of the unit
    given: Array  # the same for all places of one text target
    row: Array
    first: Array  # tokens of the context
    last: Array
    free: Array
    distinct: Array  # whether no earlier answer of its row gives the same label


def label_windows(samples: Samples, good: Array, cuts: Cuts, each: bool) -> Labelling:
    answers = _usable_answers(samples, good)

    def count_given(chosen: Array) -> int:
        return count_distinct(answers.given[chosen])

    answer, window, is_whole = _overlaps(answers, cuts)
    without_answer = np.full(len(cuts.row), NO_ANSWER)
    without_answer[window] = PART_OF_ANSWER
    without_answer[window[is_whole]] = NO_ANSWER
    lost = count_distinct(answers.given) - count_given(answer[is_whole])

    # The answers that a window can be labelled with, by window and then in the input's order.
    (fits,) = (is_whole & answers.distinct[answer]).nonzero()
    fits = fits[np.argsort(window[fits], kind="stable")]
    fits = fits[run_starts(window[fits]) | run_starts(answers.given[answer[fits]])]
    used = fits if each else fits[run_starts(window[fits])]

    copies = np.bincount(window[used], minlength=len(cuts.row))
    listed = np.repeat(np.arange(len(copies)), np.maximum(copies, 1))
    label = without_answer[listed]
    label[copies[listed] > 0] = answers.number[answer[used]]
    return Labelling(listed, label, lost, count_given(answer[fits]) - count_given(answer[used]))


def _usable_answers(samples: Samples, good: Array) -> _Answers:
    first, last, free = map(samples.answer_array, ("first_token", "last_token", "free"))
    (number,) = (good[samples.answer_rows] & ((first >= 0) | free)).nonzero()
    row, first, last, free = samples.answer_rows[number], first[number], last[number], free[number]
    # Equal texts share their target's tokens.
    end = np.where(free, samples.answer_array("target_at")[number], last)
    # With the row in both keys, they are nearly in order already, which sorts several times as fast.
    keys = [_key(row, end), _key(row, first)]
    order, distinct = np.lexsort(keys), np.zeros(len(number), bool)
    distinct[order] = run_starts(keys[0][order]) | run_starts(keys[1][order])
    given = np.cumsum(~samples.answer_array("again"))[number]
    return _Answers(number, given, row, first, last, free, distinct)


def _overlaps(answers: _Answers, cuts: Cuts) -> tuple[Array, Array, Array]:
    """Each answer with each window that holds any of it, and whether that is all of it. A free one is in all."""
    stop = cuts.first + cuts.size
    first, last = np.where(answers.free, 0, answers.first), np.where(answers.free, _BEYOND_ANY_CONTEXT, answers.last)
    low = _key(cuts.row, stop).searchsorted(_key(answers.row, first), "right")
    high = _key(cuts.row, cuts.first).searchsorted(_key(answers.row, last), "right")
    answer, window = np.repeat(np.arange(len(low)), high - low), ranges(low, high - low)
    is_inside = (cuts.first[window] <= first[answer]) & (last[answer] < stop[window])
    return answer, window, is_inside | answers.free[answer]


def _key(row: Array, token: Array) -> Array:
    """One number that sorts by row, and then by token."""
    key: Array = (row.astype(np.int64) << 32) + token
    return key
