"""Answers from start and end logits."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from chunker.answers.answer import Candidate
from chunker.answers.decoder import DecodedSample, Decoder, DecodingOptions, without_overlap
from chunker.arrays import Array, in_groups, slices
from chunker.errors import OutputError
from chunker.readers.reader import Logits, refuse_nan
from chunker.training.selection import Selection

_CELLS_AT_ONCE = 1 << 19
# Spans that are blank, or cover the same characters as a better one, drop out later.
_SPARE_SPANS = 12
# Logits are kept finite, so that -inf can mean "outside the context".
_LARGEST_LOGIT = 1e30
_SPAN = np.dtype([("score", float), ("start", int), ("end", int), ("probability", float)])  # in characters


class _DecodedWindow(NamedTuple):
    best: Array  # the _SPAN values that score highest
    separate: Array  # the _SPAN values that each seem to be an answer of their own
    null: Candidate
    flaws: tuple[()] = ()
    is_usable: bool = True


class SpanDecoder(Decoder):
    def __init__(self, selection: Selection, options: DecodingOptions) -> None:
        super().__init__(selection, options)
        if not self.source.config.output.offsets:
            raise OutputError(f"{selection} has no offsets, which decoding needs. Run again with output.offsets: true.")
        self.null_threshold: float | None  # None always gives a span
        if options.null_threshold == "auto":
            every_row_has_an_answer = self.source.labelled and not self.source.has_unanswerable
            self.null_threshold = None if every_row_has_an_answer else 0.0
        else:
            self.null_threshold = None if options.null_threshold == math.inf else options.null_threshold

    def decode_windows(self, rows: Array, readings: list[Logits]) -> list[_DecodedWindow]:
        width = max(len(each.start) for each in readings)
        cells_per_window = width + min(self.options.n_best + _SPARE_SPANS, width) ** 2
        parts = slices(np.full(len(rows), cells_per_window), _CELLS_AT_ONCE)
        return [window for part in parts for window in self._search(rows[part], readings[part])]

    def _search(self, rows: Array, readings: list[Logits]) -> Iterator[_DecodedWindow]:
        longest = self.options.max_answer_tokens
        begin, stop, length = self.source.read(rows, ("context_start", "context_end", "length")).values()
        cls = self.source.spec.cls_positions(begin, stop, length)
        start, cls_start = _context_logits([each.start for each in readings], begin, stop, cls)
        end, cls_end = _context_logits([each.end for each in readings], begin, stop, cls)
        null_score = cls_start + cls_end
        cls_is_outside = (cls < begin) | (cls >= stop)
        log_total = _log_sum(start, cls_start, cls_is_outside) + _log_sum(end, cls_end, cls_is_outside)

        # `_separate_spans` needs the logits of a token that is no edge, and the score of a stretch that is no answer.
        means = np.column_stack([np.mean(each, axis=1, where=np.isfinite(each)) for each in (start, end)])
        usual_logits = np.minimum(means, np.column_stack([cls_start, cls_end]))
        no_answer_score = np.maximum(null_score, means.sum(axis=1))
        min_score = null_score - (self.null_threshold or 0)

        best = best_spans(start, end, self.options.n_best + _SPARE_SPANS, longest)
        # Without a CLS token, a context that comes first starts at the place of "no answer".
        null_token = cls - begin
        if self.null_threshold is not None:
            is_null = (best.first == best.last) & (best.first == null_token[:, None])
            best.scores[is_null & np.isfinite(best.scores)] = -2 * _LARGEST_LOGIT  # the lowest that a span can score

        for at, offsets in enumerate(self.source.context_offsets(rows)):
            leading = np.column_stack([best.scores[at], best.first[at], best.last[at]])
            leading = leading[np.isfinite(best.scores[at])]
            found = _separate_spans(start[at], end[at], longest, min_score[at], no_answer_score[at], usual_logits[at])
            separate = [(score, first, last) for score, first, last in found if not first == last == null_token[at]]
            yield _DecodedWindow(
                best=_in_characters(leading, offsets, log_total[at]),
                separate=_in_characters(np.array(separate).reshape(-1, 3), offsets, log_total[at]),
                null=Candidate("", None, None, float(null_score[at]), math.exp(null_score[at] - log_total[at])),
            )

    def combine(self, windows: list[_DecodedWindow], context: str) -> DecodedSample:
        ranked = _ranked(window.best for window in windows)
        distinct: dict[tuple[int | None, int | None], Candidate] = {}
        for candidate in _candidates(ranked, context):
            distinct.setdefault((candidate.start, candidate.end), candidate)
            if len(distinct) == self.options.n_best:
                break
        candidates = list(distinct.values())
        if not candidates:  # every span is blank
            score, start, end, probability = ranked[0].tolist()
            candidates = [Candidate(context[start:end], start, end, score, probability)]
        spans = without_overlap(_candidates(_ranked(window.separate for window in windows), context))
        null = min((window.null for window in windows), key=lambda each: (each.score, each.probability))
        prefers_null = self.null_threshold is not None and null.score - candidates[0].score > self.null_threshold
        return DecodedSample(null if prefers_null else candidates[0], null, candidates, spans)


def _in_characters(in_tokens: Array, offsets: Array, log_total: float) -> Array:
    """Turn rows of a score, a first token and a last token into _SPAN values."""
    scores, first, last = in_tokens.T
    spans = np.empty(len(in_tokens), _SPAN)
    spans["score"] = scores
    spans["probability"] = np.exp(scores - log_total)
    spans["start"] = offsets[first.astype(int), 0]
    spans["end"] = offsets[last.astype(int), 1]
    return spans


def _context_logits(logits: list[Array], begin: Array, stop: Array, cls: Array) -> tuple[Array, Array]:
    """Return the logits of each window's context tokens, padded with -inf, and those of the CLS tokens."""
    sizes = stop - begin
    context = np.full((len(logits), int(sizes.max())), -np.inf)
    for at, (row, low, high) in enumerate(zip(logits, begin.tolist(), stop.tolist(), strict=True)):
        context[at, : high - low] = row[low:high]
    at_cls = np.array([row[at] for row, at in zip(logits, cls.tolist(), strict=True)], np.float64)
    refuse_nan(context, at_cls)
    is_inside = np.arange(context.shape[1]) < sizes[:, None]
    np.clip(context, -_LARGEST_LOGIT, _LARGEST_LOGIT, out=context, where=is_inside)
    return context, np.clip(at_cls, -_LARGEST_LOGIT, _LARGEST_LOGIT)


