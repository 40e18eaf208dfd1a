"""What a model learns to give for a window: nothing, a span of it, or a text."""

from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, bounds_of
from chunker.config.schema import Labels
from chunker.encoding.tokenizer import Tokenizer
from chunker.inputs.answers import GivenAnswer
from chunker.inputs.placing import Context, PlacedAnswer, place, place_text_target
from chunker.windows.layout import Layout
from chunker.windows.samples import Samples


class TargetTokens(NamedTuple):
    """What answers need besides their context's tokens. All but `ids` have one entry an answer."""

    ids: Array
    at: Array
    length: Array
    cut: Array
    unknown: Array  # whether it holds the unknown token


class Target:
    """The target of unlabelled input, and the base of the others."""

    columns: ClassVar[dict[str, pa.DataType]] = {}

    def place(self, answer: GivenAnswer, context: Context, unit: str, repair: bool) -> list[PlacedAnswer]:
        return [place(answer, context, unit, repair)]

    def encode(self, answers: list[str], tokenizer: Tokenizer, labels: Labels) -> TargetTokens:
        nothing, never = np.zeros(len(answers), np.int64), np.zeros(len(answers), bool)
        return TargetTokens(np.empty(0, np.int32), nothing, nothing, never, never)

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

    def place(self, answer: GivenAnswer, context: Context, unit: str, repair: bool) -> list[PlacedAnswer]:
        return place_text_target(answer, context, unit, repair)

    def encode(self, answers: list[str], tokenizer: Tokenizer, labels: Labels) -> TargetTokens:
        distinct: dict[str, int] = {}
        number = np.array([distinct.setdefault(text.strip(), len(distinct)) for text in answers], np.int64)
        (ids, lengths), cut = tokenizer.encode_targets(list(distinct), labels.max_target_tokens)
        bounds = bounds_of(lengths)
        unknown = tokenizer.count_unknown(ids, bounds) > 0
        return TargetTokens(ids, bounds[number], lengths[number], cut[number], unknown[number])

    def label(self, samples: Samples, layout: Layout, context_start: Array, cls: Array) -> dict[str, Array]:
        places = {name: _of_answer(samples, layout, name) for name in ("target_at", "target_length")}
        return places | {"has_answer": layout.has_answer}


def target_of(labels: Labels, labelled: bool) -> Target:
    return {"span": SpanTarget, "text": TextTarget}[labels.target]() if labelled else Target()


def _of_answer(samples: Samples, layout: Layout, name: str) -> Array:
    """A field of the answer that labels each window, and 0 where none does."""
    values: Array = np.append(samples.answer_array(name), 0)[layout.answer]
    return values
