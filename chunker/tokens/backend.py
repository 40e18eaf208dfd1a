"""The only module that touches the `tokenizers` library, whose API changes between releases."""

import json
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import tokenizers

from chunker.errors import ConfigError


class AddedToken(NamedTuple):
    id: int
    content: str
    special: bool
    lstrip: bool
    rstrip: bool
    single_word: bool
    normalized: bool


class Backend:
    """Turns text into ids and offsets. It never truncates, pads or samples."""

    def __init__(self, definition: bytes, match_special_text: bool) -> None:
        try:
            # As a string, a large vocabulary would take four times the memory.
            inner = tokenizers.Tokenizer.from_buffer(definition.removeprefix(BOM_UTF8))
        except Exception as error:  # the library raises nothing narrower
            raise ConfigError(
                f"tokenizer.name: not a tokenizer.json that tokenizers {tokenizers.__version__} can read ({error}). "
                "Copy it again, or upgrade tokenizers."
            ) from None
        self.saved_padding: dict[str, Any] = inner.padding or {}
        inner.no_truncation()
        inner.no_padding()
        if getattr(inner.model, "dropout", None):
            inner.model.dropout = None
        inner.encode_special_tokens = not match_special_text
        self.match_special_text = match_special_text
        self._inner = inner

    def change(self, stage: str, kind: str, **settings: Any) -> None:
        """Some settings of a stage, if it is of this kind."""
        component = getattr(self._inner, stage)
        state = {} if component is None else json.loads(component.__getstate__())
        if state.get("type") == kind and state | settings != state:
            component.__setstate__(json.dumps(state | settings).encode())
            setattr(self._inner, stage, component)
            self._rebuild()  # since added tokens are matched in their normalized form

    def add(self, token: AddedToken) -> None:
        """A token that is known keeps its id."""
        options = token._asdict()
        del options["id"]
        add = self._inner.add_special_tokens if token.special else self._inner.add_tokens
        add([tokenizers.AddedToken(**options)])
        self._forget()

    def add_matched(self, contents: Sequence[str]) -> None:
        """As tokens that are not special, because special ones are split when they are written in the data."""
        was_special = {token.content for token in self.added_tokens() if token.special}
        for content in contents:
            self.add(AddedToken(-1, content, False, False, False, False, False))
        if not was_special.isdisjoint(contents):  # the library only forgets that when it is built anew
            self._rebuild()

    def make_special(self, contents: Sequence[str]) -> None:
        """So that these added tokens are split when they are written in the data."""
        for token in self.added_tokens():
            if token.content in contents and not token.special:
                self.add(token._replace(special=True))

    def _rebuild(self) -> None:
        self._inner = tokenizers.Tokenizer.from_str(self._inner.to_str())
        self._inner.encode_special_tokens = not self.match_special_text
        self._forget()

    def _forget(self) -> None:
        for name in ("_trimmed_tokens", "_added_tokens"):
            vars(self).pop(name, None)

    def encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        try:
            encoding = self._inner.encode(text, add_special_tokens=False)
        except Exception as error:
            raise ConfigError(f"tokenizer.name: this tokenizer cannot encode the data ({error}). Mend it.") from None
        ids, offsets = encoding.ids, encoding.offsets
        if spaced := self._trimmed_tokens:
            for at in (at for at, id in enumerate(ids) if id in spaced):
                start, end = offsets[at]
                if start and not text[start - 1].isspace():
                    offsets[at] = start - 1, end - (spaced[ids[at]] == "Ġ")
        return ids, offsets

    @cached_property
    def _trimmed_tokens(self) -> dict[int, str]:
        """Those that start with a space, if the tokenizer both makes up spaces and trims spaces off its offsets.

        It makes one up before a text, after an added token, and before each word that an earlier step has split off.
        Trimming that takes off a real character.
        """
        if not (self.adds_prefix_space() and any(step.get("trim_offsets") for step in self.steps("post_processor"))):
            return {}
        return {id: token for token, id in self.vocabulary().items() if token.startswith("Ġ")}

    def encode_with_specials(self, text: str) -> list[int]:
        """For the user's own words, in which a special token's text means that token. Not for use in threads."""
        self._inner.encode_special_tokens = False
        try:
            return self.encode(text)[0]
        finally:
            self._inner.encode_special_tokens = not self.match_special_text

    def adds_prefix_space(self) -> bool:
        return any(step["type"] == "ByteLevel" and step["add_prefix_space"] for step in self.steps("pre_tokenizer"))

    def model_type(self) -> str:
        return type(self._inner.model).__name__

    def merges_locally(self) -> bool:
        """Whether it is plain BPE, whose tokens come from merging neighbours and from nothing else."""
        model = self._inner.model
        if self.model_type() != "BPE" or not model.unk_token:
            return False
        marks_words = model.continuing_subword_prefix or model.end_of_word_suffix
        return not (marks_words or getattr(model, "ignore_merges", False))

    def encode_framed(self, *texts: str) -> list[tuple[int, int, bool]]:
        """One text or a pair: each token's id and type id, and whether the template put it there."""
        encoding = self._inner.encode(*texts)
        return list(zip(encoding.ids, encoding.type_ids, map(bool, encoding.special_tokens_mask), strict=True))

    def decode(self, ids: list[int], with_special: bool = False) -> str:
        return str(self._inner.decode(ids, skip_special_tokens=not with_special))

    def normalize(self, text: str) -> str:
        normalizer = self._inner.normalizer
        return text if normalizer is None else str(normalizer.normalize_str(text))

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """The `normalizer`, `pre_tokenizer` or `post_processor`, as a flat list of its steps' settings."""

        def flat(step: dict[str, Any]) -> list[dict[str, Any]]:
            if step["type"] != "Sequence":
                return [step]
            inner = step.get("normalizers") or step.get("pretokenizers") or step.get("processors") or []
            return [leaf for each in inner for leaf in flat(each)]

        component = getattr(self._inner, stage)
        # Not `if component`: in 0.20, every Sequence has the length 0.
        return [] if component is None else flat(json.loads(component.__getstate__()))

    def added_tokens(self) -> list[AddedToken]:
        return list(self._added_tokens)

    @cached_property
    def _added_tokens(self) -> list[AddedToken]:
        """Gemma has thousands."""
        tokens = sorted(self._inner.get_added_tokens_decoder().items())
        return [AddedToken(id, *(getattr(token, name) for name in AddedToken._fields[1:])) for id, token in tokens]

    def matches(self, token: AddedToken) -> bool:
        """Whether the token's text, written in the data, becomes that token."""
        return self.match_special_text or not token.special

    def id_of(self, token: str) -> int | None:
        id: int | None = self._inner.token_to_id(token)
        return id

    def token_of(self, id: int) -> str | None:
        token: str | None = self._inner.id_to_token(id)
        return token

    def vocabulary(self) -> dict[str, int]:
        return dict(self._inner.get_vocab())

    def vocab_size(self) -> int:
        """One more than the highest id, which is what an embedding table needs."""
        plain = self._inner.get_vocab_size(with_added_tokens=False)
        return int(max([plain, *(token.id + 1 for token in self.added_tokens())]))

    def definition(self) -> bytes:
        return str(self._inner.to_str()).encode()


def library_version() -> str:
    return str(tokenizers.__version__)
