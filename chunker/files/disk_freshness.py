"""Seeing files as they are now, when another node may have changed them.

A node of a network file system remembers for up to a minute what it saw of a name, and taking a lock does not make it
forget. It learns of a new file by listing its folder, and of a deleted one by opening it.
"""

import errno
import os
from pathlib import Path


def fresh_entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds now. Nothing, if it is not there or is closed to us."""
    if (entries := _entries(folder)) is None and folder != folder.parent:
        fresh_entries(folder.parent)  # it may only be remembered as missing
        entries = _entries(folder)
    return entries or []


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
    """With its parents, also one that is deleted but still remembered, at which `mkdir(parents=True)` gives up."""
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ESTALE) or folder == folder.parent:
            raise
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)


def _entries(folder: Path) -> list[os.DirEntry[str]] | None:
    try:
        return list(os.scandir(folder))
    except OSError:
        return None
