"""From logits to one answer per sample, across its windows."""

import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, column_to_numpy, offset_pairs, slices, to_numpy
from chunker.encoding.spec import TokenizerSpec
from chunker.errors import ChunkerWarning, OutputError
from chunker.loading.answers import Answer, Candidate
from chunker.loading.collator import Side, check_positive
from chunker.loading.logits import Logits, line_up
from chunker.loading.spans import best_spans
from chunker.store.output import Output, OutputPath, open_output
from chunker.text import count
from chunker.windows.columns import cls_positions

_BLOCK_CELLS = 1 << 19
# Spans that are blank, or cover the same characters as a better one, drop out later.
_SPARE_SPANS = 12
# Logits are kept finite, so that -inf can mean "outside the context".
_LIMIT = 1e30


class _Found(NamedTuple):
    """One row a window, one column a span."""

    scores: Array
    starts: Array  # characters
    ends: Array
    null_scores: Array


def decode(
    output: OutputPath,
    start_logits: Any,
    end_logits: Any = None,
    rows: Any = None,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: float | None = None,
    *,
    split: str | None = None,
) -> list[Answer]:
    """One answer for each sample that has logits, in input order.

    Logits have one row per window, in stored order unless `rows` gives their row numbers. `start_logits` may also be
    the `PredictionOutput` of `Trainer.predict`. A sample has no answer if its null score exceeds its best span's by
    more than `null_threshold`.
    """
    opened = open_output(output, split)
    if not opened.config.output.offsets:
        raise OutputError(f"{opened.folder} has no offsets, which decoding needs. Run again with output.offsets: true.")
    warn_if_windows_dropped(opened)
    contexts_of = lru_cache(1)(lambda unit: opened.samples(unit).contexts())

    def context_of(sample_index: int) -> str:
        unit = opened.unit_of(sample_index)
        contexts, numbers = contexts_of(unit)
        return contexts[int(numbers[sample_index - unit.first_sample])]

    windows = opened.windows()
    logits = line_up(windows, start_logits, end_logits, rows, padding_side)
    return decode_windows(
        windows, opened.manifest.tokenizer, context_of, logits, n_best, max_answer_tokens, null_threshold
    )


def warn_if_windows_dropped(output: Output) -> None:
    if dropped := output.manifest.counts.dropped_windows:
        warnings.warn(
            f"{output.folder} dropped {count(dropped, 'window')} by their labels, so results on it are skewed. "
            "Evaluate on an output with labels.negatives: 1 and labels.partial: negative.",
            ChunkerWarning,
            stacklevel=3,
        )


def decode_windows(
    windows: pa.Table,
    spec: TokenizerSpec,
    context_of: Callable[[int], str],
    logits: Logits,
    n_best: int,
    max_answer_tokens: int | None,
    null_threshold: float | None,
) -> list[Answer]:
    check_positive(n_best=n_best, max_answer_tokens=max_answer_tokens)
    rows, given = np.unique(logits.rows, return_index=True)
    if not len(rows):
        return []
    spans, may_be_null = n_best + _SPARE_SPANS, null_threshold is not None
    parts = list(_search(windows, spec, logits, rows, given, spans, max_answer_tokens, may_be_null))
    found = _Found(*map(np.concatenate, zip(*parts, strict=True)))
    owners = column_to_numpy(windows["sample_index"])
    samples = owners[rows]
    if unseen := int(np.isin(owners, samples).sum()) - len(rows):
        warnings.warn(
            f"these samples have {count(unseen, 'more window')} without logits, which may hold their answers. "
            "Gather the logits of all batches and ranks, and decode once.",
            ChunkerWarning,
            stacklevel=3,
        )
    ids = windows["example_id"].to_pylist()

    answers = []
    for low, high in pairwise([0, *(np.flatnonzero(np.diff(samples)) + 1).tolist(), len(rows)]):
        index = int(samples[low])
        candidates = _merge(_Found(*(values[low:high] for values in found)), context_of(index), n_best)
        best, null = candidates[0], float(found.null_scores[low:high].min())
        if null_threshold is not None and null - best.score > null_threshold:
            answers.append(Answer(index, ids[rows[low]], "", None, None, null, null, candidates))
        else:
            answers.append(Answer(index, ids[rows[low]], best.text, best.start, best.end, best.score, null, candidates))
    return answers


