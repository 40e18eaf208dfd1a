"""Objects behind a URL, and requests for them: with retries, a timeout, and several transfers at a time.

Every failure becomes a message without secrets, and no request holds up a signal.
"""

import errno
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urljoin

from chunker.errors import ChunkerError, ConfigError
from chunker.files.urls import public_url

T = TypeVar("T")

_RETRY_SECONDS = (0.5, 1, 2, 4)
_BUSY_STATUSES = (429, 500, 502, 503, 504)
_TRANSFERS_AT_ONCE = 8
_CLIENT_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_CLIENT_PACKAGES |= {"http": "aiohttp", "https": "aiohttp"}
# What stores call an object's version, the most telling first.
_VERSION_KEYS = ("blob_id", "ETag", "etag", "generation", "Content-MD5", "Digest", "Last-Modified", "mtime", "created")
_UPLOAD_CHUNK_BYTES = 5 << 20  # S3 takes none that is smaller


class StoredObject(NamedTuple):
    size: int | None
    version: str | None


class Location:
    """One object, or a prefix. Names are relative to it, and the empty name is the object itself."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.scheme = url.partition("://")[0].lower()
        self.is_web = self.scheme in ("http", "https")
        self._is_s3 = self.scheme in ("s3", "s3a")

    def __str__(self) -> str:
        return public_url(self.url).rstrip("/")

    @cached_property
    def _client(self) -> Any:
        import fsspec

        try:
            return fsspec.core.url_to_fs(self.url, **self._options())[0]
        except ImportError as error:
            remedy = f"Run: pip install {_CLIENT_PACKAGES[self.scheme]}" if self.scheme in _CLIENT_PACKAGES else error
            raise ConfigError(f"{self} needs a client that is not installed. {remedy}") from None
        except ValueError:
            raise ConfigError(f"{self} is no URL that fsspec knows. Use s3, gs, hf, https or file.") from None

    def _options(self) -> dict[str, Any]:
        if self._is_s3:  # by default it holds ten blocks of 50 MB for each file
            return {"use_listings_cache": False, "max_concurrency": 1}
        if not self.is_web:
            return {} if self.scheme == "hf" else {"use_listings_cache": False}  # the Hub's client needs its own
        import aiohttp

        # By default a whole download may take five minutes, and a signed query is quoted anew.
        return {"client_kwargs": {"timeout": aiohttp.ClientTimeout(), "trust_env": True}, "encoded": "?" in self.url}

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the client."""
        from fsspec.callbacks import Callback

        request = partial(getattr(self._client, method), *arguments, **options)
        if not (self._is_s3 or self.is_web):  # other clients may not report progress, which the timeout needs
            return request()

        def reporting(on_progress: Callable[[], None]) -> Any:
            if method not in ("get_file", "put_file"):
                return with_retries(request)
            callback = Callback(hooks={"on_progress": lambda *_, **__: on_progress()})
            return with_retries(partial(request, callback=callback))

        return _with_timeout(reporting)

    def _path(self, name: str = "") -> str:
        root = self.url if self.is_web else str(self._client._strip_protocol(self.url))
        return f"{root.rstrip('/')}/{name}" if name else root

    def listing(self) -> dict[str, StoredObject]:
        """List all objects at or below this place, as they are at this moment."""
        with self._errors("list"):
            self._client.invalidate_cache()
            root = self._path().rstrip("/")
            found = dict(self._web_files(self.url)) if self.is_web else self._objects(root)
            # The Hub tells a file's version only in the listing of its folder.
            if not self.is_web and list(found) == [root] and not _version(found[root]):
                found = {each["name"]: each for each in self._client.ls(root.rpartition("/")[0], detail=True)}
        return {
            path[len(root) + 1 :]: StoredObject(info.get("size"), _version(info))
            for path, info in sorted(found.items())
            if info["type"] == "file" and not path.endswith("/") and f"{path}/".startswith(f"{root}/")
        }

    def _objects(self, root: str) -> dict[str, dict[str, Any]]:
        try:
            return dict(self._call("find", root, detail=True))
        except PermissionError:  # an object may be read by those who may not list
            with suppress(FileNotFoundError):
                info = self._call("info", root)
                if info["type"] == "file":
                    return {root: info}
            raise

    def _web_files(self, url: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the files at or below a URL. A folder is a URL that ends in a slash and serves a page of links."""
        if not url.endswith("/"):
            yield url, self._call("info", url)
            return
        folder = self.plain_name(url)
        page = self._call("cat_file", url).decode(errors="replace")
        links = {self.plain_name(urljoin(url, each)) for each in _links(page) if not re.search("[?#]", each)}
        for link in links:
            if link.startswith(folder) and link != folder and "/../" not in link:
                yield from self._web_files(url + quote(link.removeprefix(folder), errors="surrogateescape"))

    def plain_name(self, name: str) -> str:
        """Undo the percent-encoding of a name on the web."""
        return unquote(name, errors="surrogateescape") if self.is_web else name

    def read(self, name: str, may_be_refused: bool = False) -> bytes | None:
        """Return None for a missing object. S3 and its CDNs answer with a refusal instead, if one may not list."""
        with self._errors("read", name):
            try:
                self._client.invalidate_cache()
                return bytes(self._call("cat_file", self._path(name)))
            except Exception as error:
                if isinstance(error, FileNotFoundError) or (may_be_refused and _is_refusal(error)):
                    return None
                raise

    def download(self, name: str, target: Path) -> bool:
        """Download an object, and tell whether it was there."""
        with self._errors("read", name, target):
            try:
                self._call("get_file", self._path(name), str(target))
            except FileNotFoundError:
                return False
        return True

    def write(self, name: str, data: bytes) -> None:
        with self._errors("write", name):
            self._call("pipe_file", self._path(name), data)

    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        """Write an object only if it still holds `old`, or for None, if it is not there. Tell whether it did."""
        with self._errors("write", name):
            try:
                condition = self._condition(name, old)
                if self.read(name) != old:
                    return False
                self._write_if(name, new, condition)
            except Exception:
                if self.read(name) == old:  # otherwise another writer came first, which each client says differently
                    raise
        return self.read(name) == new

    def _condition(self, name: str, old: bytes | None) -> dict[str, str]:
        """Give the options with which the store itself refuses a write, if another came since."""
        if self._is_s3:
            return {"IfNoneMatch": "*"} if old is None else {"IfMatch": self._call("info", self._path(name))["ETag"]}
        return {"mode": "create"} if old is None and self.scheme in ("gs", "gcs") else {}

    def _write_if(self, name: str, data: bytes, condition: dict[str, str]) -> None:
        try:
            self._call("pipe_file", self._path(name), data, **condition)
        except OSError as error:
            if error.errno != errno.ENOSYS:  # some copies of S3 know no conditions
                raise
            self._call("pipe_file", self._path(name), data)

    def upload(self, name: str, source: Path) -> None:
        with self._errors("write", name):
            options = {"chunksize": _UPLOAD_CHUNK_BYTES} if self._is_s3 else {}
            self._call("put_file", str(source), self._path(name), **options)

    def delete(self, name: str) -> None:
        with self._errors("delete", name), suppress(FileNotFoundError):
            self._call("rm_file", self._path(name))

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
        is_missing = isinstance(error, FileNotFoundError)
        if self.is_web and is_missing and error.__cause__:  # fsspec calls every failed request "not found"
            return self._explain(error.__cause__)
        status = None if is_missing else status_of(error)
        cause = f"HTTP {status}" if status else f"{type(error).__name__}: {error}".partition("\n")[0]
        cause = re.sub(r"\?\S+|(?<=://)[^/\s]*@", "", cause).rstrip(". ")  # without queries and logins
        if (_is_refusal(error) and not is_missing) or "redentials" in cause:
            return f"{cause}. Check the credentials, and what they allow."
        if is_missing or status == 404:
            return f"{cause}. Check the spelling, and that the bucket or repository exists."
        return f"{cause}. Check the store and the network; the same command then resumes."


def _links(page: str) -> list[str]:
    """Return the links of a page. fsspec's own listing misses `httpd.jsonl` and `./a.jsonl`."""
    from html.parser import HTMLParser  # a local run should not wait for it

    class Parser(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            targets.extend(value for name, value in attrs if tag == "a" and name == "href" and value)

    targets: list[str] = []
    Parser().feed(page)
    return targets


def _version(info: dict[str, Any]) -> str | None:
    return next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)


def _is_refusal(error: BaseException) -> bool:
    return isinstance(error, PermissionError) or status_of(error) in (401, 403)


def status_of(error: BaseException) -> int | None:
    """Find the HTTP status in an error of requests, httpx or aiohttp, or in an error that one of them caused."""
    for each in (error, error.__cause__):
        response = getattr(each, "response", None)
        if status := getattr(each, "status", None) or getattr(response, "status_code", None):
            return int(status)
    return None


def with_retries(request: Callable[[], T]) -> T:
    for pause in _RETRY_SECONDS:
        try:
            return request()
        except Exception as error:
            if status_of(error) not in _BUSY_STATUSES:
                raise
        time.sleep(pause)
    return request()


def timeout_seconds() -> int:
    text = os.environ.get("CHUNKER_PATIENCE") or "90"
    if not text.isdecimal() or int(text) == 0:
        raise ConfigError(f"CHUNKER_PATIENCE is {text!r}. Set it to a whole number of seconds, such as 300.")
    return int(text)


def _with_timeout(request: Callable[[Callable[[], None]], T]) -> T:
    """Give up on a request that makes no progress. It reports progress by calling the function that it is given.

    A client's own limits do not do: they multiply with its retries, and none covers sending.
    """
    seconds = timeout_seconds()
    deadline = time.monotonic() + seconds

    def on_progress() -> None:
        nonlocal deadline
        deadline = time.monotonic() + seconds

    future = _in_daemon_thread(partial(request, on_progress))
    while not wait([future], deadline - time.monotonic()).done:
        if time.monotonic() >= deadline:
            raise TimeoutError(f"no answer for {seconds} s; on a slow line, raise CHUNKER_PATIENCE")
    return future.result()


def transfer_all(transfer: Callable[[T], object], items: Iterable[T]) -> None:
    """Transfer several items at a time. After a failure, no further one starts. After a signal, none is waited for."""
    running: set[Future[object]] = set()
    failed: set[Future[object]] = set()
    for item in items:
        if len(running) == _TRANSFERS_AT_ONCE:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            if failed := {future for future in done if future.exception()}:
                break
        running.add(_in_daemon_thread(partial(transfer, item)))
    for future in (*failed, *wait(running).done):
        future.result()


def _in_daemon_thread(work: Callable[[], T]) -> "Future[T]":
    """Start the work in a thread that does not keep the process alive, as those of an executor would."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
