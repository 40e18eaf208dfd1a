"""From what the user wrote to one checked config per split, with every mistake reported together."""

import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from chunker.config.schema import Config, Run, Share, Slurm
from chunker.config.syntax import absolute, expand_variables, load_config_file
from chunker.errors import ConfigError, raise_mistakes
from chunker.files import globbing, urls
from chunker.text import quote

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config
_Key: TypeAlias = tuple[str, ...]

_REQUIRED = {
    ("input", "path"): "a file, folder or glob of QA pairs",
    ("tokenizer", "name"): "a Hub id, a model folder or a tokenizer.json",
    ("output", "path"): "the folder to write",
}
_INPUT_PATHS = [("input", "path"), ("documents", "path")]
_PATHS = [
    *_INPUT_PATHS,
    *[("tokenizer", "name"), ("tokenizer", "chat_template"), ("windows", "ranker")],
    *[("output", "path"), ("run", "work_dir"), ("run", "texts_dir")],
]
_NOT_PER_SPLIT = [("run",), ("slurm",), ("splits",), ("output", "path"), ("input", "seed")]
UNSPLIT = ""  # the name of the only split of a config without splits


@dataclass(frozen=True)
class ResolvedConfig:
    """A config that is ready to run. Its paths are absolute, and so is a tokenizer's name if it is local."""

    output: Path  # for a URL, the folder in which the output is built
    url: str | None
    splits: dict[str, Config]
    shares: dict[str, tuple[float, float]]  # of the splits that have one: its part of the range from 0 to 1
    run: Run
    slurm: Slurm
    settings: dict[str, Any]  # gives the same config from any folder and environment

    @property
    def has_splits(self) -> bool:
        return UNSPLIT not in self.splits

    def place(self, split: str = UNSPLIT) -> str:
        """Name the output or one of its splits, as users know it."""
        return f"{urls.public_url(self.url).rstrip('/')}/{split}".rstrip("/") if self.url else str(self.output / split)


def resolve_config(
    source: ConfigSource, overrides: Mapping[str, Any] | None = None, needs_input: bool = True
) -> ResolvedConfig:
    """Check a config, with overrides by dotted key. Without `needs_input`, rows from Python replace `input.path`."""
    written, folder = _load(source)
    overridden = _flatten(overrides)
    written = _with_overrides(written, overridden)
    if not needs_input:
        written = _with_overrides(written, {("input", "path"): None})

    mistakes: list[str] = []
    try:
        resolved = _Resolver(folder, list(overridden), mistakes).resolve(written, ())
    except RecursionError:
        raise ConfigError("the config contains itself. Remove the alias that refers to its own section.") from None
    sections = _split_sections(resolved, mistakes)
    shares = _take_shares(sections, mistakes)
    for key in overridden:
        if sections and all(_at(own, key) is not None for own in sections.values()):
            name = ".".join(key)
            mistakes.append(f"{name}: every split sets its own, so overriding it does nothing; set splits.NAME.{name}")
    common = {key: value for key, value in resolved.items() if key != "splits"}
    splits = {}
    for name, own in sections.items():
        merged = _merge(common, own)
        mistakes += _missing_keys(merged, name, needs_input)
        try:
            splits[name] = Config.model_validate(merged)
        except ValidationError as error:
            mistakes += _describe_all(error, name, own)
    raise_mistakes(mistakes)

    first = next(iter(splits.values()))
    url = first.output.path if urls.is_url(first.output.path) else None
    output = _work_folder(url, first.run.work_dir) if url else Path(first.output.path)
    return ResolvedConfig(output, url, splits, shares, first.run, first.slurm, resolved)


def _load(source: ConfigSource) -> tuple[Mapping[str, Any], Path]:
    """Return a config as it was written, and the folder at which its relative paths start."""
    if isinstance(source, str | os.PathLike):
        return load_config_file(Path(source)), Path(source).absolute().parent
    if isinstance(source, Config):
        return source.model_dump(exclude_unset=True), Path.cwd()
    return source, Path.cwd()


def _missing_keys(config: dict[str, Any], split: str, needs_input: bool) -> Iterator[str]:
    for key, remedy in _REQUIRED.items():
        if not _at(config, key) and (needs_input or key[0] != "input"):
            place = f"splits.{split}." if split and key[0] == "input" else ""
            yield f"{place}{'.'.join(key)}: missing; give {remedy}"
    if _at(config, ("input", "documents")) is not None and not _at(config, ("input", "documents", "path")):
        yield "input.documents.path: missing; give tables, or a folder of text, PDF, Word or HTML files"


def _work_folder(url: str, work_dir: str | None) -> Path:
    if url.lower().startswith("http"):
        raise ConfigError(f"output.path: {urls.public_url(url)} can only be read. Choose a folder or an object store.")
    return urls.own_folder(Path(work_dir), url) if work_dir else urls.cache_folder("work", url)


def dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten nested settings: `{"a": {"b": 1}}` becomes `{"a.b": 1}`."""
    return {".".join(key): value for key, value in _flatten(settings).items()}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return the old and the new value of each dotted key that has changed."""
    before = dotted(old)
    return {key: (before.get(key), value) for key, value in dotted(new).items() if before.get(key) != value}


def override(config: Config, overrides: Mapping[str, Any] | None) -> Config:
    """Return a checked copy of a config, with these dotted keys changed."""
    try:
        return Config.model_validate(_with_overrides(config.model_dump(), _flatten(overrides)))
    except ValidationError as error:
        raise ConfigError("; ".join(_describe_all(error, UNSPLIT, {}))) from None


def _with_overrides(config: Mapping[str, Any], overridden: dict[_Key, Any]) -> Mapping[str, Any]:
    for key, value in overridden.items():
        for name in reversed(key):
            value = {name: value}
        config = _merge(config, value)
    return config


