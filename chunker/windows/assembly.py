"""Windows that are put together from their samples' tokens when they are asked for.

This serves the compact layout and `Chunker`, and fills the shards of the windows layout.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array, Ragged, bounds_of, narrowed
from chunker.windows.cutting import ContextCapacity
from chunker.windows.samples import SampleIndex, Samples
from chunker.windows.setup import Setup
from chunker.windows.source import WindowSource
from chunker.windows.targets import WindowsToLabel
from chunker.windows.tokenizing import TokenPool
from chunker.windows.unit_windows import PART_OF_ANSWER, Cutter, UnitWindows

# The least that must be kept of each window. All else is worked out for the windows that are asked for.


class Entries(NamedTuple):
    """Some windows, with one entry each."""

    sample_index: Array
    window_index: Array
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array
    label: Array  # as in `labelling`, but answers are numbered through all units
    # Of its sample:
    unit: Array
    context_at: Array
    question_at: Array
    question_size: Array


class WindowIndex:
    """Rows number the windows in the order of their samples. In memory they lie unit by unit, which spares a sort."""

    def __init__(self, samples: SampleIndex, units: Iterable[UnitWindows]) -> None:
        self._samples, self._answer_fields = samples, dict[str, Array]()
        of_windows, of_samples = defaultdict[str, list[Array]](list), defaultdict[str, list[Array]](list)
        windows_before = answers_before = 0
        for windows in units:
            unit, cuts = windows.samples, windows.cuts
            counts = np.bincount(cuts.sample, minlength=len(unit))
            places = windows_before + bounds_of(counts)[:-1]  # where each sample's windows lie in memory
            label = windows.label + answers_before * (windows.label >= 0)
            _add(of_windows, window_index=cuts.window_index, first=cuts.first, size=cuts.size, label=label)
            _add(of_samples, context_at=unit.array("context_at"), question_at=unit.array("question_at"))
            _add(of_samples, question_size=windows.room.question, count=counts, place=places)
            windows_before, answers_before = windows_before + len(label), answers_before + len(unit.answer_rows)
        # Each list is freed as soon as it is joined.
        self._of_windows = {name: np.concatenate(of_windows.pop(name)) for name in list(of_windows)}
        self._of_samples = {name: samples.in_order(of_samples.pop(name)) for name in list(of_samples)}
        self._bounds = bounds_of(self._of_samples.pop("count"))  # of each sample's rows
        self._row_to_place = narrowed(self._of_samples.pop("place") - self._bounds[:-1])
        self._of_samples["unit"] = samples.unit_numbers

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, rows: Array) -> Entries:
        rows = rows.astype(np.int64)
        sample = self._bounds[1:].searchsorted(rows, "right")
        place = rows + self._row_to_place[sample]
        found = {name: values[place].astype(np.int32) for name, values in self._of_windows.items()}
        found |= {name: values[sample].astype(np.int32) for name, values in self._of_samples.items()}
        return Entries(sample_index=sample + self._samples.first, **found)

    def of_answers(self, name: str, labels: Array) -> Array:
        """A field of the answer that each label names. For a label that names none, it means nothing."""
        if name not in self._answer_fields:
            fields = [unit.answer_array(name) for unit in self._samples.units]
            self._answer_fields[name] = np.concatenate([*fields, np.zeros(1, np.int32)])
        return self._answer_fields[name].take(labels, mode="clip")


def _add(parts: dict[str, list[Array]], **arrays: Array) -> None:
    for name, values in arrays.items():
        parts[name].append(narrowed(values))


class AssembledWindows(WindowSource):
    def __init__(self, setup: Setup, units: Iterable[Samples], pools: Sequence[TokenPool]) -> None:
        super().__init__(setup, units)
        self._pools, self._id_type = pools, pools[0].ids.dtype
        self._question_slot, self._context_slot = self.spec.slot("question") or 0, self.spec.slot("context") or 0

    @cached_property
    def _index(self) -> WindowIndex:
        return WindowIndex(self.samples, self.unit_windows())

    def __len__(self) -> int:
        return len(self._index)

    @cached_property
    def good(self) -> Array:
        return self.samples.in_order([ContextCapacity(unit, self.setup).good for unit in self.samples.units])

    def rejection(self, sample_index: int) -> str | None:
        samples, row = self.samples.find(sample_index)
        room = ContextCapacity(samples, self.setup)
        return None if room.good[row] else room.problem(row).reason

    def cutters(self) -> Iterator[Cutter]:
        units = zip(self.samples.units, self._pools, strict=True)
        return (Cutter(samples, pool, self.setup) for samples, pool in units)

    def with_sample(self, sample_index: int) -> WindowSource:
        (samples, row), pool = self.samples.find(sample_index), self._pools[self.samples.unit_numbers[sample_index]]
        return AssembledWindows(self.setup, [samples.only(row)], [pool])

    def read(self, rows: Array, names: Collection[str]) -> dict[str, Any]:
        entries = self._index[rows]
        start = np.full(len(rows), self._context_slot, np.int32)
        if self._question_slot < self._context_slot:
            start += entries.question_size - 1
        length = prompt_length = entries.question_size + entries.size + self.spec.fixed_tokens
        if self.target.appends_answer:
            own = self._index.of_answers("target_length", entries.label)
            length = prompt_length + np.where(entries.label >= 0, own, np.int32(len(self.spec.no_answer_ids)))
        columns: dict[str, Any] = {
            "sample_index": entries.sample_index,
            "window_index": entries.window_index,
            "context_start": start,
            "context_end": start + entries.size,
            "prompt_length": prompt_length,
            "length": length,
            "has_answer": entries.label >= 0,
            "is_partial": entries.label == PART_OF_ANSWER,
        }
        if any(name in self.target.label_columns for name in names):
            columns |= self.target.values(self._labelled(entries, columns), self.spec)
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

    def context_offsets(self, rows: Array) -> list[Array]:
        entries, offsets = self._index[rows], [pool.offsets for pool in self._pools]
        return _slices(offsets, entries.unit, entries.context_at + entries.first, entries.size)

    def context_edges(self, rows: Array) -> Array:
        entries, edges = self._index[rows], np.empty((len(rows), 2), np.int64)
        first = entries.context_at + entries.first
        for unit in np.unique(entries.unit).tolist():
            offsets, own = self._pools[unit].offsets, entries.unit == unit
            edges[own, 0], edges[own, 1] = offsets[first[own]][:, 0], offsets[(first + entries.size - 1)[own]][:, 1]
        return edges

    def _labelled(self, entries: Entries, columns: dict[str, Array]) -> WindowsToLabel:
        return WindowsToLabel(
            columns,
            entries.first,
            of_answers=lambda name: self._index.of_answers(name, entries.label),
            targets=lambda: self._targets(entries),
        )

    def _targets(self, entries: Entries) -> list[Array]:
        at, size = (self._index.of_answers(name, entries.label) for name in ("target_at", "target_length"))
        own = _slices([pool.ids for pool in self._pools], entries.unit, at, size)
        no_answer = np.array(self.spec.no_answer_ids, self._id_type)
        return [ids if label >= 0 else no_answer for ids, label in zip(own, entries.label.tolist(), strict=True)]

    def _input_ids(self, entries: Entries) -> Array:
        texts = {
            "question": _slices(self._id_views, entries.unit, entries.question_at, entries.question_size),
            "context": _slices(self._id_views, entries.unit, entries.context_at + entries.first, entries.size),
            "answer": self._targets(entries) if self.target.appends_answer else [],
        }
        pieces = self._pieces * len(entries.unit)
        for at, piece in enumerate(self._pieces):
            if isinstance(piece, str):
                pieces[at :: len(self._pieces)] = texts[piece]
        return np.frombuffer(bytearray().join(pieces), self._id_type)

    @cached_property
    def _pieces(self) -> list[Any]:
        """Of any window: runs of fixed tokens as bytes, and the names of the texts between them."""
        runs = groupby(self.spec.template, lambda slot: slot.holds if slot.token_id is None else None)
        prompt = [text or np.array([slot.token_id for slot in slots], self._id_type).tobytes() for text, slots in runs]
        return prompt + ["answer"] * self.target.appends_answer

    @cached_property
    def _id_views(self) -> list[memoryview]:
        """These are sliced and joined three times as fast as arrays."""
        return [pool.ids.data for pool in self._pools]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_id_views", "prompter")}

    def _by_slot(self, entries: Entries, values: Sequence[int], length: Array) -> Array:
        """Each token gets the value of its slot, and an answer after the slots gets 0."""
        sizes = np.ones((len(entries.size), len(values) + 1), np.int64)
        sizes[:, self._question_slot], sizes[:, self._context_slot] = entries.question_size, entries.size
        sizes[:, -1] = length - (entries.question_size + entries.size + self.spec.fixed_tokens)
        return np.frombuffer(bytes([*values, 0]) * len(sizes), np.int8).repeat(sizes.ravel())

    def _global_mask(self, entries: Entries, length: Array) -> Array:
        slots = range(len(self.spec.template))
        if self.config.windows.global_attention == "question":
            return self._by_slot(
                entries, [at <= self._question_slot and at != self._context_slot for at in slots], length
            )
        mask = self._by_slot(entries, [at == self.spec.slot("cls") for at in slots], length)
        if self.spec.slot("cls") is None:
            mask[np.cumsum(length) - length] = 1
        return mask


def _slices(of_units: Sequence[Any], unit: Array, at: Array, size: Array) -> list[Any]:
    places = zip(unit.tolist(), at.tolist(), (at + size).tolist(), strict=True)
    return [of_units[number][start:stop] for number, start, stop in places]
