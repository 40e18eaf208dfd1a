"""Patterns of paths, matched by the same rules on a disk and in the listing of a URL."""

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

_RECENT_SECONDS = 600  # allows for a server whose clock is behind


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
    """Return the longest start of an absolute pattern that exists. Brackets and stars in it are only characters."""
    return next(filter(tree.exists, (Path(pattern), *Path(pattern).parents)))


def matches(pattern: str | Path, tree: Tree = DISK) -> list[Path]:
    """Match as `glob` does, but a folder that cannot be read is an error, and a last `**` is the folder before it."""
    root = fixed_part(pattern, tree)
    return sorted(_matches(tree, root, Path(pattern).relative_to(root).parts, frozenset()))


def _matches(tree: Tree, path: Path, patterns: tuple[str, ...], above: frozenset[Path]) -> Iterator[Path]:
    """Match one pattern at each level. `above` has the folders that `**` came through, so that no link is a loop."""
    if not patterns:
        yield path
    elif not tree.is_folder(path):
        return
    elif patterns == ("**",):
        yield path
    elif patterns[0] != "**":
        for child in tree.children(path):
            hidden = child.name.startswith(".") and not patterns[0].startswith(".")
            if fnmatchcase(child.name, patterns[0]) and not hidden:
                yield from _matches(tree, child, patterns[1:], above)
    elif tree.real(path) not in above:
        yield from _matches(tree, path, patterns[1:], frozenset())
        for child in tree.children(path):
            if not child.name.startswith("."):
                yield from _matches(tree, child, patterns, above | {tree.real(path)})


class RemoteObject(NamedTuple):
    location: Location  # that was listed
    key: str
    listed: StoredObject

    @property
    def path(self) -> Path:
        """Return a path that names the object among local files, but cannot be opened."""
        return _as_path(self.location, self.key)

    def __str__(self) -> str:
        return f"{self.location}/{self.key}" if self.key else str(self.location)


class RemoteTree(Tree):
    """All that lies below the part of a URL before its first wildcard. `pattern` is the whole URL as a path."""

    def __init__(self, url: str) -> None:
        is_web = Location(url).is_web  # there, a question mark starts the query
        wildcard = re.search(r"\*", url.partition("?")[0]) if is_web else re.search(r"[*?]|\[.+\]", url)
        fixed_end = url.rfind("/", 0, wildcard.start()) + 1 if wildcard else len(url)
        self._location = Location(url[:fixed_end])
        self.identity = f"url {hidden_identity(url[:fixed_end])}"
        self.pattern = _as_path(self._location, url[fixed_end:])
        listed = (RemoteObject(self._location, key, facts) for key, facts in _listing(self._location).items())
        self.objects = {each.path: each for each in listed}
        self._folders: dict[Path, set[Path]] = defaultdict(set, {Path("/"): set()})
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
    """List a location. Some web servers date everything just now, so a date that moves in a second is no version."""
    listing = location.listing()
    if not location.is_web or not any(_is_recent(each.version) for each in listing.values()):
        return listing
    time.sleep(1)
    later = location.listing()
    return {name: each if later.get(name) == each else each._replace(version=None) for name, each in listing.items()}


def _is_recent(version: str | None) -> bool:
    date = parsedate_tz(version)
    return date is not None and time.time() - mktime_tz(date) < _RECENT_SECONDS
