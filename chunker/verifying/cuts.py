"""Which windows a row should have, stated apart from the code that cuts and ranks them.

Only the places at which a sentence or a word ends are taken from that code.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from chunker.arrays import Array
from chunker.windows.sentences import Document


def by_tokens(length: int, room: int, stride: int) -> Iterator[range]:
    # A further window is due while the one before it has stopped short of the end.
    later = range(room - stride, length - stride, room - stride) if length > room else ()
    return (range(first, min(first + room, length)) for first in (0, *later))


def by_sentences(document: Document, room: int, stride: int) -> Iterator[range]:
    first = done = document.start
    while True:
        # The window ends with the largest kind of segment that gives it something new.
        starts: Sequence[int] = [document.start]
        stops: Sequence[int] = [document.stop]
        level = 0
        while not (fit := bisect_right(stops, first + room)) or stops[fit - 1] <= done:
            (starts, stops, *_), level = document.segments(level, starts[fit], stops[fit]), level + 1
        yield range(first, done := stops[fit - 1])
        if done == document.stop:
            return
        shared = starts[bisect_left(starts, done - stride) : fit]
        first = next((start for start in shared if stops[fit] - start <= room), starts[fit])


def are_best(windows: list[range], context: Array, question: Array, top_k: int | None) -> list[bool]:
    if not top_k or len(windows) <= top_k:
        return [True] * len(windows)
    edges, scores = np.array([(each.start, each.stop) for each in windows]), np.zeros(len(windows))
    sizes = edges[:, 1] - edges[:, 0]
    damping = 1.2 * (0.25 + 0.75 * sizes / sizes.mean())
    for term in set(question.tolist()):
        before, up_to_end = np.flatnonzero(context == term).searchsorted(edges).T
        holding = np.count_nonzero(times := up_to_end - before)
        rarity = math.log(1 + (len(windows) - holding + 0.5) / (holding + 0.5))
        scores += np.rint(1e9 * rarity * times * 2.2 / (times + damping))
    best = set(np.argsort(-scores, kind="stable")[:top_k].tolist())
    return [number in best for number in range(len(windows))]
