"""Which paths a pattern means, on disk or in anything that answers as a disk does."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from chunker.errors import DataError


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
