"""The best spans of each window: exactly, and without scoring every pair of tokens."""

import numpy as np

from chunker.arrays import Array


def best_spans(start: Array, end: Array, count: int, longest: int | None) -> tuple[Array, Array, Array]:
    """The scores, first tokens and last tokens of each row's `count` best spans. Masked places hold -inf.

    Starts are ranked by the best span that each can begin, and ends likewise. The best spans can only join the
    leaders of both, whereas the highest logits themselves may form no valid span at all.
    """
    longest = min(longest or start.shape[1], start.shape[1])
    firsts = _leaders(start + _running_max(end[:, ::-1], longest)[:, ::-1], count)
    lasts = _leaders(end + _running_max(start, longest), count)
    scores = np.take_along_axis(start, firsts, 1)[:, :, None] + np.take_along_axis(end, lasts, 1)[:, None, :]
    gaps = lasts[:, None, :] - firsts[:, :, None]
    scores[(gaps < 0) | (gaps >= longest)] = -np.inf
    scores = scores.reshape(len(start), -1)
    best = _leaders(scores, count)
    first, last = np.divmod(best, lasts.shape[1])
    return np.take_along_axis(scores, best, 1), np.take_along_axis(firsts, first, 1), np.take_along_axis(lasts, last, 1)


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
