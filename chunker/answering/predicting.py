"""`chunker.predict` and `chunker.decode`: answers from a model, or from the logits that it gave."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chunker.answering import models
from chunker.answering.answerers import answerer_for
from chunker.answering.answerers.base import Answerer
from chunker.answering.answerers.span import SpanAnswerer
from chunker.answering.answers import Answer
from chunker.answering.reach import warn_if_answers_are_longer, warn_if_windows_are_missing
from chunker.arrays import Array, run_bounds, run_starts
from chunker.errors import OutputError
from chunker.loading.collator import Side, check_positive
from chunker.loading.windows import OutputOrWindows, selection_of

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
    null_threshold: float | None = None,
    split: str | None = None,
) -> Iterator[Answer]:
    """One answer for each sample, in input order, as they become ready. The options are those of `decode`.

    `model` is a `transformers` model, or any function from a batch to `(start_logits, end_logits)`.
    """
    check_positive(batch_size=batch_size)
    answerer = answerer_for(selection_of(output, split), padding_side, n_best, max_answer_tokens, null_threshold)
    blocks = blocks_to_read(answerer, batch_size * _BATCHES_PER_BLOCK)
    answerer.check_model(model)
    return (answer for rows in blocks for answer in read_block(answerer, model, rows, batch_size))


def decode(
    output: OutputOrWindows,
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
    selection = selection_of(output, split)
    answerer = answerer_for(selection, padding_side, n_best, max_answer_tokens, null_threshold)
    if not isinstance(answerer, SpanAnswerer):
        raise OutputError(f"{selection} has text targets, which a model writes. Use predict.")
    warn_if_windows_are_missing(selection)
    return answerer.of_predictions(start_logits, end_logits, rows)


def blocks_to_read(answerer: Answerer, windows: int) -> list[Array]:
    """The source's rows, in runs of whole samples. A window that is there once for each of its spans comes once."""
    selection, source = answerer.selection, answerer.selection.source
    warn_if_windows_are_missing(selection)
    warn_if_answers_are_longer(selection, answerer.max_answer_tokens)
    rows = selection.rows if selection.is_whole else np.unique(selection.rows)
    if source.config.labels.answers == "each":
        rows = rows[run_starts(source.numbers("sample_index", rows)) | run_starts(source.numbers("window_index", rows))]
    return [rows[block] for block in answerer.whole_samples(rows, windows)]


def read_block(
    answerer: Answerer, model: Any, rows: Array, size: int, advance: Callable[[int], None] | None = None
) -> Iterator[Answer]:
    """In batches of `size`. `advance` is told the size of each that is finished."""
    source = answerer.selection.source
    lengths = source.numbers(source.input_length, rows)
    order, readings = np.argsort(-lengths, kind="stable"), dict[int, Any]()
    kinds = np.split(order, run_bounds(models.batch_kinds(model, lengths[order]))[1:-1])
    for places in (kind[at : at + size] for kind in kinds for at in range(0, len(kind), size)):
        found = answerer.findings(rows[places], answerer.read(model, rows[places]))
        readings.update(zip(places.tolist(), found, strict=True))
        if advance:
            advance(len(places))
    return answerer.answers(rows, [readings[at] for at in range(len(rows))])
