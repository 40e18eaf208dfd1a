"""What a model learns to give for a window: one class for each value of `labels.target`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import chain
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
from chunker.windows.target_lines import LINE_END, on_one_line

IGNORED_LABEL = -100
_SHAPING_KEYS = {
    "windows": {"question_first", "template", "system"},
    "labels": {"target", "no_answer_text", "max_target_tokens"},
}


def spec_settings(config: Config) -> tuple[str, bool]:
    """Return the settings that shape what `Target.complete` gives, besides those of the tokenizer."""
    return config.model_dump_json(include=_SHAPING_KEYS), config.labels.quotes_all


def target_of(config: Config, labelled: bool = True) -> "Target":
    if config.labels.quotes_all:
        return _QuotesTarget(config, labelled)
    classes: dict[str, type[Target]] = {"span": _SpanTarget, "text": _TextTarget, "chat": _ChatTarget}
    return classes[config.labels.target](config, labelled)


def load_tokenizer(files: TokenizerFiles, config: Config) -> Tokenizer:
    """Load a tokenizer with the config's added tokens, and with the spec that its target needs."""
    backend = files.backend(config.tokenizer.match_special_text)
    size = backend.vocab_size()
    backend.add_matched(config.tokenizer.special_tokens.tokens())
    spec = target_of(config).complete(make_spec(backend, files.hints, config), backend)
    return Tokenizer(backend, spec, new_tokens=backend.vocab_size() - size)


class TargetTokens(NamedTuple):
    """The answers' own tokens. All arrays but `ids` have one entry an answer."""

    ids: Array
    at: Array
    length: Array
    is_truncated: Array
    has_unknown: Array  # whether it holds the unknown token
    further_length: Array | None = None  # of its tokens as a further line of a target, which follow its own


class WindowsToLabel(NamedTuple):
    """Some windows whose label columns are wanted. Each array has one entry a window."""

    columns: dict[str, Array]  # `has_answer`, and those that all windows have
    first: Array  # the first of the context's tokens that it holds
    answer_field: Callable[[str], Array]  # a field of the answer that labels it
    answer_ids: Callable[[], list[Array]]  # the tokens of that answer, or those for "no answer"


class Target(ABC):
    label_columns: ClassVar[dict[str, pa.DataType]]
    prompt_columns: ClassVar[dict[str, pa.DataType]] = {}  # which input without answers has too
    expects_offsets: ClassVar[bool]  # whether it is odd that most answers have to be searched for
    holds_answer: ClassVar[bool] = False  # whether the answer's tokens are in the window, at its end

    def __init__(self, config: Config, labelled: bool) -> None:
        self.config = config
        self.labelled = labelled
        self.columns = dict(self.prompt_columns)
        if labelled:
            self.columns |= {**self.label_columns, "has_answer": pa.bool_()}
        self.appends_answer = self.holds_answer and labelled
        # Input without answers reserves them too, so that a row has the same prompts either way.
        self.reserved_for_answer = (config.max_target_tokens or 0) if self.holds_answer else 0

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        """Add the slots of a window to the spec, and whatever else this target needs there."""
        return spec.model_copy(update={"template": make_slots(backend, spec.roles, self.config.windows)})

    def text_capacity(self, spec: TokenizerSpec) -> int:
        """Count the tokens that a window can hold of its question and context together."""
        return self.config.windows.max_length - spec.fixed_tokens - self.reserved_for_answer

    def to_encode(self, texts: list[bytes]) -> list[bytes]:
        """Prepare questions and contexts for the tokenizer."""
        return texts

    @abstractmethod
    def place(self, answer: GivenAnswer, context: Context) -> list[PlacedAnswer]: ...

    @abstractmethod
    def encode(self, answers: list[str], tokenizer: Tokenizer) -> TargetTokens: ...

    @abstractmethod
    def label_values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        """Compute the `label_columns`."""

    @abstractmethod
    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        """Describe one window's answer for `show`. `offsets` are those of its context's tokens."""


