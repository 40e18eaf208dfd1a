"""Variables, relative paths, URLs and globs in config values."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from chunker import digests
from chunker.errors import DataError


def expand_variables(text: str) -> str:
    """Replace each `${VAR}`, raising KeyError for an unset one. `$${` stands for a literal `${`."""
    return re.sub(r"\$\$\{|\$\{(\w+)\}", lambda match: os.environ[match[1]] if match[1] else "${", text)


def escape_variables(text: str) -> str:
    return text.replace("${", "$${")


def is_url(path: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", path) is not None and not path.startswith("file://")


def public_url(url: str) -> str:
    """Without a user, a password or a query, any of which may be a secret. A local path stays as it is."""
    if not is_url(url):
        return url
    url = re.sub(r"(?<=://)[^/]*@", "", url, count=1)
    return url.partition("?")[0] if url.lower().startswith("http") else url


def absolute(path: str, base: Path) -> str:
    if is_url(path):
        return path
    if path.startswith("file://"):
        path = path.removeprefix("file://").removeprefix("localhost")
        path = path if os.path.exists(base / path) else unquote(path)
    joined = base / os.path.expanduser(path)
    # Only the file system knows where `..` leads after a link. A linked file keeps its name, which tells its format.
    return str(joined.parent.resolve() / joined.name if ".." in joined.parts[:-1] else joined)


def fixed_part(pattern: str) -> Path:
    """The longest start of an absolute pattern that exists. Brackets and stars in it are only characters."""
    path = Path(pattern)
    return next(part for part in (path, *path.parents) if os.path.exists(part))


def matches(pattern: str) -> list[Path]:
    """As `glob`, but a folder that cannot be read is an error, and `**` enters no folder twice."""
    root = fixed_part(pattern)
    return sorted(_matches(root, Path(pattern).relative_to(root).parts, set()))


def children(folder: Path) -> list[Path]:
    try:
        os.stat(f"{folder}/.")  # a folder may let itself be listed, but not entered
        return sorted(folder.iterdir())
    except PermissionError:
        raise DataError(
            f"{folder} may hold input, but cannot be read: permission denied. "
            "Get access to it, or choose a path that leaves it out."
        ) from None


def _matches(path: Path, parts: tuple[str, ...], entered: set[Path]) -> Iterator[Path]:
    if not parts:
        yield path
    elif path.is_dir() and parts[0] != "**":
        for child in children(path):
            hidden = child.name.startswith(".") and not parts[0].startswith(".")
            if fnmatchcase(child.name, parts[0]) and not hidden:
                yield from _matches(child, parts[1:], entered)
    elif path.is_dir() and path.resolve() not in entered:
        entered.add(path.resolve())
        yield from _matches(path, parts[1:] or ("*",), set())
        for child in children(path):
            if not child.name.startswith("."):
                yield from _matches(child, parts, entered)


def cache_folder(purpose: str, url: str) -> Path:
    """The local folder that belongs to a URL."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "chunker")
    return own_folder(Path(os.environ.get("CHUNKER_CACHE") or usual).expanduser().absolute() / purpose, url)


def own_folder(parent: Path, url: str) -> Path:
    plain = public_url(url).rstrip("/")
    return parent / f"{re.sub(r'[^A-Za-z0-9]+', '-', plain)[-60:]}-{digests.of_values(plain)[:16]}"
