"""Opening a committed output by its folder or URL, and refusing anything else."""

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bounds_of, column_to_numpy, to_numpy
from chunker.config.resolved import UNSPLIT, differences, override
from chunker.config.schema import Config
from chunker.config.syntax import absolute
from chunker.errors import ConfigError, OutputError, warn
from chunker.files import urls
from chunker.files.disk import bytes_if_there
from chunker.files.remote import Location
from chunker.store import folder as names
from chunker.store.downloading import download_output
from chunker.store.lock import is_held
from chunker.store.manifest import READ_TIME_KEYS, SplitsManifest, UnitFacts, read_manifest, value_in
from chunker.store.output import Output, committed, committed_fingerprint, split_names
from chunker.store.shards import unpack_tokens
from chunker.text import listing
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import tokenizer_warnings
from chunker.windows.assembly import AssembledWindows
from chunker.windows.source import WindowSource
from chunker.windows.targets import SHAPING_KEYS, target_of

OutputPath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")
_UNRELEASED_FORMATS = (3, 4)


def local_folder(path: OutputPath, split: str | None = None) -> Path:
    """For a URL, its copy in the cache, with this split or all of them up to date."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"an output is a folder or a chunker.Windows, not a {type(path).__name__}")
    if urls.is_url(text := os.fspath(path)):
        return download_output(Location(text), urls.cache_folder("outputs", text), split)
    return Path(absolute(text, Path()))


def between_commits(folder: Path, read: Callable[[], T]) -> T:
    """Read again if a commit got in the way, so that the result is of the old output or of the new one."""

    def marks() -> tuple[list[object], bool]:
        """What a commit changes, and whether several splits are being replaced."""
        present = names.refresh(folder)
        splits = [folder / name for name in split_names(folder) or [UNSPLIT]]
        previous = [split / names.PREVIOUS / names.MANIFEST in present for split in splits]
        return [*map(committed_fingerprint, splits), *previous], folder / names.REPLACING in present

    failed_at = None
    while True:
        before = _, is_replacing = marks()
        try:
            result = read()
        except (OutputError, OSError):
            # A commit on another node can slip between a listing and a read, so a failure counts the second time.
            if failed_at == before == marks() and not (is_replacing and is_held(folder)):
                raise
            failed_at = before
            time.sleep(0.02)
        else:
            if marks() == before:
                return result


def open_splits(path: OutputPath, split: str | None = None, whole: bool = True) -> dict[str, Output]:
    """Each split by name, or only this one. Unless `whole` is false, a missing or cut file is an error."""
    folder, place = local_folder(path, split), os.fspath(path)

    def read() -> dict[str, Output]:
        known = split_names(folder) or []
        if split is None:
            _check_not_mixed(folder)
        elif split not in known:
            raise _no_such_split(place, known)
        return {name: _open(folder / name, whole) for name in ([split] if split else known or [UNSPLIT])}

    outputs = between_commits(folder, read)
    for name, output in outputs.items() if urls.is_url(place) else ():
        output.url = f"{Location(place)}/{name}".rstrip("/")
    return outputs


def open_output(path: OutputPath, split: str | None = None) -> Output:
    """The one split that is meant."""
    outputs = open_splits(path, split)
    if len(outputs) > 1:
        raise _no_such_split(os.fspath(path), list(outputs))
    return next(iter(outputs.values()))


def _no_such_split(place: str, known: list[str]) -> OutputError:
    has = f"the splits {listing(known, 20)}; name one with" if known else "no splits; leave out"
    return OutputError(f"{urls.public_url(place)} has {has} split= or --split")


def _check_not_mixed(folder: Path) -> None:
    note = folder / names.REPLACING  # another user's work folder may be closed to us
    before = (os.path.exists(note) and value_in(bytes_if_there(note), "splits")) or {}
    if len({committed_fingerprint(folder / name) == old for name, old in before.items()}) > 1:
        raise OutputError(f"{folder} is incomplete: only some splits are new yet. Run `chunker run` with its config.")


def _open(folder: Path, whole: bool) -> Output:
    if not (output := committed(folder)):
        raise OutputError(_why_not(folder))
    if output.manifest.format_version in _UNRELEASED_FORMATS:
        raise OutputError(
            f"{folder} has format version {output.manifest.format_version}, which no release wrote. "
            "Run `chunker run` again with its config."
        )
    if whole and (damaged := output.damaged()):
        raise OutputError(
            f"{folder} is incomplete: missing or cut: {listing(damaged)}. "
            "Copy it again, or run `chunker run` with its config, which rebuilds only those."
        )
    if whole:
        _ = output.mapped
    return output


def _why_not(folder: Path) -> str:
    if not folder.is_dir():
        beside = sorted(str(each.parent) for each in folder.parent.glob(f"*/{names.MANIFEST}"))
        such_as = f", such as {listing(beside, 3)}" if beside else ""
        return f"{folder} is not a folder. Give the output.path of a finished `chunker run`{such_as}."
    manifest = read_manifest(folder / names.MANIFEST)
    if isinstance(manifest, SplitsManifest) or (folder / names.LOCK).exists() or names.own_files(folder):
        return (
            f"{folder} is incomplete: its run did not finish, or manifest.json or state.json is damaged. "
            "Run `chunker run` with its config, or upgrade chunker if a later version wrote it."
        )
    return f"{folder} is not an output of chunker: it has no manifest.json of ours. Give the output.path of a run."


# An output of either layout as a source of windows.


class StoredWindows(WindowSource):
    """The shards of the windows layout, or those of some `units`. They are read and checked on first use."""

    def __init__(self, output: Output, config: Config, units: Sequence[UnitFacts] | None = None) -> None:
        super().__init__(output.setup._replace(config=config), map(output.samples, units) if units else output.units())
        self._output = output
        self._units = units or output.manifest.units

    @cached_property
    def _table(self) -> pa.Table:
        return pa.concat_tables(self._output.shards(self._units))

    @cached_property
    def _chunk_bounds(self) -> Array:
        return bounds_of([len(chunk) for chunk in self._table["length"].chunks])

    # These two are no cached methods, which would keep the mapped files alive until the next garbage collection.
    @cached_property
    def _column(self) -> Callable[[str], Array]:
        return cache(partial(_numbers, self._table, self.number_columns))

    @cached_property
    def _lists(self) -> Callable[[str], tuple[list[Array], Array, Array]]:
        return cache(partial(_lists, self._table))

    def with_sample(self, sample_index: int) -> WindowSource:
        return StoredWindows(self._output, self.config, [self._units[self.samples.unit_numbers[sample_index]]])

    def __len__(self) -> int:
        return len(self._table)

    def read(self, rows: Array, names: Collection[str]) -> dict[str, Any]:
        return {
            name: Ragged.of(self._values(name, rows)) if name in self.token_columns else self._column(name)[rows]
            for name in names
        }

    def context_offsets(self, rows: Array) -> list[Array]:
        begin, stop = (self._column(name)[rows].tolist() for name in ("context_start", "context_end"))
        return [pairs[a:b] for pairs, a, b in zip(self._values("offset_mapping", rows), begin, stop, strict=True)]

    def _values(self, name: str, rows: Array) -> list[Array]:
        values, starts, stops = self._lists(name)
        chunk = np.searchsorted(self._chunk_bounds, rows, "right") - 1
        places = zip(chunk.tolist(), starts[rows].tolist(), stops[rows].tolist(), strict=True)
        return [values[at][start:stop] for at, start, stop in places]


def _numbers(table: pa.Table, stored: list[str], name: str) -> Array:
    """A flag that is not stored is false: windows that `labels.partial` drops were never written."""
    return column_to_numpy(table[name]) if name in stored else np.zeros(len(table), bool)


def _lists(table: pa.Table, name: str) -> tuple[list[Array], Array, Array]:
    """The values of each chunk, and where each row starts and stops in those."""
    chunks, has_pairs = table[name].chunks, name == "offset_mapping"
    values = [to_numpy(c.values.values).reshape(-1, 2) if has_pairs else to_numpy(c.values) for c in chunks]
    bounds = [to_numpy(chunk.offsets) for chunk in chunks]
    return values, np.concatenate([b[:-1] for b in bounds]), np.concatenate([b[1:] for b in bounds])


def open_source(output: Output, overrides: Mapping[str, Any] | None = None) -> WindowSource:
    config, manifest = override(output.config, overrides).explicit(), output.manifest
    changed = list(differences(output.config.model_dump(), config.model_dump()))
    if fixed := [key for key in changed if not key.startswith(READ_TIME_KEYS)]:
        raise ConfigError(
            f"{listing(fixed)} cannot be overridden, since the stored tokens depend on it. Change it in the config and "
            f"run again. These can be: {', '.join(key + '*' * key.endswith('.') for key in READ_TIME_KEYS)}."
        )
    if manifest.layout == "windows":
        has_all_negatives = manifest.labelled and output.config.labels.negatives == 1
        if changed and not (has_all_negatives and set(changed) <= {"labels.negatives", "labels.seed"}):
            raise ConfigError(
                f"{listing(changed)} cannot be overridden, since {output} has its windows stored as they were "
                "cut. Run again with output.layout: compact, which opens at any window setting."
            )
        return StoredWindows(output, config)
    spec: TokenizerSpec = manifest.tokenizer
    if config.model_dump(include=SHAPING_KEYS) != output.config.model_dump(include=SHAPING_KEYS):
        # Only the prompt changes. The answers' tokens are stored, and "no answer" must stay like them.
        fresh = target_of(config).complete(spec, output.tokenizer.backend)
        spec = spec.model_copy(update={"template": fresh.template, "message": fresh.message})
    if any(key.startswith("windows.") for key in changed):
        warn(*tokenizer_warnings(output.length_limit, spec, config))
    pools = list(map(unpack_tokens, output.shards(manifest.units)))
    return AssembledWindows(output.setup._replace(config=config, spec=spec), output.units(), pools)
