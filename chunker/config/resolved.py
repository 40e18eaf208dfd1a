"""From what the user wrote to one checked config per split, with every mistake reported together."""

import difflib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from chunker.config import paths
from chunker.config.schema import Config, Run, Slurm
from chunker.config.syntax import read_document
from chunker.errors import ConfigError, raise_mistakes
from chunker.text import quote

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Config
Key: TypeAlias = tuple[str, ...]

_REQUIRED = {
    ("input", "path"): "a file, folder or glob of QA pairs",
    ("tokenizer", "name"): "a Hub id, a model folder or a tokenizer.json",
    ("output", "path"): "the folder to write",
}
_NOT_PER_SPLIT = [("run",), ("slurm",), ("splits",), ("output", "path")]


@dataclass(frozen=True)
class ResolvedConfig:
    """A config that is ready to run. Its paths are absolute, and so is a tokenizer's name if it is local."""

    output: Path
    splits: dict[str, Config]  # without splits, the one config is named ""
    run: Run
    slurm: Slurm
    document: dict[str, Any]  # gives the same config from any folder and environment

    @property
    def has_splits(self) -> bool:
        return "" not in self.splits


def resolve_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> ResolvedConfig:
    """`overrides` maps dotted keys to values."""
    document: Mapping[str, Any]
    if isinstance(source, str | os.PathLike):
        document, folder = read_document(Path(source)), Path(source).absolute().parent
    else:
        document = source.model_dump(exclude_unset=True) if isinstance(source, Config) else source
        folder = Path.cwd()
    overridden = dict(
        leaf for key, value in (overrides or {}).items() for leaf in _leaves(tuple(key.split(".")), value)
    )
    for key, value in overridden.items():
        document = _merge(document, reduce(lambda inner, part: {part: inner}, reversed(key), value))

    resolver = _Resolver(folder, list(overridden))
    try:
        resolved = resolver.resolve(document, ())
    except RecursionError:
        raise ConfigError("the config contains itself. Remove the alias that refers to its own section.") from None
    mistakes = resolver.mistakes
    sections, splits = _split_sections(resolved, mistakes), {}
    mistakes += [
        f"{'.'.join(key)}: every split sets its own, so overriding it does nothing; set splits.NAME.{'.'.join(key)}"
        for key in overridden
        if sections and all(_at(own, key) is not None for own in sections.values())
    ]
    for name, own in sections.items():
        merged = _merge({key: value for key, value in resolved.items() if key != "splits"}, own)
        for key, remedy in _REQUIRED.items():
            if not _at(merged, key):
                place = f"splits.{name}." if name and key[0] == "input" else ""
                mistakes.append(f"{place}{'.'.join(key)}: missing; give {remedy}")
        try:
            splits[name] = Config.model_validate(merged)
        except ValidationError as error:
            mistakes += [_describe(details, name, own) for details in error.errors()]
    raise_mistakes(mistakes)
    first = next(iter(splits.values()))
    return ResolvedConfig(Path(first.output.path), splits, first.run, first.slurm, resolved)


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
            text = paths.expand_variables(os.fspath(value))
        except KeyError as error:
            self.mistakes.append(
                f"{'.'.join(key)}: the variable {error.args[0]} is not set; export it, or write it out"
            )
            return value
        return self._anchor(text, key) if key[-2:] in _REQUIRED and text else text

    def _anchor(self, text: str, key: Key) -> str:
        base = Path.cwd() if key in self.overridden else self.folder
        path, name = paths.absolute(text, base), ".".join(key)
        if key[-2] == "input" and not paths.matches(path):
            start = "" if os.path.isabs(os.path.expanduser(text)) else f" (relative paths start at {base})"
            self.mistakes.append(f"{name}: nothing matches {path}{start}")
        if key[-2] == "tokenizer" and not os.path.exists(path):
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
    return splits or {"": {}}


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
        return f"{place}: {details['ctx']['error']}"
    expected = "should be a section of keys" if details["type"] in ("model_type", "dict_type") else details["msg"]
    remedy = '; quote a token in brackets, as in "[PAD]"' if "special_tokens" in key[:-1] else ""
    return f"{place}: {expected.removeprefix('Input ')}, not {quote(details['input'])}{remedy}"


def _nearest(key: Key) -> str:
    known = list(_keys(Config, ()))
    if elsewhere := [other for other in known if other[-1] == key[-1]]:
        return f"did you mean {'.'.join(elsewhere[0])}?"
    siblings = [other[-1] for other in known if other[:-1] == key[:-1]]
    if close := difflib.get_close_matches(key[-1].lower(), siblings, 1, 0.5):
        return f"did you mean {'.'.join((*key[:-1], *close))}?"
    return f"the keys here are {', '.join(siblings)}"


def _keys(model: type[BaseModel], above: Key) -> Iterator[Key]:
    for name, field in model.model_fields.items():
        yield (*above, name)
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), (*above, name))
