"""What every target must say."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from chunker.arrays import Array
from chunker.config.schema import Config
from chunker.inputs.answers import GivenAnswer
from chunker.inputs.placing import Context, PlacedAnswer
from chunker.tokens.backend import Backend
from chunker.tokens.spec import TokenizerSpec, make_slots
from chunker.tokens.tokenizer import Tokenizer

# How a batch pads a column: as it pads the ids, at the end of a list with a length of its own, or, for a position in
# the window, by moving it with the ids.
PaddingRule: TypeAlias = Literal["as_ids", "at_end", "position"]
IGNORED_LABEL = -100


class TargetTokens(NamedTuple):
    """What answers need besides their context's tokens. All but `ids` have one entry an answer."""

    ids: Array
    at: Array
    length: Array
    cut: Array
    unknown: Array  # whether it holds the unknown token


class WindowsToLabel(NamedTuple):
    """Some windows whose label columns are wanted. Each array has one entry a window."""

    columns: dict[str, Array]  # `has_answer`, and those that all windows have
    first: Array  # the first of the context's tokens that it holds
    of_answers: Callable[[str], Array]  # a field of the answer that labels it
    targets: Callable[[], list[Array]]  # the tokens of that answer, or those for "no answer"


class Target(ABC):
    label_columns: ClassVar[dict[str, pa.DataType]]
    prompt_columns: ClassVar[dict[str, pa.DataType]] = {}  # which input without answers has too
    padding: ClassVar[dict[str, PaddingRule]]  # of the columns that a model takes
    expects_offsets: ClassVar[bool]  # whether it is odd that most answers have to be searched for
    holds_answer: ClassVar[bool] = False  # whether the answer's tokens are part of the window, at its end

    def __init__(self, config: Config, labelled: bool) -> None:
        self.config = config
        self.labelled = labelled
        self.columns = self.prompt_columns | ({**self.label_columns, "has_answer": pa.bool_()} if labelled else {})
        self.appends_answer = self.holds_answer and labelled
        # Also without answers, so that a row has the same prompts either way.
        self.answer_room = (config.max_target_tokens or 0) if self.holds_answer else 0

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        """The spec, with the slots of a window and whatever else this target adds to it."""
        return spec.model_copy(update={"template": make_slots(backend, spec.roles, self.config.windows)})

    def room(self, spec: TokenizerSpec) -> int:
        """How many tokens of its question and context a window can hold."""
        return self.config.windows.max_length - spec.fixed_tokens - self.answer_room

    def to_encode(self, texts: list[bytes]) -> list[bytes]:
        """Questions and contexts, as the tokenizer is to get them."""
        return texts

    @abstractmethod
    def place(self, answer: GivenAnswer, context: Context) -> list[PlacedAnswer]: ...

    def encode(self, answers: list[str], tokenizer: Tokenizer) -> TargetTokens:
        nothing, never = np.zeros(len(answers), np.int64), np.zeros(len(answers), bool)
        return TargetTokens(np.empty(0, np.int32), nothing, nothing, never, never)

    @abstractmethod
    def values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        """The `label_columns`."""

    @abstractmethod
    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        """One window's answer, for `show`. `offsets` are those of its context's tokens."""
