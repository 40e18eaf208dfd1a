"""A URL, and the few things that chunker asks of a store. Every failure becomes a message without secrets."""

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

# Requests to a server: retries, a timeout, and several transfers at a time. None of them holds up a signal.


T = TypeVar("T")

_RETRY_SECONDS = (0.5, 1, 2, 4)
_BUSY_STATUSES = (429, 500, 502, 503, 504)
_TRANSFERS_AT_ONCE = 8


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error of requests, httpx or aiohttp, or behind one that it caused."""
    for each in (error, error.__cause__):
        if status := getattr(each, "status", None) or getattr(getattr(each, "response", None), "status_code", None):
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
    if not (text := os.environ.get("CHUNKER_PATIENCE") or "90").isdecimal() or not int(text):
        raise ConfigError(f"CHUNKER_PATIENCE is {text!r}. Set it to a whole number of seconds, such as 300.")
    return int(text)


def with_timeout(request: Callable[[Callable[[], None]], T]) -> T:
    """Give up on a request that makes no progress. It reports progress by calling the function that it is given.

    A client's own limits do not do: they multiply with its retries, and none covers sending.
    """
    seconds, last_progress = timeout_seconds(), [time.monotonic()]

    def on_progress() -> None:
        last_progress[0] = time.monotonic()

    future = _in_daemon_thread(partial(request, on_progress))
    while not wait([future], last_progress[0] + seconds - time.monotonic()).done:
        if time.monotonic() >= last_progress[0] + seconds:
            raise TimeoutError(f"no answer for {seconds} s; on a slow line, raise CHUNKER_PATIENCE")
    return future.result()


def transfer_all(transfer: Callable[[T], object], items: Iterable[T]) -> None:
    """Several at a time. After a failure, no further one starts. After a signal, none is waited for."""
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
    """In a thread that does not keep the process alive, as those of an executor would."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


_CLIENTS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_CLIENTS |= {"http": "aiohttp", "https": "aiohttp"}
# What stores call an object's version, the most telling first.
_VERSION_KEYS = ("blob_id", "ETag", "etag", "generation", "Content-MD5", "Digest", "Last-Modified", "mtime", "created")
_PIECE_BYTES = 5 << 20  # of an upload; S3 takes none that is smaller


class StoredObject(NamedTuple):
    size: int | None
    version: str | None


