"""Opening a committed output by its folder or URL, and refusing anything else."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias, TypeVar

from chunker.config.resolved import UNSPLIT
from chunker.config.syntax_paths import absolute
from chunker.errors import OutputError
from chunker.files import urls
from chunker.files.disk_freshness import bytes_if_there
from chunker.files.remote import Location
from chunker.store import folder as names
from chunker.store.downloading import download_output
from chunker.store.lock import is_held
from chunker.store.manifest import SplitsManifest, read_manifest, value_in
from chunker.store.output import Output, committed, committed_fingerprint, split_names
from chunker.text import listing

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
