"""The one loop that makes answers: a reader's readings are decoded window by window, and combined for each sample."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from chunker.answers.answer import Answer, Candidate, Status, cached_pages_without_text, sample_digest
from chunker.arrays import Array, run_bounds, slices
from chunker.errors import ConfigError, check_positive
from chunker.inputs.pages import page_at
from chunker.readers.executor import IN_THIS_PROCESS, Executor
from chunker.readers.reader import Failure, Reader
from chunker.training.selection import Selection

NullThreshold: TypeAlias = float | Literal["auto"] | None


@dataclass(frozen=True)
class DecodingOptions:
    n_best: int = 20
    max_answer_tokens: int | None = None
    null_threshold: NullThreshold = "auto"

    def __post_init__(self) -> None:
        check_positive(n_best=self.n_best, max_answer_tokens=self.max_answer_tokens)
        if self.null_threshold != "auto" and math.isnan(self.null_threshold or 0):
            raise ConfigError("the null threshold must be a number, not NaN")


class DecodedSample(NamedTuple):
    """What the windows of one sample say together."""

    best: Candidate
    null: Candidate  # which stands for "no answer"
    candidates: list[Candidate]
    spans: list[Candidate]
    is_ambiguous: bool = False  # whether the best candidate's text stands at several places of its window


_NO_CANDIDATE = Candidate("", None, None, math.nan)


class Decoder(ABC):
    """Makes answers of one kind of reading."""

    flaw_names: ClassVar[tuple[str, ...]] = ()  # what can be doubtful about a reading

    def __init__(self, selection: Selection, options: DecodingOptions) -> None:
        self.selection = selection
        self.source = selection.source
        self.options = options
        self.flaws = Counter(dict.fromkeys(self.flaw_names, 0))  # of the windows that have been decoded

    @abstractmethod
    def decode_windows(self, rows: Array, readings: list[Any]) -> list[Any]:
        """Find what each reading means in its context. Each result has `flaws`, and says whether it `is_usable`."""

    @abstractmethod
    def combine(self, windows: list[Any], context: str) -> DecodedSample:
        """Rank what the decoded windows of one sample say."""

    def answers(
        self, reader: Reader, rows: Array, executor: Executor = IN_THIS_PROCESS, is_counted: Array | None = None
    ) -> Iterator[Answer]:
        """Yield an answer for each sample of the sorted rows. `is_counted` tells which rows add to `flaws`."""
        window_counts = self._window_counts  # before any worker is forked, so that all share it

        def answer_block(block: slice) -> tuple[list[Answer], list[str]]:
            decoded = self._read_and_decode(reader, rows[block])
            counted = [] if is_counted is None else compress(decoded, is_counted[block].tolist())
            flaws = [flaw for window in counted if window for flaw in window.flaws]
            return list(self._answer_samples(rows[block], decoded, window_counts)), flaws

        for answers, flaws in executor.map_slices("answering", answer_block, self._blocks(rows, reader)):
            self.flaws.update(flaws)
            yield from answers

    @cached_property
    def _window_counts(self) -> Array:
        return self.source.window_counts(self.selection.numbers("sample_index"))

    def _blocks(self, rows: Array, reader: Reader) -> list[slice]:
        """Divide the rows between samples, into blocks of the size that the reader likes."""
        bounds = run_bounds(self.source.numbers("sample_index", rows))
        groups = slices(np.diff(bounds), reader.windows_at_once)
        return [slice(int(bounds[samples.start]), int(bounds[samples.stop])) for samples in groups]

    def _read_and_decode(self, reader: Reader, rows: Array) -> list[Any]:
        """Return each row's decoded window, or None if it has no reading."""
        by_row: dict[int, Any] = {}
        for readings in reader.read(Selection(self.source, chosen=rows)):
            readings = {row: each for row, each in readings.items() if not isinstance(each, Failure)}
            if readings:
                decoded = self.decode_windows(np.array(list(readings)), list(readings.values()))
                by_row.update(zip(readings, decoded, strict=True))
        return list(map(by_row.get, rows.tolist()))

    def _answer_samples(self, rows: Array, decoded: list[Any], window_counts: Array) -> Iterator[Answer]:
        source = self.source
        samples = source.numbers("sample_index", rows)
        window_indices = source.numbers("window_index", rows).tolist()
        bounds = run_bounds(samples)
        descriptions = source.about_samples(samples[bounds[:-1]])
        for (first, stop), description in zip(pairwise(bounds), descriptions, strict=True):
            index = int(samples[first])
            context = source.samples.context(index)
            usable = [at for at in range(first, stop) if decoded[at] and decoded[at].is_usable]
            if usable:
                sample = self.combine([decoded[at] for at in usable], context)
            else:
                sample = DecodedSample(_NO_CANDIDATE, _NO_CANDIDATE, [], [])
            # With `labels.answers: each`, several rows can be one window.
            windows_read = len({window_indices[at] for at in usable})
            lacks_readings = windows_read < len(set(window_indices[first:stop]))
            yield Answer(
                sample_index=index,
                **description,
                text=sample.best.text,
                start=sample.best.start,
                end=sample.best.end,
                score=sample.best.score,
                null_score=sample.null.score,
                candidates=sample.candidates,
                probability=sample.best.probability,
                spans=sample.spans,
                max_answer_tokens=self.options.max_answer_tokens,
                status=_status(sample, lacks_readings),
                windows_read=windows_read,
                windows=int(window_counts[index]),
                learned_from=bool(source.learned_from[index]),
                digest=sample_digest(description["question"], context),
                page=None if sample.best.start is None else page_at(context, sample.best.start),
                pages_without_text=list(cached_pages_without_text(context)),
            )


def _status(sample: DecodedSample, lacks_readings: bool) -> Status:
    if sample.best.text:
        return "ambiguous" if sample.is_ambiguous else "found"
    return "unread" if lacks_readings else "none"


def without_overlap(ranked: Iterable[Candidate]) -> list[Candidate]:
    """Keep each candidate that overlaps no better one that was kept."""
    kept: list[Candidate] = []
    edges: list[int] = []  # the starts and ends of those kept, in order
    for candidate in ranked:
        start = candidate.start or 0
        end = candidate.end or 0
        at = bisect_right(edges, start)
        starts_in_a_gap = at % 2 == 0
        if starts_in_a_gap and (at == len(edges) or end <= edges[at]):
            edges[at:at] = [start, end]
            kept.append(candidate)
    return kept