class Location:
    """One object, or a prefix. Names are relative to it, and the empty name is the object itself."""

    def __init__(self, url: str) -> None:
        self.url, self.scheme = url, url.partition("://")[0].lower()
        self.is_web, self._is_s3 = self.scheme in ("http", "https"), self.scheme in ("s3", "s3a")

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
        if self._is_s3:  # by default it holds ten blocks of 50 MB for each file
            return {"use_listings_cache": False, "max_concurrency": 1}
        if not self.is_web:
            return {} if self.scheme == "hf" else {"use_listings_cache": False}  # the Hub's client needs its own
        import aiohttp

        # By default a whole download may take five minutes, and a signed query is quoted anew.
        return {"client_kwargs": {"timeout": aiohttp.ClientTimeout(), "trust_env": True}, "encoded": "?" in self.url}

    def _ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """One call of the client. Others than those for S3 and the web need not tell how far they are."""
        from fsspec.callbacks import Callback

        request = partial(getattr(self._store, method), *arguments, **options)
        if not (self._is_s3 or self.is_web):
            return request()

        def watched(on_progress: Callable[[], None]) -> Any:
            progress = Callback(hooks={"on_progress": lambda *_, **__: on_progress()})
            return with_retries(partial(request, callback=progress) if method in ("get_file", "put_file") else request)

        return with_timeout(watched)

    def _path(self, name: str = "") -> str:
        root = self.url if self.is_web else str(self._store._strip_protocol(self.url))
        return f"{root.rstrip('/')}/{name}" if name else root

    def listing(self) -> dict[str, StoredObject]:
        """All objects at or below this place, as they are now."""
        with self._errors("list"):
            self._store.invalidate_cache()
            root = self._path().rstrip("/")
            found = dict(self._web_files(self.url)) if self.is_web else self._objects(root)
            if list(found) == [root] and not self.is_web and not _version(found[root]):  # as on the Hub
                found = {each["name"]: each for each in self._store.ls(root.rpartition("/")[0], detail=True)}
        return {
            path[len(root) + 1 :]: StoredObject(info.get("size"), _version(info))
            for path, info in sorted(found.items())
            if info["type"] == "file" and not path.endswith("/") and f"{path}/".startswith(f"{root}/")
        }

    def _objects(self, root: str) -> dict[str, dict[str, Any]]:
        try:
            return dict(self._ask("find", root, detail=True))
        except PermissionError:  # an object may be read by those who may not list
            with suppress(FileNotFoundError):
                if (info := self._ask("info", root))["type"] == "file":
                    return {root: info}
            raise

    def _web_files(self, url: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """On the web, a folder is a URL that ends in a slash and serves a page of links."""
        if not url.endswith("/"):
            yield url, self._ask("info", url)
            return
        folder, links = self.plain_name(url), _links(self._ask("cat_file", url).decode(errors="replace"))
        for link in {self.plain_name(urljoin(url, each)) for each in links if not re.search("[?#]", each)}:
            if link.startswith(folder) and link != folder and "/../" not in link:
                yield from self._web_files(url + quote(link.removeprefix(folder), errors="surrogateescape"))

    def plain_name(self, name: str) -> str:
        """As a file of this name would be called."""
        return unquote(name, errors="surrogateescape") if self.is_web else name

    def read(self, name: str, may_be_refused: bool = False) -> bytes | None:
        """None if it is not there. To those who may not list, S3 and the CDNs before it say that with a refusal."""
        with self._errors("read", name):
            try:
                self._store.invalidate_cache()
                return bytes(self._ask("cat_file", self._path(name)))
            except Exception as error:
                if isinstance(error, FileNotFoundError) or (may_be_refused and _is_refusal(error)):
                    return None
                raise

    def download(self, name: str, target: Path) -> bool:
        """Whether the object is there."""
        with self._errors("read", name, target):
            try:
                self._ask("get_file", self._path(name), str(target))
            except FileNotFoundError:
                return False
        return True

    def write(self, name: str, data: bytes) -> None:
        with self._errors("write", name):
            self._ask("pipe_file", self._path(name), data)

    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        """Write an object only if it still holds `old`, or for None, if it is not there. Returns whether it did."""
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
            return {"IfNoneMatch": "*"} if old is None else {"IfMatch": self._ask("info", self._path(name))["ETag"]}
        return {"mode": "create"} if old is None and self.scheme in ("gs", "gcs") else {}

    def _write_if(self, name: str, data: bytes, condition: dict[str, str]) -> None:
        try:
            self._ask("pipe_file", self._path(name), data, **condition)
        except OSError as error:
            if error.errno != errno.ENOSYS:  # some copies of S3 know no conditions
                raise
            self._ask("pipe_file", self._path(name), data)

    def upload(self, name: str, source: Path) -> None:
        with self._errors("write", name):
            pieces = {"chunksize": _PIECE_BYTES} if self._is_s3 else {}
            self._ask("put_file", str(source), self._path(name), **pieces)

    def delete(self, name: str) -> None:
        with self._errors("delete", name), suppress(FileNotFoundError):
            self._ask("rm_file", self._path(name))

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
        cause = re.sub(r"\?\S+|(?<=://)[^/\s]*@", "", cause).rstrip(". ")
        if (_is_refusal(error) and not is_missing) or "redentials" in cause:
            return f"{cause}. Check the credentials, and what they allow."
        if is_missing or status == 404:
            return f"{cause}. Check the spelling, and that the bucket or repository exists."
        return f"{cause}. Check the store and the network; the same command then resumes."


def _links(page: str) -> list[str]:
    """fsspec's own listing misses `httpd.jsonl` and `./a.jsonl`."""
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
