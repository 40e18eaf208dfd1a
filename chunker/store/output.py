"""A committed output in a folder, and its files."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from chunker.config.schema import Config
from chunker.encoding.backend import Backend
from chunker.encoding.tokenizer import Tokenizer
from chunker.freshness import bytes_if_there, size_if_there
from chunker.store import folder as names
from chunker.store import upgrading
from chunker.store.manifest import FileFacts, Manifest, UnitFacts, read_manifest, value_in
from chunker.store.shards import map_file, read_stream
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup


@dataclass
class Output:
    """One split, or an output without splits."""

    folder: Path
    manifest: Manifest
    fixed_folder: Path  # where its files of fixed name are: set aside while a commit replaces them
    url: str | None = None  # of which the folder is a copy

    def __str__(self) -> str:
        return self.url or str(self.folder)

    def path(self, name: str) -> Path:
        return (self.fixed_folder if name in names.FIXED_NAMES and name != names.STATE else self.folder) / name

    def damaged(self) -> list[str]:
        """The files that are missing or have the wrong size."""
        return [name for name, facts in self.manifest.files.items() if not has_size(self.path(name), facts)]

    @cached_property
    def mapped(self) -> dict[str, pa.Buffer]:
        """All files at once, so that a later commit cannot take one away."""
        return {name: map_file(self.path(name)) for name in self.manifest.files}

    @cached_property
    def config(self) -> Config:
        return self.manifest.build_settings.config

    @cached_property
    def tokenizer(self) -> Tokenizer:
        backend = Backend(self.mapped[names.TOKENIZER].to_pybytes(), self.config.tokenizer.match_special_text)
        return Tokenizer(backend, self.manifest.tokenizer)

    @property
    def setup(self) -> Setup:
        manifest = self.manifest
        return Setup(
            self.config, manifest.tokenizer, lambda: self.tokenizer, manifest.labelled, manifest.format_version
        )

    @property
    def length_limit(self) -> int | None:
        limit: int | None = json.loads(self.mapped[names.TOKENIZER_CONFIG].to_pybytes()).get("model_max_length")
        return limit

    def shard(self, unit: UnitFacts) -> pa.Table:
        """The unit's windows or, in the compact layout, its tokens."""
        return self._table(names.shard_name(unit.key, self.manifest.layout))

    def samples(self, unit: UnitFacts) -> Samples:
        (batch,) = self._table(names.samples_name(unit.key)).to_batches()
        if self.manifest.format_version == 1:
            batch = upgrading.from_format_1(batch, self.shard(unit), self.config.input.keep)
        if self.manifest.format_version <= 2:
            batch = upgrading.from_format_2(batch)
        return Samples(batch, unit.first_sample, unit.input)

    def units(self) -> Iterator[Samples]:
        return map(self.samples, self.manifest.units)

    def _table(self, name: str) -> pa.Table:
        return read_stream(self.mapped[name], self.folder / name)


def has_size(path: Path, facts: FileFacts) -> bool:
    return size_if_there(path) == facts.size


def committed_fingerprint(folder: Path) -> str | None:
    fingerprint: str | None = value_in(bytes_if_there(folder / names.STATE), "_fingerprint")
    return fingerprint


def committed(folder: Path) -> Output | None:
    """The output that state.json names, whole or not."""
    if not (fingerprint := committed_fingerprint(folder)):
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
