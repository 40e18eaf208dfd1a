"""One unit's windows and their labels. No token is copied, so a setting is cheap to try."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array, count_distinct, pair_keys, ranges, run_starts, seeded_fractions
from chunker.config.schema import Config, Labels
from chunker.errors import OutputError
from chunker.windows.cutting import ContextCapacity, Cuts, cut_contexts
from chunker.windows.ranker import Lesson
from chunker.windows.ranking import WordRanking, ranks_by_tokens
from chunker.windows.samples import Samples
from chunker.windows.sentences import Document
from chunker.windows.setup import Setup
from chunker.windows.target_lines import TargetLines, choose_quotes
from chunker.windows.tokenizing import TokenPool, character_edges

# A label is the number of an answer among those of its unit, or one of these.
_NO_ANSWER = -1
PART_OF_ANSWER = -2
_BEYOND_ANY_CONTEXT = 2**31 - 1
_LAST_RANKED_BY_TOKENS = 5  # an output format


class Cutter:
    """Makes one unit's windows at any settings, and remembers what no window setting changes.

    Stored windows come without a pool, and have one setting.
    """

    def __init__(self, samples: Samples, pool: TokenPool | None, setup: Setup) -> None:
        self.samples = samples
        self._pool = pool
        self._setup = setup
        self._has_stored_cuts = "cuts" in samples.batch.schema.names
        self._context_at = samples.array("context_at")
        self._documents: dict[int, Document] = {}  # by where their tokens lie

    def windows(self, config: Config | None = None) -> "UnitWindows":
        """Cut and label the windows, at the settings of the setup unless others are given."""
        config = config or self._setup.config
        capacity = ContextCapacity(self.samples, self._setup._replace(config=config))
        if self._has_stored_cuts:
            return UnitWindows(capacity, self.cuts(), config)
        cuts = self._cut(capacity.good, capacity.context, config)
        if config.windows.top_k:
            cuts = cuts._replace(rank=self._own_ranks(cuts))
        return UnitWindows(capacity, cuts, config)

    def cuts(self) -> Cuts:
        """Return the windows that `top_k` chooses among. Only stored ones have their ranks."""
        if self._has_stored_cuts:
            return Cuts.from_column(self.samples.batch["cuts"])
        capacity = ContextCapacity(self.samples, self._setup)
        return self._cut(capacity.good, capacity.context, self._setup.config)

    def only(self, rows: Sequence[int]) -> "Cutter":
        return Cutter(self.samples.only(rows), self._pool, self._setup)

    def ranks(self, cuts: Cuts, lessons: Sequence[Lesson | None]) -> Array:
        """Rank the windows by their words, with each row's lesson if it has one."""
        return self._word_ranking.ranks(cuts, self.edges(cuts), lessons)

    def edges(self, cuts: Cuts) -> Array:
        """Return for each window the characters of its context at which it starts and ends."""
        return character_edges(self._all_offsets, self._context_at[cuts.sample] + cuts.first, cuts.size)

    def window_counts(self, is_wanted: Array) -> Array:
        """Count the windows of these rows, also those that `top_k`, `max_windows` or `labels` leave out."""
        config = self._setup.config
        if self._has_stored_cuts and not config.windows.max_windows:
            cuts = self.cuts()
        else:
            capacity = ContextCapacity(self.samples, self._setup)
            unlimited = config.with_windows(max_windows=None, stride=config.windows.overlap)
            cuts = self._cut(capacity.good & is_wanted, capacity.context, unlimited)
        return np.bincount(cuts.sample, minlength=len(self.samples))

    def samples_to_store(self) -> Samples:
        """Return the samples for the windows layout, with their cuts if it takes the pool to make those again."""
        config = self._setup.config
        if config.boundaries == "tokens" and not config.windows.top_k:
            return self.samples
        return self.samples.with_columns({"cuts": self.windows().all_cuts.to_column(len(self.samples))})

    def _cut(self, is_wanted: Array, room: Array, config: Config) -> Cuts:
        lengths = np.where(is_wanted, self.samples.array("context_length"), 0)
        return cut_contexts(lengths, room, config, self._context_at, self._document)

    def _own_ranks(self, cuts: Cuts) -> Array:
        ranker = self._setup.ranker
        if ranker:
            return self.ranks(cuts, ranker.lessons(self.samples.values("question")))
        if self._setup.format_version <= _LAST_RANKED_BY_TOKENS:
            assert self._pool
            return ranks_by_tokens(self.samples, self._pool.ids, cuts)
        return self.ranks(cuts, [None] * len(self.samples))

    @cached_property
    def _word_ranking(self) -> WordRanking:
        return WordRanking(self.samples)

    @cached_property
    def _all_offsets(self) -> Any:
        """Return the offsets of the contexts' tokens, indexed like the pool."""
        if self._pool and self._pool.offsets is not None:
            return self._pool.offsets
        stops = self._context_at + self.samples.array("context_length")
        offsets = np.zeros((stops.max(initial=0), 2), np.int32)
        rows = np.flatnonzero(self.samples.readable)
        _, first_of_document = np.unique(self._context_at[rows], return_index=True)
        for row in rows[first_of_document].tolist():
            tokens = slice(self._context_at[row], stops[row])
            offsets[tokens] = self._offsets(tokens, self.samples.value("context", row))
        return offsets

    def _document(self, row: int) -> Document:
        at = int(self._context_at[row])
        if at not in self._documents:
            text = self.samples.value("context", row)
            tokens = slice(at, at + self.samples.value("context_length", row))
            self._documents[at] = Document(text, self._offsets(tokens, text), self._setup.format_version)
        return self._documents[at]

    def _offsets(self, tokens: slice, text: str) -> Array:
        if self._pool and self._pool.offsets is not None:
            return np.asarray(self._pool.offsets[tokens])
        fresh = self._setup.encode_context(text)
        if self._pool and not np.array_equal(fresh.ids, self._pool.ids[tokens]):
            raise OutputError(
                "sentences and top_k need the offsets of tokens. This output has none, and its tokenizer no longer "
                "gives the tokens that are stored. Run `chunker run` again with its config."
            )
        return fresh.offsets


