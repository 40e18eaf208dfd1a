"""Who may write to an output: one run alone, or any number of tasks.

These are POSIX record locks. They end with their process, forked workers do not inherit them, and NFS keeps them.
Whoever gets one also gets a fresh view of the folder, since the holder before it may have been on another node.
"""

import errno
import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from chunker.errors import BusyError, ChunkerError
from chunker.files.disk import make_folder
from chunker.store.folder import LOCK, refresh

# Each lock is one byte of the file.
_USE = 0  # held throughout: shared by tasks, exclusive for a run
_ENTRY = 1  # held for a moment, to take or give up `_USE`
_TURN = 2  # held by the task that plans or commits

# The process that holds each lock file. Record locks do not tell the threads of one process apart.
_held: dict[Path, int] = {}
_held_guard = threading.Lock()


class OutputLock:
    """The open lock file of an output."""

    def __init__(self, folder: Path, descriptor: int) -> None:
        self._folder = folder
        self._descriptor = descriptor

    @contextmanager
    def _exclusively(self, byte: int) -> Iterator[None]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, byte)
        try:
            refresh(self._folder)
            yield
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)

    def _try_use(self, mode: int) -> bool:
        try:
            fcntl.lockf(self._descriptor, mode | fcntl.LOCK_NB, 1, _USE)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def turn(self) -> AbstractContextManager[None]:
        """Wait until no other task plans or commits, and keep it so until the block ends."""
        return self._exclusively(_TURN)

    @contextmanager
    def leaving(self) -> Iterator[bool]:
        """Yield whether this is the last holder, and then give up the output."""
        with self._exclusively(_ENTRY):
            alone = self._try_use(fcntl.LOCK_EX)
            yield alone
            if alone:
                os.ftruncate(self._descriptor, 0)
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, _USE)

    def _holder(self) -> str:
        if sys.platform == "linux":  # this node may remember an earlier holder's line of the same length
            os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(self._descriptor, 500, 0).decode(errors="replace").strip() or "another run"

    def enter(self, shared: bool, guarded: Path) -> None:
        with self._exclusively(_ENTRY):
            if not self._try_use(fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
                raise BusyError(f"{guarded} is held by {self._holder()}. Wait for it to end, or write elsewhere.")
            os.ftruncate(self._descriptor, 0)
            os.pwrite(self._descriptor, _describe_self(shared).encode(), 0)
            os.fsync(self._descriptor)  # or another node would not know whom to name


def _describe_self(shared: bool) -> str:
    job = f", Slurm job {os.environ['SLURM_JOB_ID']}" if "SLURM_JOB_ID" in os.environ else ""
    who = "tasks, of which the latest is process" if shared else "process"
    return f"{who} {os.getpid()} on {socket.gethostname()}{job}, since {time.strftime('%Y-%m-%d %H:%M:%S')}\n"


@contextmanager
def hold(folder: Path, shared: bool, guarded: Path | None = None) -> Iterator[OutputLock]:
    """Hold a folder, or raise BusyError. That error names `guarded`, if the lock stands for another path."""
    refresh(folder)
    make_folder(folder)
    path = folder.resolve() / LOCK
    with _held_guard:
        if _held.get(path) == os.getpid():
            raise BusyError(f"{folder} is held by another thread of this process. Wait for it to end.")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        _held[path] = os.getpid()
    try:
        lock = OutputLock(folder, descriptor)
        try:
            lock.enter(shared, guarded or folder)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise ChunkerError(
                f"the file system of {folder} has no locks. Mount it with them (flock, on Lustre), or write elsewhere."
            ) from None
        yield lock
    finally:
        with _held_guard:
            os.close(descriptor)
            del _held[path]


def is_held(folder: Path) -> bool:
    """Tell whether a run or a task is at work in a folder."""
    path = folder.resolve() / LOCK
    with _held_guard:
        if _held.get(path) == os.getpid():  # closing the file would give up this process's locks
            return True
        try:
            with path.open("rb") as file:
                os.lockf(file.fileno(), os.F_TEST, _TURN + 1)  # all three bytes
        except OSError as error:
            return error.errno in (errno.EAGAIN, errno.EACCES) and not error.filename  # only `open` names the file
    return False


@contextmanager
def wait_for(folder: Path) -> Iterator[None]:
    """Hold a folder alone, once whoever has it is done."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(hold(folder, shared=False))
                break
            except BusyError:
                time.sleep(0.05)
        yield
