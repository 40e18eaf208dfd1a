"""Which tokens each window holds, and which answer labels it. No token is copied here, so a setting is cheap to try."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from chunker.arrays import Array, bounds_of, count_distinct, ranges, run_starts, seeded_fractions
from chunker.config.schema import Labels, WindowSettings
from chunker.inputs.rows import Problem
from chunker.windows.samples import Samples


@dataclass(frozen=True)
class Layout:
    """The windows of one unit's samples at one setting."""

    # One entry a sample:
    good: Array
    question_length: Array
    room: Array  # for context tokens
    # One entry a window:
    row: Array
    window_index: Array
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array
    answer: Array  # the one that labels it, counted over all samples; -1 without one
    partial: Array
    # Of the unit:
    dropped_windows: int
    lost_answers: int
    unused_answers: int

    @cached_property
    def has_answer(self) -> Array:
        return self.answer >= 0


def lay_out(samples: Samples, fixed_tokens: int, windows: WindowSettings, labels: Labels) -> Layout:
    """`fixed_tokens` are in every window: special tokens, and the words of a template."""
    question, context = _question_lengths(samples, windows), samples.array("context_length").astype(np.int64)
    room = windows.max_length - fixed_tokens - question
    good = good_rows(samples, fixed_tokens, windows)

    step = np.maximum(room - windows.stride, 1)
    per_row = np.where(good, 1 + np.maximum(-((room - context) // step), 0), 0)
    per_row = np.minimum(per_row, windows.max_windows or per_row)
    row = np.repeat(np.arange(len(per_row)), per_row)
    window_index = ranges(0, per_row)
    first = window_index * step[row]
    size = np.minimum(room[row], context[row] - first)

    answers = _usable_answers(samples, good)
    answer, window, whole = _meetings(answers, per_row, room, step, first, size)
    partial = np.zeros(len(row), bool)
    partial[window] = True
    partial[window[whole]] = False
    lost = count_distinct(answers.given) - count_distinct(answers.given[answer[whole]])
    (fits,) = (whole & answers.distinct[answer]).nonzero()
    fits = fits[np.argsort(window[fits], kind="stable")]
    fits = fits[run_starts(window[fits]) | run_starts(answers.given[answer[fits]])]
    answer, window = answer[fits], window[fits]
    fitting = count_distinct(answers.given[answer])
    if labels.answers == "first":
        answer, window = answer[run_starts(window)], window[run_starts(window)]

    copies = np.bincount(window, minlength=len(row))
    empty = copies == 0
    keep = is_kept(labels, samples.sample_index[row], window_index) & ~(partial & (labels.partial == "drop"))
    taken = np.repeat(np.arange(len(row)), np.where(empty, keep, copies))
    label = np.full(len(taken), -1)
    label[~empty[taken]] = answers.number[answer]
    return Layout(
        good,
        question,
        room,
        row[taken],
        window_index[taken],
        first[taken],
        size[taken],
        answer=label,
        partial=partial[taken],
        dropped_windows=int((empty & ~keep).sum()),
        lost_answers=lost,
        unused_answers=fitting - count_distinct(answers.given[answer]),
    )


def good_rows(samples: Samples, fixed_tokens: int, windows: WindowSettings) -> Array:
    """Those that are not bad in themselves, and whose question leaves room."""
    room = windows.max_length - fixed_tokens - _question_lengths(samples, windows)
    good: Array = samples.readable & ((samples.array("context_length") <= room) | (room > _overlap(windows)))
    return good


def _question_lengths(samples: Samples, windows: WindowSettings) -> Array:
    return samples.array("question_length").astype(np.int64).clip(0, windows.max_question_tokens)


def is_kept(labels: Labels, sample_index: Array, window_index: Array) -> Array:
    """Which of these windows `labels.negatives` keeps if they have no answer."""
    if labels.negatives == 1:
        return np.ones(len(sample_index), bool)
    return seeded_fractions(labels.seed, sample_index, window_index) < labels.negatives


def first_tokens(window_index: Array, other_tokens: Array, windows: WindowSettings) -> Array:
    """Where windows start among their context's tokens, given how many tokens each has besides those."""
    step: Array = windows.max_length - other_tokens - windows.stride
    return step * window_index.astype(np.int64)


def problem_of(samples: Samples, layout: Layout, row: int, windows: WindowSettings) -> Problem:
    """Why a row that is not good is bad."""
    if not samples.readable[row]:
        return Problem(samples.value("rejected_kind", row), samples.value("rejected", row))
    question, room, overlap = int(layout.question_length[row]), int(layout.room[row]), _overlap(windows)
    shortfall = overlap + 1 - room
    remedies = [f"raise windows.max_length to {windows.max_length + shortfall} or more"]
    if room > 0:
        remedies.append(f"lower windows.stride to {room - 1} or less")
    if question > shortfall:
        remedies.append(f"set windows.max_question_tokens to {question - shortfall} or less")
    too_few = f", which is not more than the stride of {overlap}" if overlap else ""
    return Problem(
        "question leaves no room",
        f"its question of {question} tokens leaves room for {max(room, 0)} context tokens{too_few}; "
        f"{', or '.join(remedies)}",
    )


def _overlap(windows: WindowSettings) -> int:
    return 0 if windows.max_windows == 1 else windows.stride


@dataclass(frozen=True)
class _Answers:
    number: Array  # among all answers of the unit
    given: Array  # the same for all places of one text target
    row: Array
    first: Array  # tokens of the context
    last: Array
    free: Array
    distinct: Array  # whether no earlier answer of its row gives the same label


def _usable_answers(samples: Samples, good: Array) -> _Answers:
    first, last, free = map(samples.answer_array, ("first_token", "last_token", "free"))
    (number,) = (good[samples.answer_rows] & ((first >= 0) | free)).nonzero()
    row, first, last, free = samples.answer_rows[number], first[number], last[number], free[number]
    # Equal texts share their target's tokens.
    end = np.where(free, samples.answer_array("target_at")[number], last)
    # With the row in both keys, they are nearly in order already, which sorts several times as fast.
    keys = [(row.astype(np.int64) << 32) + each for each in (end, first)]
    order, distinct = np.lexsort(keys), np.zeros(len(number), bool)
    distinct[order] = run_starts(keys[0][order]) | run_starts(keys[1][order])
    given = np.cumsum(~samples.answer_array("again"))[number]
    return _Answers(number, given, row, first, last, free, distinct)


def _meetings(
    answers: _Answers, per_row: Array, room: Array, step: Array, first: Array, size: Array
) -> tuple[Array, Array, Array]:
    """Each answer with each window that holds any of it, and whether that is all of it. A free one is in all."""
    row, windows = answers.row, per_row[answers.row]
    low = np.where(answers.free, 0, np.maximum((answers.first - room[row]) // step[row] + 1, 0))
    high = np.where(answers.free, windows, np.minimum(answers.last // step[row] + 1, windows))
    touched = np.maximum(high - low, 0)
    answer = np.repeat(np.arange(len(row)), touched)
    window = ranges(bounds_of(per_row)[row] + low, touched)
    inside = (first[window] <= answers.first[answer]) & (answers.last[answer] < first[window] + size[window])
    return answer, window, inside | answers.free[answer]
