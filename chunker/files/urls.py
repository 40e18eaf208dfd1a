"""What of a URL may be shown, what tells it from others, and its folder on this machine."""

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


def cache_folder(purpose: str, url: str) -> Path:
    """The local folder that belongs to a URL."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "chunker")
    return own_folder(Path(os.environ.get("CHUNKER_CACHE") or usual).expanduser().absolute() / purpose, url)


def own_folder(parent: Path, url: str) -> Path:
    plain = public_url(url).rstrip("/")
    readable = re.sub(r"[^A-Za-z0-9]+", "-", plain)[-60:]
    return parent / f"{readable}-{digests.of_values(plain)[:16]}{hidden_identity(url)}"
