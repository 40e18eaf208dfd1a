"""One unit's windows at one setting. No token is copied, so a setting is cheap to try."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, count_distinct, pair_keys, ranges, run_starts, seeded_fractions
from chunker.config.schema import Config, Labels
from chunker.errors import OutputError
from chunker.windows.cutting import ContextCapacity, Cuts, Ranker, cut_contexts
from chunker.windows.samples import Samples
from chunker.windows.sentences import Document
from chunker.windows.setup import Setup
from chunker.windows.tokenizing import TokenPool

# Which answer labels each window.


# A label is the number of an answer among those of its unit, or one of these.
NO_ANSWER, PART_OF_ANSWER = -1, -2
_BEYOND_ANY_CONTEXT = 2**31 - 1


class _Answers(NamedTuple):
    """Those that can be a label."""

    number: Array  # among all answers of the unit
    given: Array  # which answer of the input it is; a text target is here once for each place where it occurs
    row: Array
    first: Array  # tokens of the context
    last: Array
    free: Array
    distinct: Array  # whether no earlier answer of its row gives the same label


class Labelling:
    """`window` and `label` have one entry a window. With `each`, a window comes once for each answer in it."""

    def __init__(self, samples: Samples, good: Array, cuts: Cuts, each: bool) -> None:
        answers = _usable_answers(samples, good)
        answer, window, is_whole = _overlaps(answers, cuts)  # the next two choose among these pairs
        fitting = _fitting_pairs(answers, answer, window, is_whole)
        used = fitting if each else fitting[run_starts(window[fitting])]

        copies = np.bincount(window[used], minlength=len(cuts.first))
        self.window = np.repeat(np.arange(len(copies)), np.maximum(copies, 1))  # a place in the cuts
        has_only_parts = np.bincount(window, minlength=len(copies)) > 0
        has_only_parts[window[is_whole]] = False
        self.label = np.where(has_only_parts, PART_OF_ANSWER, NO_ANSWER)[self.window]
        self.label[copies[self.window] > 0] = answers.number[answer[used]]

        held, usable, labelling = (count_distinct(answers.given[answer[pairs]]) for pairs in (is_whole, fitting, used))
        self.lost_answers, self.unused_answers = count_distinct(answers.given) - held, usable - labelling


def _fitting_pairs(answers: _Answers, answer: Array, window: Array, is_whole: Array) -> Array:
    """Those that can be a label, by window and then in the input's order. A text target counts once in a window."""
    (pairs,) = (is_whole & answers.distinct[answer]).nonzero()
    pairs = pairs[np.argsort(window[pairs], kind="stable")]
    return np.asarray(pairs[run_starts(window[pairs]) | run_starts(answers.given[answer[pairs]])])


def _usable_answers(samples: Samples, good: Array) -> _Answers:
    first, last, free = map(samples.answer_array, ("first_token", "last_token", "free"))
    (number,) = (good[samples.answer_rows] & ((first >= 0) | free)).nonzero()
    row, first, last, free = samples.answer_rows[number], first[number], last[number], free[number]
    # Equal texts share their target's tokens.
    end = np.where(free, samples.answer_array("target_at")[number], last)
    # With the row in both keys, they are nearly in order already, which sorts several times as fast.
    keys = [pair_keys(row, end), pair_keys(row, first)]
    order, distinct = np.lexsort(keys), np.zeros(len(number), bool)
    distinct[order] = run_starts(keys[0][order]) | run_starts(keys[1][order])
    given = np.cumsum(~samples.answer_array("again"))[number]
    return _Answers(number, given, row, first, last, free, distinct)


def _overlaps(answers: _Answers, cuts: Cuts) -> tuple[Array, Array, Array]:
    """Each answer with each window that holds any of it, and whether that is all of it. A free one is in all."""
    stop = cuts.first + cuts.size
    first, last = np.where(answers.free, 0, answers.first), np.where(answers.free, _BEYOND_ANY_CONTEXT, answers.last)
    low = pair_keys(cuts.sample, stop).searchsorted(pair_keys(answers.row, first), "right")
    high = pair_keys(cuts.sample, cuts.first).searchsorted(pair_keys(answers.row, last), "right")
    answer, window = np.repeat(np.arange(len(low)), high - low), ranges(low, high - low)
    is_inside = (cuts.first[window] <= first[answer]) & (last[answer] < stop[window])
    return answer, window, is_inside | answers.free[answer]


