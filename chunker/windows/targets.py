"""What a model learns to give for a window: nothing, a span of it, or a text."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged
from chunker.config.schema import Labels
from chunker.encoding.tokenizer import Tokenizer
from chunker.windows.layout import Layout
from chunker.windows.samples import Samples


class Target:
    """The target of unlabelled input, and the base of the others."""

    columns: ClassVar[dict[str, pa.DataType]] = {}
    takes_free_answers = False  # those that have no place in the context

    def encode(self, answers: list[str], tokenizer: Tokenizer, labels: Labels) -> tuple[Ragged, Array]:
        """The tokens that each answer needs besides its context's, and whether they were cut."""
        return Ragged(np.empty(0, np.int32), np.zeros(len(answers), np.int64)), np.zeros(len(answers), bool)

    def label(self, samples: Samples, layout: Layout, context_start: Array, cls: Array) -> dict[str, Array]:
        """One entry a window."""
        return {}


class SpanTarget(Target):
    columns: ClassVar = {"start_positions": pa.int32(), "end_positions": pa.int32(), "has_answer": pa.bool_()}

    def label(self, samples: Samples, layout: Layout, context_start: Array, cls: Array) -> dict[str, Array]:
        shift = context_start - layout.first
        return {
            "start_positions": np.where(layout.has_answer, _of_answer(samples, layout, "first_token") + shift, cls),
            "end_positions": np.where(layout.has_answer, _of_answer(samples, layout, "last_token") + shift, cls),
            "has_answer": layout.has_answer,
        }


class TextTarget(Target):
    columns: ClassVar = {"labels": pa.list_(pa.int32()), "has_answer": pa.bool_()}
    takes_free_answers = True

    def encode(self, answers: list[str], tokenizer: Tokenizer, labels: Labels) -> tuple[Ragged, Array]:
        return tokenizer.encode_targets(answers, labels.max_target_tokens)

    def label(self, samples: Samples, layout: Layout, context_start: Array, cls: Array) -> dict[str, Array]:
        places = {name: _of_answer(samples, layout, name) for name in ("target_at", "target_length")}
        return places | {"has_answer": layout.has_answer}


def target_of(labels: Labels, labelled: bool) -> Target:
    return {"span": SpanTarget, "text": TextTarget}[labels.target]() if labelled else Target()


def _of_answer(samples: Samples, layout: Layout, name: str) -> Array:
    """A field of the answer that labels each window, and 0 where none does."""
    values: Array = np.append(samples.answer_array(name), 0)[layout.answer]
    return values