def _log_sum(context: Array, cls: Array, with_cls: Array) -> Array:
    """Return the logarithm of each window's softmax denominator."""
    logits = np.column_stack([context, np.where(with_cls, cls, -np.inf)])
    highest = logits.max(axis=1)
    total: Array = highest + np.log(np.exp(logits - highest[:, None]).sum(axis=1))
    return total


def _ranked(spans: Iterable[Array]) -> Array:
    joined = np.concatenate(list(spans))
    return joined[np.argsort(-joined["score"], kind="stable")]


def _candidates(ranked: Array, context: str) -> Iterator[Candidate]:
    """Yield the spans without white space at their edges, and skip those that are nothing else."""
    for part in in_groups(ranked, 64):  # most are never looked at
        for score, start, end, probability in part.tolist():
            span = context[start:end]
            text = span.strip()
            if text:
                start += len(span) - len(span.lstrip())
                yield Candidate(text, start, start + len(text), score, probability)


class TokenSpans(NamedTuple):
    """One row a window and one column a span, best first. Where there is none, the score is -inf."""

    scores: Array
    first: Array
    last: Array


def best_spans(start: Array, end: Array, count: int, longest: int | None) -> TokenSpans:
    """Find each window's best spans exactly, without scoring every pair of tokens.

    The logits have one row a window, with -inf at masked places. Starts are ranked by the best span that each can
    begin, and ends likewise. The best spans join the top starts with the top ends, whereas the highest logits
    themselves may form no valid span at all.
    """
    longest = longest or start.shape[1]
    firsts = _top_positions(start + _running_max(end[:, ::-1], longest)[:, ::-1], count)
    lasts = _top_positions(end + _running_max(start, longest), count)
    sums = np.take_along_axis(start, firsts, 1)[:, :, None] + np.take_along_axis(end, lasts, 1)[:, None, :]
    lengths = lasts[:, None, :] - firsts[:, :, None] + 1
    scores = np.where((lengths < 1) | (lengths > longest), -np.inf, sums).reshape(len(start), -1)
    best = _top_positions(scores, count)
    first, last = np.divmod(best, lasts.shape[1])
    return TokenSpans(
        np.take_along_axis(scores, best, 1), np.take_along_axis(firsts, first, 1), np.take_along_axis(lasts, last, 1)
    )


def _separate_spans(
    start: Array, end: Array, longest: int | None, min_score: float, no_answer_score: float, usual_logits: Array
) -> Iterator[tuple[float, int, int]]:
    """Yield the score, first and last token of a window's best span above `min_score`, then of those on either side.

    A span that starts in one answer and ends in another has an end inside it, and then a start. They count as that if,
    on the way from the window's `no_answer_score` up to the span's own score, their sum has come a third of the way.

    An answer with two likely ends leaves one over, which any start would make a span of. So, except in the best span,
    the weaker edge must rise a fifth as far as the stronger, from the `usual_logits` of the starts and of the ends.
    """
    longest = longest or len(start)
    stretches = [(0, len(start))]
    best = -np.inf
    while stretches:
        low, high = stretches.pop()
        scores = end[low:high] + _running_max(start[low:high], longest)
        score = scores.max(initial=-np.inf)
        if score <= min_score:
            continue
        best = max(best, score)
        last = low + int(scores.argmax())
        earliest = max(low, last + 1 - longest)
        first = earliest + int(start[earliest : last + 1].argmax())
        breaks = np.maximum.accumulate(end[first:last]) + start[first + 1 : last + 1]
        if 3 * (breaks.max(initial=-np.inf) - no_answer_score) > abs(score - no_answer_score):
            second = first + 1 + int(breaks.argmax())
            stretches += [(low, second), (second, high)]
        else:
            rises = (start[first] - usual_logits[0], end[last] - usual_logits[1])
            if score == best or 5 * min(rises) > max(rises):
                yield score, first, last
            stretches += [(low, first), (last + 1, high)]


def _top_positions(values: Array, count: int) -> Array:
    """Return where each row's highest values are. Ties go to the earlier, so the top start and end always fit."""
    return np.argsort(-values, axis=1, kind="stable")[:, :count]


def _running_max(values: Array, width: int) -> Array:
    """Return the maximum of the `width` values that end at each place of the last axis, by doubling."""
    if width >= values.shape[-1]:
        return np.maximum.accumulate(values, axis=-1)
    result = values.copy()
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        result[..., shift:] = np.maximum(result[..., shift:], result[..., :-shift])
        covered += shift
    return result
