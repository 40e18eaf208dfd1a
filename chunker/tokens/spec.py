"""What windows and padding need to know about a tokenizer, worked out once and stored with the output."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from chunker.arrays import Array
from chunker.config.schema import PLACEHOLDER, Config, SpecialTokens, WindowSettings
from chunker.errors import ConfigError
from chunker.tokens.backend import Backend

_USUAL_TOKENS = {
    "pad_token": ("[PAD]", "<pad>"),
    "cls_token": ("[CLS]", "<cls>", "<s>"),
    "sep_token": ("[SEP]", "<sep>", "</s>"),
    "bos_token": (),
    "eos_token": (),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}


class Slot(BaseModel, frozen=True):
    """One part of every window."""

    holds: Literal["special", "cls", "word", "question", "context"]
    type_id: int
    token_id: int | None = None


class Padding(BaseModel, frozen=True):
    input_ids: int
    attention_mask: int = 0
    token_type_ids: int = 0
    global_attention_mask: int = -1  # 0 would mean local attention


class TokenizerSpec(BaseModel, frozen=True):
    """The tokens round a window's two texts, and those that pad it."""

    vocab_size: int
    template: tuple[Slot, ...]  # what stands where in a window
    token_type_ids: bool
    padding: Padding
    roles: dict[str, str]  # pad_token and the like
    no_answer_ids: tuple[int, ...] = ()  # the text target of a window without the answer
    chat_template: str | None = None
    # Only of chat windows:
    message: tuple[str, ...] = ()  # the user's: words, "question" or "context", words, the other, and words
    end_ids: tuple[int, ...] = ()  # what ends the assistant's turn
    answer_prefix: str = ""  # tokenized in front of an answer, so that it starts as it does in a whole conversation
    answer_prefix_tokens: int = 0  # how many of the first tokens of that are no part of the answer

    def slot(self, holds: str) -> int | None:
        return next((at for at, slot in enumerate(self.template) if slot.holds == holds), None)

    @property
    def fixed_tokens(self) -> int:
        return len(self.template) - 2

    def cls_positions(self, context_start: Array, context_end: Array, length: Array) -> Array:
        """Where each window's CLS token is, or 0 if it has none."""
        cls, question, context = self.slot("cls"), self.slot("question") or 0, self.slot("context") or 0
        if cls is None or cls < min(question, context):
            return np.full(len(length), cls or 0, np.int32)
        if cls > max(question, context):
            return length - (len(self.template) - cls)
        return context_start - (context - cls) if cls < context else context_end + (cls - context - 1)


def make_spec(backend: Backend, hints: dict[str, Any], config: Config) -> TokenizerSpec:
    """Without its slots, which are for the target to fill."""
    roles = _roles(backend, hints, config.tokenizer.special_tokens)
    types = config.output.token_type_ids
    if types is None:
        types = _takes_types(backend, hints, roles)
    size, pad_id = backend.vocab_size(), backend.id_of(roles["pad_token"]) or 0
    padding = Padding(input_ids=pad_id, token_type_ids=backend.saved_padding.get("pad_type_id", 0))
    return TokenizerSpec(
        vocab_size=size,
        template=(),
        token_type_ids=types,
        padding=padding,
        roles=roles,
        chat_template=_chat_template(hints),
    )


def _chat_template(hints: dict[str, Any]) -> str | None:
    template = hints.get("chat_template")
    if isinstance(template, list):  # of templates with names
        template = {each.get("name"): each.get("template") for each in template if isinstance(each, dict)}
    template = template.get("default") if isinstance(template, dict) else template
    return template if isinstance(template, str) else None


def _takes_types(backend: Backend, hints: dict[str, Any], roles: dict[str, str]) -> bool:
    """Any tokenizer marks a pair's second text, but only a model that was trained on pairs has a separator for them."""
    if "token_type_ids" not in hints.get("model_input_names", ["token_type_ids"]):
        return False
    pair = _frame(backend, ["question", "context"], None)
    if not any(slot.type_id for slot in pair):
        return False
    framing = [slot.token_id for slot in pair if slot.holds == "special"]
    is_for_pairs = "sep_token" in roles and backend.id_of(roles["sep_token"]) in framing
    return bool(hints.get("type_vocab_size", 2 * is_for_pairs) > 1) and hints.get("model_type") != "distilbert"


