"""Opening a committed output by its folder or URL, and then as a source of windows."""

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, Ragged, bounds_of, column_to_numpy, slices_from, to_numpy
from chunker.config.resolved import UNSPLIT, differences, dotted, override
from chunker.config.schema import Config
from chunker.config.syntax import absolute
from chunker.errors import ConfigError, OutputError, warn
from chunker.files import urls
from chunker.files.disk import bytes_if_there
from chunker.files.remote import Location
from chunker.store import folder as names
from chunker.store.downloading import download_output
from chunker.store.learned import RANKER_KEY, read_ranker, with_checksum
from chunker.store.lock import is_held
from chunker.store.manifest import READ_TIME_KEYS, SplitsManifest, UnitFacts, read_manifest, value_in
from chunker.store.output import Output, committed_fingerprint, committed_output, split_names, unpack_tokens
from chunker.text import comma_list
from chunker.tokens.spec import TokenizerSpec
from chunker.tokens.tokenizer import tokenizer_warnings
from chunker.windows.assembly import AssembledWindows
from chunker.windows.ranker import Ranker
from chunker.windows.source import WindowSource
from chunker.windows.targets import spec_settings, target_of

OutputPath: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")
_UNRELEASED_FORMATS = (3, 4)


def open_output(path: OutputPath, split: str | None = None) -> Output:
    """Open one split, which must be named if there are several."""
    outputs = open_splits(path, split)
    if len(outputs) > 1:
        raise _no_such_split(os.fspath(path), list(outputs))
    return next(iter(outputs.values()))


def open_splits(path: OutputPath, split: str | None = None, whole: bool = True) -> dict[str, Output]:
    """Open each split, or only the named one. Unless `whole` is false, a missing or cut file is an error."""
    folder = local_folder(path, split)
    place = os.fspath(path)

    def read() -> dict[str, Output]:
        known = split_names(folder) or []
        if split is None:
            _check_not_mixed(folder)
            return {name: _open(folder / name, whole) for name in known or [UNSPLIT]}
        if split not in known:
            raise _no_such_split(place, known)
        return {split: _open(folder / split, whole)}

    outputs = between_commits(folder, read)
    if urls.is_url(place):
        for name, output in outputs.items():
            output.url = f"{Location(place)}/{name}".rstrip("/")
    return outputs