def _search(
    windows: pa.Table,
    spec: TokenizerSpec,
    logits: Logits,
    rows: Array,
    given: Array,
    spans: int,
    longest: int | None,
    may_be_null: bool,
) -> Iterator[_Found]:
    """`rows` is sorted, and `given` says where each one's logits are."""
    first_row = 0
    for batch in windows.to_batches():
        low, high = np.searchsorted(rows, [first_row, first_row + len(batch)])
        local, entries, first_row = rows[low:high] - first_row, given[low:high], first_row + len(batch)
        if low == high:
            continue
        begin, stop, length = (to_numpy(batch[name])[local] for name in ("context_start", "context_end", "length"))
        cls = cls_positions(spec, begin, stop, length)
        pairs, bounds = offset_pairs(batch["offset_mapping"])
        width = int((stop - begin).max())
        for part in slices(np.full(len(local), width + min(spans, width) ** 2), _BLOCK_CELLS):
            places = list(zip(entries[part].tolist(), begin[part].tolist(), stop[part].tolist(), strict=True))
            scores, first, last = best_spans(
                _context_logits(logits.start, places, width), _context_logits(logits.end, places, width), spans, longest
            )
            if may_be_null:  # without a CLS token, a context that comes first starts at the place of "no answer"
                scores[(first == last) & (first == (cls - begin)[part, None]) & np.isfinite(scores)] = -2 * _LIMIT
            origin = (bounds[local[part]] + begin[part])[:, None]
            starts, ends = (pairs.take(origin + at, 0, mode="clip")[..., side] for side, at in enumerate((first, last)))
            null = [
                float(logits.start[e][at]) + float(logits.end[e][at])
                for e, at in zip(entries[part], cls[part], strict=True)
            ]
            # Narrow windows have fewer spans than were asked for.
            fill = ((0, 0), (0, spans - scores.shape[1]))
            scores = np.pad(scores, fill, constant_values=-np.inf)
            yield _Found(scores, np.pad(starts, fill), np.pad(ends, fill), np.clip(null, -2 * _LIMIT, 2 * _LIMIT))


def _context_logits(rows: list[Array], places: list[tuple[int, int, int]], width: int) -> Array:
    dense = np.full((len(places), width), -np.inf)
    for at, (entry, begin, stop) in enumerate(places):
        dense[at, : stop - begin] = rows[entry][begin:stop]
    if np.isnan(dense).any():
        raise ValueError("the logits hold NaN, so the model has diverged or overflowed")
    inside = np.arange(width) < np.array([stop - begin for _, begin, stop in places])[:, None]
    return np.clip(dense, -_LIMIT, _LIMIT, out=dense, where=inside)


def _merge(found: _Found, context: str, n_best: int) -> list[Candidate]:
    """The best spans of one sample's windows, each once, without white space at the edges."""
    order = np.argsort(-found.scores, axis=None, kind="stable")[: np.isfinite(found.scores).sum()]
    ranked = list(
        zip(*(values.ravel()[order].tolist() for values in (found.scores, found.starts, found.ends)), strict=True)
    )
    distinct: dict[tuple[int, int], Candidate] = {}
    for score, start, end in ranked:
        span = context[start:end]
        text = span.strip()
        start += len(span) - len(span.lstrip())
        if text and (start, len(text)) not in distinct:
            distinct[start, len(text)] = Candidate(text, start, start + len(text), score)
            if len(distinct) == n_best:
                break
    score, start, end = ranked[0]
    return list(distinct.values()) or [Candidate(context[start:end], start, end, score)]
