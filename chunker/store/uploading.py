"""Uploading a finished output, so that the URL gives the old one until one last write.

One machine publishes at a time. A store has no locks, so a publisher takes a small object, the lease, with a
conditional write, and keeps rewriting it. Another one watches that object. If it changes, its holder is at work. If it
stays the same for long enough, its holder is gone. So no two clocks are compared.
"""

import json
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.errors import BusyError, ChunkerError, ConfigError, OutputError
from chunker.files.disk import FileFacts, bytes_if_there, write_file
from chunker.files.remote import Location, StoredObject, timeout_seconds, transfer_all
from chunker.reporter import Reporter
from chunker.store import folder as names
from chunker.store.downloading import key_of, read_fingerprints, read_split
from chunker.store.folder import LEASE
from chunker.store.manifest import Manifest, SplitsManifest, parse_manifest, value_in
from chunker.text import comma_list

_RENEWAL_SECONDS = 2
_POLL_SECONDS = 0.5
_OLD_MANIFEST = f"{names.PREVIOUS}/{names.MANIFEST}"  # at the top, it names the splits that are still to be deleted


class _Lease:
    """The right to write to a URL. Each write first makes sure that it still holds."""

    def __init__(self, location: Location, owner: str) -> None:
        self.location = location
        self._owner = owner
        self._seconds = timeout_seconds()
        self._safe_until = 0.0
        self._guard = threading.Lock()

    def take(self, reporter: Reporter) -> None:
        held = self.location.read(LEASE)
        if held is not None and value_in(held, "owner") != self._owner:
            held = self._wait_for_holder(held, reporter)
        self._replace(held)

    def _wait_for_holder(self, held: bytes, reporter: Reporter) -> bytes | None:
        """Return the lease if its holder is gone, or None if it was given back."""
        seconds = value_in(held, "seconds") or self._seconds
        reporter.note(f"another machine was publishing to {self.location}; waiting up to {seconds} s for a sign of it")
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            now = self.location.read(LEASE)
            if now is None:
                return None
            if now != held:
                raise self._busy()
        return held

    def _replace(self, held: bytes | None) -> None:
        started = time.time()  # unlike the monotonic clock, this goes on while the machine sleeps
        renewed = json.dumps({"owner": self._owner, "seconds": self._seconds, "renewal": uuid.uuid4().hex})
        if not self.location.swap(LEASE, held, renewed.encode()):
            raise self._busy()
        self._safe_until = started + self._seconds / 2

    def _renew(self) -> None:
        with self._guard:
            held = self.location.read(LEASE)
            if value_in(held, "owner") != self._owner:
                self._safe_until = 0
                raise self._busy()
            self._replace(held)

    def renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(min(_RENEWAL_SECONDS, self._seconds / 4)):
            with suppress(ChunkerError):  # the next write raises it, if it lasts
                self._renew()

    def write(self, name: str, data: bytes) -> None:
        self._check()
        self.location.write(name, data)

    def upload(self, name: str, source: Path) -> None:
        self._check()
        self.location.upload(name, source)

    def delete(self, name: str) -> None:
        self._check()
        self.location.delete(name)

    def _check(self) -> None:
        """Raise if another publisher has taken over during a long pause."""
        if time.time() > self._safe_until:
            self._renew()

    def _busy(self) -> BusyError:
        return BusyError(f"another machine is publishing to {self.location}. Run again once it has ended.")


@contextmanager
def _leasing(location: Location, folder: Path, reporter: Reporter) -> Iterator[_Lease]:
    """Hold the lease of a URL. After a failure it stays, and a run from the same local folder takes it at once."""
    if not bytes_if_there(folder / LEASE):
        write_file(folder / LEASE, uuid.uuid4().hex.encode(), (folder / LEASE).parent)
    lease = _Lease(location, (folder / LEASE).read_text())
    lease.take(reporter)
    ended = threading.Event()
    renewing = threading.Thread(target=lease.renew_until, args=(ended,), daemon=True)
    renewing.start()
    try:
        yield lease
    finally:
        ended.set()
    renewing.join()
    lease.delete(LEASE)


def publish(location: Location, folder: Path, manifests: dict[str, Manifest], force: bool, reporter: Reporter) -> None:
    """Upload the output in a folder. With `force`, objects that seem whole are uploaded too."""
    with _leasing(location, folder, reporter) as lease:
        objects = _own_objects(location, list(manifests))
        _upload_unit_files(lease, folder, manifests, {} if force else objects)
        _replace_fixed_files(lease, folder, manifests)
        leftovers = _leftovers(manifests, _own_objects(location, list(manifests))) - {LEASE}
        old_manifests = {key for key in leftovers if key.endswith(_OLD_MANIFEST)}
        # A split's old manifest goes first, so that none names deleted files; the top one last, as it marks our splits.
        transfer_all(lease.delete, old_manifests - {_OLD_MANIFEST})
        transfer_all(lease.delete, leftovers - old_manifests)
        transfer_all(lease.delete, old_manifests & {_OLD_MANIFEST})


