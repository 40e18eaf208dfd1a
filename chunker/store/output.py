"""A committed output in a folder, and its files."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from chunker import digests
from chunker.config.schema import Config
from chunker.errors import OutputError
from chunker.files.disk import bytes_if_there, size_if_there
from chunker.store import folder as names
from chunker.store.manifest import Manifest, UnitFacts, read_manifest, value_in
from chunker.store.shards import from_format_1, from_format_2, map_file, read_stream
from chunker.tokens.backend import Backend
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup


@dataclass
class Output:
    """One split, or an output without splits."""

    folder: Path
    manifest: Manifest
    fixed_folder: Path  # where its files of fixed name are: set aside while a commit replaces them
    url: str | None = None  # of which the folder is a copy
    _sound: set[str] = field(default_factory=set, init=False)  # the files whose checksums have been found right

    def __str__(self) -> str:
        return self.url or str(self.folder)

    def path(self, name: str) -> Path:
        may_be_set_aside = name in names.FIXED_NAMES and name != names.STATE
        return self.fixed_folder / name if may_be_set_aside else self.folder / name

    def missing_or_truncated(self) -> list[str]:
        """List the files that are missing or have the wrong size."""
        return [name for name, facts in self.manifest.files.items() if size_if_there(self.path(name)) != facts.size]

    @cached_property
    def mapped(self) -> dict[str, pa.Buffer]:
        """Map all files at once, so that a later commit cannot take one away."""
        return {name: map_file(self.path(name)) for name in self.manifest.files}

    def contents(self, files: Sequence[str]) -> list[pa.Buffer]:
        """Return the bytes of these files. Each is checked the first time, so that damage is never read as data."""
        unchecked = [name for name in files if name not in self._sound]
        checksums = digests.of_each(digests.of_buffer, [self.mapped[name] for name in unchecked])
        for name, checksum in zip(unchecked, checksums, strict=True):
            if checksum != self.manifest.files[name].checksum:
                remedy = "Delete it" if self.url else "Copy it again, or run `chunker run` with its config"
                raise OutputError(f"{self.path(name)} is corrupt: its checksum is wrong. {remedy}, which replaces it.")
            self._sound.add(name)
        return [self.mapped[name] for name in files]

    @cached_property
    def config(self) -> Config:
        return self.manifest.build_settings.config

    @cached_property
    def tokenizer(self) -> Tokenizer:
        (definition,) = self.contents([names.TOKENIZER])
        backend = Backend(definition.to_pybytes(), self.config.tokenizer.match_special_text)
        return Tokenizer(backend, self.manifest.tokenizer)

    @property
    def setup(self) -> Setup:
        manifest = self.manifest
        return Setup(
            self.config, manifest.tokenizer, lambda: self.tokenizer, manifest.labelled, manifest.format_version
        )

    @property
    def length_limit(self) -> int | None:
        (settings,) = self.contents([names.TOKENIZER_CONFIG])
        limit: int | None = json.loads(settings.to_pybytes()).get("model_max_length")
        return limit

    def shards(self, units: Sequence[UnitFacts]) -> list[pa.Table]:
        """Return each unit's windows or, in the compact layout, its tokens."""
        return self._tables([names.shard_name(unit.key, self.manifest.layout) for unit in units])

    def samples(self, unit: UnitFacts) -> Samples:
        (batch,) = self._tables([names.samples_name(unit.key)])[0].to_batches()
        if self.manifest.format_version == 1:
            batch = from_format_1(batch, self.shards([unit])[0], self.config.input.keep)
        if self.manifest.format_version <= 2:
            batch = from_format_2(batch)
        return Samples(batch, unit.first_sample, unit.input)

    def units(self) -> Iterator[Samples]:
        self.contents([names.samples_name(unit.key) for unit in self.manifest.units])  # faster than one by one
        return map(self.samples, self.manifest.units)

    def _tables(self, files: list[str]) -> list[pa.Table]:
        return [read_stream(data, self.folder / name) for name, data in zip(files, self.contents(files), strict=True)]


def committed_fingerprint(folder: Path) -> str | None:
    fingerprint: str | None = value_in(bytes_if_there(folder / names.STATE), "_fingerprint")
    return fingerprint


def committed_output(folder: Path) -> Output | None:
    """Return the output that state.json names, whole or not."""
    fingerprint = committed_fingerprint(folder)
    if not fingerprint:
        return None
    # Another user's work folder may be closed to us.
    for fixed_folder in filter(os.path.isdir, (folder / names.PREVIOUS, folder)):
        manifest = read_manifest(fixed_folder / names.MANIFEST)
        if isinstance(manifest, Manifest) and manifest.fingerprint == fingerprint:
            return Output(folder, manifest, fixed_folder)
    return None


def split_names(folder: Path) -> list[str] | None:
    splits: list[str] | None = value_in(bytes_if_there(folder / names.SPLITS), "splits")
    return splits
