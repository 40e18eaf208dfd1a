"""Matches answers with samples by their ids, and refuses one that was given to another question or document."""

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
    """Yield each sample that `judged` marks once, with its answer or None."""
    matcher = _Matcher(selection)
    text_hashes = np.zeros(len(judged), np.int64)  # 0 until a sample has an answer
    for answer in _as_answers(answers):
        text_hash = hash(answer.text) | 1
        for index in matcher.samples_of(answer):
            if text_hashes[index] not in (0, text_hash):
                raise ValueError(
                    f"sample {index}, with the id {quote(answer.example_id)}, has two different answers. Give one, or "
                    "decode all its windows at once"
                )
            if judged[index] and not text_hashes[index]:
                yield index, answer
            text_hashes[index] = text_hash
    missing = np.flatnonzero(judged & (text_hashes == 0)).tolist()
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
    return as_answer(deepcopy(dict(given)))  # a copy, since `as_answer` edits its argument


class _Matcher:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._samples = selection.source.samples
        self.shares_answers = False  # whether one answer went to several samples

    def samples_of(self, answer: Answer) -> list[int]:
        own = answer.sample_index
        is_in_place = 0 <= own < len(self._samples) and self._samples.value("example_id", own) == answer.example_id
        if is_in_place and not self._difference(answer, own):
            return [own]
        id = quote(answer.example_id)
        named = self._by_id.get(answer.example_id)
        if not named:
            raise self._mismatch(f"has no sample with the id {id}")
        fitting = [index for index in named if not self._difference(answer, index)]
        if not fitting:
            raise self._mismatch(f"has at the id {id} {self._difference(answer, named[0])}")
        if len(fitting) > 1:
            if own != UNNUMBERED:
                raise self._mismatch(f"has the id {id} several times, but not at sample {own}")
            self.shares_answers = True
        return fitting

    def _difference(self, answer: Answer, index: int) -> str | None:
        """Describe what shows that an answer was not made for this sample, if anything does."""
        if not (answer.question or answer.digest):
            return None
        question = self._samples.value("question", index) or ""
        if answer.question and question.split() != answer.question.split():
            return f"the question {quote(question)}, not {quote(answer.question)}"
        if answer.digest:
            is_same = answer.digest == sample_digest(question, self._samples.context(index))
            return None if is_same else f"another {'' if answer.question else 'question or '}document than was read"
        best = answer.candidates[0] if answer.candidates else None
        if best and best.start is not None and self._samples.context(index)[best.start : best.end] != best.text:
            return f"a context without {quote(best.text)} at {best.start}"
        return None

    @cached_property
    def _by_id(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for samples in self._samples.units:
            for index, id in zip(samples.sample_index.tolist(), samples.values("example_id"), strict=True):
                indices[id].append(index)
        return indices

    def _mismatch(self, cause: str) -> ValueError:
        return ValueError(
            f"{self._selection} {cause}; these answers are another output's, or its input has changed since. "
            "Run predict or merge again, which reads only what is new"
        )
