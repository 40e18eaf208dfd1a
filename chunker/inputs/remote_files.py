"""Input behind a URL. It is listed at first, and downloaded only if it must be read."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from chunker.errors import ConfigError, DataError
from chunker.inputs.files import InputFile
from chunker.remote.location import Location, StoredObject
from chunker.remote.patience import transfer_all
from chunker.remote.urls import hidden_identity

_GZIP_START = b"\x1f\x8b"
_RECENT_SECONDS = 600  # allows for a server whose clock is behind


class RemoteObject(NamedTuple):
    location: Location  # that was listed
    key: str
    listed: StoredObject

    @property
    def path(self) -> Path:
        """Serves only to name it, beside local files."""
        return Path("/", self.location.plain_name(str(self).replace("://", "/", 1)))

    def __str__(self) -> str:
        return f"{self.location}/{self.key}" if self.key else str(self.location)


@dataclass(frozen=True, kw_only=True)
class RemoteFile(InputFile):
    """Its `path` holds its bytes once `downloaded` has put them there."""

    origin: RemoteObject
    namesakes: int = 0  # earlier files whose URLs differ from its own only in what is hidden

    def __str__(self) -> str:
        return f"{self.origin} (number {self.namesakes + 1} of that name)" if self.namesakes else str(self.origin)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path != self.origin.path else self.origin.listed.size or 0

    @property
    def version(self) -> str | None:
        version, hidden = self.origin.listed.version, hidden_identity(self.origin.location.url)
        return version and f"{version} {hidden}".strip()

    @property
    def compression(self) -> str | None:
        """A server may send a .gz file as `Content-Encoding: gzip`, which the client undoes."""
        if (named := super().compression) != "gzip" or not self.origin.location.is_web:
            return named
        with self.path.open("rb") as file:
            return named if file.read(2) in (_GZIP_START, b"") else None

    @property
    def stamp(self) -> str:
        return f"{self.origin.listed.size} {self.version}"


def find_objects(url: str, key: str) -> Iterator[tuple[RemoteObject, PurePath, tuple[str, ...]]]:
    """Each object that a URL means, its path below the URL's fixed part, and the names in that which nobody gave."""
    is_web = Location(url).is_web
    wildcard = re.search(r"\*" if is_web else r"[*?]|\[.+\]", url.partition("?")[0] if is_web else url)
    fixed = url.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(url)
    location, pattern = Location(url[:fixed]), PurePath(url[fixed:]).parts
    listing = _listing_with_true_versions(location)
    matched = {name: depth for name in listing if (depth := _match(PurePath(name).parts, pattern)) is not None}
    if not matched:
        raise ConfigError(f"{key}: nothing matches {Location(url)}")
    for name, depth in matched.items():
        path, origin = PurePath(name), RemoteObject(location, name, listing[name])
        if name == "dataset_dict.json" and "manifest.json" not in listing:
            raise ConfigError(f"{key}: {location} has splits. Name one, or use `splits`.")
        if _is_output(path, listing):
            continue
        is_saved_dataset = all(str(path.parent / each) in listing for each in ("state.json", "dataset_info.json"))
        if not is_saved_dataset or fnmatchcase(path.name, "data-*.arrow"):
            yield origin, PurePath(location.plain_name(name) or origin.path.name), path.parts[depth:]


def _listing_with_true_versions(location: Location) -> dict[str, StoredObject]:
    """Some web servers say that all was modified just now. A date that has moved a second later is no version."""
    listing = location.listing()
    dates = (parsedate_tz(each.version) for each in listing.values() if each.version and location.is_web)
    if not any(date and time.time() - mktime_tz(date) < _RECENT_SECONDS for date in dates):
        return listing
    time.sleep(1)
    later = location.listing()
    return {name: each if later.get(name) == each else each._replace(version=None) for name, each in listing.items()}


def _match(parts: tuple[str, ...], pattern: tuple[str, ...]) -> int | None:
    """How many parts the pattern takes. Any others lie in a folder that it matches."""
    if not pattern or not parts:
        return None if pattern else 0
    is_deep, is_hidden = pattern[0] == "**", parts[0].startswith(".") and not pattern[0].startswith(".")
    if is_deep and (depth := _match(parts, pattern[1:])) is not None:
        return depth
    if is_hidden or not fnmatchcase(parts[0], pattern[0]):
        return None
    depth = _match(parts[1:], pattern if is_deep else pattern[1:])
    return None if depth is None else depth + 1


def _is_output(path: PurePath, listing: dict[str, StoredObject]) -> bool:
    """Whether it belongs to an output of chunker, finished or not."""
    if re.search(r"(data-|tokens-|samples/)[0-9a-f]{32}\.arrow$", str(path)):
        return True
    marks = [("manifest.json", "tokenizer/tokenizer.json"), ("manifest.json", "dataset_dict.json")]
    return any(all(str(folder / name) in listing for name in names) for folder in path.parents for names in marks)


def downloaded(files: Sequence[InputFile], folder: Path) -> list[InputFile]:
    """The same files, all of them readable."""
    local = [replace(f, path=folder / str(at)) if isinstance(f, RemoteFile) else f for at, f in enumerate(files)]
    transfer_all(_download, [file for file in local if isinstance(file, RemoteFile)])
    return local


def _download(file: RemoteFile) -> None:
    location, key, listed = file.origin
    # A web server may state the size of a file as it is packed. Its client notices a cut download by itself.
    if not location.download(key, file.path) or not (location.is_web or listed.size in (None, file.size)):
        raise changed_error(file)


def changed_objects(files: Sequence[InputFile]) -> list[InputFile]:
    """Those that are no longer as they were listed. Of one without a version, that cannot be known."""
    remote = [file for file in files if isinstance(file, RemoteFile) and file.version]
    listings = {location: location.listing() for location in {file.origin.location for file in remote}}
    return [file for file in remote if listings[file.origin.location].get(file.origin.key) != file.origin.listed]


def changed_error(file: InputFile) -> DataError:
    return DataError(f"{file} changed during the run. Run the same command again once it is at rest.")
