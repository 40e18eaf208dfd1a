"""`chunker.compute_metrics`: scores while a Trainer evaluates."""

from collections.abc import Callable
from typing import Any

from chunker.answering.answerers import NullThreshold, answerer_for
from chunker.loading.collator import Side
from chunker.loading.windows import OutputOrWindows, open, selection_of
from chunker.scoring.figures import check_scorable, score
from chunker.scoring.languages import Language


def compute_metrics(
    output: OutputOrWindows,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: NullThreshold = "auto",
    spans: bool = False,
    language: str | None = None,
    split: str | None = None,
) -> Callable[[Any], dict[str, Any]]:
    """Trainer's `compute_metrics`, for an `eval_dataset` of these same windows. It gives the figures of `score`."""
    windows = open(output, split=split)
    selection = selection_of(windows)
    Language.named(language)  # a wrong one should not wait for the first evaluation
    check_scorable(selection)
    answerer = answerer_for(selection, padding_side, n_best, max_answer_tokens, null_threshold)
    answerer.check_trainer()
    return lambda predictions: score(windows, answerer.of_predictions(predictions), spans=spans, language=language)
