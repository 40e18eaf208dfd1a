"""What decoding returns."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from chunker.text import quote

UNNUMBERED = -1  # the `sample_index` of an answer that is known by its id alone


@dataclass(frozen=True, slots=True)
class Candidate:
    """A span of the context: `text == context[start:end]`. Its score is the sum of a start and an end logit.

    The score of a text that a model wrote is the logarithm of its probability. If its window does not have that text,
    `start` and `end` are None.
    """

    text: str
    start: int | None
    end: int | None
    score: float
    probability: float = 0.0


@dataclass(frozen=True, slots=True)
class Answer:
    """The best candidate of one sample.

    For "no answer", `text` is empty, `start` and `end` are None, and `score` and `probability` are the null's.
    """

    sample_index: int
    example_id: str
    text: str
    start: int | None
    end: int | None
    score: float
    null_score: float  # the lowest CLS score among the sample's windows
    candidates: list[Candidate] = field(repr=False)  # best first
    question: str = ""
    document_id: str | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    probability: float = 0.0
    spans: list[Candidate] = field(default_factory=list, repr=False)  # all that seem to be answers, best first
    max_answer_tokens: int | None = field(default=None, repr=False)  # as it was decoded with


def plain_answer(example_id: str, text: Any, question: str = "", sample_index: int = UNNUMBERED) -> Answer:
    """One of which little more than the text is known."""
    if not isinstance(text, str):
        raise ValueError(f'the answer for {example_id!r} must be a text, or "" for none, but is {quote(text)}')
    spans = [Candidate(text, None, None, math.nan, 1.0)] if text else []
    return Answer(sample_index, example_id, text, None, None, math.nan, math.nan, spans, question, spans=spans)


def other_spans(answer: Answer) -> list[Candidate]:
    """Those worth a person's time. Where "no answer" is very unlikely, even a comma beats it and is among `spans`."""
    return [span for span in answer.spans if span.text != answer.text and span.probability >= answer.probability / 100]


def plain_json(kept: dict[str, Any]) -> Any:
    """With text for values such as dates, and null for NaN."""
    return json.loads(json.dumps(kept, default=str), parse_constant=lambda _: None) if kept else {}
