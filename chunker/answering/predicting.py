"""`chunker.predict` and `chunker.decode`: answers from a model, or from the logits that it gave."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from chunker.answering.answerers import NullThreshold, answerer_for
from chunker.answering.answers import Answer
from chunker.answering.decoder import Answerer
from chunker.answering.reach import warn_if_answers_are_longer, warn_if_windows_are_missing
from chunker.answering.span_decoder import SpanAnswerer
from chunker.arrays import Array, in_parts, run_bounds, run_starts
from chunker.errors import OutputError
from chunker.loading.collator import Side, check_positive
from chunker.loading.selection import Selection
from chunker.loading.windows import OutputOrWindows, selection_of
from chunker.readers import local_model as models
from chunker.windows.source import WindowSource

# Windows are sorted by length within this many batches, and then all their samples are answered.
_BATCHES_PER_BLOCK = 32


def predict(
    output: OutputOrWindows,
    model: Any,
    batch_size: int = 32,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: NullThreshold = "auto",
    split: str | None = None,
) -> Iterator[Answer]:
    """One answer for each sample, in input order, as they become ready. The options are those of `decode`.

    `model` is a `transformers` model, or any function from a batch to `(start_logits, end_logits)`.
    """
    check_positive(batch_size=batch_size)
    answerer = answerer_for(selection_of(output, split), padding_side, n_best, max_answer_tokens, null_threshold)
    rows = rows_to_read(answerer.selection, max_answer_tokens)
    answerer.check_model(model)
    blocks = answerer.whole_samples(rows, batch_size * _BATCHES_PER_BLOCK)
    return (answer for block in blocks for answer in _answer_block(answerer, model, rows[block], batch_size))


def decode(
    output: OutputOrWindows,
    start_logits: Any,
    end_logits: Any = None,
    rows: Any = None,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: NullThreshold = "auto",
    *,
    split: str | None = None,
) -> list[Answer]:
    """One answer for each sample that has logits, in input order.

    Logits have one row per window, in stored order unless `rows` gives their row numbers. `start_logits` may also be
    the `PredictionOutput` of `Trainer.predict`. A sample has no answer if its null score exceeds its best span's by
    more than `null_threshold`. That is 0, unless every row has a gold answer; with None, every sample gets a span.
    """
    selection = selection_of(output, split)
    answerer = answerer_for(selection, padding_side, n_best, max_answer_tokens, null_threshold)
    if not isinstance(answerer, SpanAnswerer):
        raise OutputError(f"{selection} has text targets, which a model writes. Use predict.")
    warn_if_windows_are_missing(selection)
    return answerer.of_predictions(start_logits, end_logits, rows)


def rows_to_read(selection: Selection, max_answer_tokens: int | None = None) -> Array:
    """The source's rows, in order. A window that is there once for each of its spans comes once."""
    source = selection.source
    warn_if_windows_are_missing(selection)
    warn_if_answers_are_longer(selection, max_answer_tokens)
    rows = selection.rows if selection.is_whole else np.unique(selection.rows)
    if source.config.labels.answers == "each":
        rows = rows[run_starts(source.numbers("sample_index", rows)) | run_starts(source.numbers("window_index", rows))]
    return rows


def longest_first(source: WindowSource, rows: Array) -> Array:
    """The order that needs the least padding, and in which a lack of memory shows at once."""
    return np.argsort(-source.numbers(source.input_length, rows), kind="stable")


def in_batches(source: WindowSource, rows: Array, order: Array, model: Any, size: int) -> Iterator[Array]:
    """`order` has positions in `rows`."""
    lengths = source.numbers(source.input_length, rows[order])
    for kind in np.split(order, run_bounds(models.batch_kinds(model, lengths))[1:-1]):
        yield from in_parts(kind, size)


def _answer_block(answerer: Answerer, model: Any, rows: Array, size: int) -> Iterator[Answer]:
    source, findings = answerer.selection.source, dict[int, Any]()
    for batch in in_batches(source, rows, longest_first(source, rows), model, size):
        found = answerer.findings(rows[batch], answerer.read(model, rows[batch]))
        findings.update(zip(batch.tolist(), found, strict=True))
    return answerer.answers(rows, [findings[at] for at in range(len(rows))])
