"""Requests to a server: retries, a timeout, and several transfers at a time. None of them holds up a signal."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import TypeVar

from chunker.errors import ConfigError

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
