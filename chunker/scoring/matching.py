"""Which sample each answer belongs to: by its id, and refused if it was given to another question."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from chunker.answering.answers import UNNUMBERED, Answer, plain_answer
from chunker.arrays import Array
from chunker.errors import warn
from chunker.loading.selection import Selection
from chunker.text import count, quote


def paired(selection: Selection, answers: Any, judged: Array) -> Iterator[tuple[int, Answer | None]]:
    """Each judged sample once, with its answer if it has one."""
    matcher, texts = _Matcher(selection), np.zeros(len(judged), np.int64)  # hashes of those seen
    for answer in _as_answers(answers):
        for index in matcher.samples_of(answer):
            text = hash(answer.text) | 1
            if texts[index] not in (0, text):
                raise ValueError(
                    f"sample {index}, with the id {quote(answer.example_id)}, has two different answers. Give one, or "
                    "decode all its windows at once"
                )
            if judged[index] and not texts[index]:
                yield index, answer
            texts[index] = text
    missing = np.flatnonzero(judged & (texts == 0)).tolist()
    if missing:
        outcome = "; a score counts them as wrong" if selection.source.labelled else ""
        warn(f"no answer was given for {count(len(missing), 'sample')}{outcome}")
    if matcher.shares_answers:
        warn("some ids repeat, so their samples are judged by one text; Answers tell them apart")
    if matcher.changed:
        warn(f"{count(matcher.changed, 'sample')} had another question or context when the answers were made")
    yield from ((index, None) for index in missing)


def _as_answers(answers: Iterable[Any] | Mapping[Any, Any]) -> Iterator[Answer]:
    if isinstance(answers, Mapping):
        yield from (plain_answer(str(id), text) for id, text in answers.items())
        return
    for answer in answers:
        if not isinstance(answer, Answer):
            raise ValueError(f"answers must be Answers or a dict of example_id and text, but one is {quote(answer)}")
        yield answer


class _Matcher:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._samples = selection, selection.source.samples
        settings = selection.source.config.input
        self._numbers_questions = settings.pairing == "all" or bool(settings.explode)  # in their ids
        self.shares_answers = False  # whether one answer went to several samples
        self.changed = 0  # answers that have their sample's id, but not its question or context

    def samples_of(self, answer: Answer) -> list[int]:
        own = answer.sample_index
        is_in_place = 0 <= own < len(self._samples) and self._samples.value("example_id", own) == answer.example_id
        if is_in_place and not self._difference(answer, own):
            return [own]
        if not (named := self._by_id.get(answer.example_id)):
            raise self._foreign(f"has no sample with the id {quote(answer.example_id)}")
        if fitting := [index for index in named if not self._difference(answer, index)]:
            if len(fitting) > 1 and own != UNNUMBERED:
                raise self._foreign(f"has the id {quote(answer.example_id)} several times, but not at sample {own}")
            self.shares_answers |= len(fitting) > 1
            return fitting
        samples, row = self._samples.find(named[0])
        # An id that only counts rows or questions says nothing once those have moved.
        if len(named) > 1 or self._numbers_questions or not samples.batch["example_id"][row].is_valid:
            raise self._foreign(f"has at the id {quote(answer.example_id)} {self._difference(answer, named[0])}")
        self.changed += 1
        return named

    def _difference(self, answer: Answer, index: int) -> str | None:
        """What shows that an answer was not made for this sample. One without its question cannot show it."""
        if not answer.question:
            return None
        if (question := self._samples.value("question", index) or "").split() != answer.question.split():
            return f"the question {quote(question)}, not {quote(answer.question)}"
        for span in (each for each in answer.candidates[:1] if each.start is not None):
            if self._samples.context(index)[span.start : span.end] != span.text:
                return f"a context without {quote(span.text)} at {span.start}"
        return None

    @cached_property
    def _by_id(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for samples in self._samples.units:
            for index, id in zip(samples.sample_index.tolist(), samples.values("example_id"), strict=True):
                indices[id].append(index)
        return indices

    def _foreign(self, cause: str) -> ValueError:
        return ValueError(
            f"{self._selection} {cause}; these answers are another output's, or its rows have moved since. "
            "Predict again; rows that have ids of their own may move"
        )
