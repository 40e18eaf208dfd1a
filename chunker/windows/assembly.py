"""Windows that are put together from their samples' tokens when they are asked for.

This serves the compact layout and `Chunker`, and fills the shards of the windows layout.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array, Ragged, bounds_of, narrowed, ranges, slices_from
from chunker.windows.cutting import ContextCapacity
from chunker.windows.samples import SampleIndex, Samples
from chunker.windows.setup import Setup
from chunker.windows.source import WindowSource
from chunker.windows.targets import WindowsToLabel
from chunker.windows.tokenizing import TokenPool, character_edges
from chunker.windows.unit_windows import PART_OF_ANSWER, Cutter, UnitWindows


class _Entries(NamedTuple):
    """What the index knows of some windows. Each array has one entry a window."""

    sample_index: Array
    window_index: Array
    place: Array  # where the index keeps it
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array
    label: Array  # as in `UnitWindows`, but answers are numbered through all units
    # Of its sample:
    unit: Array
    context_at: Array
    question_at: Array
    question_size: Array


class AssembledWindows(WindowSource):
    def __init__(self, setup: Setup, units: Iterable[Samples], pools: Sequence[TokenPool]) -> None:
        super().__init__(setup, units)
        self._pools = pools
        self._id_type = pools[0].ids.dtype
        self._question_slot = self.spec.slot("question") or 0
        self._context_slot = self.spec.slot("context") or 0

    @cached_property
    def _index(self) -> "_WindowIndex":
        return _WindowIndex(self.samples, self.unit_windows())

    def __len__(self) -> int:
        return len(self._index)

    @cached_property
    def good(self) -> Array:
        return self.samples.in_order([ContextCapacity(unit, self.setup).good for unit in self.samples.units])

    def rejection(self, sample_index: int) -> str | None:
        samples, row = self.samples.find(sample_index)
        capacity = ContextCapacity(samples, self.setup)
        return None if capacity.good[row] else capacity.problem(row).reason

    def cutters(self) -> Iterator[Cutter]:
        for samples, pool in zip(self.samples.units, self._pools, strict=True):
            yield Cutter(samples, pool, self.setup)

    def with_sample(self, sample_index: int) -> WindowSource:
        samples, row = self.samples.find(sample_index)
        pool = self._pools[self.samples.unit_numbers[sample_index]]
        return AssembledWindows(self.setup, [samples.only([row])], [pool])

    def context_offsets(self, rows: Array) -> list[Array]:
        return _context_slices([pool.offsets for pool in self._pools], self._index[rows])

    def context_edges(self, rows: Array) -> Array:
        entries = self._index[rows]
        first = entries.context_at + entries.first
        edges = np.empty((len(rows), 2), np.int64)
        for unit in np.unique(entries.unit).tolist():
            in_unit = entries.unit == unit
            edges[in_unit] = character_edges(self._pools[unit].offsets, first[in_unit], entries.size[in_unit])
        return edges

    def read(self, rows: Array, names: Collection[str]) -> dict[str, Any]:
        entries = self._index[rows]
        columns = self._numbers(entries)
        length = columns["length"]
        if any(name in self.target.label_columns for name in names):
            windows = WindowsToLabel(
                columns,
                entries.first,
                answer_field=lambda name: self._index.answer_field(name, entries.label),
                answer_ids=lambda: self._answer_ids(entries),
            )
            columns |= self.target.label_values(windows, self.spec)
        if "input_ids" in names:
            columns["input_ids"] = Ragged(self._input_ids(entries), length)
        if "attention_mask" in names:
            columns["attention_mask"] = Ragged(np.ones(length.sum(), np.int8), length)
        if "token_type_ids" in names:
            types = [slot.type_id for slot in self.spec.template]
            columns["token_type_ids"] = Ragged(self._by_slot(entries, types, length), length)
        if "global_attention_mask" in names:
            columns["global_attention_mask"] = Ragged(self._global_mask(entries, length), length)
        return {name: columns[name] for name in names}

    def _numbers(self, entries: _Entries) -> dict[str, Any]:
        """Return the columns that have one value a window, whatever the target."""
        start = np.full(len(entries.size), self._context_slot, np.int32)
        if self._question_slot < self._context_slot:
            start += entries.question_size - 1
        has_answer = entries.label >= 0
        prompt_length = entries.question_size + entries.size + self.spec.fixed_tokens
        length = prompt_length
        if self.target.appends_answer:
            length = prompt_length + self._index.target_lengths(entries)
        return {
            "sample_index": entries.sample_index,
            "window_index": entries.window_index,
            "context_start": start,
            "context_end": start + entries.size,
            "prompt_length": prompt_length,
            "length": length,
            "has_answer": has_answer,
            "is_partial": entries.label == PART_OF_ANSWER,
        }

    def _answer_ids(self, entries: _Entries) -> list[Array]:
        """Return the tokens of each window's answer, or those for "no answer"."""
        if self.config.labels.quotes_all:
            answers = self._quoted_ids(entries)
        else:
            at = self._index.answer_field("target_at", entries.label)
            size = self._index.answer_field("target_length", entries.label)
            answers = slices_from([pool.ids for pool in self._pools], entries.unit, at, at + size)
        no_answer = np.array(self.spec.no_answer_ids, self._id_type)
        return [ids if label >= 0 else no_answer for ids, label in zip(answers, entries.label.tolist(), strict=True)]

    def _quoted_ids(self, entries: _Entries) -> list[Array]:
        """Join each window's lines and the end of its turn, and cut that to the limit."""
        counts, at, size = self._index.quotes(entries)
        lines = slices_from([pool.ids for pool in self._pools], entries.unit.repeat(counts), at, at + size)
        end = np.array(self.spec.end_ids, self._id_type)
        limit = self.target.reserved_for_answer
        return [np.concatenate([*lines[low:high], end])[:limit] for low, high in pairwise(bounds_of(counts).tolist())]

    def _input_ids(self, entries: _Entries) -> Array:
        question_stops = entries.question_at + entries.question_size
        texts = {
            "question": slices_from(self._id_views, entries.unit, entries.question_at, question_stops),
            "context": _context_slices(self._id_views, entries),
            "answer": self._answer_ids(entries) if self.target.appends_answer else [],
        }
        runs = self._runs * len(entries.unit)
        for at, run in enumerate(self._runs):
            if isinstance(run, str):
                runs[at :: len(self._runs)] = texts[run]
        return np.frombuffer(bytearray().join(runs), self._id_type)

    @cached_property
    def _runs(self) -> list[Any]:
        """List what every window consists of: fixed tokens as bytes, and the names of the texts between them."""
        runs: list[Any] = []
        for name, slots in groupby(self.spec.template, lambda slot: slot.holds if slot.token_id is None else None):
            runs.append(name or np.array([slot.token_id for slot in slots], self._id_type).tobytes())
        return [*runs, "answer"] if self.target.appends_answer else runs

    @cached_property
    def _id_views(self) -> list[memoryview]:
        # Views are sliced and joined three times as fast as arrays.
        return [pool.ids.data for pool in self._pools]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_id_views", "prompter")}

    def _by_slot(self, entries: _Entries, values: Sequence[int], length: Array) -> Array:
        """Give each token the value of its slot, and give 0 to an answer after the slots."""
        sizes = np.ones((len(entries.size), len(values) + 1), np.int64)
        sizes[:, self._question_slot] = entries.question_size
        sizes[:, self._context_slot] = entries.size
        sizes[:, -1] = length - (entries.question_size + entries.size + self.spec.fixed_tokens)
        return np.frombuffer(bytes([*values, 0]) * len(sizes), np.int8).repeat(sizes.ravel())

    def _global_mask(self, entries: _Entries, length: Array) -> Array:
        slots = range(len(self.spec.template))
        if self.config.windows.global_attention == "question":
            is_global = [at <= self._question_slot and at != self._context_slot for at in slots]
            return self._by_slot(entries, is_global, length)
        cls_slot = self.spec.slot("cls")
        mask = self._by_slot(entries, [at == cls_slot for at in slots], length)
        if cls_slot is None:
            mask[np.cumsum(length) - length] = 1  # each window's first token
        return mask


