"""Predicted and gold answers, each with its place in the document if that is known."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from chunker.answers.answer import Answer, Candidate
from chunker.answers.quotes import first_places
from chunker.inputs.placing import PlacedAnswer
from chunker.windows.passages import Span

_SEVERAL = "the first of several places"


class Quote(NamedTuple):
    text: str
    start: int | None = None
    end: int | None = None
    probability: float = 0.0  # 0 if it is not known
    remark: str = ""


def is_unplaced(answer: Answer | Candidate) -> bool:
    return bool(answer.text) and answer.start is None and not _is_plain(answer)


def _is_plain(answer: Answer | Candidate) -> bool:
    """Whether it came as a bare text. In a file of whole answers, a score that is not known reads as -inf."""
    return math.isnan(answer.score)


def predicted_quote(answer: Answer | Candidate, context: str, gold: Sequence[PlacedAnswer]) -> Quote:
    """One that comes without a place, or whose text was edited, is looked for."""
    text, probability = answer.text, answer.probability or 0
    if not text.strip():
        return Quote("")
    if is_unplaced(answer):
        return Quote(text, probability=probability, remark="no quote from its passage")
    if answer.start is not None and context[answer.start : answer.end] == text:
        is_ambiguous = isinstance(answer, Answer) and answer.status == "ambiguous"
        return Quote(text, answer.start, answer.end, probability, _SEVERAL if is_ambiguous else "")
    of_gold = [(each.start, each.end) for each in gold if each.start is not None and each.text.strip() == text.strip()]
    if not (places := of_gold[:1] or first_places(text.strip(), context)):
        return Quote(text, probability=probability, remark="not in the document")
    return Quote(text, *places[0], probability, _SEVERAL if len(places) > 1 else "")


def gold_quotes(gold: Sequence[PlacedAnswer], windows: Sequence[Span]) -> list[Quote]:
    """One for each place."""
    quotes = []
    for text, _, start, end, *_ in gold:
        if start is None or end is None:
            quotes.append(Quote(text, remark="no place in the document"))
        else:
            is_held = any(window.start <= start and end <= window.end for window in windows)
            quotes.append(Quote(text, start, end, remark="" if is_held else "in no window"))
    return list(dict.fromkeys(quotes))
