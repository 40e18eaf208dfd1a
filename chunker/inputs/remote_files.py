"""Input behind a URL. It is listed at first, and downloaded only if it must be read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from chunker.errors import ConfigError, DataError
from chunker.inputs.files import InputFile
from chunker.remote.location import Location, StoredObject, transfer_all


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

    def __str__(self) -> str:
        return str(self.origin)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path != self.origin.path else self.origin.listed.size or 0

    @property
    def version(self) -> str | None:
        return self.origin.listed.version

    @property
    def stamp(self) -> str:
        return f"{self.origin.listed.size} {self.version}"


def find_objects(url: str, key: str) -> Iterator[tuple[RemoteObject, PurePath, bool]]:
    """Each object that a URL means, with its path below the URL's fixed part, and whether it was named itself."""
    is_web = Location(url).is_web
    wildcard = re.search(r"\*" if is_web else r"[*?]|\[.+\]", url.partition("?")[0] if is_web else url)
    fixed = url.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(url)
    location, pattern = Location(url[:fixed]), PurePath(url[fixed:]).parts
    listing = location.listing()
    matched = {name: depth for name in listing if (depth := _match(PurePath(name).parts, pattern)) is not None}
    if not matched:
        raise ConfigError(f"{key}: nothing matches {Location(url)}")
    for name, depth in matched.items():
        path, origin = PurePath(name), RemoteObject(location, name, listing[name])
        if name == "dataset_dict.json" and "manifest.json" not in listing:
            raise ConfigError(f"{key}: {location} has splits. Name one, or use `splits`.")
        if _is_output(path, listing) or any(part.startswith((".", "_")) for part in path.parts[depth:]):
            continue
        is_saved_dataset = all(str(path.parent / each) in listing for each in ("state.json", "dataset_info.json"))
        if not is_saved_dataset or fnmatchcase(path.name, "data-*.arrow"):
            yield origin, PurePath(location.plain_name(name) or origin.path.name), depth == len(path.parts)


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
    if not location.download(key, file.path) or listed.size not in (None, file.size):
        raise changed_error(file)


def changed_objects(files: Sequence[InputFile]) -> list[InputFile]:
    """Those that are no longer as they were listed."""
    remote = [file for file in files if isinstance(file, RemoteFile)]
    listings = {location: location.listing() for location in {file.origin.location for file in remote}}
    return [file for file in remote if listings[file.origin.location].get(file.origin.key) != file.origin.listed]


def changed_error(file: InputFile) -> DataError:
    return DataError(f"{file} changed during the run. Run the same command again once it is at rest.")
