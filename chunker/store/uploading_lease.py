"""One publisher at a time for a URL.

A store has no locks, so a publisher takes a small object with a conditional write, and keeps rewriting it. Another one
watches that object. If it changes, its holder is at work. If it stays the same for long enough, its holder is gone. So
no two clocks are compared.
"""

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from chunker.errors import BusyError, ChunkerError
from chunker.files.disk import write_file
from chunker.files.disk_freshness import bytes_if_there
from chunker.files.remote import Location
from chunker.files.remote_transfers import timeout_seconds
from chunker.reporter import Reporter
from chunker.store.folder import LEASE
from chunker.store.manifest import value_in

_RENEWAL_SECONDS = 2
_POLL_SECONDS = 0.5


class Lease:
    """The right to write to a URL. Each write first makes sure that it still holds."""

    def __init__(self, location: Location, owner: str) -> None:
        self.location = location
        self._owner = owner
        self._seconds = timeout_seconds()
        self._safe_until = 0.0
        self._guard = threading.Lock()

    def take(self, reporter: Reporter) -> None:
        held = self.location.read(LEASE)
        if held is not None and value_in(held, "owner") != self._owner:
            held = self._wait_for_holder(held, reporter)
        self._replace(held)

    def _wait_for_holder(self, held: bytes, reporter: Reporter) -> bytes | None:
        """Return the lease if its holder is gone, or None if it was given back."""
        seconds = value_in(held, "seconds") or self._seconds
        reporter.note(f"another machine was publishing to {self.location}; waiting up to {seconds} s for a sign of it")
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            now = self.location.read(LEASE)
            if now is None:
                return None
            if now != held:
                raise self._busy()
        return held

    def _replace(self, held: bytes | None) -> None:
        started = time.time()  # unlike the monotonic clock, this goes on while the machine sleeps
        renewed = json.dumps({"owner": self._owner, "seconds": self._seconds, "renewal": uuid.uuid4().hex})
        if not self.location.swap(LEASE, held, renewed.encode()):
            raise self._busy()
        self._safe_until = started + self._seconds / 2

    def _renew(self) -> None:
        with self._guard:
            held = self.location.read(LEASE)
            if value_in(held, "owner") != self._owner:
                self._safe_until = 0
                raise self._busy()
            self._replace(held)

    def renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(min(_RENEWAL_SECONDS, self._seconds / 4)):
            with suppress(ChunkerError):  # the next write raises it, if it lasts
                self._renew()

    def write(self, name: str, data: bytes) -> None:
        self._check()
        self.location.write(name, data)

    def upload(self, name: str, source: Path) -> None:
        self._check()
        self.location.upload(name, source)

    def delete(self, name: str) -> None:
        self._check()
        self.location.delete(name)

    def _check(self) -> None:
        """Raise if another publisher has taken over during a long pause."""
        if time.time() > self._safe_until:
            self._renew()

    def _busy(self) -> BusyError:
        return BusyError(f"another machine is publishing to {self.location}. Run again once it has ended.")


@contextmanager
def leasing(location: Location, folder: Path, reporter: Reporter) -> Iterator[Lease]:
    """Hold the lease of a URL. After a failure it stays, and a run from the same local folder takes it at once."""
    if not bytes_if_there(folder / LEASE):
        write_file(folder / LEASE, uuid.uuid4().hex.encode(), (folder / LEASE).parent)
    lease = Lease(location, (folder / LEASE).read_text())
    lease.take(reporter)
    ended = threading.Event()
    renewing = threading.Thread(target=lease.renew_until, args=(ended,), daemon=True)
    renewing.start()
    try:
        yield lease
    finally:
        ended.set()
    renewing.join()
    lease.delete(LEASE)
