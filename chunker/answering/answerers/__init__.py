"""For each target: the model that gives it, how that is called, and how what it gives becomes answers."""

from typing import Any

from chunker.answering.answerers.base import Answerer
from chunker.answering.answerers.chat import ChatAnswerer
from chunker.answering.answerers.span import SpanAnswerer
from chunker.answering.answerers.text import TextAnswerer
from chunker.loading.selection import Selection

_ANSWERERS: dict[str, type[Answerer]] = {"span": SpanAnswerer, "text": TextAnswerer, "chat": ChatAnswerer}


def answerer_for(selection: Selection, *options: Any, **named: Any) -> Answerer:
    return _ANSWERERS[selection.source.config.labels.target](selection, *options, **named)


def answerer_for_replies(selection: Selection, n_best: int) -> Answerer:
    """A reply to a window of span targets is meant as a quote, like that to a chat window."""
    kind = TextAnswerer if selection.source.config.labels.target == "text" else ChatAnswerer
    return kind(selection, n_best=n_best)
