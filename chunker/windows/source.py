"""The one picture of an output's windows that batching, decoding, scoring and the reports know."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bitmap, list_array, slices, to_arrow
from chunker.config.schema import Config
from chunker.encoding.spec import TokenizerSpec
from chunker.encoding.tokenizer import Tokenizer
from chunker.inputs.blocks import KEPT
from chunker.windows.counts import Counts
from chunker.windows.samples import SampleIndex
from chunker.windows.targets import target_of

TOKEN_COLUMNS = ("input_ids", "token_type_ids", "global_attention_mask", "labels")
_BATCH_TOKENS = 1 << 18
_PAIR = pa.list_(pa.int32(), 2)


class WindowSource(ABC):
    """Windows in the order of their samples. `rows` are always their numbers, as an array."""

    def __init__(
        self,
        config: Config,
        spec: TokenizerSpec,
        tokenizer: Callable[[], Tokenizer],
        labelled: bool,
        samples: SampleIndex,
    ) -> None:
        self.config, self.spec, self.labelled, self.samples = config, spec, labelled, samples
        self.tokenizer = tokenizer  # slow to load, and seldom needed
        self.target = target_of(config.labels, labelled)
        self.kept = samples.units[0].kept_schema

    @property
    @abstractmethod
    def counts(self) -> Counts: ...

    @property
    @abstractmethod
    def good(self) -> Array:
        """By `sample_index`, whether the row was chunked."""

    @abstractmethod
    def rejection(self, sample_index: int) -> str | None:
        """Why a row was not chunked."""

    @abstractmethod
    def numbers(self, name: str) -> Array:
        """One of `number_columns`, for all windows."""

    @abstractmethod
    def tokens(self, name: str, rows: Array) -> Ragged:
        """One of the `TOKEN_COLUMNS`."""

    @abstractmethod
    def context_offsets(self, rows: Array) -> list[Array]:
        """For each window, the characters of its context's tokens."""

    def __len__(self) -> int:
        return len(self.numbers("length"))

    @cached_property
    def schema(self) -> pa.Schema:
        """The columns of the windows layout."""
        columns = [
            ("input_ids", pa.list_(pa.int32()), True),
            ("token_type_ids", pa.list_(pa.int8()), self.spec.token_type_ids),
            ("global_attention_mask", pa.list_(pa.int8()), self.config.windows.global_attention != "none"),
            ("offset_mapping", pa.list_(_PAIR), self.config.output.offsets),
            *((name, kind, True) for name, kind in self.target.columns.items()),
            ("sample_index", pa.int64(), True),
            ("example_id", pa.string(), True),
            ("document_id", pa.string(), self.config.input.has_document_ids),
            *((name, pa.int32(), True) for name in ("window_index", "context_start", "context_end", "length")),
        ]
        return pa.schema([*((name, kind) for name, kind, has in columns if has), *self.kept], self.kept.metadata)

    @cached_property
    def token_columns(self) -> list[str]:
        return [name for name in self.schema.names if name in TOKEN_COLUMNS]

    @cached_property
    def number_columns(self) -> list[str]:
        others = (*TOKEN_COLUMNS, "offset_mapping", "example_id", "document_id", *self.kept.names)
        return [name for name in self.schema.names if name not in others]

    def column(self, name: str, rows: Array) -> pa.Array:
        if name in self.token_columns:
            values, lengths = self.tokens(name, rows)
            return list_array(
                lengths, to_arrow(values.astype(np.int32 if values.itemsize > 1 else np.int8, copy=False))
            )
        if name in self.number_columns:
            return to_arrow(self.numbers(name)[rows])
        if name == "offset_mapping":
            return self._offset_mapping(rows)
        return self.of_samples(name, self.numbers("sample_index")[rows])

    def of_samples(self, name: str, indices: Array) -> pa.Array:
        """A column that all windows of a sample share."""
        return self.samples.take(self.stored_name(name), indices)

    def stored_name(self, name: str) -> str:
        """The name of such a column in `Samples`."""
        return KEPT + name if name in self.kept.names else name

    def record_batches(self, rows: Array) -> Iterator[pa.RecordBatch]:
        """With every column, in batches of a bounded size."""
        first = self.samples.units[0].batch
        copied = sum(first[KEPT + name].nbytes for name in self.kept.names) // (16 * max(len(first), 1))
        for part in slices(self.numbers("length")[rows] + copied, _BATCH_TOKENS):
            columns = [self.column(name, rows[part]) for name in self.schema.names]
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema)

    def _offset_mapping(self, rows: Array) -> pa.Array:
        begin, stop, length = (self.numbers(name)[rows] for name in ("context_start", "context_end", "length"))
        gaps = np.append(begin, 0) + np.append(0, length - stop)  # the tokens between one context and the next
        blank = np.zeros((gaps.max(), 2), np.int32)
        pieces: list[Array] = [blank] * (2 * len(rows) + 1)
        pieces[::2], pieces[1::2] = [blank[:gap] for gap in gaps.tolist()], self.context_offsets(rows)
        runs = np.stack([gaps, np.append(stop - begin, 0)], axis=1).ravel()
        inside = np.repeat(np.tile([False, True], len(gaps)), runs)
        values = to_arrow(np.concatenate(pieces).ravel())
        return list_array(length, pa.Array.from_buffers(_PAIR, len(inside), [bitmap(inside)], children=[values]))

    def rows_of(self, sample_index: int) -> Array:
        return np.arange(*np.searchsorted(self.numbers("sample_index"), [sample_index, sample_index + 1]))


def cls_positions(spec: TokenizerSpec, context_start: Array, context_end: Array, length: Array) -> Array:
    """Where each window's CLS token is, or 0 if it has none."""
    cls, question, context = spec.slot("cls"), spec.slot("question") or 0, spec.slot("context") or 0
    if cls is None or cls < min(question, context):
        return np.full(len(length), cls or 0)
    if cls > max(question, context):
        return length - (len(spec.slots) - cls)
    return context_start - (context - cls) if cls < context else context_end + (cls - context - 1)
