"""Which paths a pattern means."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from chunker.errors import DataError


def fixed_part(pattern: str) -> Path:
    """The longest start of an absolute pattern that exists. Brackets and stars in it are only characters."""
    path = Path(pattern)
    return next(part for part in (path, *path.parents) if os.path.exists(part))


def matches(pattern: str) -> list[Path]:
    """As `glob`, but a folder that cannot be read is an error, and `**` follows no link in a circle."""
    root = fixed_part(pattern)
    return sorted(_matches(root, Path(pattern).relative_to(root).parts, frozenset()))


def children(folder: Path) -> list[Path]:
    try:
        os.stat(f"{folder}/.")  # a folder may let itself be listed, but not entered
        return sorted(folder.iterdir())
    except PermissionError:
        raise DataError(
            f"{folder} may hold input, but cannot be read: permission denied. "
            "Get access to it, or choose a path that leaves it out."
        ) from None


def _matches(path: Path, parts: tuple[str, ...], above: frozenset[Path]) -> Iterator[Path]:
    if not parts:
        yield path
    elif path.is_dir() and parts[0] != "**":
        for child in children(path):
            hidden = child.name.startswith(".") and not parts[0].startswith(".")
            if fnmatchcase(child.name, parts[0]) and not hidden:
                yield from _matches(child, parts[1:], above)
    elif path.is_dir() and path.resolve() not in above:
        yield from _matches(path, parts[1:] or ("*",), frozenset())
        for child in children(path):
            if not child.name.startswith("."):
                yield from _matches(child, parts, above | {path.resolve()})