class UnitWindows:
    """`cuts` and `label` have one entry for each window that `top_k` keeps, also for those that `labels` drops."""

    def __init__(self, room: ContextCapacity, all_cuts: Cuts, config: Config) -> None:
        self.samples, self.room, self.all_cuts, self.config = room.samples, room, all_cuts, config
        top_k, each = config.windows.top_k, config.labels.answers == "each"
        cuts = all_cuts.take(all_cuts.rank < top_k) if top_k else all_cuts
        labelling = Labelling(room.samples, room.good, cuts, each)
        self.cuts, self.label = cuts.take(labelling.window) if each else cuts, labelling.label
        self.lost_answers, self.unused_answers = labelling.lost_answers, labelling.unused_answers
        self.outranked_windows = len(all_cuts.first) - len(cuts.first)

    @cached_property
    def remaining(self) -> Array:
        sample_index, is_partial = self.samples.sample_index[self.cuts.sample], self.label == PART_OF_ANSWER
        return remains(self.config.labels, sample_index, self.cuts.window_index, self.label >= 0, is_partial)

    @property
    def lengths(self) -> Array:
        lengths: Array = self.cuts.size + self.room.around_context[self.cuts.sample]
        if self.room.setup.target.appends_answer:
            of_answers = np.append(self.samples.answer_array("target_length"), len(self.room.setup.spec.no_answer_ids))
            lengths += of_answers[self.label.clip(-1)]
        return lengths

    def count_unfinished(self) -> int:
        """The good samples whose windows `max_windows` stops before their context ends."""
        return int(self.room.good.sum() - self.all_cuts.is_last.sum())


def remains(labels: Labels, sample_index: Array, window_index: Array, has_answer: Array, is_partial: Array) -> Array:
    """Which of these windows `labels.negatives` and `labels.partial` keep."""
    remaining: Array = ~(is_partial & (labels.partial == "drop"))
    if labels.negatives < 1:
        remaining &= has_answer | (seeded_fractions(labels.seed, sample_index, window_index) < labels.negatives)
    return remaining


# From one unit's samples and tokens to its windows, at any settings.


_STORED_CUTS = "cuts"


class Cutter:
    """It remembers what no window setting changes. Stored windows come without a pool, and have one setting."""

    def __init__(self, samples: Samples, pool: TokenPool | None, setup: Setup) -> None:
        self._samples, self._pool, self._setup = samples, pool, setup
        self._context_at = samples.array("context_at")
        self._documents: dict[int, Document] = {}  # by where their tokens lie

    def windows(self, config: Config | None = None) -> UnitWindows:
        """At the settings of the setup, unless others are given."""
        config, samples = config or self._setup.config, self._samples
        room = ContextCapacity(samples, self._setup._replace(config=config))
        if _STORED_CUTS in samples.batch.schema.names:
            return UnitWindows(room, Cuts.of_column(samples.batch[_STORED_CUTS]), config)
        lengths = samples.array("context_length") * room.good
        cuts = cut_contexts(lengths, room.context, config, self._context_at, self._document)
        if config.windows.top_k:
            cuts = cuts._replace(rank=self._ranker.ranks(cuts.sample, cuts.first, cuts.size))
        return UnitWindows(room, cuts, config)

    def window_counts(self, is_wanted: Array) -> Array:
        """Count the windows of these rows, also those that `top_k`, `max_windows` or `labels` leave out."""
        config, samples = self._setup.config, self._samples
        if _STORED_CUTS in samples.batch.schema.names and not config.windows.max_windows:
            cuts = Cuts.of_column(samples.batch[_STORED_CUTS])
        else:
            room = ContextCapacity(samples, self._setup)
            lengths = samples.array("context_length") * room.good * is_wanted
            unlimited = config.with_windows(max_windows=None, stride=config.windows.overlap)
            cuts = cut_contexts(lengths, room.context, unlimited, self._context_at, self._document)
        return np.bincount(cuts.sample, minlength=len(samples))

    def samples_to_store(self) -> Samples:
        """For stored windows. The samples get their cuts, if those could not be made again without the pool."""
        config = self._setup.config
        if config.boundaries == "tokens" and not config.windows.top_k:
            return self._samples
        return self._samples.with_columns({_STORED_CUTS: self.windows().all_cuts.column(len(self._samples))})

    @cached_property
    def _ranker(self) -> Ranker:
        assert self._pool
        return Ranker(self._samples, self._pool.ids)

    def _document(self, row: int) -> Document:
        at = int(self._context_at[row])
        if at not in self._documents:
            text, length = self._samples.value("context", row), self._samples.value("context_length", row)
            offsets = self._offsets(slice(at, at + length), text)
            self._documents[at] = Document(text, offsets, self._setup.format_version)
        return self._documents[at]

    def _offsets(self, tokens: slice, text: str) -> Array:
        if self._pool and self._pool.offsets is not None:
            return np.asarray(self._pool.offsets[tokens])
        fresh = self._setup.encode_context(text)
        if self._pool and not np.array_equal(fresh.ids, self._pool.ids[tokens]):
            raise OutputError(
                "sentences need the offsets of tokens. This output has none, and its tokenizer no longer gives the "
                "tokens that are stored. Run `chunker run` again with its config."
            )
        return fresh.offsets
