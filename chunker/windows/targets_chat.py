"""`labels.target: chat`: a prompt in the model's chat template, followed by the answer and the end of its turn."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, ranges
from chunker.errors import ConfigError
from chunker.text import quote
from chunker.tokens.backend import Backend
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets_base import IGNORED_LABEL, WindowsToLabel
from chunker.windows.targets_text import TextTarget


class ChatTarget(TextTarget):
    prompt_columns: ClassVar = {"attention_mask": pa.list_(pa.int8()), "prompt_length": pa.int32()}
    holds_answer = True

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        from chunker.tokens.chat import with_chat_frame  # only chat pays for importing Jinja

        spec = with_chat_frame(spec, backend, self.config)
        no_answer, _ = backend.encode(spec.answer_prefix + self.config.no_answer_text)
        needed = len(no_answer) - spec.answer_prefix_tokens + len(spec.end_ids)
        if needed > self.answer_room:
            raise ConfigError(
                f"labels.max_target_tokens is {self.answer_room}, but {quote(self.config.no_answer_text)} and the end "
                f"of its turn take {needed} tokens; raise it, or shorten labels.no_answer_text"
            )
        return self._with_no_answer(spec, backend)

    def _specials(self, spec: TokenizerSpec, backend: Backend) -> tuple[list[int], list[int]]:
        return [], list(spec.end_ids)

    def _cut(self, ids: list[int], end_ids: list[int], limit: int) -> list[int]:
        """Leave the turn open, or a model would learn to stop in the middle of a clause."""
        return ids[:limit]

    def values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        answers, length = Ragged.of(windows.targets()), windows.columns["length"]
        labels = np.full(length.sum(), IGNORED_LABEL, np.int32)
        labels[ranges(np.cumsum(length) - answers.lengths, answers.lengths)] = answers.values
        return {"labels": Ragged(labels, length)}

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        return {"text": tokenizer().target_text(window["labels"][window["prompt_length"] :]).lstrip()}
