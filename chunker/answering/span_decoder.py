"""Span targets: a start and an end logit for each token."""

import math
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chunker.answering.answers import Answer, Candidate
from chunker.answering.decoder import Answerer, Verdict, without_overlap
from chunker.answering.span_search import best_spans, separate_spans
from chunker.arrays import Array, slices
from chunker.errors import OutputError, warn
from chunker.readers import local_model as models
from chunker.readers.predictions import line_up
from chunker.text import count

_WINDOWS_AT_ONCE, _CELLS_AT_ONCE = 4096, 1 << 19
# Spans that are blank, or cover the same characters as a better one, drop out later.
_SPARE_SPANS = 12
# Logits are kept finite, so that -inf can mean "outside the context".
_LIMIT = 1e30
_SPAN = np.dtype([("score", float), ("start", int), ("end", int), ("probability", float)])  # in characters


class _Logits(NamedTuple):
    """One for each token of a window."""

    start: Array
    end: Array


class _Finding(NamedTuple):
    best: Array  # _SPAN, like the next
    apart: Array
    null: Candidate
    flaws: tuple[()] = ()
    is_usable: bool = True


class SpanAnswerer(Answerer):
    model_class = "AutoModelForQuestionAnswering"
    needs_null_threshold = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.selection.source.config.output.offsets:
            raise OutputError(
                f"{self.selection} has no offsets, which decoding needs. Run again with output.offsets: true."
            )

    def read(self, model: Any, rows: Array) -> list[_Logits]:
        source, logits = self.selection.source, models.span_logits(model, self.batch(rows, model))
        _, start, end = line_up(source, rows, *logits, None, self.padding_side)
        return [_Logits(a[:n], b[:n]) for a, b, n in zip(start, end, source.numbers("length", rows), strict=True)]

    @property
    def reading_settings(self) -> dict[str, Any]:
        return {"padding_side": self.padding_side}

    def to_json(self, reading: _Logits) -> dict[str, Any]:
        models.refuse_nan(*reading)
        return {"logits": b64encode(np.array(reading, "<f4").tobytes())}

    def from_json(self, fields: dict[str, Any]) -> _Logits:
        return _Logits(*np.frombuffer(b64decode(fields["logits"]), "<f4").reshape(2, -1))

    def of_predictions(self, predictions: Any, end_logits: Any = None, numbers: Any = None) -> list[Answer]:
        """Also takes bare start and end logits, and their row numbers in the selection."""
        source, answers = self.selection.source, list[Answer]()
        chosen, start, end = line_up(source, self.selection.rows, predictions, end_logits, numbers, self.padding_side)
        rows, given = np.unique(chosen, return_index=True)
        of_samples = np.isin(
            source.numbers("sample_index", source.remaining_rows), source.numbers("sample_index", rows)
        )
        if unseen := int(of_samples.sum()) - len(rows):
            warn(
                f"these samples have {count(unseen, 'more window')} without logits, which may hold their answers. "
                "Gather the logits of all batches and ranks, and decode once."
            )
        wanted = np.intersect1d(self.selection.rows, source.remaining_rows[of_samples])
        for part in self.whole_samples(wanted, _WINDOWS_AT_ONCE):
            has_logits = rows.take(rows.searchsorted(wanted[part]), mode="clip") == wanted[part]
            own = wanted[part][has_logits]
            readings = [_Logits(start[at], end[at]) for at in given[rows.searchsorted(own)].tolist()]
            found = iter(self.findings(own, readings))
            answers += self.answers(wanted[part], [next(found) if has else None for has in has_logits])
        return answers

    def findings(self, rows: Array, readings: list[_Logits]) -> list[_Finding]:
        width = max(len(each.start) for each in readings)
        cells = width + min(self.n_best + _SPARE_SPANS, width) ** 2
        parts = slices(np.full(len(rows), cells), _CELLS_AT_ONCE)
        return [finding for part in parts for finding in self._search(rows[part], readings[part])]

    def _search(self, rows: Array, readings: list[_Logits]) -> Iterator[_Finding]:
        source = self.selection.source
        begin, stop, length = source.read(rows, ("context_start", "context_end", "length")).values()
        cls = source.spec.cls_positions(begin, stop, length)
        start, cls_start = _context_logits([each.start for each in readings], begin, stop, cls)
        end, cls_end = _context_logits([each.end for each in readings], begin, stop, cls)
        null, cls_is_apart = cls_start + cls_end, (cls < begin) | (cls >= stop)
        total = _log_sum(start, cls_start, cls_is_apart) + _log_sum(end, cls_end, cls_is_apart)
        # See `separate_spans`: `bases` are the logits of a token that is no edge, and `floor` the score of no span.
        usual = np.column_stack([np.mean(each, axis=1, where=np.isfinite(each)) for each in (start, end)])
        bases = np.minimum(usual, np.column_stack([cls_start, cls_end]))

        best = best_spans(start, end, self.n_best + _SPARE_SPANS, self.max_answer_tokens)
        least, floor = null - (self.null_threshold or 0), np.maximum(null, usual.sum(axis=1))
        # Without a CLS token, a context that comes first starts at the place of "no answer".
        null_token = cls - begin
        if self.null_threshold is not None:
            is_null = (best.first == best.last) & (best.first == null_token[:, None])
            best.scores[is_null & np.isfinite(best.scores)] = -2 * _LIMIT  # the lowest that any span can score

        for at, offsets in enumerate(source.context_offsets(rows)):
            leading = np.column_stack([each[at] for each in best])[np.isfinite(best.scores[at])]
            found = separate_spans(start[at], end[at], self.max_answer_tokens, least[at], floor[at], bases[at])
            separate = [(score, first, last) for score, first, last in found if not first == last == null_token[at]]
            yield _Finding(
                _in_characters(leading, offsets, total[at]),
                _in_characters(np.array(separate).reshape(-1, 3), offsets, total[at]),
                Candidate("", None, None, float(null[at]), math.exp(null[at] - total[at])),
            )

    def _judge(self, findings: list[_Finding], context: str) -> Verdict:
        ranked = _ranked(each.best for each in findings)
        distinct: dict[tuple[int | None, int | None], Candidate] = {}
        for candidate in _candidates(ranked, context):
            distinct.setdefault((candidate.start, candidate.end), candidate)
            if len(distinct) == self.n_best:
                break
        if not distinct:  # every span is blank
            score, start, end, probability = ranked[0].tolist()
            distinct[None, None] = Candidate(context[start:end], start, end, score, probability)
        spans = without_overlap(_candidates(_ranked(each.apart for each in findings), context))
        null = min((each.null for each in findings), key=lambda each: (each.score, each.probability))
        return Verdict(list(distinct.values()), spans, null)


