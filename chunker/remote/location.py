"""A URL, and the few things that chunker asks of a store. Every failure becomes a message without secrets."""

import errno
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from chunker.config.paths import public_url
from chunker.errors import ChunkerError, ConfigError

T = TypeVar("T")

_CLIENTS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_CLIENTS |= {"http": "aiohttp", "https": "aiohttp"}
# What stores call an object's version, the most telling first.
_VERSION_KEYS = ("blob_id", "ETag", "etag", "generation", "Content-MD5", "Digest", "Last-Modified", "mtime", "created")
_TRANSFERS = 8  # at a time
_PATIENCE_SECONDS = 60


class StoredObject(NamedTuple):
    size: int | None
    version: str | None


class Location:
    """One object, or a prefix. Names are relative to it, and the empty name is the object itself."""

    def __init__(self, url: str) -> None:
        self.url, self.scheme = url, url.partition("://")[0].lower()
        self.is_web = self.scheme in ("http", "https")

    def __str__(self) -> str:
        return public_url(self.url).rstrip("/")

    @cached_property
    def _store(self) -> Any:
        import fsspec

        try:
            return fsspec.core.url_to_fs(self.url, **self._options())[0]
        except ImportError as error:
            remedy = f"Run: pip install {_CLIENTS[self.scheme]}" if self.scheme in _CLIENTS else error
            raise ConfigError(f"{self} needs a client that is not installed. {remedy}") from None
        except ValueError:
            raise ConfigError(f"{self} is no URL that fsspec knows. Use s3, gs, hf, https or file.") from None

    def _options(self) -> dict[str, Any]:
        if not self.is_web:
            return {} if self.scheme == "hf" else {"use_listings_cache": False}  # the Hub's client needs its own
        import aiohttp

        # By default a whole download may take five minutes, and a signed query is quoted anew.
        patience = aiohttp.ClientTimeout(sock_connect=_PATIENCE_SECONDS, sock_read=_PATIENCE_SECONDS)
        return {"client_kwargs": {"timeout": patience, "trust_env": True}, "encoded": "?" in self.url}

    def _path(self, name: str = "") -> str:
        root = self.url if self.is_web else str(self._store._strip_protocol(self.url))
        return f"{root.rstrip('/')}/{name}" if name else root

    def listing(self) -> dict[str, StoredObject]:
        """All objects at or below this place, as they are now."""
        with self._errors("list"):
            self._store.invalidate_cache()
            root = self._path().rstrip("/")
            found = dict(self._web_files(self.url)) if self.is_web else self._store.find(root, detail=True)
            if list(found) == [root] and not self.is_web and not _version(found[root]):  # as on the Hub
                found = {each["name"]: each for each in self._store.ls(root.rpartition("/")[0], detail=True)}
        return {
            path[len(root) + 1 :]: StoredObject(info.get("size"), _version(info))
            for path, info in sorted(found.items())
            if info["type"] == "file" and not path.endswith("/") and f"{path}/".startswith(f"{root}/")
        }

    def _web_files(self, url: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """On the web, a folder is a URL that ends in a slash and serves a page of links."""
        if not url.endswith("/"):
            yield url, self._store.info(url)
            return
        for link in self._store.ls(url, detail=False):
            if link.startswith(url) and link != url and not re.search(r"[?#]|(^|/)\.\.?(/|$)", link[len(url) :]):
                yield from self._web_files(link)

    def plain_name(self, name: str) -> str:
        """As a file of this name would be called."""
        return unquote(name) if self.is_web else name

    def read(self, name: str) -> bytes | None:
        with self._errors("read", name):
            try:
                self._store.invalidate_cache()
                return bytes(self._store.cat_file(self._path(name)))
            except FileNotFoundError:
                return None

    def download(self, name: str, target: Path) -> bool:
        """Whether the object is there."""
        with self._errors("read", name, target):
            try:
                self._store.get_file(self._path(name), str(target))
            except FileNotFoundError:
                return False
        return True

    def write(self, name: str, data: bytes) -> None:
        with self._errors("write", name):
            self._store.pipe_file(self._path(name), data)

    def upload(self, name: str, source: Path) -> None:
        with self._errors("write", name):
            self._store.put_file(str(source), self._path(name))

    def delete(self, name: str) -> None:
        with self._errors("delete", name):
            try:
                self._store.rm_file(self._path(name))
            except FileNotFoundError:
                return

    @contextmanager
    def _errors(self, action: str, name: str = "", local: Path | None = None) -> Iterator[None]:
        try:
            yield
        except (ChunkerError, MemoryError):
            raise
        except Exception as error:  # each client has errors of its own
            if local and getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise ChunkerError(
                    f"{local.parent} has no room for a download from {self}. Free some space there, or move it: "
                    "it follows CHUNKER_CACHE, output.path or TMPDIR."
                ) from None
            place = f"{self}/{name}" if name else str(self)
            raise ChunkerError(f"cannot {action} {place}: {self._explain(error)}") from None

    def _explain(self, error: BaseException) -> str:
        if self.is_web and error.__cause__:  # fsspec calls every failed request "not found"
            error = error.__cause__
        status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else f"{type(error).__name__}: {error}".partition("\n")[0]
        cause = re.sub(r"\?\S+|(?<=://)[^/\s]*@", "", cause).rstrip(". ")
        if isinstance(error, PermissionError) or status in (401, 403) or "redentials" in cause:
            return f"{cause}. Check the credentials, and what they allow."
        if isinstance(error, FileNotFoundError) or status == 404:
            return f"{cause}. Check the spelling, and that the bucket or repository exists."
        return f"{cause}. Check the store and the network; the same command then resumes."


def _version(info: dict[str, Any]) -> str | None:
    return next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)


def transfer_all(transfer: Callable[[T], object], items: Iterable[T]) -> None:
    """Several at a time. After a failure or a signal, no further one starts."""
    threads = ThreadPoolExecutor(_TRANSFERS)
    try:
        list(threads.map(transfer, items))
    finally:
        threads.shutdown(cancel_futures=True)