class _WindowIndex:
    """The least that must be kept of each window.

    Rows number the windows in the order of their samples. In memory they lie unit by unit, which spares a sort.
    """

    def __init__(self, samples: SampleIndex, units: Iterable[UnitWindows]) -> None:
        of_windows = defaultdict[str, list[Array]](list)
        of_samples = defaultdict[str, list[Array]](list)
        of_targets = defaultdict[str, list[Array]](list)
        windows_before = 0
        answers_before = 0
        for windows in units:
            unit = windows.samples
            cuts = windows.cuts
            counts = np.bincount(cuts.sample, minlength=len(unit))
            places = windows_before + bounds_of(counts)[:-1]  # where each sample's windows lie in memory
            label = np.where(windows.label >= 0, windows.label + answers_before, windows.label)
            _append(of_windows, window_index=cuts.window_index, first=cuts.first, size=cuts.size, label=label)
            _append(of_samples, context_at=unit.array("context_at"), question_at=unit.array("question_at"))
            _append(of_samples, question_size=windows.capacity.question, count=counts, place=places)
            if windows.capacity.setup.target.appends_answer:
                _append(of_targets, length=windows.target_lengths)
            if windows.quotes is not None:
                quotes = windows.quotes
                _append(of_targets, line_place=windows_before + quotes.window, line_at=quotes.at)
                _append(of_targets, line_length=quotes.length)
            windows_before += len(label)
            answers_before += len(unit.answer_rows)
        # Each list is freed as soon as it is joined.
        self._of_windows = {name: np.concatenate(of_windows.pop(name)) for name in list(of_windows)}
        self._of_samples = {name: samples.in_order(of_samples.pop(name)) for name in list(of_samples)}
        self._of_targets = {name: np.concatenate(values, dtype=np.int32) for name, values in of_targets.items()}
        self._bounds = bounds_of(self._of_samples.pop("count"))  # of each sample's rows
        self._row_to_place = narrowed(self._of_samples.pop("place") - self._bounds[:-1])
        self._of_samples["unit"] = samples.unit_numbers
        self._samples = samples
        self._answer_fields: dict[str, Array] = {}

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, rows: Array) -> _Entries:
        rows = rows.astype(np.int64)
        sample = self._bounds[1:].searchsorted(rows, "right")
        place = rows + self._row_to_place[sample]
        found = {name: values[place].astype(np.int32) for name, values in self._of_windows.items()}
        found |= {name: values[sample].astype(np.int32) for name, values in self._of_samples.items()}
        return _Entries(sample_index=sample + self._samples.first, place=place, **found)

    def target_lengths(self, entries: _Entries) -> Array:
        return np.asarray(self._of_targets["length"][entries.place])

    def quotes(self, entries: _Entries) -> tuple[Array, Array, Array]:
        """Return how many lines each window's target has, and where each line's tokens lie and how many they are."""
        places = self._of_targets["line_place"]
        sought = entries.place.astype(places.dtype)  # or the search would convert all places
        first = places.searchsorted(sought)
        counts = places.searchsorted(sought, "right") - first
        lines = ranges(first, counts)
        return counts, self._of_targets["line_at"][lines], self._of_targets["line_length"][lines]

    def answer_field(self, name: str, labels: Array) -> Array:
        """Return a field of the answer that each label names. A label that names none gets an arbitrary value."""
        if name not in self._answer_fields:
            fields = [unit.answer_array(name) for unit in self._samples.units]
            self._answer_fields[name] = np.concatenate([*fields, np.zeros(1, np.int32)])  # never empty
        return self._answer_fields[name].take(labels, mode="clip")


def _append(lists: dict[str, list[Array]], **arrays: Array) -> None:
    for name, values in arrays.items():
        lists[name].append(narrowed(values))


def _context_slices(of_units: Sequence[Any], entries: _Entries) -> list[Any]:
    starts = entries.context_at + entries.first
    return slices_from(of_units, entries.unit, starts, starts + entries.size)
