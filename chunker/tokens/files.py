"""A tokenizer's files, from a folder or the Hub. Finding them is quick; building the tokenizer may take seconds.

`AutoTokenizer` lays settings from the files beside tokenizer.json over it. A model was trained on the result, so the
same is done here.
"""

import json
from collections.abc import Callable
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
_NEEDED_FILES = ("config.json", "tokenizer_config.json")  # without these a tokenizer would load, but as another one
_ADDED_TOKENS = "added_tokens.json"
_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt")
_SENTENCEPIECE_MODELS = ("spiece.model", "sentencepiece.bpe.model", "spm.model", "tokenizer.model")
_ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
# Families of tokenizers, by what `transformers` does with their tokenizer.json:
_TAKEN_AS_IT_IS = ("", "pretrained", "tokenizersbackend")
_REBUILT = ("albert", "debertav2", "xlnet", "rembert")


@dataclass(frozen=True)
class TokenizerFiles:
    name: str
    definition: bytes  # tokenizer.json
    hints: dict[str, Any]  # the model's and the tokenizer's configs, merged
    folder: Path | None  # None if `transformers` has converted it, and so has followed every setting

    def backend(self, match_special_text: bool) -> Backend:
        """Build a backend that gives the ids of `AutoTokenizer`."""
        backend = Backend(self.definition, match_special_text)
        if not self.folder:
            return backend
        if setting := _setting_to_convert_for(backend, self.hints):
            definition, _ = _convert(self.folder, f"{self.name} has another {setting} than its tokenizer.json")
            return Backend(definition, match_special_text)
        try:
            _apply_settings(backend, self.hints)
            _add_stated_tokens(backend, self.hints)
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
            limit = self.hints.get(key)
            if isinstance(limit, int) and 0 < limit < 10**9:  # "no limit" is written as -1 or as a huge number
                return limit
        return None


def find_tokenizer(settings: TokenizerSettings) -> TokenizerFiles:
    path = Path(settings.name)
    find: Callable[[str], Path | None]
    if path.is_absolute():
        find = partial(find_in_folder, path if path.is_dir() else path.parent)
    else:
        find = HubModel(settings.name, settings.revision, "tokenizer.name", _NEEDED_FILES).find

    file = path if path.is_absolute() and path.is_file() else find("tokenizer.json")
    hints: dict[str, Any] = {}
    for hint_file in filter(None, map(find, _HINT_FILES)):
        hints |= _read_hints(hint_file)
    template = Path(settings.chat_template) if settings.chat_template else find("chat_template.jinja")
    if template:
        hints["chat_template"] = _read_template(template)
    added = None if "added_tokens_decoder" in hints else find(_ADDED_TOKENS)
    if added:
        hints[_ADDED_TOKENS] = _read_hints(added)
    if file:
        return TokenizerFiles(settings.name, file.read_bytes(), hints, file.parent)

    vocabularies = list(filter(None, map(find, _VOCABULARIES + _SENTENCEPIECE_MODELS)))  # this downloads each
    if not vocabularies:
        raise ConfigError(
            f"tokenizer.name: found no tokenizer.json or vocabulary in {settings.name}. "
            "Give a Hub id such as google-bert/bert-base-uncased, a model folder or a tokenizer.json."
        )
    definition, roles = _convert(vocabularies[0].parent, f"{settings.name} has no tokenizer.json")
    return TokenizerFiles(settings.name, definition, hints | roles, None)


def find_named_tokenizer(name: str) -> TokenizerFiles:
    """Find the tokenizer that a command line names: by a path, which may be relative, or else by a Hub id."""
    location = str(Path(name).absolute()) if Path(name).exists() else name
    return find_tokenizer(TokenizerSettings(name=location))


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
    """Have `transformers` make a tokenizer.json, and name the special tokens. It need not wait for the Hub."""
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


def _family(hints: dict[str, Any]) -> str:
    name = str(hints.get("tokenizer_class") or hints.get("model_type") or "").lower()
    return name.removesuffix("fast").removesuffix("tokenizer").replace("-", "")


def _apply_settings(backend: Backend, hints: dict[str, Any]) -> None:
    if _family(hints) in _TAKEN_AS_IT_IS:
        return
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


def _add_stated_tokens(backend: Backend, hints: dict[str, Any]) -> None:
    """Add the tokens that the hints name, in the order in which `transformers` gives them their ids."""
    extra = hints.get("extra_special_tokens") or []
    named = [*map(hints.get, _ROLES), *hints.get("additional_special_tokens", ())]
    named += extra.values() if isinstance(extra, dict) else extra
    specials = [_token(each, special=True) for each in named if each]
    special_texts = {token.content for token in specials}
    known = {token.content: token._replace(id=-1) for token in backend.added_tokens()}
    for _, entry in sorted(hints.get("added_tokens_decoder", {}).items(), key=lambda item: int(item[0])):
        token = _token(entry, bool(entry.get("special")) or entry["content"] in special_texts)
        if token != known.get(token.content):  # only these options replace those of tokenizer.json
            known[token.content] = token
            backend.add(token)
    ids = hints.get(_ADDED_TOKENS, {})
    listed = [_token(content, content in special_texts) for content in sorted(ids, key=ids.get)]
    for token in listed + specials:
        if token.content not in known:
            known[token.content] = token
            backend.add(token)


def _token(entry: str | dict[str, Any], special: bool) -> AddedToken:
    options: dict[str, Any] = {"content": entry} if isinstance(entry, str) else entry
    lstrip, rstrip, single_word = (bool(options.get(name)) for name in ("lstrip", "rstrip", "single_word"))
    return AddedToken(options["content"], special, lstrip, rstrip, single_word, options.get("normalized", not special))


def _setting_to_convert_for(backend: Backend, hints: dict[str, Any]) -> str | None:
    """Name a setting that tokenizer.json contradicts, and for which `transformers` builds the tokenizer anew."""
    family = _family(hints)
    if family in _TAKEN_AS_IT_IS:
        return None
    is_sentencepiece = any("▁" in str(backend.token_of(id)) for id in backend.encode("a a")[0])
    if not is_sentencepiece:
        return None
    ids, _ = backend.encode("a")
    actual = {"add_prefix_space": str(backend.token_of(ids[0])).startswith("▁")}
    if family in _REBUILT:
        actual["do_lower_case"] = "A" not in backend.normalize("A")
        actual["keep_accents"] = not backend.normalize("é").isascii()
        actual["split_by_punct"] = any(step["type"] == "Punctuation" for step in backend.steps("pre_tokenizer"))
    return next((name for name, value in actual.items() if bool(hints.get(name, value)) != value), None)
