"""Finding the characters that an answer covers, also when its offset is wrong."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from chunker.inputs.answers import Answer

NEAR = 16


class Placed(NamedTuple):
    answer: Answer  # as it was given
    start: int | None = None  # characters, without white space at the edges; None if the answer is dropped
    end: int | None = None
    note: str | None = None  # how it was repaired, or why it is dropped


def place(answer: Answer, context: str, repair: bool) -> Placed:
    text = answer.text.strip()
    lead = len(answer.text) - len(answer.text.lstrip())
    if answer.start is not None and context.startswith(text, answer.start + lead):
        return Placed(answer, answer.start + lead, answer.start + lead + len(text))
    if not repair:
        cause = "no offset" if answer.start is None else "not at its offset"
        return Placed(answer, note=f"{cause}, and labels.misaligned is reject")
    for method, starts in _readings(context, text, lead, answer.start):
        if len(starts) == 1:
            return Placed(answer, starts[0], starts[0] + len(text), method)
    return Placed(answer, note="ambiguous: it occurs more than once" if text in context else "not in the context")


def _readings(context: str, text: str, lead: int, offset: int | None) -> Iterator[tuple[str, list[int]]]:
    """Each way to repair, in order, with the positions that it gives."""

    def found(prefixes: Iterable[int]) -> list[int]:
        starts = (at for prefix in prefixes for at in (range(lead + 1) if prefix == 0 else [prefix + lead]))
        return [at for at in starts if context.startswith(text, at)]

    if offset is not None:
        yield "offset in UTF-16 units", found(_prefix_in_units(context, offset, "utf-16-le", 2))
        yield "offset in UTF-8 bytes", found(_prefix_in_units(context, offset, "utf-8", 1))
        yield "offset with CRLF as one", found(_prefixes_without_cr(context, offset))
        meant = offset + lead
        near = [at for at in range(max(meant - NEAR, 0), meant + NEAR + 1) if context.startswith(text, at)]
        gap = min((abs(at - meant) for at in near), default=0)
        yield "nearest occurrence", [at for at in near if abs(at - meant) == gap]
    yield "only occurrence", list(islice(_occurrences(context, text), 2))


def _prefix_in_units(context: str, units: int, encoding: str, width: int) -> list[int]:
    """The length of the prefix that has this many units, if there is one."""
    head = context[:units].encode(encoding)[: units * width]
    try:
        return [len(head.decode(encoding))] if len(head) == units * width else []
    except UnicodeDecodeError:
        return []


def _prefixes_without_cr(context: str, width: int) -> range:
    def counted(prefix: int) -> int:
        return prefix - context.count("\r\n", 0, prefix)

    prefixes = range(width, min(len(context), width + context.count("\r\n")) + 1)
    return prefixes[bisect_left(prefixes, width, key=counted) : bisect_right(prefixes, width, key=counted)]


def _occurrences(context: str, text: str) -> Iterator[int]:
    at = context.find(text)
    while at >= 0:
        yield at
        at = context.find(text, at + 1)