class _SpanTarget(Target):
    """The positions of an answer's first and last token."""

    label_columns: ClassVar = {"start_positions": pa.int32(), "end_positions": pa.int32()}
    expects_offsets = True

    def place(self, answer: GivenAnswer, context: Context) -> list[PlacedAnswer]:
        return [place(answer, context, self.config.input.offset_unit, self.config.labels.repairs)]

    def encode(self, answers: list[str], tokenizer: Tokenizer) -> TargetTokens:
        """Give the answers no tokens of their own, since they are among the context's."""
        zeros = np.zeros(len(answers), np.int64)
        return TargetTokens(np.empty(0, np.int32), zeros, zeros, zeros.astype(bool), zeros.astype(bool))

    def label_values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        columns = windows.columns
        cls = spec.cls_positions(columns["context_start"], columns["context_end"], columns["length"])
        shift = columns["context_start"] - windows.first
        return {
            "start_positions": np.where(columns["has_answer"], windows.answer_field("first_token") + shift, cls),
            "end_positions": np.where(columns["has_answer"], windows.answer_field("last_token") + shift, cls),
        }

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        return {
            "start_position": window["start_positions"],
            "end_position": window["end_positions"],
            "start": int(offsets[window["start_positions"] - window["context_start"], 0]),
            "end": int(offsets[window["end_positions"] - window["context_start"], 1]),
        }


class _TextTarget(Target):
    """The answer's own tokens, for a model that writes it."""

    label_columns: ClassVar = {"labels": pa.list_(pa.int32())}
    expects_offsets = False

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        spec = super().complete(spec, backend)
        ids, _ = backend.encode(spec.answer_prefix + self.config.no_answer_text)
        (no_answer,), _ = self._frame([ids], spec, backend)
        return spec.model_copy(update={"no_answer_ids": tuple(no_answer)})

    def to_encode(self, texts: list[bytes]) -> list[bytes]:
        # The model learnt from whole prompts, in which spaces after a text make no token.
        return [text.rstrip() for text in texts]

    def place(self, answer: GivenAnswer, context: Context) -> list[PlacedAnswer]:
        return place_text_target(answer, context, self.config.input.offset_unit, self.config.labels.repairs)

    def encode(self, answers: list[str], tokenizer: Tokenizer) -> TargetTokens:
        distinct: dict[str, int] = {}
        number = np.array([distinct.setdefault(text.strip(), len(distinct)) for text in answers], np.int64)
        tokens = tokenizer.encode([tokenizer.spec.answer_prefix + text for text in distinct])
        unframed = Ragged(tokens.ids, np.diff(tokens.bounds)).tolist()
        framed, is_truncated = self._frame(unframed, tokenizer.spec, tokenizer.backend)
        ids = np.fromiter(chain.from_iterable(framed), np.int32)
        bounds = bounds_of(list(map(len, framed)))
        has_unknown = tokenizer.count_unknown(ids, bounds) > 0
        return TargetTokens(ids, bounds[number], np.diff(bounds)[number], is_truncated[number], has_unknown[number])

    def _frame(self, answers: list[list[int]], spec: TokenizerSpec, backend: Backend) -> tuple[list[list[int]], Array]:
        """Put each answer between its special tokens, and tell which had to be truncated to `max_target_tokens`."""
        before, after = self._special_ids(spec, backend)
        framed = [[*before, *ids[spec.answer_prefix_tokens :], *after] for ids in answers]
        limit = self.config.max_target_tokens
        if limit is None:
            return framed, np.zeros(len(framed), bool)
        specials = len(before) + len(after)
        if limit <= specials:
            raise ConfigError(
                f"labels.max_target_tokens: it counts the special tokens too, so raise it above {specials}"
            )
        is_truncated = np.array([len(ids) > limit for ids in framed], bool)
        for at in np.flatnonzero(is_truncated).tolist():
            without_end = framed[at][: len(framed[at]) - len(after)]
            framed[at] = self._truncate(without_end, after, limit)
        return framed, is_truncated

    def _special_ids(self, spec: TokenizerSpec, backend: Backend) -> tuple[list[int], list[int]]:
        """Return the tokens before an answer, and those after it."""
        return single_text_ids(backend)

    def _truncate(self, ids: list[int], end_ids: list[int], limit: int) -> list[int]:
        """Keep the end tokens, as the tokenizer does."""
        return [*ids[: limit - len(end_ids)], *end_ids]

    def label_values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        return {"labels": Ragged.of(windows.answer_ids())}

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        return {"text": tokenizer().target_text(window["labels"])}


