"""`labels.target: chat`: a prompt in the model's chat template, followed by the answer and the end of its turn."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, ranges
from chunker.encoding.backend import Backend
from chunker.encoding.spec import TokenizerSpec
from chunker.encoding.tokenizer import Tokenizer
from chunker.windows.targets.base import IGNORED_LABEL, WindowsToLabel
from chunker.windows.targets.text import TextTarget


class ChatTarget(TextTarget):
    prompt_columns: ClassVar = {"attention_mask": pa.list_(pa.int8()), "prompt_length": pa.int32()}
    holds_answer = True

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        from chunker.encoding.chat_frame import with_chat_frame  # only chat pays for importing Jinja

        return self._with_no_answer(with_chat_frame(spec, backend, self.config), backend)

    def _specials(self, spec: TokenizerSpec, backend: Backend) -> tuple[list[int], list[int]]:
        return [], list(spec.end_ids)

    def values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        answers, length = Ragged.of(windows.targets()), windows.columns["length"]
        labels = np.full(length.sum(), IGNORED_LABEL, np.int32)
        labels[ranges(np.cumsum(length) - answers.lengths, answers.lengths)] = answers.values
        return {"labels": Ragged(labels, length)}

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        return {"text": tokenizer().target_text(window["labels"][window["prompt_length"] :])}
