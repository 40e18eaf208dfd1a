"""Which of a context's tokens each window holds. Nothing else assumes that windows are a constant step apart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, list_array, pair_keys, ranges, to_arrow, to_numpy
from chunker.config.schema import Config, WindowSettings
from chunker.windows.sentences import Document

_STORED_TYPES = {"first": np.int32, "size": np.int32, "is_last": np.bool_, "rank": np.int32}


class Cuts(NamedTuple):
    """One entry a window. Within a context, neither the first nor the last token ever moves back."""

    sample: Array  # its row in the unit
    window_index: Array
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array
    is_last: Array  # whether it reaches the end of its context
    rank: Array  # among the windows of its sample, with 0 for the best; all have 0 unless `top_k` is set

    def take(self, windows: Array) -> "Cuts":
        return Cuts._make(values[windows] for values in self)

    def column(self, samples: int) -> pa.Array:
        """With a list for each sample. It must not have lost a window."""
        fields = [to_arrow(getattr(self, name).astype(kind)) for name, kind in _STORED_TYPES.items()]
        per_sample = np.bincount(self.sample, minlength=samples)
        return list_array(per_sample, pa.StructArray.from_arrays(fields, list(_STORED_TYPES)))

    @classmethod
    def of_column(cls, column: pa.Array) -> "Cuts":
        fields = {name: to_numpy(column.values.field(name)) for name in _STORED_TYPES}
        return cls(*_numbered(np.diff(to_numpy(column.offsets))), **fields)


def cut_contexts(
    lengths: Array, room: Array, config: Config, context_at: Array, document: Callable[[int], Document]
) -> Cuts:
    """The arrays have one entry a row, and the first two are in tokens. A context without tokens gets no window.

    Rows with one context have the same `context_at`, and `document` gives a row's context. Only sentences need those.
    """
    if config.boundaries == "tokens":
        return _by_tokens(lengths, room, config.windows)
    return _by_sentences(lengths, room, config.windows, context_at, document)


def _by_tokens(lengths: Array, room: Array, settings: WindowSettings) -> Cuts:
    step = np.maximum(room - settings.stride, 1)
    per_row = np.where(lengths > 0, 1 + np.maximum(-((room - lengths) // step), 0), 0).clip(0, settings.max_windows)
    row, window_index = _numbered(per_row)
    first = window_index * step[row]
    space, rest = room[row], lengths[row] - first
    return Cuts(row, window_index, first, np.minimum(space, rest), rest <= space, np.zeros(len(row), np.int8))


def _by_sentences(
    lengths: Array, room: Array, settings: WindowSettings, context_at: Array, document: Callable[[int], Document]
) -> Cuts:
    # Questions of equal length on one document share their cuts.
    (rows,) = lengths.nonzero()
    space = np.minimum(room, lengths)[rows]
    _, examples, case = np.unique(pair_keys(context_at[rows], space), return_index=True, return_inverse=True)
    edges, counts = list[int](), []
    for row, own_room in zip(rows[examples].tolist(), space[examples].tolist(), strict=True):
        edges += (own := document(row).cut(own_room, settings.overlap))
        counts.append(len(own) // 2)
    starts, stops = np.fromiter(edges, np.int64, len(edges)).reshape(-1, 2).T
    needed = np.array(counts, np.int64)[case]
    at, window_index = _numbered(needed.clip(0, settings.max_windows))
    window, is_last = bounds_of(counts)[case[at]] + window_index, window_index == needed[at] - 1
    first = starts[window]
    return Cuts(rows[at], window_index, first, stops[window] - first, is_last, np.zeros(len(at), np.int8))


def _numbered(per_row: Array) -> tuple[Array, Array]:
    """For each window, its row and its number there."""
    return np.repeat(np.arange(len(per_row)), per_row), ranges(0, per_row)
