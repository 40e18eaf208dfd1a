"""The work folder, in which finished units wait, and the commit that makes an output of them.

Replacing state.json is the one step at which the new output takes over.
"""

import os
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from pydantic import TypeAdapter, ValidationError

from chunker import digests
from chunker.files.disk import (
    FileFacts,
    TempFile,
    bytes_if_there,
    fresh_entries,
    is_there,
    make_folder,
    size_if_there,
    sync,
    write_file,
)
from chunker.store import folder as names
from chunker.store.manifest import Manifest, SplitsManifest, as_json, read_manifest
from chunker.store.output import committed_fingerprint, committed_output
from chunker.windows.setup import OUTPUT_VERSION

# The files of a finished unit, by their names in the output.
UnitFiles: TypeAlias = dict[str, FileFacts]
_UNIT_FILES = TypeAdapter(UnitFiles)


@dataclass(frozen=True)
class Workspace:
    """The work folder of an output."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / names.WORK

    def waiting(self, name: str) -> Path:
        """Return where a unit's file lies until the commit."""
        return self.path / name.replace("/", "-")

    def write(self, name: str, data: bytes) -> None:
        write_file(self.path / name, data, self.path)

    def accept(self, key: str, files: dict[str, tuple[TempFile, FileFacts]]) -> None:
        """Store a unit's files. Their list comes last, so a unit that has one is whole."""
        for name, (file, _) in files.items():
            file.publish(self.waiting(name))
        self.write(f"{key}.json", _UNIT_FILES.dump_json({name: facts for name, (_, facts) in files.items()}))

    def finished(self, keys: Iterable[str]) -> dict[str, UnitFiles]:
        """Return the files of those units that are done, in this run or an earlier one."""
        output = committed_output(self.folder)
        manifest = output.manifest if output else read_manifest(self.folder / names.MANIFEST)
        earlier = _units_in(manifest) if isinstance(manifest, Manifest) else {}
        found = {key: self._accepted(key) or earlier.get(key) for key in keys}
        return {key: files for key, files in found.items() if files and self._is_whole(files)}

    def _accepted(self, key: str) -> UnitFiles:
        try:
            return _UNIT_FILES.validate_json(bytes_if_there(self.path / f"{key}.json"))
        except ValidationError:
            return {}

    def _is_whole(self, files: UnitFiles) -> bool:
        return all(size_if_there(self.locate(name)) == facts.size for name, facts in files.items())

    def locate(self, name: str) -> Path:
        """Return where a file lies: in the work folder, or else in the output."""
        return self.waiting(name) if is_there(self.waiting(name)) else self.folder / name

    def corrupt_files(self, files: dict[str, FileFacts]) -> list[str]:
        """List those of these files, committed or waiting, whose checksums are wrong."""

        def checksum(name: str) -> str:
            try:
                return digests.of_file(self.locate(name))
            except FileNotFoundError:  # a commit has just moved it; one that is missing is not kept anyway
                return files[name].checksum

        checksums = digests.of_each(checksum, list(files))
        return [name for name, found in zip(files, checksums, strict=True) if found != files[name].checksum]

    def discard_except(self, wanted: set[str]) -> None:
        """Free the disk of temporary files, and of units that no plan wants. Only for a run that is alone."""
        for path in map(Path, fresh_entries(self.path)):
            if path.is_file() and path.stem.rpartition("-")[2] not in wanted:
                path.unlink()


def _units_in(manifest: Manifest) -> dict[str, UnitFiles]:
    units = {}
    for unit in manifest.units:
        own = [names.shard_name(unit.key, manifest.layout), names.samples_name(unit.key)]
        units[unit.key] = {name: manifest.files[name] for name in own}
    return units


def commit(workspace: Workspace, draft: Manifest, small_files: dict[str, bytes]) -> Manifest:
    """Replace the output, and return its manifest. `draft` lists only the units' files, and has no fingerprint."""
    if draft.layout == "windows":
        # Without features here, `datasets` takes them from the shards, so this file suits the old output and the new.
        small_files = {**small_files, names.INFO: as_json({})}
    files = draft.files | {name: FileFacts.of(data) for name, data in small_files.items()}
    fingerprint = digests.of_values(draft.model_copy(update={"files": files}).model_dump(mode="json"))
    state = _state(fingerprint, draft)
    files[names.STATE] = FileFacts.of(state)
    manifest = draft.model_copy(update={"fingerprint": fingerprint, "files": files})
    install(workspace, draft.files, small_files | {names.MANIFEST: as_json(manifest), names.STATE: state})
    return manifest