def _roles(backend: Backend, hints: dict[str, Any], named: SpecialTokens) -> dict[str, str]:
    specials = {token.content for token in backend.added_tokens()}
    roles = {}
    for role, usual in _USUAL_TOKENS.items():
        stated, stated_id = hints.get(role), hints.get(f"{role}_id")
        candidates = [
            getattr(named, role),
            stated.get("content") if isinstance(stated, dict) else stated,
            backend.token_of(stated_id) if isinstance(stated_id, int) and stated_id >= 0 else None,
            backend.saved_padding.get(role),
            *(token for token in usual if token in specials),
        ]
        if token := next((each for each in candidates if each and backend.id_of(each) is not None), None):
            roles[role] = token
    # Padding is masked, so any token serves a model that has none for it.
    roles.setdefault("pad_token", roles.get("eos_token") or min(specials, default=backend.token_of(0) or ""))
    return roles


def make_slots(backend: Backend, roles: dict[str, str], windows: WindowSettings) -> tuple[Slot, ...]:
    cls_token = roles.get("cls_token")
    if windows.template is None:
        order = ["question", "context"] if windows.question_first else ["context", "question"]
        return tuple(_frame(backend, order, cls_token))
    # Where every text starts with a space of the tokenizer's own, the template's would be a second one.
    adds_space = backend.encode("a")[0] * 2 == backend.encode("a a")[0]
    slots = _frame(backend, ["context"], cls_token)
    at = next(at for at, slot in enumerate(slots) if slot.holds == "context")
    parts = PLACEHOLDER.split(windows.template)
    words = [backend.encode_with_specials(part.removesuffix(" ") if adds_space else part) for part in parts[::2]]
    return (*slots[:at], *worded_slots(words, parts[1::2], slots[at].type_id), *slots[at + 1 :])


def worded_slots(words: list[list[int]], texts: list[str], type_id: int) -> Iterator[Slot]:
    """`words` has the ids before, between and after the texts with these names."""
    for ids, text in zip_longest(words, texts):
        yield from (Slot(holds="word", type_id=type_id, token_id=id) for id in ids)
        if text:
            yield Slot.model_validate({"holds": text, "type_id": type_id})


def single_text_ids(backend: Backend) -> tuple[list[int], list[int]]:
    """The special tokens before and after a text that stands alone."""
    ids = [slot.token_id for slot in _frame(backend, ["context"], None)]
    return [id or 0 for id in ids[: ids.index(None)]], [id or 0 for id in ids[ids.index(None) + 1 :]]


def _frame(backend: Backend, texts: list[str], cls_token: str | None) -> list[Slot]:
    """One text or a pair, with the special tokens. They are read off a probe, as post-processors come in many kinds."""
    probe = "a 1."
    length = len(backend.encode(probe)[0])
    framed = backend.encode_framed(*[probe] * len(texts)) if length else []
    own = [at for at, (_, _, special) in enumerate(framed) if not special]
    if not length or len(own) != len(texts) * length:
        raise ConfigError("tokenizer.name: this tokenizer does not encode a pair as its two texts. Choose another.")
    starts = dict(zip(own[::length], texts, strict=True))
    named_cls = (cls_token, *_USUAL_TOKENS["cls_token"])
    slots = []
    for at, (id, type_id, special) in enumerate(framed):
        if at in starts:
            slots.append(Slot.model_validate({"holds": starts[at], "type_id": type_id}))
        elif special:
            is_cls = backend.token_of(id) in named_cls and not any(slot.holds == "cls" for slot in slots)
            slots.append(Slot(holds="cls" if is_cls else "special", type_id=type_id, token_id=id))
    return slots
