"""Which files to read, and in which order."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from chunker.config import paths
from chunker.config.schema import Input
from chunker.errors import ConfigError, DataError
from chunker.freshness import fresh_entries
from chunker.inputs.files import COMPRESSIONS, FORMATS, InputFile, uncompressed_name
from chunker.inputs.remote_files import RemoteFile, RemoteObject, find_objects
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
    seen: set[Path] = field(default_factory=set)  # files and folders, with links resolved

    def find(self, patterns: list[str]) -> list[InputFile]:
        for folder in {Path(pattern).parent for pattern in patterns if not paths.is_url(pattern)}:
            fresh_entries(folder)  # another node may have edited a file that is named
        found = [each for one in patterns for each in (self._remote if paths.is_url(one) else self._below)(one)]
        if not found:
            endings = " ".join(ending for ending in FORMATS if self._format_by_name(PurePath(f"a{ending}")))
            places = listing(list(map(paths.public_url, patterns)))
            hint = "" if self.takes_text else ". Text files go under input.documents, or after init's --documents"
            raise ConfigError(f"{self.key}: no data file in {places}. Known endings: {endings}{hint}")
        # Partition folders are data, so they stay in the names.
        common = Path(os.path.commonpath([each.path.parent for each in found]))
        parent = Path(*takewhile(lambda part: "=" not in part, common.parts))
        files = []
        for path, below, origin in found:
            id = _storable(uncompressed_name(below).with_suffix(""))
            facts = (path, _storable(path.relative_to(parent)), self._format(path), self.holds_documents, id)
            files.append(RemoteFile(*facts, origin=origin) if origin else InputFile(*facts))
        return files

    def _remote(self, url: str) -> Iterator[_Found]:
        passed_over = []
        for origin, below, is_named in find_objects(url, self.key):
            if not (is_named or self.format != "auto" or self._format_by_name(below)):
                passed_over.append(str(below))
            elif origin.path not in self.seen:
                self.seen.add(origin.path)
                yield _Found(origin.path, below, origin)
        self._warn_of(passed_over, paths.public_url(url))

    def _warn_of(self, passed_over: list[str], place: object) -> None:
        if passed_over:
            files = count(len(passed_over), "file")
            self.warn(f"passed over {files} of unknown format in {place}: {listing(passed_over)}")

    def _below(self, pattern: str) -> Iterator[_Found]:
        root = paths.fixed_part(pattern)
        if self.output and root.resolve().is_relative_to(self.output.resolve()):
            raise ConfigError(f"output.path: {self.output} holds the input {pattern}. Choose a folder of its own.")
        for match in paths.matches(pattern):
            if not any(map(self._is_output, takewhile(lambda folder: folder != root, (match, *match.parents)))):
                folder = root if root.is_dir() else root.parent
                yield from (_Found(path, path.relative_to(folder)) for path in self._files(match))

    def _is_output(self, path: Path) -> bool:
        """An output below an input folder must not become input, whichever config made it."""
        if not path.is_dir():
            return False
        has_ours = (path / "samples").is_dir() and (path / "tokenizer").is_dir() and (path / "manifest.json").exists()
        return (
            (self.output and path.resolve() == self.output.resolve()) or has_ours or (path / ".chunker.lock").exists()
        )

    def _files(self, path: Path) -> list[Path]:
        if (real := path.resolve()) in self.seen:
            return []
        self.seen.add(real)
        if not path.is_dir():
            if not path.is_file():
                raise ConfigError(f"{self.key}: {path} is not a regular file. Input is read twice, so save it to one.")
            return [path]
        children = paths.children(path)
        if path / "dataset_dict.json" in children:
            splits = sorted(state.parent.name for state in path.glob("*/state.json"))
            raise ConfigError(f"{self.key}: {path} has the splits {listing(splits)}. Name one, or use `splits`.")
        if path / "dataset_info.json" in children and path / "state.json" in children:
            return _saved_dataset_files(path)
        files, passed_over = [], []
        for child in children:
            if child.name.startswith((".", "_")):
                continue
            if child.is_dir():
                paths.children(child)  # so that a folder that cannot be entered is named as such
                files += [] if self._is_output(child) else self._files(child)
            elif self.format != "auto" or self._format_by_name(child):
                files += self._files(child)
            else:
                passed_over.append(child.name)
        self._warn_of(passed_over, path)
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
