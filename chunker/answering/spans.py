"""The best spans of each window: exactly, and without scoring every pair of tokens."""

from typing import NamedTuple

import numpy as np

from chunker.arrays import Array


class Spans(NamedTuple):
    """One row a window and one column a span, best first. Where there is none, the score is -inf."""

    scores: Array
    first: Array
    last: Array


class Pairs:
    """The likeliest starts of each window, with its likeliest ends. Masked places of the logits hold -inf.

    Starts are ranked by the best span that each can begin, and ends likewise. The best spans can only join the
    leaders of both, whereas the highest logits themselves may form no valid span at all.
    """

    def __init__(self, start: Array, end: Array, count: int, longest: int | None) -> None:
        longest = min(longest or start.shape[1], start.shape[1])
        self._count = count
        self._firsts = _leaders(start + _running_max(end[:, ::-1], longest)[:, ::-1], count)
        self._lasts = _leaders(end + _running_max(start, longest), count)
        self._sums = (
            np.take_along_axis(start, self._firsts, 1)[:, :, None] + np.take_along_axis(end, self._lasts, 1)[:, None, :]
        )
        self._lengths = self._lasts[:, None, :] - self._firsts[:, :, None] + 1
        self._scores = np.where((self._lengths < 1) | (self._lengths > longest), -np.inf, self._sums)

    def best(self) -> Spans:
        return self._top(self._scores)

    def best_apart(self, least: Array, floor: Array) -> Spans:
        """Those that score above `least`, and do not start in one answer and end in another.

        Such a span has an end inside it, and then a start. They count as that if, on the way from the window's `floor`
        up to the span's own score, their sum has come a third of the way.
        """
        scores = np.where(self._scores > least[:, None, None], self._scores, -np.inf)
        busy = np.flatnonzero(np.isfinite(scores).any(axis=(1, 2)))
        low = floor[busy, None, None]
        own = scores[busy]
        own[3 * (self._strongest_break(busy) - low) > np.abs(own - low)] = -np.inf
        scores[busy] = own
        return self._top(scores)

    def _strongest_break(self, windows: Array) -> Array:
        """For each span, the highest sum of an end and a later start that both lie inside it."""
        firsts, lasts = self._firsts[windows], self._lasts[windows]
        window = np.arange(len(windows))[:, None, None]
        by_first, by_last = np.argsort(firsts, axis=1), np.argsort(-lasts, axis=1)
        breaks = np.where(self._lengths[windows] < 1, self._sums[windows], -np.inf)
        # Entry (i, j) is the best among the i earliest starts and the j latest ends.
        table = np.pad(
            breaks[window, by_first[:, :, None], by_last[:, None, :]], [(0, 0), (1, 0), (1, 0)], constant_values=-np.inf
        )
        table = np.maximum.accumulate(np.maximum.accumulate(table, axis=1), axis=2)
        inside = self._lengths[windows] > 0
        strongest: Array = table[window, inside.sum(axis=1)[:, None, :], inside.sum(axis=2)[:, :, None]]
        return strongest

    def _top(self, scores: Array) -> Spans:
        scores = scores.reshape(len(scores), -1)
        best = np.zeros((len(scores), min(self._count, scores.shape[1])), np.int64)
        busy = np.isfinite(scores).any(axis=1)
        best[busy] = _leaders(scores[busy], self._count)
        first, last = np.divmod(best, self._lasts.shape[1])
        return Spans(
            np.take_along_axis(scores, best, 1),
            np.take_along_axis(self._firsts, first, 1),
            np.take_along_axis(self._lasts, last, 1),
        )


def _leaders(values: Array, count: int) -> Array:
    """Ties go to the earlier place, on both sides, so the leading start and end always fit together."""
    return np.argsort(-values, axis=1, kind="stable")[:, :count]


def _running_max(values: Array, width: int) -> Array:
    """The maximum of the `width` values that end at each place, by doubling."""
    result, covered = values.copy(), 1
    while covered < width:
        shift = min(covered, width - covered)
        result[:, shift:] = np.maximum(result[:, shift:], result[:, :-shift])
        covered += shift
    return result
