"""Copies a layout's tokens into Arrow columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bitmap, bounds_of, from_values, list_array, ranges, slices, to_arrow
from chunker.encoding.spec import TokenizerSpec
from chunker.windows.layout import Layout
from chunker.windows.measure import Measured

_BATCH_TOKENS = 1 << 18
_PAIR = pa.list_(pa.int32(), 2)


@dataclass(frozen=True)
class WindowColumns:
    """The columns that an output has, and how to fill them."""

    spec: TokenizerSpec
    global_attention: str
    offsets: bool
    labelled: bool
    kept: pa.Schema = field(default_factory=lambda: pa.schema([]))

    @cached_property
    def schema(self) -> pa.Schema:
        columns = [
            ("input_ids", pa.list_(pa.int32()), True),
            ("token_type_ids", pa.list_(pa.int8()), self.spec.token_type_ids),
            ("global_attention_mask", pa.list_(pa.int8()), self.global_attention != "none"),
            ("offset_mapping", pa.list_(_PAIR), self.offsets),
            ("start_positions", pa.int32(), self.labelled),
            ("end_positions", pa.int32(), self.labelled),
            ("has_answer", pa.bool_(), self.labelled),
            ("sample_index", pa.int64(), True),
            ("example_id", pa.string(), True),
            *((name, pa.int32(), True) for name in ("window_index", "context_start", "context_end", "length")),
        ]
        return pa.schema([*((name, kind) for name, kind, stored in columns if stored), *self.kept])

    def batches(self, measured: Measured, layout: Layout, kept: Sequence[pa.Array] = ()) -> Iterator[pa.RecordBatch]:
        """`kept` has one value a row."""
        ids = from_values([row.id for row in measured.rows], pa.string())
        by_row = {"example_id": ids, **dict(zip(self.kept.names, kept, strict=True))}
        template, tokens = self.spec.template, measured.tokens
        # The template's tokens follow the texts' in one pool, so that a window is a few ranges of it.
        pool = np.concatenate([tokens.ids, np.array([slot.token_id or 0 for slot in template], np.int32)])
        starts = np.tile(len(tokens.ids) + np.arange(len(template)), (len(layout.row), 1))
        lengths = np.ones_like(starts)
        question, context = self.spec.slot("question"), self.spec.slot("context")
        starts[:, question], lengths[:, question] = (
            measured.question_start[layout.row],
            layout.question_length[layout.row],
        )
        starts[:, context], lengths[:, context] = measured.context_start[layout.row] + layout.first, layout.size

        per_window = self._positions(layout, lengths)
        copied_tokens = sum(column.nbytes for column in by_row.values()) // (16 * len(ids))
        for part in slices(per_window["length"] + copied_tokens, _BATCH_TOKENS):
            rows = to_arrow(layout.row[part])
            columns = {
                **self._token_columns(pool, tokens.offsets, starts[part], lengths[part]),
                **{name: to_arrow(values[part]) for name, values in per_window.items()},
                **{name: column.take(rows) for name, column in by_row.items()},
            }
            yield pa.RecordBatch.from_arrays([columns[name] for name in self.schema.names], schema=self.schema)

    def _positions(self, layout: Layout, lengths: Array) -> dict[str, Array]:
        context_start = lengths[:, : self.spec.slot("context")].sum(axis=1)
        length = lengths.sum(axis=1)
        cls = cls_positions(self.spec, context_start, context_start + layout.size, length)
        has_answer = layout.label[:, 0] >= 0
        small = {
            "start_positions": np.where(has_answer, context_start + layout.label[:, 0], cls),
            "end_positions": np.where(has_answer, context_start + layout.label[:, 1], cls),
            "window_index": layout.window_index,
            "context_start": context_start,
            "context_end": context_start + layout.size,
            "length": length,
        }
        wide = {"has_answer": has_answer, "sample_index": layout.sample_index}
        return {name: values.astype(np.int32) for name, values in small.items()} | wide

    def _token_columns(self, pool: Array, offsets: Array, starts: Array, lengths: Array) -> dict[str, pa.Array]:
        template, bounds = self.spec.template, bounds_of(lengths.sum(axis=1))
        index = ranges(starts.ravel(), lengths.ravel())

        def per_token(per_slot: Sequence[int]) -> Array:
            return np.repeat(np.tile(np.array(per_slot, np.int8), len(lengths)), lengths.ravel())

        columns = {"input_ids": to_arrow(pool.take(index))}
        if self.spec.token_type_ids:
            columns["token_type_ids"] = to_arrow(per_token([slot.type_id for slot in template]))
        if self.global_attention != "none":
            mask = per_token(self._global_slots())
            if self.global_attention == "cls" and self.spec.slot("cls") is None:
                mask[bounds[:-1]] = 1
            columns["global_attention_mask"] = to_arrow(mask)
        if self.offsets:
            inside = bitmap(per_token([slot.holds == "context" for slot in template]).view(bool))
            pairs = offsets.view(np.int64).ravel().take(index, mode="clip").view(np.int32)
            columns["offset_mapping"] = pa.Array.from_buffers(_PAIR, len(index), [inside], children=[to_arrow(pairs)])
        return {name: list_array(bounds, values) for name, values in columns.items()}

    def _global_slots(self) -> list[bool]:
        template, question = self.spec.template, self.spec.slot("question") or 0
        if self.global_attention == "cls":
            return [slot.holds == "cls" for slot in template]
        return [at <= question and slot.holds != "context" for at, slot in enumerate(template)]


def cls_positions(spec: TokenizerSpec, context_start: Array, context_end: Array, length: Array) -> Array:
    """Where each window's CLS token is, or 0 if it has none."""
    cls, question, context = spec.slot("cls"), spec.slot("question") or 0, spec.slot("context") or 0
    if cls is None or cls < min(question, context):
        return np.full(len(length), cls or 0)
    if cls > max(question, context):
        return length - (len(spec.template) - cls)
    return context_start - (context - cls) if cls < context else context_end + (cls - context - 1)
