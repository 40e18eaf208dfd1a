"""What `AutoTokenizer` lays over tokenizer.json from the files beside it. The model was trained on the result."""

from collections.abc import Iterator
from typing import Any

from chunker.tokens.backend import AddedToken, Backend

ADDED_TOKENS = "added_tokens.json"
_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
_TAKE_THE_FILE_AS_IT_IS = ("", "pretrained", "tokenizersbackend")
_REBUILD_SENTENCEPIECE = ("albert", "debertav2", "xlnet", "rembert")


def _family(hints: dict[str, Any]) -> str:
    name = str(hints.get("tokenizer_class") or hints.get("model_type") or "").lower()
    return name.removesuffix("fast").removesuffix("tokenizer").replace("-", "")


def apply_overlay(backend: Backend, hints: dict[str, Any]) -> None:
    if _family(hints) not in _TAKE_THE_FILE_AS_IT_IS:
        if backend.model_type() == "WordPiece":
            backend.change(
                "normalizer",
                "BertNormalizer",
                lowercase=bool(hints.get("do_lower_case", True)),
                strip_accents=hints.get("strip_accents"),
                handle_chinese_chars=bool(hints.get("tokenize_chinese_chars", True)),
            )
        stated = {name: bool(hints[name]) for name in ("add_prefix_space", "trim_offsets") if name in hints}
        backend.change("pre_tokenizer", "ByteLevel", add_prefix_space=stated.get("add_prefix_space", False))
        backend.change("post_processor", "RobertaProcessing", **stated)
    known = {token.content: token for token in backend.added_tokens()}
    for token, replaces in _stated_tokens(hints):
        if token.content not in known or (replaces and token[1:] != known[token.content][1:]):
            known[token.content] = token
            backend.add(token)


def _stated_tokens(hints: dict[str, Any]) -> Iterator[tuple[AddedToken, bool]]:
    """In the order in which they get their ids, each with whether its options replace those of tokenizer.json."""
    extra = hints.get("extra_special_tokens") or []
    named = [*map(hints.get, _ROLES), *hints.get("additional_special_tokens", ())]
    named += extra.values() if isinstance(extra, dict) else extra
    specials = [_token(each, special=True) for each in named if each]
    is_special = {token.content for token in specials}.__contains__
    if "added_tokens_decoder" in hints:
        for _, entry in sorted(hints["added_tokens_decoder"].items(), key=lambda item: int(item[0])):
            yield _token(entry, bool(entry.get("special")) or is_special(entry["content"])), True
    else:
        for content in sorted(hints.get(ADDED_TOKENS, {}), key=lambda content: hints[ADDED_TOKENS][content]):
            yield _token(content, is_special(content)), False
    yield from ((token, False) for token in specials)


def _token(entry: str | dict[str, Any], special: bool) -> AddedToken:
    options = {"content": entry} if isinstance(entry, str) else entry
    flags = (bool(options.get(name)) for name in ("lstrip", "rstrip", "single_word"))
    return AddedToken._make((-1, options["content"], special, *flags, options.get("normalized", not special)))


def unfollowed_setting(backend: Backend, hints: dict[str, Any]) -> str | None:
    """One that tokenizer.json contradicts, and for which `transformers` builds the tokenizer anew."""
    family, splitters = _family(hints), backend.steps("pre_tokenizer")
    if family in _TAKE_THE_FILE_AS_IT_IS:
        return None
    if not any("▁" in str(backend.token_of(id)) for id in backend.encode("a a")[0]):
        return None
    actual = {"add_prefix_space": str(backend.token_of(backend.encode("a")[0][0])).startswith("▁")}
    if family in _REBUILD_SENTENCEPIECE:
        actual["do_lower_case"] = "A" not in backend.normalize("A")
        actual["keep_accents"] = not backend.normalize("é").isascii()
        actual["split_by_punct"] = any(step["type"] == "Punctuation" for step in splitters)
    return next((name for name, value in actual.items() if bool(hints.get(name, value)) != value), None)
