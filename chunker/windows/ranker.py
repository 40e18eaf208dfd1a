"""What `chunker learn` finds out: for each question, which words its answers have and where in a document they lie."""

import json
from functools import cached_property
from typing import Annotated, Final, Literal

import numpy as np
from pydantic import BaseModel, Field

from chunker import digests
from chunker.arrays import Array
from chunker.inputs.labels import question_key

RANKER_KIND: Final = "chunker ranker"
# Any change to these types, to the parts of a document or to the rules for words needs a new version.
RANKER_VERSION: Final = 1

# The parts of a document are two at its start, some equal stretches, and one at its end.
_EDGE_PART = 1000  # characters
_STRETCHES = 8
PARTS = _STRETCHES + 3

_QUESTION_ENDS = " ?.!:\uff1f\u3002\u061f"  # which people leave out as they type

_Text = Annotated[str, Field(min_length=1)]
_Weight = Annotated[float, Field(gt=0, le=10_000)]


def part_bounds(lengths: Array) -> Array:
    """Return for documents of these lengths where each part starts, and where the last one ends."""
    lengths = lengths[:, None].astype(np.int64)
    middle = np.maximum(lengths - 3 * _EDGE_PART, 0)
    stretches = 2 * _EDGE_PART + middle * np.arange(_STRETCHES + 1) // _STRETCHES
    head = np.tile([0, _EDGE_PART], (len(lengths), 1))
    return np.asarray(np.minimum(np.hstack([head, stretches, lengths]), lengths))


class Lesson(BaseModel, frozen=True, extra="forbid"):
    """How to rank windows for one question."""

    documents: int  # in which it had an answer
    words: dict[_Text, _Weight]
    # How many times as often as by chance its answers start in each part of a document.
    parts: Annotated[list[_Weight], Field(min_length=PARTS, max_length=PARTS)]


class Ranker(BaseModel, frozen=True, extra="forbid"):
    """The content of a learned file."""

    kind: Literal["chunker ranker"]
    format_version: Literal[1]
    questions: dict[_Text, Lesson]
    documents: list[Annotated[str, Field(pattern="^[0-9a-f]{16}$")]]  # the digests of those that it learned from

    def to_json(self) -> bytes:
        return json.dumps(self.model_dump(), ensure_ascii=False, indent=1).encode() + b"\n"

    @cached_property
    def checksum(self) -> str:
        return digests.of_values(self.model_dump())

    def lessons(self, questions: list[str]) -> list[Lesson | None]:
        """Return the lesson for each question, or None if it is unknown."""
        found = {question: self._lesson(question_key(question)) for question in set(questions)}
        return [found[question] for question in questions]

    def _lesson(self, key: str) -> Lesson | None:
        return self._by_key.get(key) or self._by_key.get(key.rstrip(_QUESTION_ENDS))

    @cached_property
    def _by_key(self) -> dict[str, Lesson]:
        exact = {question_key(question): lesson for question, lesson in self.questions.items()}
        return {key.rstrip(_QUESTION_ENDS): lesson for key, lesson in exact.items()} | exact

    def learned_from(self, document_hashes: Array) -> Array:
        """Tell which of these documents it learned from."""
        return np.array([each in self._document_hashes for each in document_hashes.tolist()], bool)

    @cached_property
    def _document_hashes(self) -> set[int]:
        return set(np.frombuffer(bytes.fromhex("".join(self.documents)), np.int64).tolist())
