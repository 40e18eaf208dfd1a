"""Uploading a finished output, so that readers get the old one until one last write."""

from collections.abc import Collection, Sequence
from pathlib import Path

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.errors import ConfigError, OutputError
from chunker.files.remote import Location, StoredObject
from chunker.files.remote_transfers import transfer_all
from chunker.reporter import Reporter
from chunker.store import folder as names
from chunker.store.downloading_published import key_of, read_pointer, read_split
from chunker.store.manifest import Manifest, SplitsManifest, parse_manifest
from chunker.store.uploading_lease import Lease, leasing
from chunker.text import listing

_OLD_TOP = f"{names.PREVIOUS}/{names.MANIFEST}"  # it names the splits that are still to be deleted


def own_objects(location: Location, splits: Sequence[str]) -> dict[str, StoredObject]:
    """Refuses a prefix that holds anything but an output of this kind."""
    objects = location.listing()
    tops = [parse_manifest(location.read(n), location) for n in (names.MANIFEST, _OLD_TOP) if n in objects]
    if tops and tops[0] and isinstance(tops[0], SplitsManifest) == (UNSPLIT in splits):
        kind = "with" if UNSPLIT in splits else "without"
        raise ConfigError(f"output.path: {location} holds an output {kind} splits. Remove it, or choose another place.")
    own = []
    for split in {*splits, *(name for top in tops if isinstance(top, SplitsManifest) for name in top.splits)}:
        inside = [key.removeprefix(key_of(split, "")) for key in objects if key.startswith(key_of(split, ""))]
        own += [key_of(split, name) for name in names.own_among(inside, any(tops))]
    if UNSPLIT not in splits and (own or any(tops)):
        own += [names.MANIFEST, names.SPLITS, _OLD_TOP]
    own.append(names.LEASE)
    if foreign := [key or "an object of that very name" for key in objects.keys() - own if not names.is_hidden(key)]:
        raise ConfigError(
            f"output.path: {location} holds objects that are not part of this output: {listing(sorted(foreign))}. "
            "Move them, or choose another place; chunker never deletes them."
        )
    return {key: objects[key] for key in own if key in objects}


def published_manifests(location: Location, splits: Sequence[str]) -> dict[str, Manifest] | None:
    """Those of a whole output with these splits, if nothing is left to do for it."""
    objects, pointer = own_objects(location, splits), read_pointer(location)
    found = [read_split(location, name, fingerprint) for name, fingerprint in pointer.items()]
    manifests = {split.name: split.manifest for split in found if split}
    is_whole = list(manifests) == list(splits) and not _missing(manifests, objects)
    return manifests if is_whole and not _leftovers(manifests, objects) else None


def publish(location: Location, folder: Path, manifests: dict[str, Manifest], force: bool, reporter: Reporter) -> None:
    """With `force`, objects that seem whole are uploaded too."""
    with leasing(location, folder, reporter) as lease:
        objects = own_objects(location, list(manifests))
        _upload_unit_files(lease, folder, manifests, {} if force else objects)
        _replace_fixed_files(lease, folder, manifests)
        leftovers = _leftovers(manifests, own_objects(location, list(manifests))) - {names.LEASE}
        # A split's old manifest goes first, so that none names deleted files; the top one last, as it marks our splits.
        transfer_all(lease.delete, [key for key in leftovers if key.endswith(_OLD_TOP) and key != _OLD_TOP])
        transfer_all(lease.delete, [key for key in leftovers if not key.endswith(_OLD_TOP)])
        transfer_all(lease.delete, [key for key in leftovers if key == _OLD_TOP])


def _upload_unit_files(
    lease: Lease, folder: Path, manifests: dict[str, Manifest], present: dict[str, StoredObject]
) -> None:
    checksums = {key_of(s, name): facts.checksum for s, each in manifests.items() for name, facts in each.files.items()}

    def upload(key: str) -> None:
        if digests.of_file(folder / key) != checksums[key]:
            (folder / key).unlink()
            raise OutputError(f"{folder / key} was damaged after it was built. The same command builds it again.")
        lease.upload(key, folder / key)

    transfer_all(upload, filter(_is_unit_key, _missing(manifests, present)))


def _replace_fixed_files(lease: Lease, folder: Path, manifests: dict[str, Manifest]) -> None:
    """The last write here switches readers to the new output."""
    location = lease.location
    pointer = read_pointer(location)
    for split, manifest in manifests.items():
        old = read_split(location, split, pointer.get(split))
        if old and not old.is_set_aside and pointer[split] != manifest.fingerprint:
            for name in _fixed_names(old.manifest):
                lease.write(key_of(split, f"{names.PREVIOUS}/{name}"), old.read_fixed(name) or b"")
            lease.write(key_of(split, f"{names.PREVIOUS}/{names.MANIFEST}"), old.manifest_bytes)
        for name in [*(each for each in _fixed_names(manifest) if each != names.STATE), names.MANIFEST, names.STATE]:
            lease.upload(key_of(split, name), folder / split / name)
    if UNSPLIT not in manifests:
        if pointer.keys() - manifests.keys():
            lease.write(_OLD_TOP, location.read(names.MANIFEST) or b"")
        for name in (names.SPLITS, names.MANIFEST):
            lease.upload(name, folder / name)


def _is_unit_key(key: str) -> bool:
    return names.is_unit_file(key) or names.is_unit_file(key.partition("/")[2])


def _fixed_names(manifest: Manifest) -> list[str]:
    return [name for name in manifest.files if name in names.FIXED_NAMES]


def _missing(manifests: dict[str, Manifest], objects: dict[str, StoredObject]) -> list[str]:
    sizes = {key_of(split, name): facts.size for split, each in manifests.items() for name, facts in each.files.items()}
    return [key for key, size in sizes.items() if key not in objects or objects[key].size != size]


def _leftovers(manifests: dict[str, Manifest], objects: Collection[str]) -> set[str]:
    wanted = {key_of(split, name) for split, each in manifests.items() for name in (*each.files, names.MANIFEST)}
    return set(objects) - wanted - {names.MANIFEST, names.SPLITS}
