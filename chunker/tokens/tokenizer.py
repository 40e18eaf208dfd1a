"""A tokenizer made ready for one config: how it encodes, what windows must know of it, and how it is saved."""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from chunker.arrays import Array
from chunker.config.schema import NO_ANSWER, Config
from chunker.tokens.backend import Backend
from chunker.tokens.encoder import Encoder, Tokens
from chunker.tokens.pieces import DELETED_CONTROLS, piece_rule
from chunker.tokens.spec import TokenizerSpec


class Tokenizer(Encoder):
    """Turns texts into tokens, quickly, and knows what is odd about the result."""

    def __init__(self, backend: Backend, spec: TokenizerSpec, new_tokens: int = 0) -> None:
        super().__init__(backend, piece_rule(backend))
        self.spec, self.new_tokens = spec, new_tokens
        added = backend.added_tokens()
        matched = [token for token in added if backend.matches(token)]
        unmatched = {token.id for token in added} - {token.id for token in matched}
        unknown = backend.id_of(spec.roles.get("unk_token", ""))
        self.unknown_id = -1 if unknown is None else unknown
        self._is_stray = np.zeros(spec.vocab_size, bool)
        self._is_stray[list(unmatched - {unknown})] = True
        self._matched_contents = {token.content for token in matched}
        self._unspoken = {token.id for token in added if token.special and token.content not in ("<think>", "</think>")}

    def needed_embeddings(self) -> int:
        """One more than the highest id that a batch can hold."""
        framing = (slot.token_id or 0 for slot in self.spec.template)
        plain = int(np.flatnonzero(~self._is_stray).max(initial=0))
        return 1 + max(plain, self.spec.padding.input_ids, *framing, *self.spec.no_answer_ids)

    def target_text(self, ids: list[int]) -> str:
        """Without the special tokens round it, but with any unknown token, which a model would learn too."""
        return self.backend.decode([id for id in ids if not self._is_stray[id]], with_special=True)

    def reply_text(self, ids: Sequence[int]) -> str:
        """Without special tokens, but for those that mark a model's thoughts."""
        kept = [id for id in ids if id >= 0 and id not in self._unspoken]
        return self.backend.decode(kept, with_special=True).strip()

    def count_unknown(self, ids: Array, bounds: Array) -> Array:
        """Per text, how many of its tokens are the unknown token."""
        return np.diff(np.searchsorted(np.flatnonzero(ids == self.unknown_id), bounds))

    def yields_specials(self, tokens: Tokens) -> Array:
        """Per text, whether the vocabulary made a special token of it although special text is not matched."""
        found = np.zeros(len(tokens.bounds) - 1, bool)
        at = np.flatnonzero(self._is_stray.take(tokens.ids, mode="clip"))
        found[np.searchsorted(tokens.bounds, at, "right") - 1] = True
        return found

    def drifts(self, text: str) -> bool:
        """Whether the library's offsets are a little off: a deleted character starts the text or follows a match."""
        if not self.rule.deletes_controls:
            return False
        after_tokens = [rest for token in self._matched_contents for rest in text.split(token)[1:]]
        return any(each.startswith(DELETED_CONTROLS) for each in (text, *after_tokens))

    def files(self, length_limit: int | None) -> dict[str, bytes]:
        """A folder that `AutoTokenizer` opens. A model's own class would rebuild the tokenizer from its defaults."""
        is_chat = bool(self.spec.end_ids)
        splits = not (self.backend.match_special_text or is_chat)  # `apply_chat_template` needs its markers whole
        # transformers makes a token with a role special, and would then split one that is matched here.
        at_risk = self._matched_contents if splits else set()
        roles = {role: token for role, token in self.spec.roles.items() if role == "pad_token" or token not in at_risk}
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", *["token_type_ids"] * self.spec.token_type_ids, "attention_mask"],
            "split_special_tokens": splits,
            "add_prefix_space": self.backend.adds_prefix_space(),
            **roles,
            **({"chat_template": self.spec.chat_template} if is_chat else {}),
            **({"model_max_length": length_limit} if length_limit else {}),
        }
        return {
            "tokenizer.json": self.backend.definition(),
            "tokenizer_config.json": json.dumps(config, indent=2).encode() + b"\n",
        }


def tokenizer_warnings(limit: int | None, spec: TokenizerSpec, config: Config) -> Iterator[str]:
    """`limit` is the most tokens that the model says it takes."""
    max_length = config.windows.max_length
    if limit and max_length > limit:
        yield f"windows.max_length is {max_length}, but the model states a limit of {limit} tokens"
    is_decoder_only = spec.template[-1].holds not in ("special", "cls")  # others end each input with a special token
    first_text, second_text = (at for at, slot in enumerate(spec.template) if slot.token_id is None)
    if config.labels.target == "text" and is_decoder_only:
        yield (
            "labels.target: text is for encoder-decoder models such as T5, but this tokenizer seems to be that of a "
            "decoder-only model. For those, set labels.target: chat"
        )
    elif second_text == first_text + 1:
        yield (
            "this tokenizer puts nothing between question and context. To mark the boundary, set "
            'windows.template, such as "question: {question} context: {context}"'
        )
    words = f"{config.windows.template} {config.windows.system}"
    if config.is_chat and config.windows.template and not config.labels.no_answer_text and NO_ANSWER not in words:
        yield (
            "windows.template does not tell the model to write NO ANSWER where there is none. Add that, or set "
            "labels.no_answer_text to the words that it asks for"
        )
    of_chat = {"windows.system": config.windows.system, "tokenizer.chat_variables": config.tokenizer.chat_variables}
    for key, value in (of_chat | {"tokenizer.chat_template": config.tokenizer.chat_template}).items():
        if value and not config.is_chat:
            yield f"{key} does nothing unless labels.target is chat"
