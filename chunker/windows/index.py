"""The least that must be kept of each window. All else is worked out for the windows that are asked for."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of, narrowed
from chunker.config.schema import Config
from chunker.encoding.spec import TokenizerSpec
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

    def __init__(self, samples: SampleIndex, spec: TokenizerSpec, config: Config) -> None:
        self._samples, self._answer_fields = samples, dict[str, Array]()
        parts, windows_before, answers_before = defaultdict[str, list[Array]](list), 0, 0
        for unit in samples.units:
            windows = UnitWindows(unit, spec, config)
            counts = np.bincount(windows.cuts.row, minlength=len(unit))
            own = {
                **{name: getattr(windows.cuts, name) for name in ("window_index", "first", "size")},
                "label": windows.label + answers_before * (windows.label >= 0),
                **{name: unit.array(name) for name in ("context_at", "question_at")},
                "question_size": windows.room.question,
                "count": counts,
                "start": windows_before + bounds_of(counts)[:-1],
            }
            for name, values in own.items():
                parts[name].append(narrowed(values))
            windows_before, answers_before = windows_before + len(windows.label), answers_before + len(unit.answer_rows)
        self._of_windows = [np.concatenate(parts.pop(name)) for name in ("window_index", "first", "size", "label")]
        self._of_samples = [samples.in_order(parts.pop(key)) for key in ("context_at", "question_at", "question_size")]
        self._bounds = bounds_of(samples.in_order(parts.pop("count")))  # of each sample's rows
        self._shift = narrowed(samples.in_order(parts.pop("start")) - self._bounds[:-1])  # from those to their places

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def __getitem__(self, rows: Array) -> Entries:
        rows = rows.astype(np.int64)
        sample = self._bounds[1:].searchsorted(rows, "right")
        place = rows + self._shift[sample]
        of_windows = [values[place] for values in self._of_windows]
        of_samples = [values[sample] for values in (self._samples.unit_numbers, *self._of_samples)]
        return Entries(sample + self._samples.first, *np.array([*of_windows, *of_samples], np.int32))

    def of_answers(self, name: str, labels: Array) -> Array:
        """A field of the answer that each label names. For a label that names none, it means nothing."""
        if name not in self._answer_fields:
            fields = [unit.answer_array(name) for unit in self._samples.units]
            self._answer_fields[name] = np.concatenate([*fields, np.zeros(1, np.int32)])
        return self._answer_fields[name].take(labels, mode="clip")
