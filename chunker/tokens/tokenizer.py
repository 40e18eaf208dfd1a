"""A tokenizer made ready for one config: how it encodes, what windows must know of it, and how it is saved."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from chunker.arrays import Array
from chunker.config.schema import NO_ANSWER, Config
from chunker.tokens.backend import Backend
from chunker.tokens.encoder import Encoder, Tokens
from chunker.tokens.pieces import DELETED_CONTROLS, piece_rule
from chunker.tokens.spec import TokenizerSpec

_THOUGHT_MARKER = re.compile(r"(?i)\W+((\w+:)?think(ing)?|channel|message)\W+")  # as <think>, [THINK] and <|channel|>


class Tokenizer(Encoder):
    """An encoder with its spec. It also decodes, and tells where its tokens are unreliable."""

    def __init__(self, backend: Backend, spec: TokenizerSpec, new_tokens: int = 0) -> None:
        super().__init__(backend, piece_rule(backend))
        self.spec = spec
        self.new_tokens = new_tokens
        unknown = backend.id_of(spec.roles.get("unk_token", ""))
        self.unknown_id = -1 if unknown is None else unknown
        added = backend.added_tokens()
        self._matched_contents = {token.content for token in added if backend.matches(token)}
        self._not_in_replies = {
            token.id for token in added if token.special and not _THOUGHT_MARKER.fullmatch(token.content)
        }
        # For each id, whether it is a special token that no text should give.
        self._is_reserved = np.zeros(spec.vocab_size, bool)
        self._is_reserved[[token.id for token in added if not backend.matches(token) and token.id != unknown]] = True

    def needed_embeddings(self) -> int:
        """Return one more than the highest id that a batch can hold."""
        of_template = (slot.token_id or 0 for slot in self.spec.template)
        of_texts = int(np.flatnonzero(~self._is_reserved).max(initial=0))
        return 1 + max(of_texts, self.spec.padding.input_ids, *of_template, *self.spec.no_answer_ids)

    def target_text(self, ids: list[int]) -> str:
        """Decode a label without its special tokens, but with any unknown token, which a model would learn too."""
        return self.backend.decode([id for id in ids if not self._is_reserved[id]], with_special=True)

    def reply_text(self, ids: Sequence[int]) -> str:
        """Decode a reply without special tokens, except those that mark a model's thoughts."""
        kept = [id for id in ids if id >= 0 and id not in self._not_in_replies]
        return self.backend.decode(kept, with_special=True).strip()

    def count_unknown(self, ids: Array, bounds: Array) -> Array:
        """Count the unknown tokens of each text."""
        return np.diff(np.searchsorted(np.flatnonzero(ids == self.unknown_id), bounds))

    def yields_specials(self, tokens: Tokens) -> Array:
        """Tell for each text whether the vocabulary made a special token of it, although none is matched."""
        found = np.zeros(len(tokens.bounds) - 1, bool)
        at = np.flatnonzero(self._is_reserved.take(tokens.ids, mode="clip"))
        found[np.searchsorted(tokens.bounds, at, "right") - 1] = True
        return found

    def shifts_offsets(self, text: str) -> bool:
        """Tell whether a deleted character starts the text or follows an added token, which shifts the offsets."""
        if not self.rule.deletes_controls:
            return False
        if text[:1] in DELETED_CONTROLS:
            return True
        return any(rest[:1] in DELETED_CONTROLS for token in self._matched_contents for rest in text.split(token)[1:])

    def files(self, length_limit: int | None) -> dict[str, bytes]:
        """Return the files of a folder that `AutoTokenizer` opens."""
        is_chat = bool(self.spec.end_ids)
        splits = not (self.backend.match_special_text or is_chat)  # `apply_chat_template` needs its markers whole
        type_ids = ["token_type_ids"] if self.spec.token_type_ids else []
        config: dict[str, object] = {
            "tokenizer_class": "PreTrainedTokenizerFast",  # a model's own class would rebuild it from its defaults
            "model_input_names": ["input_ids", *type_ids, "attention_mask"],
            "split_special_tokens": splits,
            "add_prefix_space": self.backend.adds_prefix_space(),
        }
        for role, token in self.spec.roles.items():
            # transformers makes a token with a role special, and would then split one that is matched here.
            would_be_split = splits and token in self._matched_contents
            if role == "pad_token" or not would_be_split:
                config[role] = token
        if is_chat:
            config["chat_template"] = self.spec.chat_template
        if length_limit:
            config["model_max_length"] = length_limit
        return {
            "tokenizer.json": self.backend.definition(),
            "tokenizer_config.json": json.dumps(config, indent=2).encode() + b"\n",
        }


def tokenizer_warnings(limit: int | None, spec: TokenizerSpec, config: Config) -> Iterator[str]:
    """Yield the ways in which the config and tokenizer clash. `limit` is the most tokens that its model takes."""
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
    if config.is_chat:
        words = f"{config.windows.template} {config.windows.system}"
        if config.windows.template and not config.labels.no_answer_text and NO_ANSWER not in words:
            yield (
                "windows.template does not tell the model to write NO ANSWER where there is none. Add that, or set "
                "labels.no_answer_text to the words that it asks for"
            )
        return
    only_for_chat = {
        "windows.system": config.windows.system,
        "tokenizer.chat_variables": config.tokenizer.chat_variables,
        "tokenizer.chat_template": config.tokenizer.chat_template,
    }
    for key, value in only_for_chat.items():
        if value:
            yield f"{key} does nothing unless labels.target is chat"
