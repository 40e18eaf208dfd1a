"""`chunker.compute_metrics`: scores while a Trainer evaluates."""

from collections.abc import Callable
from typing import Any

from chunker.answers.decoder import DecodingOptions, NullThreshold
from chunker.answers.predict import decode_predictions, decoder_for
from chunker.readers.local_model import reading_type_of
from chunker.reports.metrics_languages import Language
from chunker.reports.score import check_scorable, score
from chunker.training.collator import Side
from chunker.training.windows import OutputOrWindows, open, selection_of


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
    """Make Trainer's `compute_metrics`, for an `eval_dataset` of these same windows. It gives `score`'s figures."""
    windows = open(output, split=split)
    selection = selection_of(windows)
    Language.named(language)  # a wrong one should not wait for the first evaluation
    check_scorable(selection)
    if selection.source.config.is_chat:
        raise ValueError(
            f"{selection} has chat windows, whose answers Trainer shows to the model, so it can give only their "
            "loss. For scores, call chunker.score(windows, chunker.predict(windows, model))."
        )
    options = DecodingOptions(n_best, max_answer_tokens, null_threshold)
    decoder = decoder_for(selection, reading_type_of(selection.source), options)

    def metrics(predictions: Any) -> dict[str, Any]:
        answers = decode_predictions(decoder, predictions, padding_side)
        return score(windows, answers, spans=spans, language=language)

    return metrics
