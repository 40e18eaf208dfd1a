"""`chunker.decode`."""

from typing import Any

from chunker.answering.answerers import answerer_for
from chunker.answering.answerers.span import SpanAnswerer
from chunker.answering.answers import Answer
from chunker.answering.reach import warn_if_windows_are_missing
from chunker.errors import OutputError
from chunker.loading.collator import Side
from chunker.loading.windows import OutputOrWindows, selection_of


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
        raise OutputError(f"{selection} has text targets, which a model writes and has no logits for. Use predict.")
    warn_if_windows_are_missing(selection)
    return answerer.of_predictions(start_logits, end_logits, rows)
