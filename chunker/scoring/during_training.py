"""`chunker.compute_metrics`: scores while a Trainer evaluates."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chunker.answering.answers import Answer
from chunker.answering.decoder import TextDecoder
from chunker.answering.decoding import check_has_spans, decode
from chunker.answering.predicting import written_answers
from chunker.errors import ChunkerWarning
from chunker.loading.collator import IGNORED_LABEL, Side
from chunker.loading.selection import Selection
from chunker.loading.windows import OutputOrWindows, as_windows, selection_of
from chunker.scoring.figures import check_scorable, score
from chunker.scoring.languages import Language
from chunker.text import count

_TRAINERS_LIMIT = 20  # tokens, unless it is given another


def compute_metrics(
    output: OutputOrWindows,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: float | None = None,
    spans: bool = False,
    language: str | None = None,
    split: str | None = None,
) -> Callable[[Any], dict[str, Any]]:
    """Trainer's `compute_metrics`, for an `eval_dataset` of these same windows. It gives the figures of `score`.

    If some rows are unanswerable, `null_threshold` is 0 unless given.
    """
    windows = as_windows(output, split)
    Language.named(language)  # a wrong one should not wait for the first evaluation
    check_scorable(selection_of(windows))
    source = selection_of(windows).source
    writes = source.config.labels.target == "text"
    if not writes:
        check_has_spans(selection_of(windows))
    if null_threshold is None and source.counts.unanswerable:
        null_threshold = 0

    def metrics_of(predictions: Any) -> dict[str, Any]:
        if writes:
            answers = _written(selection_of(windows), predictions)
        else:
            answers = decode(windows, predictions, None, None, padding_side, n_best, max_answer_tokens, null_threshold)
        return score(windows, answers, spans=spans, language=language)

    return metrics_of


def _written(selection: Selection, predictions: Any) -> list[Answer]:
    """Trainer gives no probabilities with what it generates, so a sample's first answer wins."""
    written = _id_rows(predictions.predictions)
    if written is None:
        raise ValueError("text targets need generated ids for each window: use Seq2SeqTrainer, predict_with_generate")
    targets = selection.source.tokens("labels", selection.rows).to_lists()
    labels, padding = _id_rows(getattr(predictions, "label_ids", None)), selection.source.spec.padding.input_ids
    if len(written) != len(targets) or (labels and not all(map(partial(_is_padded, padding), labels, targets))):
        raise ValueError(
            f"these predictions are not of the windows of {selection} in their order. Trainer shuffles an evaluation "
            "when it groups by length, so evaluate without grouping. Another data set needs its own compute_metrics."
        )
    _warn_if_cut(written, targets, padding)
    rows, given = np.unique(selection.rows, return_index=True)
    decoder, texts = TextDecoder(selection.source), written_answers(selection, [written[at] for at in given])
    return list(decoder.answers(rows, decoder.search(rows, texts, [0] * len(rows))))


def _id_rows(ids: Any) -> list[list[int]] | None:
    """Trainer gives one array or, with `eval_do_concat_batches=False`, a list of one for each batch."""
    batches = ids if isinstance(ids, list) else [ids]
    if not all(isinstance(batch, np.ndarray) and batch.ndim == 2 for batch in batches):
        return None
    return [row for batch in batches for row in batch.tolist()]


def _is_padded(padding: int, labels: list[int], target: list[int]) -> bool:
    return labels[: len(target)] == target and set(labels[len(target) :]) <= {IGNORED_LABEL, padding}


def _warn_if_cut(written: list[list[int]], targets: list[list[int]], padding: int) -> None:
    """A text that fills its row was cut if it lacks the end token. Some models are forced to write one there."""
    cut = sum(
        ids[-1] != target[-1] or len(target) > len(ids) >= _TRAINERS_LIMIT
        for ids, target in zip(written, targets, strict=True)
        if target and ids[-1] not in (IGNORED_LABEL, padding)
    )
    if cut:
        longest = max(map(len, targets))
        warnings.warn(
            f"{count(cut, 'generated text')} reached the limit of tokens, so cut answers are scored. "
            f"Raise generation_max_length in Seq2SeqTrainingArguments; the longest target needs {longest + 1}.",
            ChunkerWarning,
            stacklevel=3,
        )
