"""What windows and padding need to know about a tokenizer, worked out once and stored with the output."""

from typing import Any, Literal

from pydantic import BaseModel

from chunker.config.schema import Config, SpecialTokens
from chunker.encoding.backend import Backend
from chunker.errors import ConfigError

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

    holds: Literal["special", "cls", "question", "context"]
    type_id: int
    token_id: int | None = None


class Padding(BaseModel, frozen=True):
    input_ids: int
    attention_mask: int = 0
    token_type_ids: int = 0
    global_attention_mask: int = -1  # 0 would mean local attention


class TokenizerSpec(BaseModel, frozen=True):
    vocab_size: int
    template: tuple[Slot, ...]
    token_type_ids: bool
    padding: Padding
    roles: dict[str, str]  # pad_token and the like

    def slot(self, holds: str) -> int | None:
        return next((at for at, slot in enumerate(self.template) if slot.holds == holds), None)

    @property
    def specials(self) -> int:
        return len(self.template) - 2

    @property
    def separates(self) -> bool:
        first, second = (at for at, slot in enumerate(self.template) if slot.token_id is None)
        return second > first + 1


def make_spec(backend: Backend, hints: dict[str, Any], config: Config) -> TokenizerSpec:
    roles = _roles(backend, hints, config.tokenizer.special_tokens)
    template = _template(backend, roles.get("cls_token"), config.windows.question_first)
    types = config.output.token_type_ids
    if types is None:
        model_has_types = hints.get("type_vocab_size", 2) > 1 and hints.get("model_type") != "distilbert"
        types = model_has_types and any(slot.type_id for slot in template)
    padding = Padding(
        input_ids=backend.id_of(roles["pad_token"]) or 0, token_type_ids=backend.saved_padding.get("pad_type_id", 0)
    )
    return TokenizerSpec(
        vocab_size=backend.vocab_size(), template=template, token_type_ids=types, padding=padding, roles=roles
    )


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


def _template(backend: Backend, cls_token: str | None, question_first: bool) -> tuple[Slot, ...]:
    """Read off an encoded pair, since post-processors come in many kinds."""
    probe = "a 1."
    length = len(backend.encode(probe)[0])
    pair = backend.encode_pair(probe, probe) if length else []
    own = [at for at, (_, _, special) in enumerate(pair) if not special]
    if not length or len(own) != 2 * length:
        raise ConfigError("tokenizer.name: this tokenizer does not encode a pair as its two texts. Choose another.")
    starts = dict(zip((own[0], own[length]), ("question", "context")[:: 1 if question_first else -1], strict=True))
    named_cls = (cls_token, *_USUAL_TOKENS["cls_token"])
    slots = []
    for at, (id, type_id, special) in enumerate(pair):
        if at in starts:
            slots.append(Slot.model_validate({"holds": starts[at], "type_id": type_id}))
        elif special:
            is_cls = backend.token_of(id) in named_cls and not any(slot.holds == "cls" for slot in slots)
            slots.append(Slot(holds="cls" if is_cls else "special", type_id=type_id, token_id=id))
    return tuple(slots)
