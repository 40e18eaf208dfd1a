"""The least that must be kept of each window. All else is worked out for the windows that are asked for."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of, narrowed
from chunker.windows.samples import SampleIndex
from chunker.windows.unit_windows import UnitWindows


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
