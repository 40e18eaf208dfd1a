"""The only module that touches the `tokenizers` library, whose API changes between releases."""

import json
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import tokenizers

from chunker.errors import ConfigError


class AddedToken(NamedTuple):
    """A token that is matched whole, before the rest of a text is split. The fields are the library's."""

    content: str
    special: bool = False
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False
    id: int = -1  # until it is added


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
        """Change settings of a stage, such as the `normalizer`, if it is of this kind."""
        component = getattr(self._inner, stage)
        state = {} if component is None else json.loads(component.__getstate__())
        if state.get("type") == kind and state | settings != state:
            component.__setstate__(json.dumps(state | settings).encode())
            setattr(self._inner, stage, component)
            self._rebuild()  # since added tokens are matched in their normalized form

    def add(self, token: AddedToken) -> None:
        """Add a token. One that is known keeps its id."""
        options = token._asdict()
        del options["id"]
        add = self._inner.add_special_tokens if token.special else self._inner.add_tokens
        add([tokenizers.AddedToken(**options)])
        self._clear_caches()

    def add_matched(self, contents: Sequence[str]) -> None:
        """Add tokens that the data can hold. They are not special, since a special token's text is split."""
        was_special = {token.content for token in self.added_tokens() if token.special}
        for content in contents:
            self.add(AddedToken(content))
        if not was_special.isdisjoint(contents):  # the library only forgets that when it is built anew
            self._rebuild()

    def make_special(self, contents: Sequence[str]) -> None:
        """Make these added tokens special, so that their text is split where the data has it."""
        for token in self.added_tokens():
            if token.content in contents and not token.special:
                self.add(token._replace(special=True))

    def _rebuild(self) -> None:
        self._inner = tokenizers.Tokenizer.from_str(self._inner.to_str())
        self._inner.encode_special_tokens = not self.match_special_text
        self._clear_caches()

    def _clear_caches(self) -> None:
        for name in ("_trimmed_tokens", "_added_tokens"):
            vars(self).pop(name, None)

    def encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        try:
            encoding = self._inner.encode(text, add_special_tokens=False)
        except Exception as error:
            raise ConfigError(f"tokenizer.name: this tokenizer cannot encode the data ({error}). Mend it.") from None
        ids = encoding.ids
        offsets = encoding.offsets
        if trimmed := self._trimmed_tokens:
            for at in [at for at, id in enumerate(ids) if id in trimmed]:
                start, end = offsets[at]
                if start and not text[start - 1].isspace():  # the space was made up, so a real character was trimmed
                    offsets[at] = (start - 1, end - 1 if trimmed[ids[at]] == "Ġ" else end)
        return ids, offsets

    @cached_property
    def _trimmed_tokens(self) -> dict[int, str]:
        """Find the tokens that start with a space, if the tokenizer both makes up spaces and trims them off offsets.

        It makes one up before a text, after an added token, and before each word that an earlier step has split off.
        """
        if not (self.adds_prefix_space() and any(step.get("trim_offsets") for step in self.steps("post_processor"))):
            return {}
        return {id: token for token, id in self.vocabulary().items() if token.startswith("Ġ")}

    def encode_with_specials(self, text: str) -> list[int]:
        """Encode the user's own words, in which a special token's text means that token. This is not thread-safe."""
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
        """Tell whether the model is plain BPE, whose tokens come from merging neighbours and from nothing else."""
        model = self._inner.model
        if self.model_type() != "BPE" or not model.unk_token:
            return False
        marks_words = model.continuing_subword_prefix or model.end_of_word_suffix
        return not (marks_words or getattr(model, "ignore_merges", False))

    def encode_framed(self, *texts: str) -> list[tuple[int, int, bool]]:
        """Encode one text or a pair. Return each token's id and type id, and whether the post-processor added it."""
        encoding = self._inner.encode(*texts)
        return list(zip(encoding.ids, encoding.type_ids, map(bool, encoding.special_tokens_mask), strict=True))

    def decode(self, ids: list[int], with_special: bool = False) -> str:
        return str(self._inner.decode(ids, skip_special_tokens=not with_special))

    def normalize(self, text: str) -> str:
        normalizer = self._inner.normalizer
        return text if normalizer is None else str(normalizer.normalize_str(text))

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """Return the `normalizer`, `pre_tokenizer` or `post_processor` as a flat list of its steps' settings."""
        component = getattr(self._inner, stage)
        # Not `if component`: in 0.20, every Sequence has the length 0.
        return [] if component is None else _flattened(json.loads(component.__getstate__()))

    def added_tokens(self) -> list[AddedToken]:
        return self._added_tokens

    @cached_property  # Gemma has thousands
    def _added_tokens(self) -> list[AddedToken]:
        return [
            AddedToken(each.content, each.special, each.lstrip, each.rstrip, each.single_word, each.normalized, id)
            for id, each in sorted(self._inner.get_added_tokens_decoder().items())
        ]

    def matches(self, token: AddedToken) -> bool:
        """Tell whether the token's text, written in the data, becomes that token."""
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
        """Return one more than the highest id, which is what an embedding table needs."""
        plain = self._inner.get_vocab_size(with_added_tokens=False)
        return int(max([plain, *(token.id + 1 for token in self.added_tokens())]))

    def definition(self) -> bytes:
        return str(self._inner.to_str()).encode()


def library_version() -> str:
    return str(tokenizers.__version__)


def _flattened(step: dict[str, Any]) -> list[dict[str, Any]]:
    if step["type"] != "Sequence":
        return [step]
    inner = step.get("normalizers") or step.get("pretokenizers") or step.get("processors") or []
    return [leaf for each in inner for leaf in _flattened(each)]