def _in_characters(in_tokens: Array, offsets: Array, total: float) -> Array:
    """Each row has a score, a first and a last token. `total` is the logarithm of the softmax's denominator."""
    (scores, first, last), spans = in_tokens.T, np.empty(len(in_tokens), _SPAN)
    spans["score"], spans["probability"] = scores, np.exp(scores - total)
    spans["start"], spans["end"] = offsets[first.astype(int), 0], offsets[last.astype(int), 1]
    return spans


def _context_logits(rows: list[Array], begin: Array, stop: Array, cls: Array) -> tuple[Array, Array]:
    """The logits of each window's context tokens, and that of its CLS token."""
    dense = np.full((len(rows), int((stop - begin).max())), -np.inf)
    for at, (row, low, high) in enumerate(zip(rows, begin.tolist(), stop.tolist(), strict=True)):
        dense[at, : high - low] = row[low:high]
    null = np.array([row[at] for row, at in zip(rows, cls.tolist(), strict=True)], np.float64)
    models.refuse_nan(dense, null)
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
    return table[np.argsort(-table["score"], kind="stable")]


def _candidates(ranked: Array, context: str) -> Iterator[Candidate]:
    """Without white space at their edges, and without those that are nothing else."""
    for at in range(0, len(ranked), 64):  # most are never looked at
        for score, first, last, probability in ranked[at : at + 64].tolist():
            span = context[first:last]
            if text := span.strip():
                start = first + len(span) - len(span.lstrip())
                yield Candidate(text, start, start + len(text), score, probability)
