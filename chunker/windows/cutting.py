"""Which of a context's tokens each window holds.

Nothing outside this module assumes that windows are a constant step apart.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, list_array, pair_keys, ranges, to_arrow, to_numpy
from chunker.config.schema import Config, WindowSettings
from chunker.inputs.rows import Problem
from chunker.windows.samples import Samples
from chunker.windows.sentences import Document
from chunker.windows.setup import Setup

_STORED_TYPES = {"first": np.int32, "size": np.int32, "is_last": np.bool_, "rank": np.int32}


def context_room(question_length: Array, setup: Setup) -> Array:
    """Count the context tokens that fit beside questions of these lengths."""
    for_question: Array = np.maximum(question_length, setup.config.windows.question_room or 0)
    return setup.target.text_capacity(setup.spec) - for_question


class ContextCapacity:
    """How many context tokens fit beside each sample's question. Each array has one entry a sample."""

    def __init__(self, samples: Samples, setup: Setup) -> None:
        settings = setup.config.windows
        self.samples = samples
        self.setup = setup
        self.question: Array = samples.array("question_length").astype(np.int64).clip(0, settings.max_question_tokens)
        self.context: Array = context_room(self.question, setup)
        fits_one_window = samples.array("context_length") <= self.context
        can_advance = self.context > settings.overlap
        self.good: Array = samples.readable & (fits_one_window | can_advance)

    def problem(self, row: int) -> Problem:
        """Say why a bad row is bad."""
        if not self.samples.readable[row]:
            return Problem(self.samples.value("rejected_kind", row), self.samples.value("rejected", row))
        settings = self.setup.config.windows
        spec = self.setup.spec
        for_answer = self.setup.target.reserved_for_answer
        question = int(self.question[row])
        set_aside = settings.question_room or 0
        room = int(self.context[row])
        shortfall = settings.overlap + 1 - room

        remedies = [f"raise windows.max_length to {settings.max_length + shortfall} or more"]
        if room > 0:
            remedies.append(f"lower windows.stride to {room - 1} or less")
        longest = max(question, set_aside) - shortfall  # the most that the question may take
        if longest > 0:
            sizes = {"windows.max_question_tokens": question, "windows.question_room": set_aside}
            too_large = [key for key, size in sizes.items() if size > longest]
            remedies.append(f"set {' and '.join(too_large)} to {longest} or less")
        if for_answer > shortfall + len(spec.end_ids):
            remedies.append(f"lower labels.max_target_tokens to {for_answer - shortfall} or less")

        reason = f"its question of {question} tokens"
        if set_aside > question:
            reason = f"windows.question_room of {set_aside} tokens"
        if for_answer:
            reason += f", beside {spec.fixed_tokens} for the prompt's words and {for_answer} for the answer,"
        reason += f" leaves room for {max(room, 0)} context tokens"
        if settings.overlap:
            reason += f", which is not more than the stride of {settings.overlap}"
        return Problem("question leaves no room", f"{reason}; {', or '.join(remedies)}")


class Cuts(NamedTuple):
    """The tokens that windows hold, with one entry a window. Within a context, neither edge ever moves back."""

    sample: Array  # its row in the unit
    window_index: Array
    first: Array  # the window holds the context's tokens [first, first + size)
    size: Array
    is_last: Array  # whether it reaches the end of its context
    rank: Array  # among the windows of its sample, with 0 for the best; all have 0 unless `top_k` is set

    def take(self, windows: Array) -> "Cuts":
        return Cuts._make(values[windows] for values in self)

    def to_column(self, samples: int) -> pa.Array:
        """Make a list for each sample. No window may be missing, since `window_index` is not stored."""
        fields = [to_arrow(getattr(self, name).astype(kind)) for name, kind in _STORED_TYPES.items()]
        per_sample = np.bincount(self.sample, minlength=samples)
        return list_array(per_sample, pa.StructArray.from_arrays(fields, list(_STORED_TYPES)))

    @classmethod
    def from_column(cls, column: pa.Array) -> "Cuts":
        fields = {name: to_numpy(column.values.field(name)) for name in _STORED_TYPES}
        return cls(*_number_windows(np.diff(to_numpy(column.offsets))), **fields)


def cut_contexts(
    lengths: Array, room: Array, config: Config, context_at: Array, document: Callable[[int], Document]
) -> Cuts:
    """Cut each row's context of `lengths` tokens into windows. A context without tokens gets none.

    Rows with one context have the same `context_at`, and `document` gives a row's context. Only sentences need those.
    """
    if config.boundaries == "tokens":
        return _by_tokens(lengths, room, config.windows)
    return _by_sentences(lengths, room, config.windows, context_at, document)


def _by_tokens(lengths: Array, room: Array, settings: WindowSettings) -> Cuts:
    step = np.maximum(room - settings.stride, 1)
    further_windows = np.maximum(-((room - lengths) // step), 0)  # (lengths - room) / step, rounded up
    per_row = np.where(lengths > 0, 1 + further_windows, 0).clip(0, settings.max_windows)
    row, window_index = _number_windows(per_row)
    first = window_index * step[row]
    rest = lengths[row] - first
    size = np.minimum(room[row], rest)
    return Cuts(row, window_index, first, size, is_last=size == rest, rank=np.zeros(len(row), np.int8))


def _by_sentences(
    lengths: Array, room: Array, settings: WindowSettings, context_at: Array, document: Callable[[int], Document]
) -> Cuts:
    rows = np.flatnonzero(lengths)
    room = np.minimum(room, lengths)[rows]
    # Rows with the same document and room form a group, which is cut once.
    _, examples, group = np.unique(pair_keys(context_at[rows], room), return_index=True, return_inverse=True)
    edges: list[int] = []
    per_group = []
    for row, group_room in zip(rows[examples].tolist(), room[examples].tolist(), strict=True):
        group_edges = document(row).cut(group_room, settings.overlap)
        edges += group_edges
        per_group.append(len(group_edges) // 2)
    starts, stops = np.fromiter(edges, np.int64, len(edges)).reshape(-1, 2).T

    per_row = np.array(per_group, np.int64)[group]
    at, window_index = _number_windows(per_row.clip(0, settings.max_windows))
    window = bounds_of(per_group)[group[at]] + window_index
    is_last = window_index == per_row[at] - 1
    first = starts[window]
    return Cuts(rows[at], window_index, first, stops[window] - first, is_last, rank=np.zeros(len(at), np.int8))


def _number_windows(per_row: Array) -> tuple[Array, Array]:
    """Return each window's row and its number there: [2, 0, 1] gives [0, 0, 2] and [0, 1, 0]."""
    return np.repeat(np.arange(len(per_row)), per_row), ranges(0, per_row)