def local_folder(path: OutputPath, split: str | None = None) -> Path:
    """Return an output's folder. For a URL that is its copy in the cache, with this split or all of them up to date."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"an output is a folder or a chunker.Windows, not a {type(path).__name__}")
    place = os.fspath(path)
    if urls.is_url(place):
        return download_output(Location(place), urls.cache_folder("outputs", place), split)
    return Path(absolute(place, Path()))


def between_commits(folder: Path, read: Callable[[], T]) -> T:
    """Call `read` until no commit gets in the way, so that the result is of the old output or of the new one."""
    failed_at = None
    while True:
        before = _commit_state(folder)
        try:
            result = read()
        except (OutputError, OSError):
            # A commit on another node can slip between a listing and a read, so a failure counts the second time.
            if failed_at == before == _commit_state(folder):
                commit_running = before.is_replacing_splits and is_held(folder)
                if not commit_running:
                    raise
            failed_at = before
            time.sleep(0.02)
        else:
            if _commit_state(folder) == before:
                return result


class _CommitState(NamedTuple):
    """What a commit changes. The lists have an entry for each split."""

    fingerprints: list[str | None]
    is_set_aside: list[bool]
    is_replacing_splits: bool


def _commit_state(folder: Path) -> _CommitState:
    present = names.refresh(folder)
    splits = [folder / name for name in split_names(folder) or [UNSPLIT]]
    return _CommitState(
        fingerprints=[committed_fingerprint(split) for split in splits],
        is_set_aside=[split / names.PREVIOUS / names.MANIFEST in present for split in splits],
        is_replacing_splits=folder / names.REPLACING in present,
    )


def _no_such_split(place: str, known: list[str]) -> OutputError:
    has = f"the splits {comma_list(known, 20)}; name one with" if known else "no splits; leave out"
    return OutputError(f"{urls.public_url(place)} has {has} split= or --split")


def _check_not_mixed(folder: Path) -> None:
    note = folder / names.REPLACING
    if not os.path.exists(note):  # which is also false if another user's work folder is closed to us
        return
    before = value_in(bytes_if_there(note), "splits") or {}
    is_old = [committed_fingerprint(folder / name) == fingerprint for name, fingerprint in before.items()]
    if any(is_old) and not all(is_old):
        raise OutputError(f"{folder} is incomplete: only some splits are new yet. Run `chunker run` with its config.")


def _open(folder: Path, whole: bool) -> Output:
    output = committed_output(folder)
    if not output:
        raise OutputError(_why_no_output(folder))
    if output.manifest.format_version in _UNRELEASED_FORMATS:
        raise OutputError(
            f"{folder} has format version {output.manifest.format_version}, which no release wrote. "
            "Run `chunker run` again with its config."
        )
    if not whole:
        return output
    if damaged := output.missing_or_truncated():
        raise OutputError(
            f"{folder} is incomplete: missing or cut: {comma_list(damaged)}. "
            "Copy it again, or run `chunker run` with its config, which rebuilds only those."
        )
    _ = output.mapped  # at once, before a commit can take a file away
    return output


def _why_no_output(folder: Path) -> str:
    if not folder.is_dir():
        beside = sorted(str(each.parent) for each in folder.parent.glob(f"*/{names.MANIFEST}"))
        such_as = f", such as {comma_list(beside, 3)}" if beside else ""
        return f"{folder} is not a folder. Give the output.path of a finished `chunker run`{such_as}."
    manifest = read_manifest(folder / names.MANIFEST)
    if isinstance(manifest, SplitsManifest) or (folder / names.LOCK).exists() or names.own_files(folder):
        return (
            f"{folder} is incomplete: its run did not finish, or manifest.json or state.json is damaged. "
            "Run `chunker run` with its config, or upgrade chunker if a later version wrote it."
        )
    return f"{folder} is not an output of chunker: it has no manifest.json of ours. Give the output.path of a run."


def open_source(output: Output, overrides: Mapping[str, Any] | None = None) -> WindowSource:
    """Return the windows of an output of either layout, at its own settings or with these overrides."""
    settings = dotted(overrides or {})
    ranker = _overriding_ranker(output, settings.pop(RANKER_KEY)) if RANKER_KEY in settings else output.ranker
    config = with_checksum(override(output.config, settings), ranker).explicit()
    changed = list(differences(output.config.model_dump(), config.model_dump()))
    _check_overridable(output, config, changed)
    if output.manifest.layout == "windows":
        return _StoredWindows(output, config)
    spec: TokenizerSpec = output.manifest.tokenizer
    if spec_settings(config) != spec_settings(output.config):
        # Only the prompt changes. The answers' tokens are stored, and "no answer" must stay like them.
        fresh = target_of(config).complete(spec, output.tokenizer.backend)
        spec = spec.model_copy(update={"template": fresh.template, "message": fresh.message})
    if any(key.startswith("windows.") for key in changed):
        warn(*tokenizer_warnings(output.length_limit, spec, config))
    pools = list(map(unpack_tokens, output.shards(output.manifest.units)))
    return AssembledWindows(output.setup._replace(config=config, spec=spec, ranker=ranker), output.units(), pools)


def _overriding_ranker(output: Output, value: Any) -> Ranker | None:
    if isinstance(value, Ranker):
        return value
    return read_ranker(override(output.config, {RANKER_KEY: value}).windows.ranker)


def _check_overridable(output: Output, config: Config, changed: list[str]) -> None:
    if fixed := [key for key in changed if not key.startswith(READ_TIME_KEYS)]:
        allowed = [f"{key}*" if key.endswith(".") else key for key in READ_TIME_KEYS]
        raise ConfigError(
            f"{comma_list(fixed)} cannot be overridden, since the stored tokens depend on it. Change it in the config "
            f"and run again. These can be: {', '.join(allowed)}."
        )
    if output.manifest.labelled and config.labels.quotes_all != output.config.labels.quotes_all:
        raise ConfigError(
            f"labels.answers cannot be overridden to or from all, since {output} has its answers' tokens stored for "
            f"{output.config.labels.answers}. Change it in the config and run again."
        )
    has_all_negatives = output.manifest.labelled and output.config.labels.negatives == 1
    only_drops_windows = has_all_negatives and set(changed) <= {"labels.negatives", "labels.seed"}
    if output.manifest.layout == "windows" and changed and not only_drops_windows:
        raise ConfigError(
            f"{comma_list(changed)} cannot be overridden, since {output} has its windows stored as they were "
            "cut. Run again with output.layout: compact, which opens at any window setting."
        )


class _StoredWindows(WindowSource):
    """The shards of the windows layout, or those of some `units`. They are read and checked on first use."""

    def __init__(self, output: Output, config: Config, units: Sequence[UnitFacts] | None = None) -> None:
        super().__init__(output.setup._replace(config=config), map(output.samples, units) if units else output.units())
        self._output = output
        self._units = units or output.manifest.units
        self._number_arrays: dict[str, Array] = {}
        self._list_arrays: dict[str, tuple[list[Array], Array, Array]] = {}

    @cached_property
    def _table(self) -> pa.Table:
        return pa.concat_tables(self._output.shards(self._units))

    @cached_property
    def _chunk_bounds(self) -> Array:
        return bounds_of([len(chunk) for chunk in self._table["length"].chunks])

    def with_sample(self, sample_index: int) -> WindowSource:
        return _StoredWindows(self._output, self.config, [self._units[self.samples.unit_numbers[sample_index]]])

    def __len__(self) -> int:
        return len(self._table)

    def read(self, rows: Array, names: Collection[str]) -> dict[str, Any]:
        return {
            name: self._lists(name, rows) if name in self.token_columns else self._numbers(name, rows) for name in names
        }

    def context_offsets(self, rows: Array) -> list[Array]:
        chunks, starts, _ = self._places("offset_mapping", rows)
        values = self._list_arrays["offset_mapping"][0]
        firsts = starts + self._numbers("context_start", rows)
        stops = starts + self._numbers("context_end", rows)
        return slices_from(values, chunks, firsts, stops)

    def _numbers(self, name: str, rows: Array) -> Array:
        if name not in self.number_columns:  # a flag that is not stored is false, as `is_partial` is
            return np.zeros(len(rows), bool)
        if name not in self._number_arrays:
            self._number_arrays[name] = column_to_numpy(self._table[name])
        numbers: Array = self._number_arrays[name][rows]
        return numbers

    def _lists(self, name: str, rows: Array) -> Ragged:
        chunks, starts, stops = self._places(name, rows)
        values = self._list_arrays[name][0]
        # Slicing and joining plain memory is twice as fast as doing so with arrays.
        memory = {chunk: values[chunk].data for chunk in set(chunks.tolist())}
        joined = b"".join(slices_from(memory, chunks, starts, stops))
        return Ragged(np.frombuffer(joined, values[0].dtype), (stops - starts).astype(np.int64))

    def _places(self, name: str, rows: Array) -> tuple[Array, Array, Array]:
        """Return each row's chunk of a list column, and where the row starts and stops in that chunk's values."""
        if name not in self._list_arrays:
            self._list_arrays[name] = _list_arrays(self._table, name)
        _, starts, stops = self._list_arrays[name]
        return np.searchsorted(self._chunk_bounds, rows, "right") - 1, starts[rows], stops[rows]


def _list_arrays(table: pa.Table, name: str) -> tuple[list[Array], Array, Array]:
    """Return the values of each chunk of a list column, and where each row starts and stops in its chunk's."""
    chunks = table[name].chunks
    if name == "offset_mapping":
        values = [to_numpy(chunk.values.values).reshape(-1, 2) for chunk in chunks]
    else:
        values = [to_numpy(chunk.values) for chunk in chunks]
    bounds = [to_numpy(chunk.offsets) for chunk in chunks]
    return values, np.concatenate([each[:-1] for each in bounds]), np.concatenate([each[1:] for each in bounds])
