"""The interface to the windows of either layout, which batching, answering, scoring, `stats` and `show` use."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bitmap, in_groups, list_array, slices, to_arrow
from chunker.inputs.blocks import KEPT
from chunker.tokens.messages import Prompter
from chunker.windows.samples import SampleIndex, Samples
from chunker.windows.setup import Setup
from chunker.windows.unit_windows import Cutter, UnitWindows, remains

_ROWS_AT_ONCE = 1 << 16
_BATCH_TOKENS = 1 << 18
_BYTES_PER_TOKEN = 16  # roughly, in all columns together
_PAIR = pa.list_(pa.int32(), 2)


class WindowSource(ABC):
    """Windows in the order of their samples, perhaps with some that `labels` drops. `rows` are their numbers."""

    def __init__(self, setup: Setup, units: Iterable[Samples]) -> None:
        self.setup = setup
        self.config = setup.config
        self.spec = setup.spec
        self.tokenizer = setup.tokenizer
        self.labelled = setup.labelled
        self.target = setup.target
        self.samples = SampleIndex(list(units))
        self.kept_schema = self.samples.units[0].kept_schema

    @abstractmethod
    def __len__(self) -> int: ...

    @cached_property
    def good(self) -> Array:
        """Tell for each `sample_index` whether its row was chunked."""
        return self.samples.in_order([unit.readable for unit in self.samples.units])

    @cached_property
    def has_unanswerable(self) -> bool:
        has_no_answer = self.samples.in_order([unit.answer_counts == 0 for unit in self.samples.units])
        return bool((self.good & has_no_answer).any())

    @cached_property
    def learned_from(self) -> Array:
        """Tell for each `sample_index` whether its windows were chosen by a ranker that learned from its document."""
        ranker = self.setup.ranker
        if not (ranker and self.config.windows.top_k):
            return np.zeros(len(self.samples), bool)
        return ranker.learned_from(self.samples.in_order([unit.array("document_hash") for unit in self.samples.units]))

    def rejection(self, sample_index: int) -> str | None:
        """Say why a row was not chunked."""
        return cast(str | None, self.samples.value("rejected", sample_index))

    @abstractmethod
    def read(self, rows: Array, names: Collection[str]) -> dict[str, Any]:
        """Return `token_columns` as `Ragged`, and `number_columns`, `has_answer` and `is_partial` as arrays."""

    @abstractmethod
    def context_offsets(self, rows: Array) -> list[Array]:
        """Return for each window the offsets of its context's tokens."""

    def context_edges(self, rows: Array) -> Array:
        """Return for each window the characters of its context at which it starts and ends."""
        return edges_of(self.context_offsets(rows))

    def cutters(self) -> Iterator[Cutter]:
        return (Cutter(samples, None, self.setup) for samples in self.samples.units)

    def unit_windows(self) -> Iterator[UnitWindows]:
        """Cut the windows anew, one unit at a time."""
        return (cutter.windows() for cutter in self.cutters())

    def window_counts(self, indices: Array) -> Array:
        """Count by `sample_index` the windows that cover the whole document. Only `indices` are sure to be right."""
        settings = self.config.windows
        leaves_some_out = settings.top_k or settings.max_windows or self.config.labels.drops_windows
        if not leaves_some_out or self.setup.format_version == 1:  # the samples of format 1 cannot be cut again
            return self._remaining_counts
        is_wanted = np.zeros(len(self.samples), bool)
        is_wanted[indices] = True
        units = zip(self.cutters(), self.samples.units, strict=True)
        return self.samples.in_order([cutter.window_counts(is_wanted[unit.sample_index]) for cutter, unit in units])

    @cached_property
    def _remaining_counts(self) -> Array:
        counts = np.zeros(len(self.samples), np.int32)
        for batch in _in_batches(self.remaining_rows):
            sample, window = self.read(batch, ["sample_index", "window_index"]).values()
            np.maximum.at(counts, sample, window + 1)
        return counts

    def with_sample(self, sample_index: int) -> "WindowSource":
        """Return the source that gives this sample's windows most cheaply."""
        return self

    def numbers(self, name: str, rows: Array) -> Array:
        return np.concatenate([self.read(batch, [name])[name] for batch in _in_batches(rows)])

    def inputs(self, rows: Array) -> dict[str, list[Array]]:
        """Return what a model is shown when it is to answer: the token columns, without labels or an answer."""
        names = [name for name in self.token_columns if name not in self.target.label_columns]
        lengths = self.numbers(self.input_length, rows)
        return {name: column.beginnings(lengths) for name, column in self.read(rows, names).items()}

    @property
    def input_length(self) -> str:
        """Name the column that has the length of `inputs`."""
        return "prompt_length" if self.target.holds_answer else "length"

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self.spec, self.tokenizer().backend, self.config.windows)

    @cached_property
    def remaining_rows(self) -> Array:
        """Return the rows that `labels.negatives` and `labels.partial` keep."""
        rows = np.arange(len(self), dtype=np.int32 if len(self) < 2**31 else np.int64)
        labels = self.config.labels
        if not labels.drops_windows:
            return rows
        names = ("sample_index", "window_index", "has_answer", "is_partial")
        return np.concatenate([batch[remains(labels, **self.read(batch, names))] for batch in _in_batches(rows)])

    @cached_property
    def schema(self) -> pa.Schema:
        """List the columns of the windows layout."""
        types = {"input_ids": pa.list_(pa.int32())}
        if self.spec.token_type_ids:
            types["token_type_ids"] = pa.list_(pa.int8())
        if self.config.windows.global_attention != "none":
            types["global_attention_mask"] = pa.list_(pa.int8())
        if self.config.output.offsets:
            types["offset_mapping"] = pa.list_(_PAIR)
        types |= self.target.columns
        types |= {"sample_index": pa.int64(), "example_id": pa.string()}
        if self.config.input.has_document_ids:
            types["document_id"] = pa.string()
        types |= dict.fromkeys(["window_index", "context_start", "context_end", "length"], pa.int32())
        return pa.schema([*types.items(), *self.kept_schema], self.kept_schema.metadata)

    @cached_property
    def token_columns(self) -> list[str]:
        others = ("offset_mapping", *self.kept_schema.names)
        return [field.name for field in self.schema if pa.types.is_list(field.type) and field.name not in others]

    @cached_property
    def number_columns(self) -> list[str]:
        others = (*self.token_columns, "offset_mapping", "example_id", "document_id", *self.kept_schema.names)
        return [name for name in self.schema.names if name not in others]

    def _arrow_column(self, name: str, rows: Array, read: dict[str, Any]) -> pa.Array:
        """Make one column of these rows. `read` has their token and number columns."""
        if name in self.token_columns:
            values, lengths = read[name]
            kind = np.int32 if values.itemsize > 1 else np.int8
            return list_array(lengths, to_arrow(values.astype(kind, copy=False)))
        if name in self.number_columns:
            return to_arrow(read[name])
        if name == "offset_mapping":
            return self._offset_mapping(rows, read["context_start"], read["context_end"], read["length"])
        return self.of_samples(name, read["sample_index"])

    def of_samples(self, name: str, indices: Array) -> pa.Array:
        """Return a column that all windows of a sample share, for these samples."""
        return self.samples.take(self.stored_name(name), indices)

    def about_samples(self, indices: Array) -> Iterator[dict[str, Any]]:
        """Yield the fields that a passage and an answer have of their sample."""
        own = {name: self.samples.take(name, indices).to_pylist() for name in ("example_id", "question", "document_id")}
        kept = {name: self.of_samples(name, indices).to_pylist() for name in self.kept_schema.names}
        for at in range(len(indices)):
            about = {name: values[at] for name, values in own.items()}
            yield about | {"kept": {name: values[at] for name, values in kept.items()}}

    def stored_name(self, name: str) -> str:
        """Return the name that a column has in `Samples`."""
        return KEPT + name if name in self.kept_schema.names else name

    def items(self, rows: Array, with_offsets: bool = False) -> list[dict[str, Any]]:
        """Return each window as a dict of Python values."""
        if not len(rows):
            return []
        read = self.read(rows, [*self.token_columns, *self.number_columns])
        columns = {}
        for name in self.schema.names:
            if name in read:
                columns[name] = read[name].tolist()
            elif with_offsets or name != "offset_mapping":
                columns[name] = self._arrow_column(name, rows, read).to_pylist()
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def record_batches(self, rows: Array) -> Iterator[pa.RecordBatch]:
        """Yield the rows with every column, in batches of a bounded size."""
        # Each window gets a copy of the kept columns. Their size in the first unit is counted as further tokens.
        unit = self.samples.units[0].batch
        kept_bytes = sum(unit[KEPT + name].nbytes for name in self.kept_schema.names) // max(len(unit), 1)
        for batch in slices(self.numbers("length", rows) + kept_bytes // _BYTES_PER_TOKEN, _BATCH_TOKENS):
            read = self.read(rows[batch], [*self.token_columns, *self.number_columns])
            columns = [self._arrow_column(name, rows[batch], read) for name in self.schema.names]
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _offset_mapping(self, rows: Array, start: Array, end: Array, length: Array) -> pa.Array:
        """Give each token of a context its offsets, and all others null. End to end, gaps and contexts alternate."""
        gaps = np.append(start, 0) + np.append(0, length - end)  # the tokens between one context and the next
        zeros = {gap: bytes(8 * gap) for gap in set(gaps.tolist())}
        runs: list[Any] = [b""] * (2 * len(rows) + 1)
        runs[::2] = map(zeros.get, gaps.tolist())
        runs[1::2] = self.context_offsets(rows)
        values = to_arrow(np.frombuffer(b"".join(runs), np.int32))  # quicker than `np.concatenate`
        run_lengths = np.stack([gaps, np.append(end - start, 0)], axis=1).ravel()
        inside = np.repeat(np.tile([False, True], len(gaps)), run_lengths)
        return list_array(length, pa.Array.from_buffers(_PAIR, len(inside), [bitmap(inside)], children=[values]))


def edges_of(offsets: list[Array]) -> Array:
    return np.array([(each[0, 0], each[-1, 1]) for each in offsets])


def _in_batches(rows: Array) -> list[Array]:
    """Divide rows into at least one batch, so that intermediate arrays stay small."""
    return in_groups(rows, _ROWS_AT_ONCE) or [rows]
