"""The text round some answers, cut into pieces at their edges."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from chunker.reports.excerpts import excerpt, line_at

_FAR = 600  # characters more on each side, which a click shows


class Mark(NamedTuple):
    start: int
    end: int
    kind: str


class Piece(NamedTuple):
    text: str
    kinds: list[str]  # of the marks that cover it


class MarkedPassage(NamedTuple):
    line: int  # of the mark that it is shown for
    before: list[Piece]
    near: list[Piece]
    after: list[Piece]


def marked_passages(context: str, wanted: Sequence[Mark], marks: Sequence[Mark]) -> list[MarkedPassage]:
    """A passage for each wanted mark, or one for several that are close. Each shows all `marks` that lie in it."""
    stretches: list[tuple[int, int]] = []
    for low, high in sorted(excerpt(context, mark.start, mark.end) for mark in wanted):
        if stretches and low <= stretches[-1][1]:
            stretches[-1] = stretches[-1][0], max(stretches[-1][1], high)
        else:
            stretches.append((low, high))
    firsts: dict[tuple[int, int], int] = {}  # where each stretch's first mark starts, in the order of the marks
    for mark in wanted:
        firsts.setdefault(next(each for each in stretches if mark.start <= each[1]), mark.start)
    passages = []
    for (low, high), first in firsts.items():
        far_low, far_high = excerpt(context, low, high, _FAR)
        parts = (_pieces(context, a, b, marks) for a, b in pairwise((far_low, low, high, far_high)))
        passages.append(MarkedPassage(line_at(context, first), *parts))
    return passages


def _pieces(context: str, low: int, high: int, marks: Sequence[Mark]) -> list[Piece]:
    edges = {low, high, *(edge for mark in marks for edge in (mark.start, mark.end) if low < edge < high)}
    return [
        Piece(context[a:b], sorted({mark.kind for mark in marks if mark.start <= a and b <= mark.end}))
        for a, b in pairwise(sorted(edges))
    ]
