"""From a model to a reading of each window, from that to a finding, and from findings to one answer for each sample.

A reading is what the model said, and depends on no option of decoding. A finding is what that means in the context, and
holds only what is best in its window.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from chunker.answering.answers import Answer, Candidate, Status, sample_digest
from chunker.arrays import Array, run_bounds, slices
from chunker.errors import ConfigError
from chunker.loading.collator import Side, check_positive, collator_for, padded_batches
from chunker.loading.selection import Selection
from chunker.readers import local_model as models


class Verdict(NamedTuple):
    """What one sample's windows say together."""

    candidates: list[Candidate]
    spans: list[Candidate]
    null: Candidate
    is_ambiguous: bool = False  # whether the best candidate's text stands at several places of its window


_NOTHING_READ = Verdict([], [], Candidate("", None, None, math.nan))


@dataclass(frozen=True)
class Answerer(ABC):
    """`rows` are always the source's, and sorted if they are to become answers."""

    model_class: ClassVar[str]  # in `transformers`
    needs_null_threshold: ClassVar[bool]  # to ever say "no answer"
    flaws: ClassVar[tuple[str, ...]] = ()  # that a finding can have

    selection: Selection
    padding_side: Side = "right"
    n_best: int = 20
    max_answer_tokens: int | None = None
    null_threshold: float | None = None

    def __post_init__(self) -> None:
        check_positive(n_best=self.n_best, max_answer_tokens=self.max_answer_tokens)
        if math.isnan(self.null_threshold or 0):
            raise ConfigError("the null threshold must be a number, not NaN")

    def check_model(self, model: Any) -> None:
        if not callable(model):
            raise ValueError(
                f"model must be a transformers model or a function of a batch, not a {type(model).__name__}"
            )
        models.check_embeddings(model, self.selection)

    def check_trainer(self) -> None:
        """Raises if what a Trainer predicts for these windows is of no use."""
        return

    def batch(self, rows: Array, model: Any) -> dict[str, Any]:
        source = self.selection.source
        collator = collator_for(source.setup, "longest", None, None, self.padding_side, models.tensors_for(model))
        return next(padded_batches(collator, source, [rows]))

    @abstractmethod
    def read(self, model: Any, rows: Array) -> list[Any]:
        """One reading for each window, from one batch."""

    @property
    @abstractmethod
    def reading_settings(self) -> dict[str, Any]:
        """What a reading depends on, besides the window and the model."""

    @abstractmethod
    def to_json(self, reading: Any) -> dict[str, Any]: ...

    @abstractmethod
    def from_json(self, fields: dict[str, Any]) -> Any: ...

    @abstractmethod
    def findings(self, rows: Array, readings: list[Any]) -> list[Any]:
        """One for each reading. Each has its own `flaws`, and says whether it `is_usable`."""

    @abstractmethod
    def of_predictions(self, predictions: Any) -> list[Answer]:
        """The answers in what a Trainer predicted for the whole selection."""

    @abstractmethod
    def _judge(self, findings: list[Any], context: str) -> Verdict: ...

    @cached_property
    def window_counts(self) -> Array:
        return self.selection.source.window_counts(self.selection.numbers("sample_index"))

    def whole_samples(self, rows: Array, windows: int) -> Iterator[slice]:
        """Stretches of the rows that have about this many windows, and end between samples."""
        bounds = run_bounds(self.selection.source.numbers("sample_index", rows))
        return (slice(int(bounds[part.start]), int(bounds[part.stop])) for part in slices(np.diff(bounds), windows))

    def answers(self, rows: Array, findings: list[Any]) -> Iterator[Answer]:
        """Give one for each sample. A window that was not read has None for its finding."""
        source = self.selection.source
        owners = source.numbers("sample_index", rows)
        window_numbers = source.numbers("window_index", rows).tolist()
        bounds = run_bounds(owners)
        for (low, high), about in zip(pairwise(bounds), source.about_samples(owners[bounds[:-1]]), strict=True):
            index = int(owners[low])
            context = source.samples.context(index)
            read = [at for at in range(low, high) if findings[at] and findings[at].is_usable]
            windows_read = len({window_numbers[at] for at in read})
            verdict = self._judge([findings[at] for at in read], context) if read else _NOTHING_READ
            candidates, spans, null, is_ambiguous = verdict
            best = candidates[0] if candidates else null
            if self.null_threshold is not None and null.score - best.score > self.null_threshold:
                best = null
            status: Status = "ambiguous" if is_ambiguous else "found"
            if not best.text:
                status = "unread" if windows_read < len(set(window_numbers[low:high])) else "none"
            yield Answer(
                sample_index=index,
                **about,
                text=best.text,
                start=best.start,
                end=best.end,
                score=best.score,
                null_score=null.score,
                candidates=candidates,
                probability=best.probability,
                spans=spans,
                max_answer_tokens=self.max_answer_tokens,
                status=status,
                windows_read=windows_read,
                windows=int(self.window_counts[index]),
                digest=sample_digest(about["question"], context),
            )


def without_overlap(ranked: Iterable[Candidate]) -> list[Candidate]:
    chosen: list[Candidate] = []
    edges: list[int] = []  # the starts and ends of those chosen, in order
    for candidate in ranked:
        start, end = candidate.start or 0, candidate.end or 0
        at = bisect_left(edges, start + 0.5)
        if at % 2 == 0 and (at == len(edges) or end <= edges[at]):
            edges[at:at] = start, end
            chosen.append(candidate)
    return chosen