class UnitWindows:
    """One unit's windows at one setting.

    `cuts` and `label` have one entry for each window that `top_k` keeps, also for those that `labels` drops. With
    `labels.answers: each`, a window comes once for each answer in it. With `all`, its label is the first of its
    `quotes`.
    """

    def __init__(self, capacity: ContextCapacity, all_cuts: Cuts, config: Config) -> None:
        self.samples = capacity.samples
        self.capacity = capacity
        self.all_cuts = all_cuts
        self._labels = config.labels
        top_k = config.windows.top_k
        cuts = all_cuts.take(all_cuts.rank < top_k) if top_k else all_cuts
        self.outranked_windows = len(all_cuts.first) - len(cuts.first)
        labelling = _label_windows(capacity, cuts, config.labels)
        self.cuts = cuts.take(labelling.window) if config.labels.answers == "each" else cuts
        self.label = labelling.label
        self.quotes = labelling.quotes
        self.lost_answers = labelling.lost_answers
        self.unused_answers = labelling.unused_answers

    @cached_property
    def remaining(self) -> Array:
        sample_index = self.samples.sample_index[self.cuts.sample]
        is_partial = self.label == PART_OF_ANSWER
        return remains(self._labels, sample_index, self.cuts.window_index, self.label >= 0, is_partial)

    @property
    def lengths(self) -> Array:
        setup = self.capacity.setup
        around_context = self.capacity.question + setup.spec.fixed_tokens
        lengths: Array = self.cuts.size + around_context[self.cuts.sample]
        if setup.target.appends_answer:
            lengths += self.target_lengths
        return lengths

    @property
    def target_lengths(self) -> Array:
        """Count the tokens that follow each chat window's prompt."""
        return self._uncut_target_lengths().clip(0, self.capacity.setup.target.reserved_for_answer)

    def _uncut_target_lengths(self) -> Array:
        spec = self.capacity.setup.spec
        if self.quotes is None:  # a single answer is stored with the end of its turn, and is cut already
            answer_lengths = np.append(self.samples.answer_array("target_length"), len(spec.no_answer_ids))
            return np.asarray(answer_lengths[self.label.clip(-1)])  # the last is that of "no answer"
        lengths = np.where(self.label >= 0, len(spec.end_ids), len(spec.no_answer_ids))
        np.add.at(lengths, self.quotes.window, self.quotes.length)
        return lengths

    def count_cut_quotes(self) -> int:
        """Count the windows whose quotes exceed `labels.max_target_tokens`."""
        if self.quotes is None:
            return 0
        return int((self._uncut_target_lengths() > self.capacity.setup.target.reserved_for_answer).sum())

    def count_unfinished(self) -> int:
        """Count the good samples whose windows `max_windows` stops before their context ends."""
        return int(self.capacity.good.sum() - self.all_cuts.is_last.sum())


def remains(labels: Labels, sample_index: Array, window_index: Array, has_answer: Array, is_partial: Array) -> Array:
    """Tell which of these windows `labels.negatives` and `labels.partial` keep."""
    remaining: Array = ~is_partial if labels.partial == "drop" else np.ones(len(is_partial), bool)
    if labels.negatives < 1:
        remaining &= has_answer | (seeded_fractions(labels.seed, sample_index, window_index) < labels.negatives)
    return remaining


