"""`labels.target: text`: the answer's own tokens, for a model that writes it."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bounds_of
from chunker.errors import ConfigError
from chunker.inputs.answers import GivenAnswer
from chunker.inputs.placing import Context, PlacedAnswer, place_text_target
from chunker.tokens.backend import Backend
from chunker.tokens.spec import TokenizerSpec, single_text_ids
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets_base import Target, TargetTokens, WindowsToLabel


class TextTarget(Target):
    label_columns: ClassVar = {"labels": pa.list_(pa.int32())}
    padding: ClassVar = {"labels": "at_end"}
    expects_offsets = False

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        return self._with_no_answer(super().complete(spec, backend), backend)

    def _with_no_answer(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        ids, _ = backend.encode(spec.answer_prefix + self.config.no_answer_text)
        (no_answer,), _ = self._framed([ids], spec, backend)
        return spec.model_copy(update={"no_answer_ids": tuple(no_answer)})

    def to_encode(self, texts: list[bytes]) -> list[bytes]:
        """The model learnt from whole prompts, in which spaces after a text make no token."""
        return [text.rstrip() for text in texts]

    def place(self, answer: GivenAnswer, context: Context) -> list[PlacedAnswer]:
        return place_text_target(answer, context, self.config.input.offset_unit, self.config.labels.repairs)

    def encode(self, answers: list[str], tokenizer: Tokenizer) -> TargetTokens:
        distinct: dict[str, int] = {}
        number = np.array([distinct.setdefault(text.strip(), len(distinct)) for text in answers], np.int64)
        tokens = tokenizer.encode([tokenizer.spec.answer_prefix + text for text in distinct])
        targets, cut = self._framed(
            Ragged(tokens.ids, np.diff(tokens.bounds)).tolist(), tokenizer.spec, tokenizer.backend
        )
        ids, bounds = np.array([id for each in targets for id in each], np.int32), bounds_of(list(map(len, targets)))
        unknown = tokenizer.count_unknown(ids, bounds) > 0
        return TargetTokens(ids, bounds[number], np.diff(bounds)[number], cut[number], unknown[number])

    def _specials(self, spec: TokenizerSpec, backend: Backend) -> tuple[list[int], list[int]]:
        """Those before and after an answer."""
        return single_text_ids(backend)

    def _framed(self, texts: list[list[int]], spec: TokenizerSpec, backend: Backend) -> tuple[list[list[int]], Array]:
        """Each between its special tokens, in at most `max_target_tokens`, and whether that cut it."""
        (before, after), limit = self._specials(spec, backend), self.config.max_target_tokens
        specials = len(before) + len(after)
        if limit and limit <= specials:
            raise ConfigError(
                f"labels.max_target_tokens: it counts the special tokens too, so raise it above {specials}"
            )
        framed = [[*before, *ids[spec.answer_prefix_tokens :], *after] for ids in texts]
        cut = np.array([limit is not None and len(ids) > limit for ids in framed], bool)
        for at in np.flatnonzero(cut).tolist():
            framed[at] = self._cut(framed[at][: len(framed[at]) - len(after)], after, limit or 0)
        return framed, cut

    def _cut(self, ids: list[int], end_ids: list[int], limit: int) -> list[int]:
        """Truncate as the tokenizer does."""
        return [*ids[: limit - len(end_ids)], *end_ids]

    def values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        return {"labels": Ragged.of(windows.targets())}

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        return {"text": tokenizer().target_text(window["labels"])}
