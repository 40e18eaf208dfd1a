"""`labels.target: span`: the positions of an answer's first and last token."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array
from chunker.inputs.answers import GivenAnswer
from chunker.inputs.placing import Context, PlacedAnswer, place
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets_base import Target, WindowsToLabel


class SpanTarget(Target):
    label_columns: ClassVar = {"start_positions": pa.int32(), "end_positions": pa.int32()}
    padding: ClassVar = {"start_positions": "position", "end_positions": "position"}
    expects_offsets = True

    def place(self, answer: GivenAnswer, context: Context) -> list[PlacedAnswer]:
        return [place(answer, context, self.config.input.offset_unit, self.config.labels.repairs)]

    def values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        start, has_answer = windows.columns["context_start"], windows.columns["has_answer"]
        cls = spec.cls_positions(start, windows.columns["context_end"], windows.columns["length"])
        shift = start - windows.first
        return {
            "start_positions": np.where(has_answer, windows.of_answers("first_token") + shift, cls),
            "end_positions": np.where(has_answer, windows.of_answers("last_token") + shift, cls),
        }

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        first, last, start = window["start_positions"], window["end_positions"], window["context_start"]
        characters = {"start": int(offsets[first - start, 0]), "end": int(offsets[last - start, 1])}
        return {"start_position": first, "end_position": last, **characters}