def install(workspace: Workspace, unit_files: Iterable[str], fixed_files: dict[str, bytes]) -> None:
    """Move in the units' files that wait in the work folder, and replace the files of fixed name."""
    folder = workspace.folder
    _set_previous_aside(workspace)
    for subfolder in names.SUBFOLDERS:
        (folder / subfolder).mkdir(exist_ok=True)
    for name in unit_files:
        with suppress(FileNotFoundError):  # it is in place already
            workspace.waiting(name).replace(folder / name)
    for name, data in fixed_files.items():
        if name not in (names.MANIFEST, names.STATE):
            write_file(folder / name, data, workspace.path)
    # Make takes a file from 1970 for out of date, which it is until `finish_commit` dates it.
    write_file(folder / names.MANIFEST, fixed_files[names.MANIFEST], workspace.path, dated=1)
    for subfolder in (*names.SUBFOLDERS, ""):
        sync(folder / subfolder)
    write_file(folder / names.STATE, fixed_files[names.STATE], workspace.path)
    sync(folder)
    _drop_previous(workspace)


def _state(fingerprint: str, manifest: Manifest) -> bytes:
    """Return state.json, by which `datasets` opens stored windows. It must not open compact shards."""
    if manifest.layout == "compact":
        return as_json({"_fingerprint": fingerprint, "layout": "compact, which chunker.open reads"})
    return as_json(
        {
            "_data_files": [{"filename": names.shard_name(unit.key, manifest.layout)} for unit in manifest.units],
            "_fingerprint": fingerprint,
            "_format_columns": None,
            "_format_kwargs": {},
            "_format_type": None,
            "_output_all_columns": False,
            "_split": None,
        }
    )


def _set_previous_aside(workspace: Workspace) -> None:
    """Copy the old output's files of fixed name to where `committed` looks for them while they are replaced."""
    output = committed_output(workspace.folder)
    if not output or output.fixed_folder != workspace.folder:
        return
    _drop_previous(workspace)
    previous = workspace.folder / names.PREVIOUS
    make_folder(previous / "tokenizer")
    # The manifest comes last, because it is what makes `committed` use this folder.
    for name in sorted(names.FIXED_NAMES, key=lambda name: name == names.MANIFEST):
        if is_there(workspace.folder / name):
            write_file(previous / name, (workspace.folder / name).read_bytes(), workspace.path)


def _drop_previous(workspace: Workspace) -> None:
    previous = workspace.folder / names.PREVIOUS
    (previous / names.MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(previous, ignore_errors=True)


def finish_commit(folder: Path, manifest: Manifest) -> None:
    """Delete what only older outputs used, and date the manifest so that Make takes it for current."""
    for name in names.own_files(folder):
        if name not in manifest.files and name != names.MANIFEST:
            (folder / name).unlink(missing_ok=True)
    os.utime(folder / names.MANIFEST)


def announce_splits(folder: Path, changing: Sequence[str]) -> None:
    """Note which splits are about to be committed one by one, so that a mixture of old and new ones is refused."""
    if len(changing) > 1 and not is_there(folder / names.REPLACING):
        before = {name: committed_fingerprint(folder / name) for name in changing}
        write_file(folder / names.REPLACING, as_json({"splits": before}), folder / names.WORK)


def commit_splits(folder: Path, fingerprints: dict[str, str]) -> None:
    """Name the committed splits at the top, and delete those that the config does not have."""
    scratch = folder / names.WORK
    before = read_manifest(folder / names.MANIFEST)
    write_file(folder / names.SPLITS, as_json({"splits": list(fingerprints)}), scratch)
    (folder / names.REPLACING).unlink(missing_ok=True)
    old_splits = before.splits if isinstance(before, SplitsManifest) else []
    for name in old_splits:
        is_plain_name = name.replace("-", "").replace("_", "").isalnum()  # any other could lead out of the folder
        if name not in fingerprints and is_plain_name and not (folder / name).is_symlink():
            _delete_output(folder / name)
    manifest = SplitsManifest(format_version=OUTPUT_VERSION, splits=list(fingerprints), fingerprints=fingerprints)
    write_file(folder / names.MANIFEST, as_json(manifest), scratch)


def _delete_output(folder: Path) -> None:
    # State goes first, so that the rest never opens; the manifest last, since it marks the rest as ours.
    for name in sorted(names.own_files(folder), key=lambda name: (name != names.STATE, name == names.MANIFEST)):
        (folder / name).unlink()
    shutil.rmtree(folder / names.WORK, ignore_errors=True)
    for name in (names.INPUT_RECORD, names.LOCK):
        (folder / name).unlink(missing_ok=True)
    for subfolder in (*names.SUBFOLDERS, ""):
        with suppress(OSError):  # someone else's files are in it
            (folder / subfolder).rmdir()
