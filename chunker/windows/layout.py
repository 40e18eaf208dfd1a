"""Which tokens each window holds, and its label. No token is copied here, so trying a setting is cheap."""

from dataclasses import dataclass

import numpy as np

from chunker.arrays import Array, bounds_of, ranges
from chunker.config.schema import Labels, WindowSettings
from chunker.inputs.rows import Problem
from chunker.windows.counts import Counts
from chunker.windows.measure import Measured


@dataclass(frozen=True)
class Layout:
    problems: dict[int, Problem]  # by position in the batch, in order
    question_length: Array  # one entry a row; the arrays below have one a window
    row: Array
    sample_index: Array
    window_index: Array
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array
    label: Array  # shape (windows, 2): the answer's first and last token, counted from `first`; -1 without one
    counts: Counts


def lay_out(measured: Measured, specials: int, windows: WindowSettings, labels: Labels) -> Layout:
    question = np.minimum(measured.question_length, windows.max_question_tokens or measured.question_length)
    context, room = measured.context_length, windows.max_length - specials - question
    problems = _problems(measured, question, room, windows)
    good = np.ones(len(measured.rows), bool)
    good[list(problems)] = False

    step = np.maximum(room - windows.stride, 1)
    per_row = np.where(good, 1 + np.maximum(-((room - context) // step), 0), 0)
    row = np.repeat(np.arange(len(per_row)), per_row)
    window_index = ranges(0, per_row)
    first = window_index * step[row]
    size = np.minimum(room[row], context[row] - first)

    spans = measured.spans[good[measured.spans[:, 0]]]
    label, partial, lost = _label(spans, per_row, room, step, first, size)
    has_answer = label[:, 0] >= 0
    sample_index = np.array([each.index for each in measured.rows], np.int64)[row]
    keep = has_answer | (_chance(labels.seed, sample_index, window_index) < labels.negatives)
    if labels.partial == "drop":
        keep &= ~partial

    notes = [each for at in np.flatnonzero(good).tolist() for each in measured.placed[at] if each.note]
    dropped_answers = sum(each.start is None for each in notes)
    counts = Counts(
        rows=len(good),
        samples=good.sum(),
        rejected=len(problems),
        unanswerable=good.sum() - np.count_nonzero(np.bincount(spans[:, 0])),
        answers=len(spans),
        repaired=len(notes) - dropped_answers,
        dropped_answers=dropped_answers,
        lost_answers=lost,
        windows=keep.sum(),
        answer_windows=has_answer.sum(),
        partial_windows=partial.sum(),
        dropped_windows=(~keep).sum(),
        tokens=(size + question[row] + specials)[keep].sum(),
        cut_questions=(good & (question < measured.question_length)).sum(),
        special_text_rows=(good & measured.yields_specials).sum(),
        offset_drift_rows=(good & measured.drifts).sum(),
    )
    return Layout(
        problems,
        question,
        row[keep],
        sample_index[keep],
        window_index[keep],
        first[keep],
        size[keep],
        label[keep],
        counts,
    )


def first_tokens(window_index: Array, other_tokens: Array, windows: WindowSettings) -> Array:
    """Where stored windows start among their context's tokens, given how many tokens each has besides those."""
    step: Array = windows.max_length - other_tokens - windows.stride
    return step * window_index.astype(np.int64)


def _problems(measured: Measured, question: Array, room: Array, windows: WindowSettings) -> dict[int, Problem]:
    cramped = ((measured.context_length > room) & (room <= windows.stride)).tolist()
    return {
        at: row.problem or _no_room(int(question[at]), int(room[at]), windows)
        for at, row in enumerate(measured.rows)
        if row.problem or cramped[at]
    }


def _no_room(question: int, room: int, windows: WindowSettings) -> Problem:
    shortfall = windows.stride + 1 - room
    remedies = [f"raise windows.max_length to {windows.max_length + shortfall} or more"]
    if room > 0:
        remedies.append(f"lower windows.stride to {room - 1} or less")
    if question > shortfall:
        remedies.append(f"set windows.max_question_tokens to {question - shortfall} or less")
    return Problem(
        "question leaves no room",
        f"its question of {question} tokens leaves room for {max(room, 0)} context tokens, which is not more than "
        f"the stride of {windows.stride}; {', or '.join(remedies)}",
    )


def _label(
    spans: Array, per_row: Array, room: Array, step: Array, first: Array, size: Array
) -> tuple[Array, Array, int]:
    """Each window's label, which windows hold only part of an answer, and how many answers fit in none."""
    row, start, end = spans.T
    # Pair each answer with just the windows that it touches.
    low = np.minimum(np.maximum((start - room[row]) // step[row] + 1, 0), per_row[row] - 1)
    touched = np.minimum(end // step[row] + 1, per_row[row]) - low
    answer = np.repeat(np.arange(len(spans)), touched)
    window = ranges(bounds_of(per_row)[row] + low, touched)
    whole = (first[window] <= start[answer]) & (end[answer] < first[window] + size[window])

    labelled, earliest = np.unique(window[whole], return_index=True)
    label = np.full((len(first), 2), -1)
    label[labelled] = spans[answer[whole][earliest], 1:] - first[labelled, None]
    partial = np.zeros(len(first), bool)
    partial[window] = True
    partial[labelled] = False
    return label, partial, len(spans) - int(np.count_nonzero(np.bincount(answer[whole])))


def _chance(seed: int, sample_index: Array, window_index: Array) -> Array:
    """A number in [0, 1) that depends on these three alone: SplitMix64's finalizer, fed one after another."""
    state = np.zeros(len(sample_index), np.uint64)
    for part in (np.uint64(seed), sample_index.astype(np.uint64), window_index.astype(np.uint64)):
        state = state + part + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)) / 2.0**53
