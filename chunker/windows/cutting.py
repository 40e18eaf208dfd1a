"""Which of a context's tokens each window holds. Nothing else assumes that windows are a constant step apart."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of, list_array, pair_keys, ranges, run_starts, slices, to_arrow, to_numpy
from chunker.config.schema import Config, WindowSettings
from chunker.inputs.rows import Problem
from chunker.windows.samples import Samples
from chunker.windows.sentences import Document
from chunker.windows.setup import Setup

# How many context tokens fit beside each sample's question, and which samples are bad for want of room.


class ContextCapacity:
    """Its arrays have one entry a sample."""

    def __init__(self, samples: Samples, setup: Setup) -> None:
        settings, spec = setup.config.windows, setup.spec
        self.samples, self.setup = samples, setup
        self._overlap = settings.overlap
        self.question: Array = samples.array("question_length").astype(np.int64).clip(0, settings.max_question_tokens)
        self.around_context: Array = self.question + spec.fixed_tokens
        self.context: Array = setup.target.room(spec) - self.question
        is_enough = (samples.array("context_length") <= self.context) | (self.context > self._overlap)
        self.good: Array = samples.readable & is_enough

    def problem(self, row: int) -> Problem:
        """Why a row that is not good is bad."""
        if not self.samples.readable[row]:
            return Problem(self.samples.value("rejected_kind", row), self.samples.value("rejected", row))
        question, room = int(self.question[row]), int(self.context[row])
        shortfall = self._overlap + 1 - room
        remedies = [f"raise windows.max_length to {self.setup.config.windows.max_length + shortfall} or more"]
        if room > 0:
            remedies.append(f"lower windows.stride to {room - 1} or less")
        if question > shortfall:
            remedies.append(f"set windows.max_question_tokens to {question - shortfall} or less")
        if (for_answer := self.setup.target.answer_room) > shortfall + len(self.setup.spec.end_ids):
            remedies.append(f"lower labels.max_target_tokens to {for_answer - shortfall} or less")
        too_few = f", which is not more than the stride of {self._overlap}" if self._overlap else ""
        fixed = self.setup.spec.fixed_tokens
        beside = f", beside {fixed} for the prompt's words and {for_answer} for the answer," if for_answer else ""
        return Problem(
            "question leaves no room",
            f"its question of {question} tokens{beside} leaves room for {max(room, 0)} context tokens{too_few}; "
            f"{', or '.join(remedies)}",
        )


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


# `windows.top_k`: each sample's windows, ranked by BM25 against its question, with token ids for words.


_K1, _B = 1.2, 0.75
# A term adds a whole number of these parts, so that equal scores are equal on any machine and in any order of terms.
_PARTS_OF_ONE = 1e9
_COUNTS_AT_ONCE = 1 << 16  # of a term in a window; so few stay in the processor's cache


class Ranker:
    """For the samples of one unit, whose tokens are among `ids`."""

    def __init__(self, samples: Samples, ids: Array) -> None:
        context_at, length = samples.array("context_at"), samples.array("question_length")
        context_end = context_at + samples.array("context_length")
        asked = ids[ranges(samples.array("question_at"), length)]
        start, stop = context_at.min(initial=len(ids)), context_end.max(initial=0)
        places = start + np.flatnonzero(np.isin(ids[start:stop], asked, kind="table"))
        self._context_at, self._occurrences = context_at, np.sort(pair_keys(ids[places], places))
        # A sample's terms are the distinct tokens of its question that its context has.
        keys = np.sort(pair_keys(np.repeat(np.arange(len(samples)), length), asked))
        sample, term = np.divmod(keys[run_starts(keys)], 1 << 32)
        occurs = self._count(term, context_at[sample], context_end[sample]) > 0
        self._sample, self._term = sample[occurs], term[occurs]

    def _count(self, term: Array, start: Array, stop: Array) -> Array:
        """How often each term is among the tokens [start, stop) of the unit."""
        low, high = (self._occurrences.searchsorted(pair_keys(term, place)) for place in (start, stop))
        return np.asarray(high - low)

    def ranks(self, sample: Array, first: Array, size: Array) -> Array:
        """Of these windows, which are in order. A sample's best has 0, and ties go to the earlier."""
        per_sample = np.bincount(sample, minlength=len(self._context_at))
        order, ranks = np.lexsort([-self._scores(sample, first, size, per_sample), sample]), np.empty_like(sample)
        ranks[order] = ranges(0, per_sample)
        return ranks

    def _scores(self, sample: Array, first: Array, size: Array, per_sample: Array) -> Array:
        bounds, scores = bounds_of(per_sample), np.zeros(len(sample))
        start = self._context_at[sample] + first
        stop, average_size = start + size, np.bincount(sample, size)[sample] / per_sample[sample]
        damping = _K1 * (1 - _B + _B * size / average_size)
        (useful,) = (per_sample[self._sample] > 1).nonzero()
        for part in slices(per_sample[self._sample[useful]], _COUNTS_AT_ONCE):
            owner, term = self._sample[useful[part]], self._term[useful[part]]
            # From here on, there is one entry for each term in each window of its sample.
            windows = per_sample[owner]
            window = ranges(bounds[owner], windows)
            times = self._count(np.repeat(term, windows), start[window], stop[window])
            holding = np.add.reduceat(times > 0, bounds_of(windows)[:-1])
            rarity = np.repeat(np.log(1 + (windows - holding + 0.5) / (holding + 0.5)), windows)
            np.add.at(scores, window, np.rint(_PARTS_OF_ONE * rarity * times * (_K1 + 1) / (times + damping[window])))
        return scores
