"""Writing and reading local files, in ways that hold up on a network file system.

A file appears whole or not at all: it is written under a temporary name, synced, and renamed.

A node remembers for up to a minute what it saw of a name, and taking a lock does not make it forget. It learns of a new
file by listing its folder, and of a deleted one by opening it.
"""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from chunker import digests

TEMPORARY = ".tmp"


def fresh_entries(folder: Path) -> list[os.DirEntry[str]]:
    """List what a folder holds at this moment, or nothing if it is missing or unreadable."""
    with suppress(OSError):
        return list(os.scandir(folder))
    if folder != folder.parent:
        fresh_entries(folder.parent)  # it may only be remembered as missing
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def size_if_there(path: Path) -> int | None:
    try:
        with path.open("rb", buffering=0) as file:
            return os.fstat(file.fileno()).st_size
    except FileNotFoundError:
        return None


def bytes_if_there(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""


def is_there(path: Path) -> bool:
    return size_if_there(path) is not None


def make_folder(folder: Path) -> None:
    """Make a folder and its parents. `mkdir(parents=True)` fails at one that is deleted but still remembered."""
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE) or folder == folder.parent:
            raise
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)


class FileFacts(BaseModel, frozen=True):
    size: int
    checksum: str

    @classmethod
    def of(cls, data: bytes) -> "FileFacts":
        return cls(size=len(data), checksum=digests.of_bytes(data))


class HashingFile:
    """Enough of a file for Arrow to write to. It takes the checksum on the way."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._hasher = digests.Hasher()
        self._size = 0

    def write(self, data: bytes) -> int:
        self._hasher.update(data)
        self._size += len(data)
        return self.file.write(data)

    def facts(self) -> FileFacts:
        return FileFacts(size=self._size, checksum=self._hasher.hexdigest())


@dataclass(frozen=True)
class TempFile:
    """A file under its temporary name."""

    path: Path

    @classmethod
    def inside(cls, folder: Path) -> "TempFile":
        """Choose a name that is unique among all hosts that share the folder."""
        make_folder(folder)
        return cls(folder / f"{uuid.uuid4().hex}{TEMPORARY}")

    @contextmanager
    def open(self) -> Iterator[HashingFile]:
        with self._removed_on_failure(), self.path.open("wb") as file:
            yield HashingFile(file)

    def publish(self, target: Path) -> None:
        with self._removed_on_failure():
            sync(self.path)
            self.path.replace(target)

    @contextmanager
    def _removed_on_failure(self) -> Iterator[None]:
        try:
            with naming_errors(self.path.parent):
                yield
        except BaseException:
            self.path.unlink(missing_ok=True)
            raise


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Add the path to errors that name none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_file(target: Path, data: bytes, scratch: Path, dated: int | None = None) -> None:
    """Write a file by way of the folder `scratch`. `dated` sets its time, in seconds since 1970."""
    temporary = TempFile.inside(scratch)
    with temporary.open() as file:
        file.write(data)
    if dated:
        os.utime(temporary.path, (dated, dated))
    temporary.publish(target)


def sync(path: Path) -> None:
    """Make a file's bytes, or a folder's names, survive a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
