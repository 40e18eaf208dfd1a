"""The group of each sample, for the `by` of `score`, `compute_metrics` and `resample`."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from chunker.arrays import Array, in_groups, narrowed
from chunker.store.output import Output
from chunker.windows.source import WindowSource

GroupName: TypeAlias = str | int | float | None

_SAMPLES_AT_ONCE = 1 << 16


class Groups(NamedTuple):
    by: str
    names: list[GroupName]  # in the order of their first samples
    numbers: Array  # for each `sample_index`, a position in `names`

    def name_of(self, sample_index: int) -> GroupName:
        return self.names[int(self.numbers[sample_index])]


def group_samples(source: WindowSource, output: Output | None, by: str) -> Groups:
    """Group all samples by their file, question or document, or by a kept column."""
    positions: dict[GroupName, int] = {}
    numbers = np.empty(len(source.samples), np.int64)
    for index, value in enumerate(_values(source, output, by)):
        numbers[index] = positions.setdefault(group_name(by, value), len(positions))
    return Groups(by, list(positions), narrowed(numbers))


def group_name(by: str, value: Any) -> GroupName:
    """Name the group that a value belongs to, as a key that JSON can hold."""
    if isinstance(value, np.generic):  # as `Windows.column` gives it
        value = value.item()
    if isinstance(value, str):
        return value.strip() if by == "question" else value  # as a list of questions is read
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    return value if isinstance(value, int | float) else str(value)


def _values(source: WindowSource, output: Output | None, by: str) -> Iterator[Any]:
    kept = source.kept_schema.names
    columns = ["question", *(name for name in source.schema.names if name in ("document_id", *kept))]
    if by in columns:  # so a kept column may be called "file"
        return _column_values(source, by)
    if by != "file":
        choices = ", ".join(dict.fromkeys(["file", *columns]))
        raise ValueError(f"cannot group by {by!r}. There are {choices}; input.keep adds other columns")
    if not output:
        raise ValueError("cannot group by 'file', since a Chunker's windows come from none. Use an output's windows.")
    return _file_names(source, output)


def _column_values(source: WindowSource, column: str) -> Iterator[Any]:
    for indices in in_groups(np.arange(len(source.samples)), _SAMPLES_AT_ONCE):
        yield from source.of_samples(column, indices).to_pylist()


def _file_names(source: WindowSource, output: Output) -> Iterator[str]:
    """Yield the name of the file that holds each sample's question."""
    for position in source.samples.in_order([unit.inputs for unit in source.samples.units]).tolist():
        yield output.manifest.inputs[position].name
