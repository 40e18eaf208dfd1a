"""`chunker.compute_metrics`: scores while a Trainer evaluates."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from chunker.answering.answers import Answer
from chunker.answering.decoder import TextDecoder
from chunker.answering.decoding import check_has_spans, decode
from chunker.answering.predicting import written_answers
from chunker.answering.scoring import check_scorable, score
from chunker.loading.collator import Side
from chunker.loading.selection import Selection
from chunker.loading.windows import OutputOrWindows, as_windows, selection_of


def compute_metrics(
    output: OutputOrWindows,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: float | None = None,
    spans: bool = False,
    split: str | None = None,
) -> Callable[[Any], dict[str, Any]]:
    """Trainer's `compute_metrics`, for an `eval_dataset` of these same windows. It gives the figures of `score`.

    If some rows are unanswerable, `null_threshold` is 0 unless given.
    """
    windows = as_windows(output, split)
    check_scorable(selection_of(windows))
    source = selection_of(windows).source
    writes = source.config.labels.target == "text"
    if not writes:
        check_has_spans(selection_of(windows))
    if null_threshold is None and source.counts.unanswerable:
        null_threshold = 0

    def metrics_of(predictions: Any) -> dict[str, Any]:
        if writes:
            return score(windows, _written(selection_of(windows), predictions.predictions), spans=spans)
        answers = decode(windows, predictions, None, None, padding_side, n_best, max_answer_tokens, null_threshold)
        return score(windows, answers, spans=spans)

    return metrics_of


def _written(selection: Selection, ids: Any) -> Iterator[Answer]:
    """Trainer gives no probabilities with what it generates, so a sample's first answer wins."""
    if not isinstance(ids, np.ndarray) or ids.ndim != 2 or len(ids) != len(selection.rows):
        raise ValueError("text targets need generated ids for each window: use Seq2SeqTrainer, predict_with_generate")
    rows, given = np.unique(selection.rows, return_index=True)
    decoder = TextDecoder(selection.source)
    return decoder.answers(rows, decoder.search(rows, written_answers(selection, ids[given].tolist()), [0] * len(rows)))
