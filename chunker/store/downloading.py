"""A local copy of a published output, checked against its manifest. Any number of processes may ask for one at once."""

from pathlib import Path

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.errors import OutputError
from chunker.files.disk import TempFile
from chunker.files.remote import Location
from chunker.files.remote_transfers import transfer_all
from chunker.store import folder as names
from chunker.store.commit import commit_splits, install, settle
from chunker.store.commit_workspace import Workspace
from chunker.store.downloading_published import PublishedSplit, key_of, read_pointer, read_split
from chunker.store.lock import wait_for
from chunker.store.output import committed, has_size, split_names


def download_output(location: Location, folder: Path, only: str | None = None) -> Path:
    """Brings the folder up to date, or only one split in it."""
    with wait_for(folder):
        while True:
            pointer = read_pointer(location)
            try:
                _update(location, folder, pointer, only)
                return folder
            except OutputError:
                if read_pointer(location) == pointer:  # so no commit got in the way
                    raise


def _update(location: Location, folder: Path, pointer: dict[str, str | None], only: str | None) -> None:
    if not pointer:
        state = "holds no finished output" if location.is_web or location.listing() else "is empty"
        raise OutputError(f"{location} {state}. Give the output.path of a finished `chunker run`.")
    for name, fingerprint in pointer.items():
        if only in (None, name):
            if not (split := read_split(location, name, fingerprint)):
                raise _damaged(location, key_of(name, names.MANIFEST))
            _update_split(split, folder / name)
    if UNSPLIT in pointer:
        (folder / names.SPLITS).unlink(missing_ok=True)
    elif split_names(folder) != list(pointer):
        commit_splits(folder, {name: fingerprint or "" for name, fingerprint in pointer.items()})


def _update_split(split: PublishedSplit, folder: Path) -> None:
    manifest, workspace, cached = split.manifest, Workspace(folder), committed(folder)
    # `settle` dates the manifest last, so only a younger file can have changed since it was checked.
    checked = (folder / names.MANIFEST).stat().st_mtime_ns if cached and cached.fixed_folder == folder else 0

    def is_sound(name: str) -> bool:
        path, facts = workspace.locate(name), manifest.files[name]
        if not has_size(path, facts):
            return False
        is_known = cached and cached.manifest.files.get(name) == facts and path.stat().st_mtime_ns <= checked
        return bool(is_known) or digests.of_file(path) == facts.checksum

    def fetch(name: str) -> None:
        file = TempFile.inside(workspace.path)
        try:
            found = split.location.download(key_of(split.name, name), file.path)
            if not found or digests.of_file(file.path) != manifest.files[name].checksum:
                raise _damaged(split.location, key_of(split.name, name))
            file.publish(workspace.waiting(name))
        finally:
            file.path.unlink(missing_ok=True)

    unsound = [name for name in manifest.files if not is_sound(name)]
    is_settled = checked > 10**9  # until then, a manifest is dated one second into 1970
    if cached and cached.manifest == manifest and is_settled and not (unsound or any(workspace.path.glob("*.arrow"))):
        return
    workspace.discard_except({unit.key for unit in manifest.units})
    transfer_all(fetch, filter(names.is_unit_file, unsound))
    fixed = {names.MANIFEST: split.manifest_bytes}
    for name in manifest.files.keys() & names.FIXED_NAMES:
        if (data := split.read_fixed(name) if name in unsound else (folder / name).read_bytes()) is None:
            raise _damaged(split.location, key_of(split.name, name))
        fixed[name] = data
    install(workspace, filter(names.is_unit_file, manifest.files), fixed)
    settle(folder, manifest)


def _damaged(location: Location, key: str) -> OutputError:
    return OutputError(
        f"{location}/{key} is missing, or has the wrong checksum. Publish the output again: `chunker run --force`."
    )
