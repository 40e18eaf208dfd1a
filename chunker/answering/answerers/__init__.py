"""For each target: the model that gives it, how that is called, and how what it gives becomes answers."""

import math
from typing import Literal, TypeAlias

from chunker.answering.answerers.chat import ChatAnswerer
from chunker.answering.decoder import Answerer
from chunker.answering.span_decoder import SpanAnswerer
from chunker.answering.text_decoder import TextAnswerer
from chunker.loading.collator import Side
from chunker.loading.selection import Selection

NullThreshold: TypeAlias = float | Literal["auto"] | None

_ANSWERERS: dict[str, type[Answerer]] = {"span": SpanAnswerer, "text": TextAnswerer, "chat": ChatAnswerer}


def answerer_for(
    selection: Selection, padding_side: Side, n_best: int, max_answer_tokens: int | None, null_threshold: NullThreshold
) -> Answerer:
    if null_threshold == "auto":
        threshold = None if _every_row_has_an_answer(selection) else 0.0
    else:
        threshold = None if null_threshold == math.inf else null_threshold
    return _ANSWERERS[selection.source.config.labels.target](
        selection, padding_side, n_best, max_answer_tokens, threshold
    )


def _every_row_has_an_answer(selection: Selection) -> bool:
    return selection.source.labelled and not selection.source.has_unanswerable


def answerer_for_replies(selection: Selection, n_best: int) -> Answerer:
    """A reply to a window of span targets is meant as a quote, like that to a chat window."""
    kind = TextAnswerer if selection.source.config.labels.target == "text" else ChatAnswerer
    return kind(selection, n_best=n_best)
