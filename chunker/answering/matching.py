"""Which sample each answer belongs to."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chunker.answering.answers import Answer, Candidate
from chunker.arrays import Array
from chunker.errors import ChunkerWarning
from chunker.loading.selection import Selection
from chunker.text import count, quote


def paired(selection: Selection, answers: Any, judged: Array) -> Iterator[tuple[int, Answer | None]]:
    """Each judged sample once, with its answer if it has one."""
    source, texts = selection.source, np.zeros(len(judged), np.int64)  # hashes of those seen
    for answer in _from_texts(selection, answers) if isinstance(answers, Mapping) else answers:
        if not isinstance(answer, Answer):
            raise ValueError(f"answers must be Answers or a dict of example_id and text, but one is {quote(answer)}")
        index, text = answer.sample_index, hash(answer.text) | 1
        samples, row = source.samples.find(index if 0 <= index < len(judged) else 0)
        if (index, answer.example_id) != (samples.sample_index[row], samples.value("example_id", row)):
            raise ValueError(
                f"{selection} has no sample {index} with id {answer.example_id!r}; these answers are another output's"
            )
        if texts[index] not in (0, text):
            raise ValueError(f"sample {index} has two different answers; decode all its windows at once")
        if judged[index] and not texts[index]:
            yield index, answer
        texts[index] = text
    if missing := np.flatnonzero(judged & (texts == 0)).tolist():
        warnings.warn(
            f"no answer was given for {count(len(missing), 'sample')}; they count as wrong", ChunkerWarning, 3
        )
    yield from ((index, None) for index in missing)


def _from_texts(selection: Selection, texts: Mapping[Any, Any]) -> Iterator[Answer]:
    by_id = {str(id): text for id, text in texts.items()}
    unknown, repeated = set(by_id), False
    for samples in selection.source.samples.units:
        for index, id in zip(samples.sample_index.tolist(), samples.values("example_id"), strict=True):
            repeated |= id in by_id and id not in unknown
            unknown.discard(id)
            if id in by_id and selection.source.good[index]:
                if not isinstance(text := by_id[id], str):
                    raise ValueError(f'the answer for {id!r} must be a text, or "" for none, but is {quote(text)}')
                spans = [Candidate(text, None, None, math.nan, 1.0)] if text else []
                yield Answer(index, id, text, None, None, math.nan, math.nan, spans, spans=spans)
    if repeated:
        warnings.warn(
            "some ids repeat, so their samples are judged by one text; Answers tell them apart", ChunkerWarning, 4
        )
    if unknown:
        raise ValueError(f"{selection} has no sample with the id {min(unknown)!r}; these answers are another output's")
