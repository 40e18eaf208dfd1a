"""From what a model gives for each window to one answer for each sample.

A decoder is fed a batch at a time, and keeps only what is best in each window. So `decode` and `predict` need no more
memory for a large output than for a small one.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from chunker.answering.answers import Answer, Candidate
from chunker.answering.spans import best_spans, separate_spans
from chunker.arrays import Array, run_starts, slices
from chunker.loading.collator import check_positive
from chunker.windows.source import WindowSource, cls_positions

_BLOCK_CELLS = 1 << 19
# Spans that are blank, or cover the same characters as a better one, drop out later.
_SPARE_SPANS = 12
# Logits are kept finite, so that -inf can mean "outside the context".
_LIMIT = 1e30


class _Verdict(NamedTuple):
    """What one sample's windows say together."""

    candidates: list[Candidate]
    spans: list[Candidate]
    null: Candidate


def sample_blocks(source: WindowSource, rows: Array, windows: int) -> Iterator[slice]:
    """Stretches of sorted rows that have about this many windows, and end between samples."""
    bounds = np.append(np.flatnonzero(run_starts(source.numbers("sample_index")[rows])), len(rows))
    return (slice(int(bounds[part.start]), int(bounds[part.stop])) for part in slices(np.diff(bounds), windows))


@dataclass(frozen=True)
class Decoder(ABC):
    source: WindowSource
    n_best: int = 20
    max_answer_tokens: int | None = None
    null_threshold: float | None = None

    def __post_init__(self) -> None:
        check_positive(n_best=self.n_best, max_answer_tokens=self.max_answer_tokens)

    @abstractmethod
    def search(self, rows: Array, *outputs: Any) -> list[Any]:
        """What is worth keeping of the model's outputs for these windows, one entry each."""

    @abstractmethod
    def _judge(self, found: list[Any], context: str) -> _Verdict: ...

    def answers(self, rows: Array, found: list[Any]) -> Iterator[Answer]:
        """`rows` is sorted, and has all windows of its samples that there are outputs for."""
        source, owners = self.source, self.source.numbers("sample_index")[rows]
        (starts,) = run_starts(owners).nonzero()
        names = ["example_id", "question", "document_id", *map(source.stored_name, source.kept.names)]
        about = zip(*(source.samples.take(name, owners[starts]).to_pylist() for name in names), strict=True)
        text_of = lru_cache(1)(lambda unit, number: source.samples.units[unit].document(number))
        for (low, high), (id, question, document_id, *kept) in zip(
            pairwise([*starts.tolist(), len(rows)]), about, strict=True
        ):
            index = int(owners[low])
            candidates, spans, null = self._judge(found[low:high], text_of(*source.samples.document_of(index)))
            best = candidates[0] if candidates else null
            if self.null_threshold is not None and null.score - best.score > self.null_threshold:
                best = null
            yield Answer(
                *(
                    index,
                    id,
                    best.text,
                    best.start,
                    best.end,
                    best.score,
                    null.score,
                    candidates,
                    question,
                    document_id,
                ),
                kept=dict(zip(source.kept.names, kept, strict=True)),
                probability=best.probability,
                spans=spans,
                max_answer_tokens=self.max_answer_tokens,
            )


class _WindowSpans(NamedTuple):
    """A span is a row of its score, its first character, its end and its probability."""

    best: Array
    apart: Array
    null: tuple[float, float]  # score and probability


class SpanDecoder(Decoder):
    def search(self, rows: Array, *outputs: Any) -> list[_WindowSpans]:
        """The outputs are the start and the end logits: for each window, a row that starts at its first token."""
        start, end = outputs
        width = int((self.source.numbers("context_end")[rows] - self.source.numbers("context_start")[rows]).max())
        cells = width + min(self.n_best + _SPARE_SPANS, width) ** 2
        parts = slices(np.full(len(rows), cells), _BLOCK_CELLS)
        return [found for part in parts for found in self._search(rows[part], start[part], end[part])]

    def _search(self, rows: Array, start_rows: list[Array], end_rows: list[Array]) -> Iterator[_WindowSpans]:
        begin, stop, length = (self.source.numbers(name)[rows] for name in ("context_start", "context_end", "length"))
        cls = cls_positions(self.source.spec, begin, stop, length)
        (start, cls_start), (end, cls_end) = (
            _context_logits(each, begin, stop, cls) for each in (start_rows, end_rows)
        )
        null, cls_is_apart = cls_start + cls_end, (cls < begin) | (cls >= stop)
        total = _log_sum(start, cls_start, cls_is_apart) + _log_sum(end, cls_end, cls_is_apart)
        usual = np.column_stack([np.mean(each, axis=1, where=np.isfinite(each)) for each in (start, end)])
        bases = np.minimum(usual, np.column_stack([cls_start, cls_end]))

        best = best_spans(start, end, self.n_best + _SPARE_SPANS, self.max_answer_tokens)
        least, floor = null - (self.null_threshold or 0), np.maximum(null, usual.sum(axis=1))
        # Without a CLS token, a context that comes first starts at the place of "no answer".
        null_token = cls - begin
        if self.null_threshold is not None:
            is_null = (best.first == best.last) & (best.first == null_token[:, None])
            best.scores[is_null & np.isfinite(best.scores)] = -2 * _LIMIT

        for at, offsets in enumerate(self.source.context_offsets(rows)):
            leading = np.column_stack([each[at] for each in best])[np.isfinite(best.scores[at])]
            found = separate_spans(start[at], end[at], self.max_answer_tokens, least[at], floor[at], bases[at])
            separate = [(score, first, last) for score, first, last in found if not first == last == null_token[at]]
            yield _WindowSpans(
                _in_characters(leading, offsets, total[at]),
                _in_characters(np.array(separate).reshape(-1, 3), offsets, total[at]),
                (float(null[at]), math.exp(null[at] - total[at])),
            )

    def _judge(self, found: list[_WindowSpans], context: str) -> _Verdict:
        ranked = _ranked(window.best for window in found)
        distinct: dict[tuple[int | None, int | None], Candidate] = {}
        for candidate in _candidates(ranked, context):
            distinct.setdefault((candidate.start, candidate.end), candidate)
            if len(distinct) == self.n_best:
                break
        if not distinct:  # every span is blank
            score, start, end, probability = ranked[0].tolist()
            distinct[None, None] = Candidate(context[int(start) : int(end)], int(start), int(end), score, probability)
        spans = _without_overlap(_candidates(_ranked(window.apart for window in found), context))
        return _Verdict(list(distinct.values()), spans, Candidate("", None, None, *min(each.null for each in found)))


