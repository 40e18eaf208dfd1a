"""Answers for the rejected samples that would leave a hole in a grid of documents and questions."""

import math
from collections.abc import Iterator

import numpy as np

from chunker.answers.answer import Answer
from chunker.arrays import in_groups
from chunker.inputs.rows import CONTEXT_PROBLEMS
from chunker.windows.source import WindowSource

_SAMPLES_AT_ONCE = 1024


def has_bad_document(source: WindowSource, index: int) -> bool:
    """Tell whether a sample was rejected for its document."""
    return bool(source.config.input.documents) and source.samples.value("rejected_kind", index) in CONTEXT_PROBLEMS


def rejected_answers(source: WindowSource) -> Iterator[Answer]:
    """Yield an `unread` answer for each question on a bad document, in input order.

    If all questions are asked of all documents, a question that was rejected for another reason gets one too.
    """
    pairing = source.config.input.pairing
    if not pairing:
        return
    for indices in in_groups(np.flatnonzero(~source.good), _SAMPLES_AT_ONCE):
        for index, description in zip(indices.tolist(), source.about_samples(indices), strict=True):
            if description["question"] and (pairing == "all" or has_bad_document(source, index)):
                yield Answer(
                    sample_index=index,
                    **description,
                    text="",
                    start=None,
                    end=None,
                    score=math.nan,
                    null_score=math.nan,
                    candidates=[],
                    status="unread",
                    problem=source.rejection(index),
                )