class _ChatTarget(_TextTarget):
    """A prompt in the model's chat template, followed by the answer and the end of its turn."""

    prompt_columns: ClassVar = {"attention_mask": pa.list_(pa.int8()), "prompt_length": pa.int32()}
    holds_answer = True

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        from chunker.tokens.chat import with_chat_frame  # only chat pays for importing Jinja

        spec = with_chat_frame(spec, backend, self.config)
        ids, _ = backend.encode(spec.answer_prefix + self.config.no_answer_text)
        needed = len(ids) - spec.answer_prefix_tokens + len(spec.end_ids)
        if needed > self.reserved_for_answer:
            raise ConfigError(
                f"labels.max_target_tokens is {self.reserved_for_answer}, but {quote(self.config.no_answer_text)} "
                f"and the end of its turn take {needed} tokens; raise it, or shorten labels.no_answer_text"
            )
        (no_answer,), _ = self._frame([ids], spec, backend)
        return spec.model_copy(update={"no_answer_ids": tuple(no_answer)})

    def _special_ids(self, spec: TokenizerSpec, backend: Backend) -> tuple[list[int], list[int]]:
        return [], list(spec.end_ids)

    def _truncate(self, ids: list[int], end_ids: list[int], limit: int) -> list[int]:
        """Leave the turn open, or a model would learn to stop in the middle of a clause."""
        return ids[:limit]

    def label_values(self, windows: WindowsToLabel, spec: TokenizerSpec) -> dict[str, Any]:
        answers = Ragged.of(windows.answer_ids())
        length = windows.columns["length"]
        labels = np.full(length.sum(), IGNORED_LABEL, np.int32)
        labels[ranges(np.cumsum(length) - answers.lengths, answers.lengths)] = answers.values
        return {"labels": Ragged(labels, length)}

    def describe(self, window: dict[str, Any], offsets: Array, tokenizer: Callable[[], Tokenizer]) -> dict[str, Any]:
        return {"text": tokenizer().target_text(window["labels"][window["prompt_length"] :]).lstrip()}


class _QuotesTarget(_ChatTarget):
    """A chat window that quotes every answer in it, one on each line."""

    def complete(self, spec: TokenizerSpec, backend: Backend) -> TokenizerSpec:
        spec = super().complete(spec, backend)
        ids, _ = backend.encode(f"a{LINE_END}a")
        if "\n" not in backend.decode(ids):
            raise ConfigError(
                "labels.answers: all puts each quote on a line, but this tokenizer cannot write a line break. "
                "Choose another, or set labels.answers: first"
            )
        return spec

    def encode(self, answers: list[str], tokenizer: Tokenizer) -> TargetTokens:
        """Encode each answer as a first line and as a further one, since a line break can join what follows it.

        The end of the turn and the limit are left to each window.
        """
        spec = tokenizer.spec
        distinct: dict[str, int] = {}
        number = np.array([distinct.setdefault(on_one_line(text), len(distinct)) for text in answers], np.int64)
        digit, _ = tokenizer.backend.encode("1")  # stands for the line before
        tokens = tokenizer.encode([lead + text for text in distinct for lead in (spec.answer_prefix, f"1{LINE_END}")])
        dropped = np.tile([spec.answer_prefix_tokens, len(digit)], len(distinct))
        lengths = np.maximum(np.diff(tokens.bounds) - dropped, 0)
        ids = tokens.ids[ranges(tokens.bounds[:-1] + dropped, lengths)]
        bounds = bounds_of(lengths)
        first = 2 * number
        has_unknown = tokenizer.count_unknown(ids, bounds) > 0
        is_truncated = np.zeros(len(answers), bool)
        return TargetTokens(ids, bounds[first], lengths[first], is_truncated, has_unknown[first], lengths[first + 1])
