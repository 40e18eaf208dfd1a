"""Samples: questions with their documents and answers, as they are before any window length is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, take_from, text_array, to_arrow, to_numpy
from chunker.inputs.blocks import KEPT
from chunker.inputs.placing import PlacedAnswer


@dataclass(frozen=True)
class Samples:
    """One unit's rows, bad ones included. docs/output.md describes the columns.

    Positions count from the unit's own first sample and file, so that a unit can move without changing.
    """

    batch: pa.RecordBatch
    first_sample: int = 0
    first_input: int = 0

    def __len__(self) -> int:
        return len(self.batch)

    def array(self, name: str) -> Array:
        return to_numpy(self.batch[name])

    def values(self, name: str) -> list[Any]:
        return list(self.column(name).to_pylist())

    def column(self, name: str) -> pa.Array:
        return self._example_ids if name == "example_id" else self.batch[name]

    @cached_property
    def sample_index(self) -> Array:
        return self.array("sample_offset") + self.first_sample

    @cached_property
    def readable(self) -> Array:
        """Which rows are not bad in themselves."""
        return to_numpy(self.batch["rejected"].is_null())

    @cached_property
    def _example_ids(self) -> pa.Array:
        given = self.batch["example_id"]
        if not given.null_count:
            return given
        pairs = zip(given.to_pylist(), self.sample_index.tolist(), strict=True)
        return text_array([id or str(index) for id, index in pairs])

    @cached_property
    def answer_rows(self) -> Array:
        """The row of each answer."""
        return np.repeat(np.arange(len(self)), np.diff(to_numpy(self.batch["answers"].offsets)))

    def answer_array(self, name: str) -> Array:
        """One entry for each answer of each row."""
        return to_numpy(self.batch["answers"].values.field(name))

    def answers_have(self, name: str) -> Array:
        return to_numpy(self.batch["answers"].values.field(name).is_valid())

    @property
    def kept_schema(self) -> pa.Schema:
        fields = [
            field.with_name(field.name[len(KEPT) :]) for field in self.batch.schema if field.name.startswith(KEPT)
        ]
        return pa.schema(fields, self.batch.schema.metadata)

    def input_of(self, row: int) -> int:
        """The position of the row's file among the inputs."""
        return self.first_input + int(self.array("file_offset")[row])

    def document(self, number: int) -> str:
        return str(self.batch["context"].dictionary[number].as_py())

    def answers(self, row: int) -> list[PlacedAnswer]:
        found = self.batch["answers"][row].as_py()
        return [PlacedAnswer._make(answer[name] for name in PlacedAnswer._fields) for answer in found]

    def gold_texts(self, row: int) -> list[str]:
        return [answer.text for answer in self.answers(row) if not answer.again]

    def right_texts(self, row: int) -> list[str]:
        """Those that an answer is scored against."""
        gold, aliases = self.gold_texts(row), self.value("aliases", row)
        if gold and aliases:
            return list(aliases) if self.value("only_aliases", row) else [*gold, *aliases]
        return gold

    def value(self, name: str, row: int) -> Any:
        return int(self.sample_index[row]) if name == "sample_index" else self.column(name)[row].as_py()


class SampleIndex:
    """The samples of an output, or of a stretch of it, by `sample_index`."""

    def __init__(self, units: Sequence[Samples]) -> None:
        self.units, self._first = units, units[0].first_sample

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        unit, row = np.zeros((2, sum(map(len, self.units))), np.int32)
        for number, samples in enumerate(self.units):
            at = samples.sample_index - self._first
            unit[at], row[at] = number, np.arange(len(samples))
        return unit, row

    def __len__(self) -> int:
        return len(self._places[0])

    def find(self, index: int) -> tuple[Samples, int]:
        """A sample's unit, and its row there."""
        unit, row = (each[index - self._first] for each in self._places)
        return self.units[unit], int(row)

    def document_of(self, index: int) -> tuple[int, int]:
        """The unit that has a sample's document, and the document's number there."""
        samples, row = self.find(index)
        return int(self._places[0][index - self._first]), samples.batch["context"].indices[row].as_py()

    @cached_property
    def answer_counts(self) -> Array:
        counts = np.zeros(len(self), np.int32)
        for samples in self.units:
            counts[samples.sample_index - self._first] = np.diff(to_numpy(samples.batch["answers"].offsets))
        return counts

    @cached_property
    def answer_tokens(self) -> Array:
        """The length of each answer that has a place. Format 1 did not note it."""
        units = [each for each in self.units if "context_length" in each.batch.schema.names]
        spans = [(each.answer_array("first_token"), each.answer_array("last_token")) for each in units]
        return np.concatenate([np.empty(0, int), *((last - first + 1)[first >= 0] for first, last in spans)])

    def take(self, name: str, indices: Array) -> pa.Array:
        """A column's values for these samples."""
        unit, row = (each[indices - self._first] for each in self._places)
        used, unit = np.unique(unit, return_inverse=True)
        columns = [self.units[at].column(name) for at in used.tolist() or [0]]
        if pa.types.is_dictionary(columns[0].type):
            columns = [_Decoded(column) for column in columns]
        return take_from(columns, unit, row)


@dataclass(frozen=True)
class _Decoded:
    """Takes from a dictionary's entries, so that the dictionaries of different units need not be joined."""

    column: pa.DictionaryArray

    def take(self, rows: pa.Array) -> pa.Array:
        return self.column.dictionary.take(self.column.indices.take(rows))


def dictionary_array(numbers: Array, texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(to_arrow(numbers.astype(np.int32)), texts)