@dataclass
class _Resolver:
    """Expands variables and makes paths absolute, noting those that lead nowhere."""

    folder: Path
    overridden: list[_Key]
    mistakes: list[str]

    def resolve(self, value: Any, key: _Key) -> Any:
        if isinstance(value, Mapping):
            return {str(name): self.resolve(inner, (*key, str(name))) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.resolve(inner, key) for inner in value]
        if not isinstance(value, str | os.PathLike) or not value:
            return value
        try:
            text = expand_variables(os.fspath(value))
        except KeyError as error:
            name = ".".join(key)
            self.mistakes.append(f"{name}: the variable {error.args[0]} is not set; export it, or write it out")
            return value
        return self._resolve_path(text, key) if key[-2:] in _PATHS and text else text

    def _resolve_path(self, text: str, key: _Key) -> str:
        base = Path.cwd() if key in self.overridden else self.folder
        path = absolute(text, base)
        name = ".".join(key)
        if urls.is_url(path):
            if key[-2] in ("tokenizer", "run", "windows"):
                self.mistakes.append(f"{name}: this cannot be a URL; give a local path")
        elif key[-2:] in _INPUT_PATHS and not globbing.matches(path):
            start = "" if os.path.isabs(os.path.expanduser(text)) else f" (relative paths start at {base})"
            self.mistakes.append(f"{name}: nothing matches {path}{start}")
        elif key[-2:] == ("tokenizer", "name") and not os.path.exists(path):
            is_no_hub_id = text.startswith((".", "/", "~")) or text.endswith(".json") or text.count("/") > 1
            if is_no_hub_id:
                self.mistakes.append(f"{name}: {path} does not exist; give {_REQUIRED['tokenizer', 'name']}")
            return text
        return path


def _split_sections(config: dict[str, Any], mistakes: list[str]) -> dict[str, dict[str, Any]]:
    """Return each split's own settings, by its name."""
    try:
        splits = Config.model_validate({"splits": config.get("splits")}).splits or {UNSPLIT: {}}
    except ValidationError as error:
        mistakes += _describe_all(error, UNSPLIT, {})
        return {}
    for name, own in splits.items():
        for key in _NOT_PER_SPLIT:
            if _at(own, key) is not None:
                mistakes.append(f"splits.{name}.{'.'.join(key)}: cannot differ by split; set it at the top")
    return splits


def _take_shares(sections: dict[str, dict[str, Any]], mistakes: list[str]) -> dict[str, tuple[float, float]]:
    """Remove `share` from each split's section, and lay the shares end to end, in the config's order."""
    shares = {}
    taken = 0.0
    for name, own in sections.items():
        try:
            share = Share(share=own.pop("share", None)).share
        except ValidationError:
            mistakes.append(f"splits.{name}.share: should be a number above 0 and at most 1, such as 0.1")
            continue
        if share is None:
            continue
        if any(_at(own, ("input", key)) for key in ("path", "documents")):
            mistakes.append(f"splits.{name}: a share is one of the top-level input; remove it, or the split's input")
        end = round(taken + share, 12)
        shares[name] = (taken, end)
        taken = end
    if taken > 1:
        mistakes.append(f"splits: the shares add up to {taken:g}; lower them to at most 1 in all")
    return shares


def _flatten(settings: Mapping[str, Any] | None) -> dict[_Key, Any]:
    return dict(leaf for key, value in (settings or {}).items() for leaf in _leaves(tuple(key.split(".")), value))


def _leaves(key: _Key, value: Any) -> Iterator[tuple[_Key, Any]]:
    if isinstance(value, Mapping) and value:
        for name, inner in value.items():
            yield from _leaves((*key, str(name)), inner)
    else:
        yield key, value


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _at(value: Any, key: _Key) -> Any:
    for name in key:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _describe_all(error: ValidationError, split: str, own: dict[str, Any]) -> list[str]:
    """Describe each mistake. One in `own`, the split's own settings, is named as a key of that split."""
    return [_describe(details, split, own) for details in error.errors()]


def _describe(details: ErrorDetails, split: str, own: dict[str, Any]) -> str:
    key = tuple(part for part in details["loc"] if isinstance(part, str) and part != "[key]")
    place = ".".join(("splits", split, *key) if _at(own, key) is not None else key)
    if details["type"] == "extra_forbidden":
        return f"{place}: unknown key; {_suggest_key(key)}"
    if details["type"] == "value_error":
        return f"{place}: {details['ctx']['error']}".removeprefix(": ")
    expected = "should be a section of keys" if details["type"] in ("model_type", "dict_type") else details["msg"]
    mistake = f"{place}: {expected.removeprefix('Input ')}, not {quote(details['input'])}"
    if key and key[-1] in ("template", "system"):
        return f"{mistake}; put it in quotes"
    if "special_tokens" in key[:-1]:
        return f'{mistake}; quote a token in brackets, as in "[PAD]"'
    return mistake


def _suggest_key(key: _Key) -> str:
    known = list(_known_keys(Config, ()))
    if elsewhere := sorted((other for other in known if other[-1] == key[-1]), key=len):
        return f"did you mean {'.'.join(elsewhere[0])}?"
    siblings = [other[-1] for other in known if other[:-1] == key[:-1]]
    if close := difflib.get_close_matches(key[-1].lower(), siblings, 1, 0.5):
        return f"did you mean {'.'.join((*key[:-1], *close))}?"
    return f"the keys here are {', '.join(siblings)}"


def _known_keys(model: type[BaseModel], above: _Key) -> Iterator[_Key]:
    for name, field in model.model_fields.items():
        yield (*above, name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _known_keys(kind, (*above, name))
