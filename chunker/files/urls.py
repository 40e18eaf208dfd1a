"""URLs without their secrets, and the local folders that belong to them."""

import os
import re
from pathlib import Path

from chunker import digests

_WITH_CONTAINER = ("abfs", "abfss", "az", "wasb", "wasbs", "oci")  # before the @, where others have a user
# What S3, CloudFront, Google and Azure sign a URL with. Without a signature, `policy` or `st` may name the file.
_IS_SIGNED = re.compile(r"(^|[&-])(sig|signature)=", re.IGNORECASE)
_SIGNING_KEY = re.compile(
    r"(x-amz-[\w-]+|x-goog-[\w-]+|awsaccesskeyid|googleaccessid|signature|expires|policy|key-pair-id"
    r"|sig|s[eprtv]|spr|sk[ot]id|sk[estv])=",
    re.IGNORECASE,
)


def is_url(path: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", path) is not None and not path.startswith("file://")


def public_url(url: str) -> str:
    """Remove the user, the password and the query, any of which may be a secret. A local path stays as it is."""
    return _split_url(url)[0]


def hidden_identity(url: str) -> str:
    """Return a digest that tells apart URLs with equal public forms. It ignores a password and a signature."""
    _, login, query = _split_url(url)
    user = login.partition(":")[0]
    parameters = query.split("&")
    if _IS_SIGNED.search(query):
        parameters = [each for each in parameters if not _SIGNING_KEY.match(each)]
    hidden = [user, *parameters]
    return digests.of_values(hidden)[:8] if any(hidden) else ""


def _split_url(url: str) -> tuple[str, str, str]:
    """Return the public form, the login before the host, and the query."""
    if not is_url(url):
        return url, "", ""
    scheme, _, rest = url.partition("://")
    login = rest.partition("/")[0].rpartition("@")[0]
    if scheme.lower() in _WITH_CONTAINER and ":" not in login:
        login = ""
    # Outside the web, a question mark is mostly a wildcard.
    query_start = r"\?" if scheme.lower().startswith("http") else r"\?(?=[\w-]+=)"
    place, *query = re.split(query_start, rest.removeprefix(f"{login}@"), maxsplit=1)
    return f"{scheme}://{place}", login, "".join(query)


def cache_folder(purpose: str, url: str) -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "chunker")
    cache = Path(os.environ.get("CHUNKER_CACHE") or usual).expanduser().absolute()
    return own_folder(cache / purpose, url)


def own_folder(parent: Path, url: str) -> Path:
    """Name a subfolder of `parent` that belongs to this URL alone."""
    plain = public_url(url).rstrip("/")
    readable = re.sub(r"[^A-Za-z0-9]+", "-", plain)[-60:]
    return parent / f"{readable}-{digests.of_values(plain)[:16]}{hidden_identity(url)}"