class _Answers(NamedTuple):
    """The answers of a unit that can be a label."""

    number: Array  # among all answers of the unit
    given: Array  # which answer of the input it is; a text target is here once for each place where it occurs
    row: Array
    first: Array  # tokens of the context
    last: Array
    free: Array
    distinct: Array  # whether no earlier answer of its row gives the same label


class _Overlaps(NamedTuple):
    """Pairs of an answer and a window that holds any of it."""

    answer: Array
    window: Array
    is_whole: Array  # whether the window holds all of the answer

    def take(self, pairs: Array) -> "_Overlaps":
        return _Overlaps._make(values[pairs] for values in self)


class _Labelling(NamedTuple):
    """The labels of a unit's windows, and how many answers they leave out."""

    window: Array  # for each label, a place in `cuts`
    label: Array
    quotes: TargetLines | None  # only with `labels.answers: all`
    lost_answers: int
    unused_answers: int


def _label_windows(capacity: ContextCapacity, cuts: Cuts, labels: Labels) -> _Labelling:
    samples = capacity.samples
    answers = _usable_answers(samples, capacity.good)
    overlaps = _find_overlaps(answers, cuts)
    eligible = _eligible_overlaps(answers, overlaps)
    quotes_all = labels.quotes_all and capacity.setup.labelled
    chosen = eligible
    if quotes_all:
        chosen = eligible.take(choose_quotes(samples, eligible.window, answers.number[eligible.answer]))
    leading = chosen if labels.answers == "each" else chosen.take(run_starts(chosen.window))

    answer_counts = np.bincount(leading.window, minlength=len(cuts.first))
    window = np.repeat(np.arange(len(answer_counts)), np.maximum(answer_counts, 1))
    is_partial = np.bincount(overlaps.window, minlength=len(cuts.first)) > 0
    is_partial[overlaps.window[overlaps.is_whole]] = False
    label = np.where(is_partial, PART_OF_ANSWER, _NO_ANSWER)[window]
    label[answer_counts[window] > 0] = answers.number[leading.answer]

    used = leading
    quotes = None
    if quotes_all:
        quotes = TargetLines.of(samples, chosen.window, answers.number[chosen.answer])
        used = chosen.take(quotes.ends() <= capacity.setup.target.reserved_for_answer)
    given = answers.given
    lost = count_distinct(given) - count_distinct(given[overlaps.answer[overlaps.is_whole]])
    unused = count_distinct(given[eligible.answer]) - count_distinct(given[used.answer])
    return _Labelling(window, label, quotes, lost, unused)


def _usable_answers(samples: Samples, good: Array) -> _Answers:
    is_usable = (samples.answer_array("first_token") >= 0) | samples.answer_array("free")
    number = np.flatnonzero(good[samples.answer_rows] & is_usable)
    row = samples.answer_rows[number]
    first = samples.answer_array("first_token")[number]
    last = samples.answer_array("last_token")[number]
    free = samples.answer_array("free")[number]
    # With the row in both keys, they are nearly in order already, which sorts several times as fast.
    start_key = pair_keys(row, first)
    # Free answers have no place, but those with equal texts have the same `target_at`.
    end_key = pair_keys(row, np.where(free, samples.answer_array("target_at")[number], last))
    order = np.lexsort([end_key, start_key])
    distinct = np.zeros(len(number), bool)
    distinct[order] = run_starts(start_key[order]) | run_starts(end_key[order])
    given = np.cumsum(~samples.answer_array("again"))[number]
    return _Answers(number, given, row, first, last, free, distinct)


def _find_overlaps(answers: _Answers, cuts: Cuts) -> _Overlaps:
    """Pair each answer with the windows that hold any of it. A free answer is whole in all windows of its row."""
    stop = cuts.first + cuts.size
    first = np.where(answers.free, 0, answers.first)
    last = np.where(answers.free, _BEYOND_ANY_CONTEXT, answers.last)
    low = pair_keys(cuts.sample, stop).searchsorted(pair_keys(answers.row, first), "right")
    high = pair_keys(cuts.sample, cuts.first).searchsorted(pair_keys(answers.row, last), "right")
    answer = np.repeat(np.arange(len(low)), high - low)
    window = ranges(low, high - low)
    is_inside = (cuts.first[window] <= first[answer]) & (last[answer] < stop[window])
    return _Overlaps(answer, window, is_inside | answers.free[answer])


def _eligible_overlaps(answers: _Answers, overlaps: _Overlaps) -> _Overlaps:
    """Keep the pairs that can be a label, by window and then in input order. A text target counts once in a window."""
    pairs = np.flatnonzero(overlaps.is_whole & answers.distinct[overlaps.answer])
    pairs = pairs[np.argsort(overlaps.window[pairs], kind="stable")]
    is_first_place = run_starts(overlaps.window[pairs]) | run_starts(answers.given[overlaps.answer[pairs]])
    return overlaps.take(pairs[is_first_place])
