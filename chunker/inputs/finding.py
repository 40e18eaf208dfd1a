"""Which files to read, and in which order."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from chunker import globbing
from chunker.config.schema import Input
from chunker.errors import ConfigError, DataError
from chunker.freshness import fresh_entries
from chunker.inputs.files import COMPRESSIONS, FORMATS, InputFile, uncompressed_name
from chunker.inputs.remote_files import RemoteFile, RemoteObject, find_objects
from chunker.remote import urls
from chunker.text import count, listing


def find_files(settings: Input, output: Path | None, warn: Callable[[str], None]) -> list[InputFile]:
    """The files of questions, and then those of documents."""
    questions = _Finder("input.path", settings.format, settings.pairing == "all", output, warn)
    files = questions.find(settings.path) if settings.path else []
    if settings.documents:
        documents = _Finder("input.documents.path", "auto", True, output, warn, holds_documents=True)
        files += documents.find(settings.documents.path)
    return files


class _Found(NamedTuple):
    path: Path
    below: PurePath  # the folder that its pattern names
    origin: RemoteObject | None = None


@dataclass
class _Finder:
    key: str
    format: str
    takes_text: bool
    output: Path | None
    warn: Callable[[str], None]
    holds_documents: bool = False
    seen: dict[object, Path] = field(default_factory=dict)  # the first path that led to each file
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by the reason

    def find(self, patterns: list[str]) -> list[InputFile]:
        for folder in {Path(pattern).parent for pattern in patterns if not urls.is_url(pattern)}:
            fresh_entries(folder)  # another node may have edited a file that is named
        found = [each for one in patterns for each in (self._remote if urls.is_url(one) else self._below)(one)]
        for reason, names in self.left_out.items():
            self.warn(f"passed over {count(len(names), 'file')} {reason}: {listing(names)}")
        if not found:
            endings = " ".join(ending for ending in FORMATS if self._format_by_name(PurePath(f"a{ending}")))
            places = listing(list(map(urls.public_url, patterns)))
            hint = "" if self.takes_text else ". Text files go under input.documents, or after init's --documents"
            raise ConfigError(f"{self.key}: no data file in {places}. Known endings: {endings}{hint}")
        # Partition folders are data, so they stay in the names.
        common = Path(os.path.commonpath([each.path.parent for each in found]))
        parent = Path(*takewhile(lambda part: "=" not in part, common.parts))
        files, met = [], Counter[Path]()
        for path, below, origin in found:
            id = _storable(uncompressed_name(below).with_suffix(""))
            name = PurePath(str(met[path] + 1) if met[path] else "", path.relative_to(parent))
            facts = (path, _storable(name), self._format(path), self.holds_documents, id)
            files.append(RemoteFile(*facts, origin=origin, namesakes=met[path]) if origin else InputFile(*facts))
            met[path] += 1
        return files

    def _remote(self, url: str) -> Iterator[_Found]:
        for origin, below, unnamed in find_objects(url, self.key):
            identity = origin.path, urls.hidden_identity(url)
            if self._takes(below, unnamed, urls.public_url(url)) and identity not in self.seen:
                self.seen[identity] = origin.path
                yield _Found(origin.path, below, origin)

    def _below(self, pattern: str) -> Iterator[_Found]:
        root = globbing.fixed_part(pattern)
        if self.output and root.resolve().is_relative_to(self.output.resolve()):
            raise ConfigError(f"output.path: {self.output} holds the input {pattern}. Choose a folder of its own.")
        folder = root if root.is_dir() else root.parent
        for match in globbing.matches(pattern):
            if any(map(self._is_output, takewhile(lambda each: each != root, (match, *match.parents)))):
                continue
            above = frozenset(each.resolve() for each in match.parents if each.is_relative_to(root))
            for path in self._files(match, above):
                found = _Found(path, path.relative_to(folder))
                if self._takes(found.below, path.relative_to(match).parts, folder) and self._is_new(found, folder):
                    yield found

    def _takes(self, below: PurePath, unnamed: tuple[str, ...], place: object) -> bool:
        """`unnamed` is the part of a file's path that neither the user nor a wildcard named."""
        is_data = bool(self._format_by_name(below))
        # Spark and others keep their own tables under names with _, but to a text document that is a name like any.
        marks = (".",) if self._is_document(below) else (".", "_")
        if mark := next((name[0] for name in unnamed if name.startswith(marks)), None):
            if is_data and not any(name.startswith(".") for name in unnamed[:-1]):  # as in .git/, which nobody means
                self.left_out[f"in {place}, for a name that starts with {mark}"].append(str(below))
            return False
        if unnamed and not is_data and self.format == "auto":
            if not any(name.startswith("_") for name in unnamed):
                self.left_out[f"of unknown format in {place}"].append(str(below))
            return False
        return True

    def _is_new(self, found: _Found, place: Path) -> bool:
        """A table is read once, whatever links lead to it. A document is known by its name."""
        if not found.path.exists():
            raise ConfigError(f"{self.key}: {found.path} is a link that leads nowhere. Mend or remove it.")
        if not found.path.is_file():
            raise ConfigError(
                f"{self.key}: {found.path} is not a regular file. Input is read twice, so save it to one."
            )
        target = (found.path.resolve(), found.below if self._is_document(found.below) else None)
        if first := self.seen.get(found.path) or self.seen.get(target):
            if first != found.path:
                self.left_out[f"in {place}, for being read under another name"].append(str(found.below))
            return False
        self.seen[found.path] = self.seen[target] = found.path
        return True

    def _is_document(self, path: PurePath) -> bool:
        return self.holds_documents and self._format_by_name(path) == "text"

    def _is_output(self, path: Path) -> bool:
        """An output below an input folder must not become input, whichever config made it."""
        if not path.is_dir():
            return False
        has_ours = (path / "samples").is_dir() and (path / "tokenizer").is_dir() and (path / "manifest.json").exists()
        return (
            (self.output and path.resolve() == self.output.resolve()) or has_ours or (path / ".chunker.lock").exists()
        )

    def _files(self, path: Path, above: frozenset[Path]) -> list[Path]:
        """All at or below a path, but for hidden folders, outputs, and links back to a folder `above` it."""
        if not path.is_dir():
            return [path]
        if (real := path.resolve()) in above:
            return []
        children = globbing.children(path)
        if path / "dataset_dict.json" in children:
            splits = sorted(state.parent.name for state in path.glob("*/state.json"))
            raise ConfigError(f"{self.key}: {path} has the splits {listing(splits)}. Name one, or use `splits`.")
        if path / "dataset_info.json" in children and path / "state.json" in children:
            return _saved_dataset_files(path)
        files = []
        for child in children:
            if not child.is_dir():
                files.append(child)
            elif child.name.startswith("_") and not self.holds_documents:
                self.left_out[f"in {path}, for a name that starts with _"].append(f"{child.name}/")
            elif not child.name.startswith("."):
                globbing.children(child)  # so that a folder that cannot be entered is named as such
                files += [] if self._is_output(child) else self._files(child, above | {real})
        return files

    def _format_by_name(self, path: PurePath) -> str | None:
        known = FORMATS.get(uncompressed_name(path).suffix.lower())
        return known if known != "text" or self.takes_text else None

    def _format(self, path: PurePath) -> str:
        if known := (self._format_by_name(path) if self.format == "auto" else self.format):
            return known
        if self.holds_documents:
            raise ConfigError(f"{self.key}: the name of {path} does not tell its format. End it in {' '.join(FORMATS)}")
        raise ConfigError(
            f"input.format: the name of {path} does not tell its format. Rename it, or set the format: jsonl, parquet, "
            f"json, csv, tsv or arrow. Unpack or export it first unless it is plain or ends in "
            f"{' '.join(COMPRESSIONS)}. A .txt file of questions needs input.documents, with pairing: all"
        )


def _storable(name: PurePath) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _saved_dataset_files(folder: Path) -> list[Path]:
    """The shards that `save_to_disk` lists. Others in the folder are caches left by `.map()`."""
    try:
        files = [
            folder / entry["filename"] for entry in json.loads((folder / "state.json").read_bytes())["_data_files"]
        ]
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{folder / 'state.json'} is damaged. Save the data set again.") from None
    if missing := [path.name for path in files if not path.exists()]:
        raise DataError(f"{folder} lacks {listing(missing)}. Copy or save the data set again.")
    return files
