"""A local copy of a published output, checked against its manifest. Any number of processes may ask for one at once.

A URL holds the same files as a local output. One of them is written last, and says which output counts: state.json or,
with splits, the manifest.json at the top. While the files of fixed name are replaced, the old ones lie in the work
folder, as they do locally.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.errors import OutputError
from chunker.files.disk import TempFile, size_if_there
from chunker.files.remote import Location, transfer_all
from chunker.store import folder as names
from chunker.store.commit import Workspace, commit_splits, finish_commit, install
from chunker.store.lock import wait_for
from chunker.store.manifest import Manifest, SplitsManifest, parse_manifest, value_in
from chunker.store.output import committed_output, split_names

_UNFINISHED_DATE_NS = 10**9  # a manifest is dated one second into 1970 until `finish_commit`


def key_of(split: str, name: str) -> str:
    return f"{split}/{name}" if split else name


@dataclass(frozen=True)
class PublishedSplit:
    """One split at a URL, or an output without splits."""

    location: Location
    name: str
    manifest: Manifest
    manifest_bytes: bytes
    is_set_aside: bool  # whether its manifest lies in the work folder

    def read_fixed(self, name: str) -> bytes | None:
        """Read a file of fixed name from whichever of its two places has the right checksum."""
        for place in (name, f"{names.PREVIOUS}/{name}"):
            data = self.location.read(key_of(self.name, place), may_be_refused=place != name)
            if data is not None and digests.of_bytes(data) == self.manifest.files[name].checksum:
                return data
        return None


def read_fingerprints(location: Location) -> dict[str, str | None]:
    """Return the fingerprint of each committed split. There are none if nothing was ever committed."""

    def of_state(split: str) -> Any:
        return value_in(location.read(key_of(split, names.STATE)), "_fingerprint")

    top = parse_manifest(location.read(names.MANIFEST), location)
    if isinstance(top, SplitsManifest):
        return {name: top.fingerprints.get(name) or of_state(name) for name in top.splits}
    fingerprint = of_state(UNSPLIT)
    return {UNSPLIT: fingerprint} if fingerprint else {}


def read_split(location: Location, split: str, fingerprint: str | None) -> PublishedSplit | None:
    """Find the manifest that has this fingerprint, set aside or in its own place."""
    for is_set_aside, place in ((True, f"{names.PREVIOUS}/{names.MANIFEST}"), (False, names.MANIFEST)):
        data = location.read(key_of(split, place), may_be_refused=is_set_aside) or b""
        manifest = parse_manifest(data, location)
        if isinstance(manifest, Manifest) and manifest.fingerprint == fingerprint:
            return PublishedSplit(location, split, manifest, data, is_set_aside)
    return None


def download_output(location: Location, folder: Path, only: str | None = None) -> Path:
    """Bring the folder up to date, or only one split in it."""
    with wait_for(folder):
        while True:
            fingerprints = read_fingerprints(location)
            try:
                _update(location, folder, fingerprints, only)
                return folder
            except OutputError:
                if read_fingerprints(location) == fingerprints:  # so no commit got in the way
                    raise


def _update(location: Location, folder: Path, fingerprints: dict[str, str | None], only: str | None) -> None:
    if not fingerprints:
        state = "holds no finished output" if location.is_web or location.listing() else "is empty"
        raise OutputError(f"{location} {state}. Give the output.path of a finished `chunker run`.")
    for name, fingerprint in fingerprints.items():
        if only in (None, name):
            split = read_split(location, name, fingerprint)
            if not split:
                raise _damaged(location, key_of(name, names.MANIFEST))
            _update_split(split, folder / name)
    if UNSPLIT in fingerprints:
        (folder / names.SPLITS).unlink(missing_ok=True)
    elif split_names(folder) != list(fingerprints):
        commit_splits(folder, {name: fingerprint or "" for name, fingerprint in fingerprints.items()})


def _update_split(split: PublishedSplit, folder: Path) -> None:
    manifest = split.manifest
    workspace = Workspace(folder)
    cached = committed_output(folder)
    # `finish_commit` dates the manifest last, so only a younger file can have changed since it was checked.
    checked_at = (folder / names.MANIFEST).stat().st_mtime_ns if cached and cached.fixed_folder == folder else 0

    def is_sound(name: str) -> bool:
        path = workspace.locate(name)
        facts = manifest.files[name]
        if size_if_there(path) != facts.size:
            return False
        if cached and cached.manifest.files.get(name) == facts and path.stat().st_mtime_ns <= checked_at:
            return True
        return digests.of_file(path) == facts.checksum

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
    is_current = cached and cached.manifest == manifest and checked_at > _UNFINISHED_DATE_NS
    if is_current and not unsound and not any(workspace.path.glob("*.arrow")):
        return
    workspace.discard_except({unit.key for unit in manifest.units})
    transfer_all(fetch, filter(names.is_unit_file, unsound))
    fixed = {names.MANIFEST: split.manifest_bytes}
    for name in manifest.files.keys() & names.FIXED_NAMES:
        data = split.read_fixed(name) if name in unsound else (folder / name).read_bytes()
        if data is None:
            raise _damaged(split.location, key_of(split.name, name))
        fixed[name] = data
    install(workspace, filter(names.is_unit_file, manifest.files), fixed)
    finish_commit(folder, manifest)


def _damaged(location: Location, key: str) -> OutputError:
    return OutputError(
        f"{location}/{key} is missing, or has the wrong checksum. Publish the output again: `chunker run --force`."
    )
