"""What a URL holds: an output with the same files as a local one.

One object is written last, and says which output counts: state.json or, with splits, the manifest.json at the top.
While the files of fixed name are replaced, the old ones lie in the work folder, as they do locally.
"""

from dataclasses import dataclass
from typing import Any

from chunker import digests
from chunker.config.resolved import UNSPLIT
from chunker.files.remote import Location
from chunker.store import folder as names
from chunker.store.manifest import Manifest, SplitsManifest, parse_manifest, value_in


def key_of(split: str, name: str) -> str:
    return f"{split}/{name}" if split else name


@dataclass(frozen=True)
class PublishedSplit:
    location: Location
    name: str
    manifest: Manifest
    manifest_bytes: bytes
    is_set_aside: bool

    def read_fixed(self, name: str) -> bytes | None:
        """A file of fixed name, from wherever it has the right checksum."""
        for place in (name, f"{names.PREVIOUS}/{name}"):
            data = self.location.read(key_of(self.name, place), may_be_refused=place != name)
            if data is not None and digests.of_bytes(data) == self.manifest.files[name].checksum:
                return data
        return None


def read_pointer(location: Location) -> dict[str, str | None]:
    """The fingerprint of each split that counts. Empty if nothing was ever committed."""

    def of_state(split: str) -> Any:
        return value_in(location.read(key_of(split, names.STATE)), "_fingerprint")

    top = parse_manifest(location.read(names.MANIFEST), location)
    if isinstance(top, SplitsManifest):
        return {name: top.fingerprints.get(name) or of_state(name) for name in top.splits}
    return {UNSPLIT: fingerprint} if (fingerprint := of_state(UNSPLIT)) else {}


def read_split(location: Location, split: str, fingerprint: str | None) -> PublishedSplit | None:
    for is_set_aside, place in ((True, f"{names.PREVIOUS}/{names.MANIFEST}"), (False, names.MANIFEST)):
        data = location.read(key_of(split, place), may_be_refused=is_set_aside) or b""
        manifest = parse_manifest(data, location)
        if isinstance(manifest, Manifest) and manifest.fingerprint == fingerprint:
            return PublishedSplit(location, split, manifest, data, is_set_aside)
    return None
