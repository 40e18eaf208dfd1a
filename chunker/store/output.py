"""A committed output in a folder, and the Arrow files of its units.

The samples of earlier formats are converted as they are loaded. Manifests and saved Chunkers need no such step: each
format only added fields to them, and those have defaults.
"""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from chunker import digests
from chunker.arrays import Array, column_to_numpy, list_array, to_arrow, to_numpy
from chunker.config.schema import Config
from chunker.errors import OutputError
from chunker.files.disk import FileFacts, TempFile, bytes_if_there, size_if_there
from chunker.inputs.blocks import KEPT
from chunker.store import folder as names
from chunker.store.learned import parse_ranker
from chunker.store.manifest import Manifest, UnitFacts, read_manifest, value_in
from chunker.tokens.backend import Backend
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.ranker import Ranker
from chunker.windows.samples import Samples
from chunker.windows.setup import Setup
from chunker.windows.tokenizing import TokenPool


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
        version = manifest.format_version
        return Setup(self.config, manifest.tokenizer, lambda: self.tokenizer, manifest.labelled, version, self.ranker)

    @cached_property
    def ranker(self) -> Ranker | None:
        if names.RANKER not in self.manifest.files:
            return None
        (data,) = self.contents([names.RANKER])
        return parse_ranker(data.to_pybytes(), str(self.path(names.RANKER)))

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
            batch = _from_format_1(batch, self.shards([unit])[0], self.config.input.keep)
        if self.manifest.format_version <= 2:
            batch = _from_format_2(batch)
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


def write_stream(folder: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> tuple[TempFile, FileFacts]:
    file = TempFile.inside(folder)
    with file.open() as stream, pa.ipc.new_stream(stream, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return file, stream.facts()


def map_file(path: Path) -> pa.Buffer:
    """Map a file into memory. Its bytes stay readable after it is replaced or deleted."""
    with pa.memory_map(bytes(path)) as file:
        return file.read_buffer()


def read_stream(data: pa.Buffer, path: Path) -> pa.Table:
    try:
        return pa.ipc.open_stream(data).read_all()
    except (pa.ArrowInvalid, OSError):
        raise OutputError(f"{path} is corrupt. The next `chunker run` rebuilds it.") from None


def pack_tokens(pool: TokenPool, vocab_size: int, with_offsets: bool) -> pa.RecordBatch:
    """Make one row of each token, in the narrowest types that hold them all."""
    columns = {"id": pool.ids.astype(np.uint16 if vocab_size <= 1 << 16 else np.int32)}
    if with_offsets:
        starts, widths = np.zeros((2, len(pool.ids)), np.int32)  # targets come last, and have no offsets
        starts[: len(pool.offsets)] = pool.offsets[:, 0]
        np.subtract(pool.offsets[:, 1], pool.offsets[:, 0], out=widths[: len(pool.offsets)])
        is_narrow = widths.view(np.uint32).max(initial=0) < 1 << 8  # unsigned, so a negative width is wide
        columns |= {"start": starts, "width": widths.astype(np.uint8) if is_narrow else widths}
    return pa.RecordBatch.from_pydict({name: to_arrow(values) for name, values in columns.items()})


@dataclass(frozen=True)
class _PackedOffsets:
    """Starts and widths that are indexed like an array of (start, end) pairs."""

    starts: Array
    widths: Array

    def __getitem__(self, tokens: slice | Array) -> Array:
        pairs = np.repeat(self.starts[tokens, None], 2, axis=1)
        pairs[:, 1] += self.widths[tokens]
        return pairs


def unpack_tokens(table: pa.Table) -> TokenPool:
    columns = {name: to_numpy(table[name].chunk(0)) for name in table.column_names}
    offsets = _PackedOffsets(columns["start"], columns["width"]) if "start" in columns else None
    return TokenPool(columns["id"], offsets)


def _from_format_1(old: pa.RecordBatch, windows: pa.Table, kept: list[str]) -> pa.RecordBatch:
    """Convert samples to format 2. Format 1 has kept columns only on its windows, so a sample without any has nulls."""
    index = to_numpy(old["sample_index"])
    owners = column_to_numpy(windows["sample_index"])
    first_window = to_arrow(np.searchsorted(owners, index), np.isin(index, owners))
    return pa.RecordBatch.from_pydict(
        {
            **{name: old[name] for name in ("example_id", "line", "question", "context", "answers", "rejected")},
            "sample_offset": to_arrow(index - index[0]),
            "file_offset": to_arrow(np.zeros(len(old), np.int32)),
            "document_id": pa.nulls(len(old), pa.string()),
            "aliases": list_array(np.zeros(len(old), int), pa.nulls(0, pa.string())),
            **{KEPT + name: windows[name].take(first_window).combine_chunks() for name in kept},
        }
    )


def _from_format_2(old: pa.RecordBatch) -> pa.RecordBatch:
    """Add the flags of later formats, which are all false."""
    columns = dict(zip(old.schema.names, old.columns, strict=True))
    answers = old["answers"].values
    fields = {field.name: answers.field(field.name) for field in answers.type}
    fields |= dict.fromkeys(("again", "cuts_word", "target_unknown"), to_arrow(np.zeros(len(answers), bool)))
    per_row = np.diff(to_numpy(old["answers"].offsets))
    columns["answers"] = list_array(per_row, pa.StructArray.from_arrays(fields.values(), list(fields)))
    columns["only_aliases"] = to_arrow(np.zeros(len(old), bool))
    return pa.RecordBatch.from_pydict(columns, metadata=old.schema.metadata)
