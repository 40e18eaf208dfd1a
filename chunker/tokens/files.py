"""A tokenizer's files, from a folder or the Hub. Finding them is quick; building the tokenizer may take seconds."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.config.schema import TokenizerSettings
from chunker.errors import ConfigError
from chunker.text import quote
from chunker.tokens.backend import AddedToken, Backend
from chunker.tokens.hub import HubModel, find_in_folder

_HINT_FILES = ("config.json", "special_tokens_map.json", "tokenizer_config.json")
_VOCABULARIES = (
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "spm.model",
    "tokenizer.model",
)


@dataclass(frozen=True)
class TokenizerFiles:
    name: str
    definition: bytes  # tokenizer.json
    hints: dict[str, Any]  # the model's and the tokenizer's configs, merged
    folder: Path | None  # None if `transformers` has converted it, and so has followed every setting

    def backend(self, match_special_text: bool) -> Backend:
        """One that gives the ids of `AutoTokenizer`."""
        backend = Backend(self.definition, match_special_text)
        if not self.folder:
            return backend
        if setting := unfollowed_setting(backend, self.hints):
            definition, _ = _convert(self.folder, f"{self.name} has another {setting} than its tokenizer.json")
            return Backend(definition, match_special_text)
        try:
            apply_overlay(backend, self.hints)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ConfigError(
                f"tokenizer.name: the added tokens of {self.name} are damaged ({error!r}). Mend them."
            ) from None
        return backend

    @cached_property
    def fingerprint(self) -> str:
        return digests.of_values(digests.of_bytes(self.definition), self.hints)

    @property
    def hub_id(self) -> str | None:
        return None if Path(self.name).is_absolute() else self.name

    @property
    def length_limit(self) -> int | None:
        for key in ("model_max_length", "max_encoder_position_embeddings", "max_position_embeddings", "n_positions"):
            # "No limit" is written as -1 or as a huge number.
            if isinstance(limit := self.hints.get(key), int) and 0 < limit < 10**9:
                return limit
        return None


def find_tokenizer(settings: TokenizerSettings) -> TokenizerFiles:
    path = Path(settings.name)
    find: Callable[[str], Path | None]
    if path.is_absolute():
        find = partial(find_in_folder, path if path.is_dir() else path.parent)
    else:
        find = HubModel(settings.name, settings.revision).find

    file = path if path.is_absolute() and path.is_file() else find("tokenizer.json")
    hints: dict[str, Any] = {}
    for hint_file in filter(None, map(find, _HINT_FILES)):
        hints |= _read_hints(hint_file)
    if template := Path(settings.chat_template) if settings.chat_template else find("chat_template.jinja"):
        hints["chat_template"] = _read_template(template)
    if "added_tokens_decoder" not in hints and (added := find(ADDED_TOKENS)):
        hints[ADDED_TOKENS] = _read_hints(added)
    if file:
        return TokenizerFiles(settings.name, file.read_bytes(), hints, file.parent)
    if not (vocabularies := list(filter(None, map(find, _VOCABULARIES)))):
        raise ConfigError(
            f"tokenizer.name: found no tokenizer.json or vocabulary in {settings.name}. "
            "Give a Hub id such as google-bert/bert-base-uncased, a model folder or a tokenizer.json."
        )
    definition, roles = _convert(vocabularies[0].parent, f"{settings.name} has no tokenizer.json")
    return TokenizerFiles(settings.name, definition, hints | roles, None)


def _read_hints(file: Path) -> dict[str, Any]:
    try:
        return {key: value for key, value in json.loads(file.read_bytes()).items() if value is not None}
    except (ValueError, AttributeError) as error:
        raise ConfigError(f"tokenizer.name: {file} is damaged ({error}). Copy or download it again.") from None


def _read_template(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(
            f"tokenizer.chat_template: cannot read {quote(str(file), 200)}: {cause}. Give a Jinja file."
        ) from None


def _convert(folder: Path, reason: str) -> tuple[bytes, dict[str, Any]]:
    """From files that are all there by now, so that `transformers` has no cause to wait for the Hub."""
    try:
        from transformers import AutoTokenizer

        converted = AutoTokenizer.from_pretrained(folder, local_files_only=True, trust_remote_code=False)
        return converted.backend_tokenizer.to_str().encode(), dict(converted.special_tokens_map)
    except ImportError:
        raise ConfigError(
            f"tokenizer.name: {reason}, so it must be converted. "
            "Install the extra for that, qa-chunker[convert]: in chunker's folder, run pip install '.[convert]'"
        ) from None
    except Exception as error:
        raise ConfigError(f"tokenizer.name: {reason}, and transformers could not convert it: {error}") from None


# What `AutoTokenizer` lays over tokenizer.json from the files beside it. The model was trained on the result.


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
