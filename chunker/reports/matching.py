"""Which sample each answer belongs to: by its id, and refused if it was given to another question or text."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from chunker.answers.answer import UNNUMBERED, Answer, plain_answer, sample_digest
from chunker.arrays import Array
from chunker.errors import warn
from chunker.reports.answer_files import as_answer, read_answers
from chunker.text import count, quote
from chunker.training.selection import Selection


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
    yield from ((index, None) for index in missing)


def _as_answers(answers: Any) -> Iterable[Answer]:
    if isinstance(answers, str | os.PathLike):
        return read_answers([Path(answers).expanduser()])
    if isinstance(answers, Mapping):
        return (plain_answer(str(id), text) for id, text in answers.items())
    return map(_as_answer, answers)


def _as_answer(given: Any) -> Answer:
    if isinstance(given, Answer):
        return given
    if not isinstance(given, Mapping):
        raise ValueError(
            f"answers must be a file, Answers, a file's parsed lines, or a dict of example_id and text, but one is "
            f"{quote(given)}"
        )
    return as_answer(deepcopy(dict(given)))  # which changes what it is given


class _Matcher:
    def __init__(self, selection: Selection) -> None:
        self._selection, self._samples = selection, selection.source.samples
        self.shares_answers = False  # whether one answer went to several samples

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
        raise self._foreign(f"has at the id {quote(answer.example_id)} {self._difference(answer, named[0])}")

    def _difference(self, answer: Answer, index: int) -> str | None:
        """What shows that an answer was not made for this sample. A bare text cannot show it."""
        if not (answer.question or answer.digest):
            return None
        question = self._samples.value("question", index) or ""
        if answer.question and question.split() != answer.question.split():
            return f"the question {quote(question)}, not {quote(answer.question)}"
        if answer.digest:
            is_same = answer.digest == sample_digest(question, self._samples.context(index))
            return None if is_same else f"another {'' if answer.question else 'question or '}document than was read"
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
            f"{self._selection} {cause}; these answers are another output's, or its input has changed since. "
            "Run predict or merge again, which reads only what is new"
        )
