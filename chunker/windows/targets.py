"""What a model learns to give for a window. All that differs by `labels.target` before a model is called is here."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bounds_of, ranges
from chunker.config.schema import Config
from chunker.errors import ConfigError
from chunker.inputs.answers import GivenAnswer
from chunker.inputs.placing import Context, PlacedAnswer, place, place_text_target
from chunker.text import quote
from chunker.tokens.backend import Backend
from chunker.tokens.files import TokenizerFiles
from chunker.tokens.spec import TokenizerSpec, make_slots, make_spec, single_text_ids
from chunker.tokens.tokenizer import Tokenizer

# What every target must say.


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


# `labels.target: span`: the positions of an answer's first and last token.


class SpanTarget(Target):
    label_columns: ClassVar = {"start_positions": pa.int32(), "end_positions": pa.int32()}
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


# `labels.target: text`: the answer's own tokens, for a model that writes it.


class TextTarget(Target):
    label_columns: ClassVar = {"labels": pa.list_(pa.int32())}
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


# `labels.target: chat`: a prompt in the model's chat template, followed by the answer and the end of its turn.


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


_TARGETS: dict[str, type[Target]] = {"span": SpanTarget, "text": TextTarget, "chat": ChatTarget}
# Besides the tokenizer's files and settings, these shape what `Target.complete` gives.
SHAPING_KEYS = {
    "windows": {"question_first", "template", "system"},
    "labels": {"target", "no_answer_text", "max_target_tokens"},
}


def target_of(config: Config, labelled: bool = True) -> Target:
    return _TARGETS[config.labels.target](config, labelled)


def load_tokenizer(files: TokenizerFiles, config: Config) -> Tokenizer:
    """With the config's added tokens, and with what its target needs to know."""
    backend = files.backend(config.tokenizer.match_special_text)
    size = backend.vocab_size()
    backend.add_matched(config.tokenizer.special_tokens.tokens())
    spec = target_of(config).complete(make_spec(backend, files.hints, config), backend)
    return Tokenizer(backend, spec, new_tokens=backend.vocab_size() - size)
