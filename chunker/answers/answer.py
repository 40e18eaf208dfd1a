"""What decoding returns."""

import json
import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from chunker import digests
from chunker.inputs.labels import context_digest
from chunker.inputs.pages import name_pages, pages_without_text
from chunker.text import count, quote

Status: TypeAlias = Literal["found", "ambiguous", "unplaced", "none", "unread"]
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
    probability: float | None = None  # None if the model gave none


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
    probability: float | None = None
    spans: list[Candidate] = field(default_factory=list, repr=False)  # all that seem to be answers, best first
    max_answer_tokens: int | None = field(default=None, repr=False)  # as it was decoded with
    status: Status = "found"
    windows_read: int | None = None  # how many of the document's windows the model read for this question
    windows: int | None = None  # how many there are
    learned_from: bool = field(default=False, repr=False)  # whether the ranker that chose them knew the document
    digest: str | None = field(default=None, repr=False)  # of the question and the document
    page: int | None = None  # on which the answer begins, from 1
    pages_without_text: list[int] = field(default_factory=list)  # of the document, such as those that were scanned
    problem: str | None = None  # why no model was asked
    checked: bool = False  # whether a person's label stands here in place of the model's answer
    model_answer: Candidate | None = field(default=None, repr=False)  # what the label replaced, unless that was unread
    outdated_label: list[str] | None = None  # the quotes of a label that no longer fits its changed document

    def __post_init__(self) -> None:
        """Make the status fit the text and its place, also in a file that lacks it or was edited."""
        fitting: tuple[Status, ...] = ("found", "ambiguous")
        if not self.text:
            fitting = ("none", "unread")
        elif self.start is None:
            fitting = ("unplaced",)
        if self.status not in fitting:
            object.__setattr__(self, "status", fitting[0])


def sample_digest(question: str, context: str) -> str:
    """Tell a question on a document from any other. The question's white space does not count."""
    return digests.of_bytes(f"{context_digest(context)} {' '.join(question.split())}".encode())[:16]


@lru_cache(1)  # neighbouring samples often share a long one
def cached_pages_without_text(context: str) -> tuple[int, ...]:
    return tuple(pages_without_text(context))


def unread_note(answer: Answer) -> str:
    """Say what of its document was not read, if anything is known not to be."""
    notes = []
    read = None if answer.checked else answer.windows_read  # a person had all of the text, though no scanned page
    if read is not None and answer.windows is not None and read < answer.windows:
        notes.append(f"{read:,} of {count(answer.windows, 'window')} read")
    if answer.pages_without_text:
        notes.append(f"no text on {name_pages(answer.pages_without_text)}")
    return "; ".join(notes)


def plain_answer(
    example_id: str, text: Any, question: str = "", sample_index: int = UNNUMBERED, digest: str | None = None
) -> Answer:
    """Make an answer of which little more than the text is known."""
    if not isinstance(text, str):
        raise ValueError(f'the answer for {example_id!r} must be a text, or "" for none, but is {quote(text)}')
    spans = [Candidate(text, None, None, math.nan)] if text else []
    return Answer(
        sample_index, example_id, text, None, None, math.nan, math.nan, spans, question, spans=spans, digest=digest
    )


def other_spans(answer: Answer) -> list[Candidate]:
    """Return the further spans that are worth a person's time."""
    if answer.checked:
        return answer.spans[1:]
    # Where "no answer" is very unlikely, even a comma beats it and is among `spans`.
    least = (answer.probability or 0) / 100
    others = (span for span in answer.spans if span.text != answer.text)
    return [span for span in others if span.probability is None or span.probability >= least]


def plain_json(kept: dict[str, Any]) -> Any:
    """Make kept values fit for JSON: text for values such as dates, and null for NaN."""
    return json.loads(json.dumps(kept, default=str), parse_constant=lambda _: None) if kept else {}
