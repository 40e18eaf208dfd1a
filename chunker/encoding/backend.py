"""The only module that touches the `tokenizers` library, whose API changes between releases."""

import json
from collections.abc import Sequence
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

    def __init__(self, definition: bytes, match_special_text: bool, new_tokens: Sequence[str] = ()) -> None:
        try:
            inner = tokenizers.Tokenizer.from_str(definition.decode("utf-8-sig"))
        except Exception as error:  # the library raises nothing narrower
            raise ConfigError(
                f"tokenizer.name: not a tokenizer.json that tokenizers {tokenizers.__version__} can read ({error}). "
                "Copy it again, or upgrade tokenizers."
            ) from None
        self.saved_padding: dict[str, Any] = inner.padding or {}
        if new_tokens:
            inner = _with_tokens(inner, new_tokens)
        inner.no_truncation()
        inner.no_padding()
        if getattr(inner.model, "dropout", None):
            inner.model.dropout = None
        inner.encode_special_tokens = not match_special_text
        self.match_special_text = match_special_text
        self._inner = inner

    def encode(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        try:
            encoding = self._inner.encode(text, add_special_tokens=False)
        except Exception as error:
            raise ConfigError(f"tokenizer.name: this tokenizer cannot encode the data ({error}). Mend it.") from None
        return encoding.ids, encoding.offsets

    def encode_pair(self, first: str, second: str) -> list[tuple[int, int, bool]]:
        """Each token's id and type id, and whether the template put it there."""
        encoding = self._inner.encode(first, second)
        return list(zip(encoding.ids, encoding.type_ids, map(bool, encoding.special_tokens_mask), strict=True))

    def normalize(self, text: str) -> str:
        return str(self._inner.normalizer.normalize_str(text)) if self._inner.normalizer else text

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """The `normalizer` or the `pre_tokenizer`, as a flat list of its steps' settings."""

        def flat(step: dict[str, Any]) -> list[dict[str, Any]]:
            if step["type"] != "Sequence":
                return [step]
            return [leaf for inner in step.get("normalizers", step.get("pretokenizers", [])) for leaf in flat(inner)]

        component = getattr(self._inner, stage)
        return flat(json.loads(component.__getstate__())) if component else []

    def added_tokens(self) -> list[AddedToken]:
        return [
            AddedToken(
                id, token.content, token.special, token.lstrip, token.rstrip, token.single_word, token.normalized
            )
            for id, token in sorted(self._inner.get_added_tokens_decoder().items())
        ]

    def matches(self, token: AddedToken) -> bool:
        """Whether the token's text, written in the data, becomes that token."""
        return self.match_special_text or not token.special

    def id_of(self, token: str) -> int | None:
        id: int | None = self._inner.token_to_id(token)
        return id

    def token_of(self, id: int) -> str | None:
        token: str | None = self._inner.id_to_token(id)
        return token

    def vocab_size(self) -> int:
        """One more than the highest id, which is what an embedding table needs."""
        plain = self._inner.get_vocab_size(with_added_tokens=False)
        return int(max([plain, *(token.id + 1 for token in self.added_tokens())]))

    def definition(self) -> bytes:
        return str(self._inner.to_str()).encode()


def library_version() -> str:
    return str(tokenizers.__version__)


def _with_tokens(inner: Any, tokens: Sequence[str]) -> Any:
    """The tokens are added as not special, because special ones are split when they are written in the data."""
    was_special = {token.content for token in inner.get_added_tokens_decoder().values() if token.special}
    inner.add_tokens([tokenizers.AddedToken(token, special=False, normalized=False) for token in tokens])
    # The library only forgets that a token was special when it is built anew.
    return inner if was_special.isdisjoint(tokens) else tokenizers.Tokenizer.from_str(inner.to_str())