def published_manifests(location: Location, splits: Sequence[str]) -> dict[str, Manifest] | None:
    """Return the manifests at a URL, if it holds a whole output with these splits and nothing is left to delete."""
    objects = _own_objects(location, splits)
    found = [read_split(location, name, fingerprint) for name, fingerprint in read_fingerprints(location).items()]
    manifests = {split.name: split.manifest for split in found if split}
    is_whole = list(manifests) == list(splits) and not _missing(manifests, objects)
    return manifests if is_whole and not _leftovers(manifests, objects) else None


def _own_objects(location: Location, splits: Sequence[str]) -> dict[str, StoredObject]:
    """List chunker's objects at a URL, and refuse one that holds anything but an output of this kind."""
    objects = location.listing()
    has_splits = UNSPLIT not in splits
    tops = [parse_manifest(location.read(key), location) for key in (names.MANIFEST, _OLD_MANIFEST) if key in objects]
    if tops and tops[0] and isinstance(tops[0], SplitsManifest) != has_splits:
        kind = "without" if has_splits else "with"
        raise ConfigError(f"output.path: {location} holds an output {kind} splits. Remove it, or choose another place.")
    old_splits = [name for top in tops if isinstance(top, SplitsManifest) for name in top.splits]
    own = []
    for split in {*splits, *old_splits}:
        prefix = key_of(split, "")
        inside = [key.removeprefix(prefix) for key in objects if key.startswith(prefix)]
        own += [prefix + name for name in names.own_among(inside, any(tops))]
    if has_splits and (own or any(tops)):
        own += [names.MANIFEST, names.SPLITS, _OLD_MANIFEST]
    own.append(LEASE)
    if foreign := [key or "an object of that very name" for key in objects.keys() - own if not _is_hidden(key)]:
        raise ConfigError(
            f"output.path: {location} holds objects that are not part of this output: {comma_list(sorted(foreign))}. "
            "Move them, or choose another place; chunker never deletes them."
        )
    return {key: objects[key] for key in own if key in objects}


def _upload_unit_files(
    lease: _Lease, folder: Path, manifests: dict[str, Manifest], present: dict[str, StoredObject]
) -> None:
    files = _files_by_key(manifests)

    def upload(key: str) -> None:
        if digests.of_file(folder / key) != files[key].checksum:
            (folder / key).unlink()
            raise OutputError(f"{folder / key} was damaged after it was built. The same command builds it again.")
        lease.upload(key, folder / key)

    transfer_all(upload, filter(_is_unit_key, _missing(manifests, present)))


def _replace_fixed_files(lease: _Lease, folder: Path, manifests: dict[str, Manifest]) -> None:
    """Set the old files of fixed name aside, and upload the new ones. The last write switches to the new output."""
    location = lease.location
    old_fingerprints = read_fingerprints(location)
    for split, manifest in manifests.items():
        old = read_split(location, split, old_fingerprints.get(split))
        if old and not old.is_set_aside and old_fingerprints[split] != manifest.fingerprint:
            for name in _fixed_names(old.manifest):
                lease.write(key_of(split, f"{names.PREVIOUS}/{name}"), old.read_fixed(name) or b"")
            lease.write(key_of(split, _OLD_MANIFEST), old.manifest_bytes)
        others = [name for name in _fixed_names(manifest) if name != names.STATE]
        for name in [*others, names.MANIFEST, names.STATE]:
            lease.upload(key_of(split, name), folder / split / name)
    if UNSPLIT not in manifests:
        if old_fingerprints.keys() - manifests.keys():
            lease.write(_OLD_MANIFEST, location.read(names.MANIFEST) or b"")
        for name in (names.SPLITS, names.MANIFEST):
            lease.upload(name, folder / name)


def _is_hidden(key: str) -> bool:
    return any(name.startswith(".") for name in key.split("/"))


def _is_unit_key(key: str) -> bool:
    return names.is_unit_file(key) or names.is_unit_file(key.partition("/")[2])


def _fixed_names(manifest: Manifest) -> list[str]:
    return [name for name in manifest.files if name in names.FIXED_NAMES]


def _files_by_key(manifests: dict[str, Manifest]) -> dict[str, FileFacts]:
    return {key_of(split, name): facts for split, each in manifests.items() for name, facts in each.files.items()}


def _missing(manifests: dict[str, Manifest], objects: dict[str, StoredObject]) -> list[str]:
    """List the files that the store lacks, or has in another size."""
    files = _files_by_key(manifests)
    return [key for key in files if key not in objects or objects[key].size != files[key].size]


def _leftovers(manifests: dict[str, Manifest], objects: Collection[str]) -> set[str]:
    """Return the objects that the output does not use."""
    manifest_keys = [key_of(split, names.MANIFEST) for split in manifests]
    return set(objects) - {*_files_by_key(manifests), *manifest_keys, names.MANIFEST, names.SPLITS}
