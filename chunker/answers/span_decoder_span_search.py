"""The best spans of each window: exactly, and without scoring every pair of tokens."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array


class Spans(NamedTuple):
    """One row a window and one column a span, best first. Where there is none, the score is -inf."""

    scores: Array
    first: Array
    last: Array


def best_spans(start: Array, end: Array, count: int, longest: int | None) -> Spans:
    """The logits have one row a window, with -inf at masked places.

    Starts are ranked by the best span that each can begin, and ends likewise. The best spans can only join the
    leaders of both, whereas the highest logits themselves may form no valid span at all.
    """
    longest = longest or start.shape[1]
    firsts = _leaders(start + _running_max(end[:, ::-1], longest)[:, ::-1], count)
    lasts = _leaders(end + _running_max(start, longest), count)
    sums = np.take_along_axis(start, firsts, 1)[:, :, None] + np.take_along_axis(end, lasts, 1)[:, None, :]
    lengths = lasts[:, None, :] - firsts[:, :, None] + 1
    scores = np.where((lengths < 1) | (lengths > longest), -np.inf, sums).reshape(len(start), -1)
    best = _leaders(scores, count)
    first, last = np.divmod(best, lasts.shape[1])
    return Spans(
        np.take_along_axis(scores, best, 1), np.take_along_axis(firsts, first, 1), np.take_along_axis(lasts, last, 1)
    )


def separate_spans(
    start: Array, end: Array, longest: int | None, least: float, floor: float, bases: Array
) -> Iterator[tuple[float, int, int]]:
    """The score, first and last token of one window's best span above `least`, then of the best on either side of it.

    A span that starts in one answer and ends in another has an end inside it, and then a start. They count as that if,
    on the way from the window's `floor` up to the span's own score, their sum has come a third of the way.

    An answer with two likely ends leaves one over, which any start would make a span of. So, except in the best span,
    the weaker edge must rise a fifth as far as the stronger, from the `bases` of the starts and of the ends.
    """
    longest, stretches, best = longest or len(start), [(0, len(start))], -np.inf
    while stretches:
        low, high = stretches.pop()
        scores = end[low:high] + _running_max(start[low:high], longest)
        if (score := scores.max(initial=-np.inf)) <= least:
            continue
        best = max(best, score)
        last = low + int(scores.argmax())
        earliest = max(low, last + 1 - longest)
        first = earliest + int(start[earliest : last + 1].argmax())
        breaks = np.maximum.accumulate(end[first:last]) + start[first + 1 : last + 1]
        if 3 * (breaks.max(initial=-np.inf) - floor) > abs(score - floor):
            second = first + 1 + int(breaks.argmax())
            stretches += [(low, second), (second, high)]
        else:
            rises = start[first] - bases[0], end[last] - bases[1]
            if score == best or 5 * min(rises) > max(rises):
                yield score, first, last
            stretches += [(low, first), (last + 1, high)]


def _leaders(values: Array, count: int) -> Array:
    """Ties go to the earlier place, on both sides, so the leading start and end always fit together."""
    return np.argsort(-values, axis=1, kind="stable")[:, :count]


def _running_max(values: Array, width: int) -> Array:
    """The maximum of the `width` values that end at each place of the last axis, by doubling."""
    if width >= values.shape[-1]:
        return np.maximum.accumulate(values, axis=-1)
    result, covered = values.copy(), 1
    while covered < width:
        shift = min(covered, width - covered)
        result[..., shift:] = np.maximum(result[..., shift:], result[..., :-shift])
        covered += shift
    return result
