"""Variables, relative paths, URLs and globs in config values."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from chunker import digests
from chunker.errors import DataError

_WITH_CONTAINER = ("abfs", "abfss", "az", "wasb", "wasbs", "oci")  # before the @, where others have a user
# What S3, CloudFront, Google and Azure sign a URL with. Without a signature, `policy` or `st` may name the file.
_IS_SIGNED = re.compile(r"(^|[&-])(sig|signature)=", re.IGNORECASE)
_SIGNING_KEY = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|sig|s[eprtv]|spr|sk[ot]id|sk[estv])=",
    re.IGNORECASE,
)


def expand_variables(text: str) -> str:
    """Replace each `${VAR}`, raising KeyError for an unset one. `$${` stands for a literal `${`."""
    return re.sub(r"\$\$\{|\$\{(\w+)\}", lambda match: os.environ[match[1]] if match[1] else "${", text)


def escape_variables(text: str) -> str:
    return text.replace("${", "$${")


def is_url(path: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", path) is not None and not path.startswith("file://")


def public_url(url: str) -> str:
    """Without a user, a password or a query, any of which may be a secret. A local path stays as it is."""
    return _url_parts(url)[0]


def hidden_identity(url: str) -> str:
    """Tells apart URLs whose public forms are equal, and gives nothing away. A password or a signature has no part."""
    _, user, query = _url_parts(url)
    naming = query.split("&")
    if _IS_SIGNED.search(query):
        naming = [each for each in naming if not _SIGNING_KEY.match(each)]
    hidden = [user.partition(":")[0], *naming]
    return digests.of_values(hidden)[:8] if any(hidden) else ""


def _url_parts(url: str) -> tuple[str, str, str]:
    """The public form, what stands before the host, and the query."""
    if not is_url(url):
        return url, "", ""
    scheme, _, rest = url.partition("://")
    user = match[1] if (match := re.match("([^/]*)@", rest)) else ""
    if scheme.lower() in _WITH_CONTAINER and ":" not in user:
        user = ""
    rest = rest.removeprefix(f"{user}@")
    # Outside the web, a question mark is mostly a wildcard.
    place, *query = re.split(r"\?" if scheme.lower().startswith("http") else r"\?(?=[\w-]+=)", rest, maxsplit=1)
    return f"{scheme}://{place}", user, "".join(query)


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


def cache_folder(purpose: str, url: str) -> Path:
    """The local folder that belongs to a URL."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "chunker")
    return own_folder(Path(os.environ.get("CHUNKER_CACHE") or usual).expanduser().absolute() / purpose, url)


def own_folder(parent: Path, url: str) -> Path:
    plain = public_url(url).rstrip("/")
    return (
        parent / f"{re.sub(r'[^A-Za-z0-9]+', '-', plain)[-60:]}-{digests.of_values(plain)[:16]}{hidden_identity(url)}"
    )
