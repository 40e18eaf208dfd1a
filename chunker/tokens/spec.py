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
    """One place in every window: a fixed token, or one of the two texts."""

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
        """Return where each window's CLS token is, or 0 if it has none."""
        cls = self.slot("cls") or 0
        question = self.slot("question") or 0
        context = self.slot("context") or 0
        if cls <= min(question, context):
            return np.full(len(length), cls, np.int32)
        if cls > max(question, context):
            return length - (len(self.template) - cls)
        if cls < context:
            return context_start - (context - cls)
        return context_end + (cls - context - 1)


def make_spec(backend: Backend, hints: dict[str, Any], config: Config) -> TokenizerSpec:
    """Make a spec whose template is still empty, since that depends on the target."""
    roles = _roles(backend, hints, config.tokenizer.special_tokens)
    types = config.output.token_type_ids
    if types is None:
        types = _takes_types(backend, hints, roles)
    pad_id = backend.id_of(roles["pad_token"]) or 0
    return TokenizerSpec(
        vocab_size=backend.vocab_size(),
        template=(),
        token_type_ids=types,
        padding=Padding(input_ids=pad_id, token_type_ids=backend.saved_padding.get("pad_type_id", 0)),
        roles=roles,
        chat_template=_chat_template(hints),
    )


def _chat_template(hints: dict[str, Any]) -> str | None:
    template = hints.get("chat_template")
    if isinstance(template, list):  # of templates with names
        template = {each.get("name"): each.get("template") for each in template if isinstance(each, dict)}
    if isinstance(template, dict):
        template = template.get("default")
    return template if isinstance(template, str) else None


def _takes_types(backend: Backend, hints: dict[str, Any], roles: dict[str, str]) -> bool:
    """Tell whether the model takes token type ids."""
    if "token_type_ids" not in hints.get("model_input_names", ["token_type_ids"]):
        return False
    pair = _frame(backend, ["question", "context"], None)
    if not any(slot.type_id for slot in pair):
        return False
    if hints.get("model_type") == "distilbert":
        return False
    if "type_vocab_size" in hints:
        return bool(hints["type_vocab_size"] > 1)
    # Any tokenizer marks a pair's second text, but only a model that was trained on pairs has a separator for them.
    special_ids = [slot.token_id for slot in pair if slot.holds == "special"]
    return "sep_token" in roles and backend.id_of(roles["sep_token"]) in special_ids


def _roles(backend: Backend, hints: dict[str, Any], named: SpecialTokens) -> dict[str, str]:
    specials = {token.content for token in backend.added_tokens()}
    roles = {}
    for role, usual in _USUAL_TOKENS.items():
        stated = hints.get(role)
        stated_id = hints.get(f"{role}_id")
        candidates = [
            getattr(named, role),
            stated.get("content") if isinstance(stated, dict) else stated,
            backend.token_of(stated_id) if isinstance(stated_id, int) and stated_id >= 0 else None,
            backend.saved_padding.get(role),
            *(token for token in usual if token in specials),
        ]
        known = [token for token in candidates if token and backend.id_of(token) is not None]
        if known:
            roles[role] = known[0]
    # Padding is masked, so any token serves a model that has none for it.
    roles.setdefault("pad_token", roles.get("eos_token") or min(specials, default=backend.token_of(0) or ""))
    return roles


def make_slots(backend: Backend, roles: dict[str, str], windows: WindowSettings) -> tuple[Slot, ...]:
    cls_token = roles.get("cls_token")
    if windows.template is None:
        order = ["question", "context"] if windows.question_first else ["context", "question"]
        return tuple(_frame(backend, order, cls_token))
    items = PLACEHOLDER.split(windows.template)  # words, a text's name, words, the other name, and words
    words = items[::2]
    # Where every text starts with a space of the tokenizer's own, the template's would be a second one.
    if backend.encode("a")[0] * 2 == backend.encode("a a")[0]:
        words = [each.removesuffix(" ") for each in words]
    word_ids = [backend.encode_with_specials(each) for each in words]
    frame = _frame(backend, ["context"], cls_token)
    at = [slot.holds for slot in frame].index("context")
    return (*frame[:at], *worded_slots(word_ids, items[1::2], frame[at].type_id), *frame[at + 1 :])


def worded_slots(words: list[list[int]], texts: list[str], type_id: int) -> Iterator[Slot]:
    """Yield the slots of the texts with these names, and of the `words` before, between and after them."""
    for ids, text in zip_longest(words, texts):
        yield from (Slot(holds="word", type_id=type_id, token_id=id) for id in ids)
        if text:
            yield Slot.model_validate({"holds": text, "type_id": type_id})


def single_text_ids(backend: Backend) -> tuple[list[int], list[int]]:
    """Return the special tokens before and after a text that stands alone."""
    frame = _frame(backend, ["context"], None)
    at = [slot.holds for slot in frame].index("context")
    ids = [slot.token_id or 0 for slot in frame]
    return ids[:at], ids[at + 1 :]


def _frame(backend: Backend, texts: list[str], cls_token: str | None) -> list[Slot]:
    """Return the slots of one text or a pair, with the special tokens round them."""
    probe = "a 1."  # post-processors come in many kinds, so they are tried instead of read
    length = len(backend.encode(probe)[0])
    framed = backend.encode_framed(*[probe] * len(texts)) if length else []
    in_texts = [at for at, (_, _, special) in enumerate(framed) if not special]
    if not length or len(in_texts) != len(texts) * length:
        raise ConfigError("tokenizer.name: this tokenizer does not encode a pair as its two texts. Choose another.")
    text_starts = dict(zip(in_texts[::length], texts, strict=True))
    cls_tokens = (cls_token, *_USUAL_TOKENS["cls_token"])
    slots = []
    for at, (id, type_id, special) in enumerate(framed):
        if at in text_starts:
            slots.append(Slot.model_validate({"holds": text_starts[at], "type_id": type_id}))
        elif special:
            is_cls = backend.token_of(id) in cls_tokens and not any(slot.holds == "cls" for slot in slots)
            slots.append(Slot(holds="cls" if is_cls else "special", type_id=type_id, token_id=id))
    return slots