def _in_characters(spans: Array, offsets: Array, total: float) -> Array:
    """Each row has a score, a first and a last token. `total` is the logarithm of the softmax's denominator."""
    scores, (first, last) = spans[:, 0], spans[:, 1:].astype(int).T
    return np.column_stack([scores, offsets[first, 0], offsets[last, 1], np.exp(scores - total)])


def _context_logits(rows: list[Array], begin: Array, stop: Array, cls: Array) -> tuple[Array, Array]:
    """The logits of each window's context tokens, and that of its CLS token."""
    dense = np.full((len(rows), int((stop - begin).max())), -np.inf)
    for at, (row, low, high) in enumerate(zip(rows, begin.tolist(), stop.tolist(), strict=True)):
        dense[at, : high - low] = row[low:high]
    null = np.array([row[at] for row, at in zip(rows, cls.tolist(), strict=True)], np.float64)
    if np.isnan(dense).any() or np.isnan(null).any():
        raise ValueError("the logits hold NaN, so the model has diverged or overflowed")
    inside = np.arange(dense.shape[1]) < (stop - begin)[:, None]
    return np.clip(dense, -_LIMIT, _LIMIT, out=dense, where=inside), np.clip(null, -_LIMIT, _LIMIT)


def _log_sum(context: Array, cls: Array, with_cls: Array) -> Array:
    """The logarithm of a softmax's denominator."""
    logits = np.column_stack([context, np.where(with_cls, cls, -np.inf)])
    highest = logits.max(axis=1)
    total: Array = highest + np.log(np.exp(logits - highest[:, None]).sum(axis=1))
    return total


def _ranked(spans: Iterable[Array]) -> Array:
    table = np.concatenate(list(spans))
    return table[np.argsort(-table[:, 0], kind="stable")]


def _candidates(ranked: Array, context: str) -> Iterator[Candidate]:
    """Without white space at their edges, and without those that are nothing else."""
    for at in range(0, len(ranked), 64):  # most are never looked at
        for score, first, last, probability in ranked[at : at + 64].tolist():
            span = context[int(first) : int(last)]
            if text := span.strip():
                start = int(first) + len(span) - len(span.lstrip())
                yield Candidate(text, start, start + len(text), score, probability)


def _without_overlap(ranked: Iterable[Candidate]) -> list[Candidate]:
    chosen: list[Candidate] = []
    edges: list[int] = []  # the starts and ends of those chosen, in order
    for candidate in ranked:
        start, end = candidate.start or 0, candidate.end or 0
        at = bisect_left(edges, start + 0.5)
        if at % 2 == 0 and (at == len(edges) or end <= edges[at]):
            edges[at:at] = start, end
            chosen.append(candidate)
    return chosen


class TextDecoder(Decoder):
    def search(self, rows: Array, *outputs: Any) -> list[Candidate]:
        """The outputs are the texts that the model wrote, empty for "no answer", and their log probabilities."""
        return [Candidate(text, None, None, score, math.exp(score)) for text, score in zip(*outputs, strict=True)]

    def _judge(self, found: list[Candidate], context: str) -> _Verdict:
        distinct: dict[str, Candidate] = {}
        for candidate in sorted(found, key=lambda each: -each.score):
            distinct.setdefault(candidate.text, candidate)
        distinct.pop("", None)
        # A window that wrote an answer tells nothing of the null's probability but that it is lower.
        null = min(found, key=lambda each: each.score) if not distinct else Candidate("", None, None, -math.inf)
        written = list(distinct.values())
        return _Verdict(written[: self.n_best], written, null)
