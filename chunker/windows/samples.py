"""Samples: questions with their documents and answers, as they are before any window length is chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, is_valid, narrowed, pair_keys, run_bounds, take_from, text_array, to_arrow, to_numpy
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

    @property
    def sample_index(self) -> Array:
        return self.array("sample_offset") + self.first_sample

    @cached_property
    def readable(self) -> Array:
        """Tell which rows are good, unless a window setting leaves them no room."""
        return ~is_valid(self.batch["rejected"])

    @property
    def followed(self) -> Array:
        """Tell which rows are labels that followed their quotes into a changed document."""
        return self.array("followed") if "followed" in self.batch.schema.names else np.zeros(len(self), bool)

    @property
    def document_digests(self) -> list[str]:
        """Return each row's `document_hash` as a label's `digest` spells it."""
        return [each.tobytes().hex() for each in self.array("document_hash")]

    @cached_property
    def _example_ids(self) -> pa.Array:
        given = self.batch["example_id"]
        if not given.null_count:
            return given
        pairs = zip(given.to_pylist(), self.sample_index.tolist(), strict=True)
        return text_array([id or str(index) for id, index in pairs])

    @property
    def answer_counts(self) -> Array:
        return np.diff(to_numpy(self.batch["answers"].offsets))

    @cached_property
    def answer_rows(self) -> Array:
        """Return the row of each answer."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.answer_counts)

    def answer_array(self, name: str) -> Array:
        """Return one field of all answers, row after row."""
        return to_numpy(self.batch["answers"].values.field(name))

    @property
    def answer_lengths(self) -> Array:
        """Count the tokens of each answer that has a place. Format 1 does not store them."""
        if "context_length" not in self.batch.schema.names:
            return np.empty(0, int)
        first = self.answer_array("first_token")
        last = self.answer_array("last_token")
        return np.asarray(last - first + 1)[first >= 0]

    def answers_have(self, name: str) -> Array:
        return is_valid(self.batch["answers"].values.field(name))

    @property
    def kept_schema(self) -> pa.Schema:
        kept = [field for field in self.batch.schema if field.name.startswith(KEPT)]
        return pa.schema([field.with_name(field.name[len(KEPT) :]) for field in kept], self.batch.schema.metadata)

    @cached_property
    def inputs(self) -> Array:
        """Return the position of each row's file among the inputs."""
        return self.first_input + self.array("file_offset")

    def answers(self, row: int) -> list[PlacedAnswer]:
        found = self.batch["answers"][row].as_py()
        return [PlacedAnswer._make(answer[name] for name in PlacedAnswer._fields) for answer in found]

    def gold_texts(self, row: int) -> list[str]:
        return [answer.text for answer in self.answers(row) if not answer.again]

    def right_texts(self, row: int) -> list[str]:
        """Return the texts that an answer is scored against."""
        gold = self.gold_texts(row)
        aliases = self.value("aliases", row)
        if gold and aliases:
            return list(aliases) if self.value("only_aliases", row) else [*gold, *aliases]
        return gold

    def value(self, name: str, row: int) -> Any:
        if name == "sample_index":
            return self.first_sample + self.value("sample_offset", row)
        return self.column(name)[row].as_py()

    def with_columns(self, columns: dict[str, pa.Array]) -> "Samples":
        """Return a copy with these columns added or replaced."""
        own = dict(zip(self.batch.schema.names, self.batch.columns, strict=True))
        return replace(self, batch=pa.RecordBatch.from_pydict(own | columns, metadata=self.batch.schema.metadata))

    def only(self, rows: Sequence[int]) -> "Samples":
        return replace(self, batch=self.batch.take(to_arrow(np.array(rows, np.int64))))


class SampleIndex:
    """The samples of an output, or of a stretch of it, by `sample_index`."""

    def __init__(self, units: Sequence[Samples]) -> None:
        self.units = units
        self._length = sum(map(len, units))
        self._latest_context: tuple[object, str] = None, ""
        self.first = units[0].value("sample_index", 0) if len(units[0]) else 0

    def __len__(self) -> int:
        return self._length

    def in_order(self, of_units: Sequence[Array]) -> Array:
        """Join one array for each unit in the order of the samples, since shuffled input interleaves the units."""
        joined = np.empty(len(self), np.result_type(*{values.dtype for values in of_units}))
        for samples, values in zip(self.units, of_units, strict=True):
            joined[samples.sample_index - self.first] = values
        return joined

    @cached_property
    def unit_numbers(self) -> Array:
        return self.in_order([narrowed(np.full(len(samples), at)) for at, samples in enumerate(self.units)])

    @cached_property
    def _rows(self) -> Array:
        return self.in_order([narrowed(np.arange(len(samples))) for samples in self.units])

    def find(self, index: int) -> tuple[Samples, int]:
        """Return a sample's unit, and its row there."""
        return self.units[self.unit_numbers[index - self.first]], int(self._rows[index - self.first])

    def value(self, name: str, index: int) -> Any:
        samples, row = self.find(index)
        return samples.value(name, row)

    def context(self, index: int) -> str:
        """Return a sample's context. The latest is remembered, since neighbours often share a long one."""
        samples, row = self.find(index)
        key = self.unit_numbers[index - self.first], samples.batch["context"].indices[row].as_py()
        latest_key, text = self._latest_context  # one tuple, so that threads see a key with its own text
        if latest_key != key:
            text = samples.value("context", row)
            self._latest_context = key, text
        return text

    def contexts(self, indices: Array) -> Iterator[str]:
        """Yield each sample's context, which is looked up only where the document changes."""
        units = self.unit_numbers[indices - self.first]
        rows = self._rows[indices - self.first]
        documents = take_from(lambda unit, own: self.units[unit].batch["context"].indices.take(own), units, rows)
        for low, high in pairwise(run_bounds(pair_keys(units, to_numpy(documents))).tolist()):
            yield from repeat(self.context(int(indices[low])), high - low)

    def take(self, name: str, indices: Array) -> pa.Array:
        """Return a column's values for these samples."""

        def of_unit(unit: int, rows: pa.Array) -> pa.Array:
            taken = self.units[unit].column(name).take(rows)
            return taken.dictionary_decode() if pa.types.is_dictionary(taken.type) else taken

        return take_from(of_unit, self.unit_numbers[indices - self.first], self._rows[indices - self.first])
