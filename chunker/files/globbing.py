"""Which paths a pattern means, on disk or in anything that answers as a disk does."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from email.utils import mktime_tz, parsedate_tz
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from chunker.errors import DataError
from chunker.files.remote import Location, StoredObject
from chunker.files.urls import hidden_identity


class Tree:
    """The disk. A subclass can stand for other folders and files."""

    identity = ""  # tells it from another tree that has the same paths

    def exists(self, path: Path) -> bool:
        return os.path.exists(path)

    def is_folder(self, path: Path) -> bool:
        return path.is_dir()

    def is_file(self, path: Path) -> bool:
        return path.is_file()

    def real(self, path: Path) -> Path:
        return path.resolve()

    def read(self, path: Path) -> bytes:
        return path.read_bytes()

    def show(self, path: Path) -> str:
        return str(path)

    def children(self, folder: Path) -> list[Path]:
        try:
            os.stat(f"{folder}/.")  # a folder may let itself be listed, but not entered
            return [folder / name for name in sorted(os.listdir(folder))]
        except PermissionError:
            raise DataError(
                f"{folder} may hold input, but cannot be read: permission denied. "
                "Get access to it, or choose a path that leaves it out."
            ) from None


DISK = Tree()


def fixed_part(pattern: str | Path, tree: Tree = DISK) -> Path:
    """The longest start of an absolute pattern that exists. Brackets and stars in it are only characters."""
    return next(filter(tree.exists, (Path(pattern), *Path(pattern).parents)))


def matches(pattern: str | Path, tree: Tree = DISK) -> list[Path]:
    """As `glob`, but a folder that cannot be read is an error, and a last `**` is the folder before it."""
    root = fixed_part(pattern, tree)
    return sorted(_matches(tree, root, Path(pattern).relative_to(root).parts, frozenset()))


def _matches(tree: Tree, path: Path, parts: tuple[str, ...], above: frozenset[Path]) -> Iterator[Path]:
    """`above` has the folders that `**` came through, so that it follows no link in a circle."""
    if not parts or (parts == ("**",) and tree.is_folder(path)):
        yield path
    elif tree.is_folder(path) and parts[0] != "**":
        for child in tree.children(path):
            hidden = child.name.startswith(".") and not parts[0].startswith(".")
            if fnmatchcase(child.name, parts[0]) and not hidden:
                yield from _matches(tree, child, parts[1:], above)
    elif tree.is_folder(path) and tree.real(path) not in above:
        yield from _matches(tree, path, parts[1:], frozenset())
        for child in tree.children(path):
            if not child.name.startswith("."):
                yield from _matches(tree, child, parts, above | {tree.real(path)})


# What a URL's listing holds, as folders and files, so that input is found there by the rules for a disk.


_RECENT_SECONDS = 600  # allows for a server whose clock is behind


class RemoteObject(NamedTuple):
    location: Location  # that was listed
    key: str
    listed: StoredObject

    @property
    def path(self) -> Path:
        """Serves only to name it, beside local files."""
        return _as_path(self.location, self.key)

    def __str__(self) -> str:
        return f"{self.location}/{self.key}" if self.key else str(self.location)


class RemoteTree(Tree):
    """All that lies below the part of a URL before its first wildcard. `pattern` is the whole URL as a path."""

    def __init__(self, url: str) -> None:
        is_web = Location(url).is_web
        wildcard = re.search(r"\*" if is_web else r"[*?]|\[.+\]", url.partition("?")[0] if is_web else url)
        fixed = url.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(url)
        location, self.identity = Location(url[:fixed]), f"url {hidden_identity(url[:fixed])}"
        self.pattern, self._location = _as_path(location, url[fixed:]), location
        listed = (RemoteObject(location, key, facts) for key, facts in _listing(location).items())
        self.objects = {each.path: each for each in listed}
        self._folders = defaultdict[Path, set[Path]](set, {Path("/"): set()})
        for path in self.objects:
            while path != path.parent and path not in self._folders[path.parent]:
                self._folders[path.parent].add(path)
                path = path.parent

    def exists(self, path: Path) -> bool:
        return self.is_folder(path) or self.is_file(path)

    def is_folder(self, path: Path) -> bool:
        return path in self._folders

    def is_file(self, path: Path) -> bool:
        return path in self.objects

    def real(self, path: Path) -> Path:
        return path

    def read(self, path: Path) -> bytes:
        return self._location.read(self.objects[path].key) or b""

    def show(self, path: Path) -> str:
        return str(path).removeprefix("/").replace("/", "://", 1)

    def children(self, folder: Path) -> list[Path]:
        return sorted(self._folders[folder])


def _as_path(location: Location, key: str) -> Path:
    return Path("/", location.plain_name(f"{location}/{key}".replace("://", "/", 1)))


def _listing(location: Location) -> dict[str, StoredObject]:
    """Some web servers say that all was modified just now. A date that has moved a second later is no version."""
    listing = location.listing()
    dates = (parsedate_tz(each.version) for each in listing.values() if each.version and location.is_web)
    if not any(date and time.time() - mktime_tz(date) < _RECENT_SECONDS for date in dates):
        return listing
    time.sleep(1)
    later = location.listing()
    return {name: each if later.get(name) == each else each._replace(version=None) for name, each in listing.items()}
