"""Files appear whole or not at all: each is written under a temporary name, synced, and renamed."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from chunker import digests
from chunker.files.disk_freshness import make_folder

TEMPORARY = ".tmp"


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
        self.file, self._hasher, self._size = file, digests.Hasher(), 0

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
        """Its name is unique among all hosts that share the folder."""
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
    """The error of a full disk names no place."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_file(target: Path, data: bytes, scratch: Path, dated: int | None = None) -> None:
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
