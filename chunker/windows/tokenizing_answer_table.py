"""A unit's answers with the tokens that they cover, as the `answers` column of its samples."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, list_array, text_array, to_arrow
from chunker.inputs.placing import AnswerFields, PlacedAnswer
from chunker.inputs.rows import Problem
from chunker.text import quote
from chunker.tokens.encoder import Tokens
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets_base import Target


class AnswerTable:
    """Its arrays have one entry an answer. `context` numbers each row's text among `documents` and `tokens`."""

    def __init__(
        self,
        of_rows: list[Sequence[AnswerFields]],
        context: Array,
        documents: list[str],
        tokens: Tokens,
        tokenizer: Tokenizer,
        target: Target,
    ) -> None:
        answers, self._per_row = list(chain.from_iterable(of_rows)), np.array(list(map(len, of_rows)), np.int64)
        names = enumerate(PlacedAnswer._fields)
        self._fields: dict[str, list[Any]] = {name: list(map(itemgetter(at), answers)) for at, name in names}
        self._document, self._documents, self._tokens = np.repeat(context, self._per_row), documents, tokens
        self._start, has_place = _numbers_or_none(self._fields["start"])
        self._end, _ = _numbers_or_none(self._fields["end"])
        self._first, self._last = _covering_tokens(tokens, self._document, self._start, self._end)
        self._placed = has_place & (self._first <= self._last)
        self._free = np.zeros(len(answers), bool)
        notes = self._fields["note"]
        for at in np.flatnonzero(~self._placed).tolist():
            notes[at] = "it gives no token" if has_place[at] else notes[at]
            self._free[at] = notes[at] is None
        self._expects_offsets = target.expects_offsets
        self.targets = target.encode(self._fields["text"], tokenizer)

    def problems(self) -> Iterator[tuple[int, Problem]]:
        """The rows that have answers, but none that can be a label."""
        bounds = bounds_of(self._per_row)
        usable = np.diff(bounds_of(self._placed | self._free)[bounds])
        for row in np.flatnonzero((self._per_row > 0) & (usable == 0)).tolist():
            text, offset, note = (self._fields[name][bounds[row]] for name in ("text", "answer_start", "note"))
            as_text = ", or set labels.target: text if answers need not be spans" if self._expects_offsets else ""
            reason = (
                f"its answer {quote(text)}{'' if offset is None else f' at {offset}'} cannot be placed ({note}); "
                f'correct its text or offset, list it in input.no_answer if it means "none"{as_text}'
            )
            yield row, Problem("answer cannot be placed", reason)

    def column(self) -> pa.Array:
        """`target_at` counts from the start of the unit's tokens, where the targets come after all texts."""
        placed, context_at = self._placed, self._tokens.bounds[self._document]
        fields = {
            "text": text_array(self._fields["text"]),
            "answer_start": to_arrow(*_numbers_or_none(self._fields["answer_start"])),
            "start": to_arrow(self._start.astype(np.int32), placed),
            "end": to_arrow(self._end.astype(np.int32), placed),
            "note": text_array(self._fields["note"]),
            "first_token": to_arrow(np.where(placed, self._first - context_at, -1).astype(np.int32)),
            "last_token": to_arrow(np.where(placed, self._last - context_at, -1).astype(np.int32)),
            "target_at": to_arrow((len(self._tokens.ids) + self.targets.at).astype(np.int32)),
            "target_length": to_arrow(self.targets.length.astype(np.int32)),
            "free": to_arrow(self._free),
            "widened": to_arrow(self._widened()),
            "target_cut": to_arrow(self.targets.cut),
            "again": to_arrow(np.array(self._fields["again"], bool)),
            "cuts_word": to_arrow(np.array(self._fields["cuts_word"], bool)),
            "target_unknown": to_arrow(self.targets.unknown),
        }
        return list_array(self._per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))

    def _widened(self) -> Array:
        """Whether an answer's tokens cover more than its text and white space."""
        (placed,), widened = self._placed.nonzero(), np.zeros(len(self._placed), bool)
        low, high = self._tokens.offsets[self._first[placed], 0], self._tokens.offsets[self._last[placed], 1]
        wider = (low < self._start[placed]) | (high > self._end[placed])
        for at, before, after in zip(placed[wider].tolist(), low[wider].tolist(), high[wider].tolist(), strict=True):
            text = self._documents[self._document[at]]
            widened[at] = bool((text[before : self._start[at]] + text[self._end[at] : after]).strip())
        return widened


def _numbers_or_none(values: list[int | None]) -> tuple[Array, Array]:
    """The numbers, and which are there."""
    numbers = np.array([-1 if each is None else each for each in values] if None in values else values, np.int64)
    return numbers.clip(0), numbers >= 0


def _covering_tokens(tokens: Tokens, text: Array, start: Array, end: Array) -> tuple[Array, Array]:
    """The first and last token that overlap each span of characters. Where none does, the last is before the first."""
    (starts, ends), flat = tokens.offsets.T, tokens.offsets.ravel()
    low, high = tokens.bounds[text], tokens.bounds[text + 1]
    first = _bisect(low, high, lambda at: flat.take(2 * at + 1, mode="clip") > start)
    last = _bisect(low, high, lambda at: flat.take(2 * at, mode="clip") >= end) - 1
    # Offsets are nearly always sorted. The texts in which they are not are searched token by token.
    unsorted = np.zeros(len(tokens.bounds), bool)
    steps_back = np.flatnonzero(flat[2:] < flat[:-2]) // 2 + 1
    owner = np.searchsorted(tokens.bounds, steps_back, "right") - 1
    unsorted[owner[steps_back > tokens.bounds[owner]]] = True
    for at in np.flatnonzero(unsorted[text]).tolist():
        own = slice(low[at], high[at])
        covered = low[at] + np.flatnonzero((ends[own] > start[at]) & (starts[own] < end[at]))
        first[at], last[at] = (covered[0], covered[-1]) if len(covered) else (0, -1)
    return first, last


def _bisect(low: Array, high: Array, is_past: Callable[[Array], Array]) -> Array:
    """The first place in each range that is past what is sought."""
    while (open := low < high).any():
        middle = (low + high) // 2
        past = is_past(middle)
        low, high = np.where(open & ~past, middle + 1, low), np.where(open & past, middle, high)
    return low.copy()
