"""Opening a committed output, and refusing anything else."""

import json
import os
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from chunker.config.schema import Config
from chunker.encoding.backend import Backend
from chunker.encoding.tokenizer import Tokenizer
from chunker.errors import OutputError
from chunker.store import folder as names
from chunker.store.manifest import FileFacts, Manifest, SplitsManifest, UnitFacts, read_manifest
from chunker.store.reading import read_mapped
from chunker.store.samples import Samples
from chunker.text import listing

OutputPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Output:
    """One split, or an output without splits."""

    folder: Path
    manifest: Manifest
    fixed_folder: Path  # where its files of fixed name are: set aside while a commit replaces them

    def path(self, name: str) -> Path:
        return (self.fixed_folder if name in names.FIXED_NAMES and name != names.STATE else self.folder) / name

    def damaged(self) -> list[str]:
        """The files that are missing or have the wrong size."""
        return [name for name, facts in self.manifest.files.items() if not has_size(self.path(name), facts)]

    @cached_property
    def config(self) -> Config:
        return self.manifest.build_settings.config

    @cached_property
    def tokenizer(self) -> Tokenizer:
        backend = Backend(self.path(names.TOKENIZER).read_bytes(), self.config.tokenizer.match_special_text)
        return Tokenizer(backend, self.manifest.tokenizer)

    def shard(self, unit: UnitFacts) -> pa.Table:
        return read_mapped(self.folder / names.shard_name(unit.key))

    def windows(self) -> pa.Table:
        """All windows, memory-mapped."""
        return pa.concat_tables([self.shard(unit) for unit in self.manifest.units])

    def samples(self, unit: UnitFacts) -> Samples:
        return Samples.open(self.folder / names.samples_name(unit.key))

    def unit_of(self, sample_index: int) -> UnitFacts:
        units = self.manifest.units
        return units[bisect_right(units, sample_index, key=lambda unit: unit.first_sample) - 1]


def has_size(path: Path, facts: FileFacts) -> bool:
    try:
        return path.stat().st_size == facts.size
    except FileNotFoundError:
        return False


def _read_key(path: Path, key: str) -> Any:
    try:
        return json.loads(path.read_bytes())[key]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def committed_fingerprint(folder: Path) -> str | None:
    fingerprint: str | None = _read_key(folder / names.STATE, "_fingerprint")
    return fingerprint


def committed(folder: Path) -> Output | None:
    """The output that state.json names, whole or not."""
    if not (fingerprint := committed_fingerprint(folder)):
        return None
    for fixed_folder in (folder / names.PREVIOUS, folder):
        manifest = read_manifest(fixed_folder / names.MANIFEST)
        if isinstance(manifest, Manifest) and manifest.fingerprint == fingerprint:
            return Output(folder, manifest, fixed_folder)
    return None


def split_names(folder: Path) -> list[str] | None:
    splits: list[str] | None = _read_key(folder / names.SPLITS, "splits")
    return splits


def open_splits(path: OutputPath, check_sizes: bool = True) -> dict[str, Output]:
    """Each split by name. An output without splits has one, named ""."""
    folder = Path(path).expanduser()
    before = _read_key(folder / names.REPLACING, "splits") or {}
    if len({committed_fingerprint(folder / name) == old for name, old in before.items()}) > 1:
        raise OutputError(f"{folder} is incomplete: only some splits are new yet. Run `chunker run` with its config.")
    outputs = {}
    for name in split_names(folder) or [""]:
        if not (output := committed(folder / name)):
            raise OutputError(_why_not(folder / name))
        if check_sizes and (damaged := output.damaged()):
            raise OutputError(
                f"{output.folder} is incomplete: missing or cut: {listing(damaged)}. "
                "Copy it again, or run `chunker run` with its config, which rebuilds only those."
            )
        outputs[name] = output
    return outputs


def open_output(path: OutputPath, split: str | None = None) -> Output:
    """The one split that is meant."""
    folder = Path(path).expanduser()
    splits = split_names(folder) or []
    if split is None and len(splits) <= 1:
        return next(iter(open_splits(folder).values()))
    if split not in splits:
        has = f"the splits {listing(splits, 20)}; name one with split=" if splits else "no splits; leave out split="
        raise OutputError(f"{folder} has {has}")
    return open_splits(folder / split)[""]


def _why_not(folder: Path) -> str:
    if not folder.is_dir():
        return f"{folder} is not a folder. Give the output.path of a finished `chunker run`."
    manifest = read_manifest(folder / names.MANIFEST)
    if isinstance(manifest, SplitsManifest) or (folder / names.LOCK).exists() or names.own_files(folder):
        return (
            f"{folder} is incomplete: its run did not finish, or manifest.json or state.json is damaged. "
            "Run `chunker run` with its config."
        )
    return f"{folder} is not an output of chunker: it has no manifest.json of ours. Give the output.path of a run."
