"""What decoding returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Candidate:
    """A span of the context: `text == context[start:end]`. Its score is the sum of a start and an end logit."""

    text: str
    start: int
    end: int
    score: float


@dataclass(frozen=True, slots=True)
class Answer:
    """The best span of one sample. For "no answer", `text` is empty and `start` and `end` are None."""

    sample_index: int
    example_id: str
    text: str
    start: int | None
    end: int | None
    score: float
    null_score: float  # the lowest CLS score among the sample's windows
    candidates: list[Candidate] = field(repr=False)  # best first
