"""From what the user wrote to one checked config per split, with every mistake reported together."""

import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from chunker.config.schema import Config, Run, Share, Slurm
from chunker.config.syntax import absolute, expand_variables, read_document
from chunker.errors import ConfigError, raise_mistakes
from chunker.files import globbing, urls
from chunker.text import quote

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config
Key: TypeAlias = tuple[str, ...]

_REQUIRED = {
    ("input", "path"): "a file, folder or glob of QA pairs",
    ("tokenizer", "name"): "a Hub id, a model folder or a tokenizer.json",
    ("output", "path"): "the folder to write",
}
_INPUT_PATHS = [("input", "path"), ("documents", "path")]
_PATHS = [*_INPUT_PATHS, ("tokenizer", "name"), ("tokenizer", "chat_template"), ("output", "path"), ("run", "work_dir")]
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
    document: dict[str, Any]  # gives the same config from any folder and environment

    @property
    def has_splits(self) -> bool:
        return UNSPLIT not in self.splits

    def place(self, split: str = UNSPLIT) -> str:
        """The output or one of its splits, as users know it."""
        return f"{urls.public_url(self.url).rstrip('/')}/{split}".rstrip("/") if self.url else str(self.output / split)


def resolve_config(
    source: ConfigSource, overrides: Mapping[str, Any] | None = None, needs_input: bool = True
) -> ResolvedConfig:
    """`overrides` maps dotted keys to values. Without `needs_input`, rows from Python replace `input.path`."""
    document: Mapping[str, Any]
    if isinstance(source, str | os.PathLike):
        document, folder = read_document(Path(source)), Path(source).absolute().parent
    else:
        document = source.model_dump(exclude_unset=True) if isinstance(source, Config) else source
        folder = Path.cwd()
    overridden = _flat_overrides(overrides)
    document = _with_overrides(document, overridden if needs_input else overridden | {("input", "path"): None})

    resolver = _Resolver(folder, list(overridden))
    try:
        resolved = resolver.resolve(document, ())
    except RecursionError:
        raise ConfigError("the config contains itself. Remove the alias that refers to its own section.") from None
    mistakes = resolver.mistakes
    sections, splits = _split_sections(resolved, mistakes), {}
    shares = _take_shares(sections, mistakes)
    mistakes += [
        f"{'.'.join(key)}: every split sets its own, so overriding it does nothing; set splits.NAME.{'.'.join(key)}"
        for key in overridden
        if sections and all(_at(own, key) is not None for own in sections.values())
    ]
    for name, own in sections.items():
        merged = _merge({key: value for key, value in resolved.items() if key != "splits"}, own)
        for key, remedy in _REQUIRED.items():
            if not _at(merged, key) and (needs_input or key[0] != "input"):
                place = f"splits.{name}." if name and key[0] == "input" else ""
                mistakes.append(f"{place}{'.'.join(key)}: missing; give {remedy}")
        if _at(merged, ("input", "documents")) is not None and not _at(merged, ("input", "documents", "path")):
            mistakes.append("input.documents.path: missing; give tables, or a folder of .txt and .md files")
        try:
            splits[name] = Config.model_validate(merged)
        except ValidationError as error:
            mistakes += [_describe(details, name, own) for details in error.errors()]
    raise_mistakes(mistakes)
    first = next(iter(splits.values()))
    url = first.output.path if urls.is_url(first.output.path) else None
    output = _work_folder(url, first.run.work_dir) if url else Path(first.output.path)
    return ResolvedConfig(output, url, splits, shares, first.run, first.slurm, resolved)


def _work_folder(url: str, work_dir: str | None) -> Path:
    if url.lower().startswith("http"):
        raise ConfigError(f"output.path: {urls.public_url(url)} can only be read. Choose a folder or an object store.")
    return urls.own_folder(Path(work_dir), url) if work_dir else urls.cache_folder("work", url)


def _flat_overrides(overrides: Mapping[str, Any] | None) -> dict[Key, Any]:
    return dict(leaf for key, value in (overrides or {}).items() for leaf in _leaves(tuple(key.split(".")), value))


def dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {".".join(key): value for key, value in _flat_overrides(settings).items()}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The old and the new value of each dotted key that has changed."""
    before = dotted(old)
    return {key: (before.get(key), value) for key, value in dotted(new).items() if before.get(key) != value}


def override(config: Config, overrides: Mapping[str, Any] | None) -> Config:
    """Another config, with these dotted keys changed."""
    try:
        return Config.model_validate(_with_overrides(config.model_dump(), _flat_overrides(overrides)))
    except ValidationError as error:
        raise ConfigError("; ".join(_describe(details, UNSPLIT, {}) for details in error.errors())) from None


def _with_overrides(document: Mapping[str, Any], overridden: dict[Key, Any]) -> Mapping[str, Any]:
    for key, value in overridden.items():
        document = _merge(document, reduce(lambda inner, part: {part: inner}, reversed(key), value))
    return document


class _Resolver:
    """Expands variables and anchors paths, noting those that lead nowhere."""

    def __init__(self, folder: Path, overridden: list[Key]) -> None:
        self.folder, self.overridden = folder, overridden
        self.mistakes: list[str] = []

    def resolve(self, value: Any, key: Key) -> Any:
        if isinstance(value, Mapping):
            return {str(name): self.resolve(inner, (*key, str(name))) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.resolve(inner, key) for inner in value]
        if not isinstance(value, str | os.PathLike) or not value:
            return value
        try:
            text = expand_variables(os.fspath(value))
        except KeyError as error:
            self.mistakes.append(
                f"{'.'.join(key)}: the variable {error.args[0]} is not set; export it, or write it out"
            )
            return value
        return self._anchor(text, key) if key[-2:] in _PATHS and text else text

    def _anchor(self, text: str, key: Key) -> str:
        base = Path.cwd() if key in self.overridden else self.folder
        path, name = absolute(text, base), ".".join(key)
        if urls.is_url(path):
            if key[-2] in ("tokenizer", "run"):
                self.mistakes.append(f"{name}: this cannot be a URL; give a local path")
        elif key[-2:] in _INPUT_PATHS and not globbing.matches(path):
            start = "" if os.path.isabs(os.path.expanduser(text)) else f" (relative paths start at {base})"
            self.mistakes.append(f"{name}: nothing matches {path}{start}")
        elif key[-2:] == ("tokenizer", "name") and not os.path.exists(path):
            if text.startswith((".", "/", "~")) or text.endswith(".json") or text.count("/") > 1:
                self.mistakes.append(f"{name}: {path} does not exist; give {_REQUIRED['tokenizer', 'name']}")
            return text
        return path


def _split_sections(document: dict[str, Any], mistakes: list[str]) -> dict[str, dict[str, Any]]:
    try:
        splits = Config.model_validate({"splits": document.get("splits")}).splits
    except ValidationError as error:
        mistakes += [_describe(details, "", {}) for details in error.errors()]
        return {}
    for name, own in (splits or {}).items():
        mistakes += [
            f"splits.{name}.{'.'.join(key)}: cannot differ by split; set it at the top"
            for key in _NOT_PER_SPLIT
            if _at(own, key) is not None
        ]
    return splits or {UNSPLIT: {}}


def _take_shares(sections: dict[str, dict[str, Any]], mistakes: list[str]) -> dict[str, tuple[float, float]]:
    """Removes `share` from each split's section. Shares lie end to end, in the config's order."""
    shares, taken = {}, 0.0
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
        shares[name] = (taken, taken := round(taken + share, 12))
    if taken > 1:
        mistakes.append(f"splits: the shares add up to {taken:g}; lower them to at most 1 in all")
    return shares


def _leaves(key: Key, value: Any) -> Iterator[tuple[Key, Any]]:
    if not isinstance(value, Mapping) or not value:
        yield key, value
        return
    for name, inner in value.items():
        yield from _leaves((*key, str(name)), inner)


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _at(document: Any, key: Key) -> Any:
    return reduce(lambda inner, part: inner.get(part) if isinstance(inner, dict) else None, key, document)


def _describe(details: ErrorDetails, split: str, own: dict[str, Any]) -> str:
    key = tuple(part for part in details["loc"] if isinstance(part, str) and part != "[key]")
    place = ".".join(("splits", split, *key) if _at(own, key) is not None else key)
    if details["type"] == "extra_forbidden":
        return f"{place}: unknown key; {_nearest(key)}"
    if details["type"] == "value_error":
        return f"{place}: {details['ctx']['error']}".removeprefix(": ")
    expected = "should be a section of keys" if details["type"] in ("model_type", "dict_type") else details["msg"]
    remedy = '; quote a token in brackets, as in "[PAD]"' if "special_tokens" in key[:-1] else ""
    remedy = "; put it in quotes" if key[-1:] in (("template",), ("system",)) else remedy
    return f"{place}: {expected.removeprefix('Input ')}, not {quote(details['input'])}{remedy}"


def _nearest(key: Key) -> str:
    known = list(_keys(Config, ()))
    if elsewhere := sorted((other for other in known if other[-1] == key[-1]), key=len):
        return f"did you mean {'.'.join(elsewhere[0])}?"
    siblings = [other[-1] for other in known if other[:-1] == key[:-1]]
    if close := difflib.get_close_matches(key[-1].lower(), siblings, 1, 0.5):
        return f"did you mean {'.'.join((*key[:-1], *close))}?"
    return f"the keys here are {', '.join(siblings)}"


def _keys(model: type[BaseModel], above: Key) -> Iterator[Key]:
    for name, field in model.model_fields.items():
        yield (*above, name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _keys(kind, (*above, name))
