"""Finds the place at which a predicted or gold answer is shown in its document."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from chunker.answers.answer import Answer, Candidate
from chunker.answers.quotes import Searchable
from chunker.answers.replies import ReplyParser
from chunker.inputs.placing import PlacedAnswer
from chunker.windows.passages import Span

NO_QUOTE = "no quote from its passage"
_SEVERAL = "the first of several places"


class ShownAnswer(NamedTuple):
    """A predicted or gold answer, with its place in the document if that is known. Its text is empty for "none"."""

    text: str
    start: int | None = None
    end: int | None = None
    probability: float | None = None
    remark: str | None = None

    def overlaps(self, other: "ShownAnswer | PlacedAnswer") -> bool:
        return (self.start or 0) < (other.end or 0) and (other.start or 0) < (self.end or 0)


def shown_answer(answer: Answer, context: str, gold: Sequence[PlacedAnswer]) -> ShownAnswer:
    """Place an answer in its document. One that a person has edited is looked for, and loses the model's confidence."""
    if is_edited(answer, context):
        return _look_for(answer.text, context, gold)
    is_bare_text = math.isnan(answer.null_score)  # and so never had a place
    if answer.text and answer.start is None and not is_bare_text:
        return ShownAnswer(answer.text, probability=answer.probability, remark=NO_QUOTE)
    shown = shown_span(answer, context, gold)
    return shown._replace(remark=_SEVERAL) if answer.status == "ambiguous" else shown


def is_edited(answer: Answer, context: str) -> bool:
    if answer.start is not None and context[answer.start : answer.end] != answer.text:
        return True
    if answer.checked or not (answer.text and answer.candidates):
        return False
    best = answer.candidates[0]
    return (best.text, best.start) != (answer.text, answer.start)


def shown_span(span: Answer | Candidate, context: str, gold: Sequence[PlacedAnswer]) -> ShownAnswer:
    if span.start is not None and context[span.start : span.end] == span.text:
        return ShownAnswer(span.text, span.start, span.end, span.probability)
    return _look_for(span.text, context, gold)._replace(probability=span.probability)


def _look_for(text: str, context: str, gold: Sequence[PlacedAnswer]) -> ShownAnswer:
    """Put a text on a gold answer that has the same words, or else at its first place."""
    text = text.strip()
    if not text:
        return ShownAnswer("")
    for each in gold:
        if each.start is not None and each.text.strip() == text:
            return ShownAnswer(text, each.start, each.end)
    quotes = ReplyParser(Searchable(context)).quotes(text)
    places = next((quote.places for quote in quotes if quote.places), None)
    if not places:
        return ShownAnswer(text, remark="not in the document")
    start, end = places[0]
    return ShownAnswer(context[start:end], start, end, remark=_SEVERAL if len(places) > 1 else None)


def gold_quotes(gold: Sequence[PlacedAnswer], windows: Sequence[Span]) -> list[ShownAnswer]:
    """Return each gold answer once for each of its places."""
    quotes = []
    for text, _, start, end, *_ in gold:
        if start is None or end is None:
            quotes.append(ShownAnswer(text, remark="no place in the document"))
        else:
            is_held = any(window.start <= start and end <= window.end for window in windows)
            quotes.append(ShownAnswer(text.strip(), start, end, remark=None if is_held else "in no window"))
    return list(dict.fromkeys(quotes))
