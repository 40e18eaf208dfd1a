"""Worker processes that neither hang when one of them is killed nor outlive their parent, and the CPUs for them.

Workers are forked, so they inherit the loaded tokenizer and need no `__main__` guard in the caller's script.
Each has a pipe of its own. `ProcessPoolExecutor` shares one, and hangs if a worker is killed while it sends a result.
"""

import math
import multiprocessing
import os
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from chunker.errors import ChunkerError

Item = TypeVar("Item")
Result = TypeVar("Result")

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_PROCESS_NAME = "chunker-worker"


class Task(NamedTuple):
    """One of several processes that share a run. It takes every `total`th unit."""

    number: int
    total: int


def map_all(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    done: Callable[[Item, Result], None] = lambda *_: None,
    after_crash: Callable[[Item, int], Result] | None = None,
) -> list[Result]:
    """Return the results in the items' order. `done` is called in this process, as each comes.

    After an error, running items finish and the earliest item's error is raised, as with one worker.
    With `after_crash`, a worker that dies is replaced, and that function makes a result of its item and exit code.
    """
    items = iter(items)
    first_items = list(islice(items, workers))
    waiting = enumerate(chain(first_items, items))
    results: dict[int, Result] = {}
    needs_workers = len(first_items) > (0 if after_crash else 1)
    if not needs_workers or multiprocessing.current_process().daemon:  # a daemon may have no children
        for number, item in waiting:
            results[number] = function(item)
            done(item, results[number])
        return list(results.values())
    running: dict[Connection, tuple[_Worker, int, Item]] = {}
    errors: dict[int, BaseException] = {}

    def send_next(worker: _Worker) -> None:
        for number, item in islice(waiting, 1):
            running[worker.pipe] = (worker, number, item)
            worker.send(item)

    with _forked(function, len(first_items)) as pool:
        for worker in pool:
            send_next(worker)
        while running:
            ready = cast(Connection, wait(list(running))[0])
            worker, number, item = running.pop(ready)
            try:
                results[number], error = worker.receive()
            except ChunkerError:
                if not after_crash:
                    raise
                results[number] = after_crash(item, worker.process.exitcode)
                error = None
                pool.remove(worker)
                worker.pipe.close()
                worker = _add_worker(pool, function)
            if error:
                errors[number] = error
                continue
            if not errors:
                send_next(worker)
            done(item, results[number])
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(results))]


def map_in_order(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    """Yield results that are too large to keep. Each worker is at most one item ahead of the caller."""
    workers = min(workers, len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    with _forked(function, workers) as pool:
        for worker, item in zip(pool, items, strict=False):
            worker.send(item)
        for number in range(len(items)):
            worker = pool[number % workers]
            result, error = worker.receive()
            if error:
                raise error
            if number + workers < len(items):
                worker.send(items[number + workers])
            yield result


class _Worker(NamedTuple):
    process: Any
    pipe: Connection

    def send(self, item: Any) -> None:
        try:
            self.pipe.send(item)
        except OSError:
            raise self._exit_error() from None

    def receive(self) -> Any:
        """Return a result and an error, one of which is None."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            raise self._exit_error() from None

    def _exit_error(self) -> ChunkerError:
        self.process.join()
        code = self.process.exitcode
        cause = f"was killed by signal {-code}" if code < 0 else "ended unexpectedly"
        return ChunkerError(
            f"a worker {cause}. If memory ran out, allow more, or use fewer --workers if the command has that option. "
            "Run the same command again."
        )


@contextmanager
def _forked(function: Callable[[Any], Any], workers: int) -> Iterator[list[_Worker]]:
    pool: list[_Worker] = []
    # A signal can cut the clean-up short. At exit, multiprocessing would wait forever for a worker that is left.
    at_exit = Finalize(None, _kill_all_workers, exitpriority=0)
    try:
        for _ in range(workers):
            _add_worker(pool, function)
        yield pool
    finally:
        for worker in pool:
            worker.process.kill()
        for worker in pool:
            worker.process.join()
            worker.pipe.close()
    at_exit.cancel()  # not after an error, which may have come before a new worker was in the pool


def _kill_all_workers() -> None:
    for process in multiprocessing.active_children():
        if process.name == _PROCESS_NAME:
            process.kill()


def _add_worker(pool: list[_Worker], function: Callable[[Any], Any]) -> _Worker:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(function, theirs, os.getpid()), name=_PROCESS_NAME, daemon=True)
    # A signal during the fork would be lost in its hooks, or run the parent's handler in the child.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about idle threads that workers never use
            process.start()
        pool.append(_Worker(process, ours))  # before a signal can arrive, so that the worker is sure to be ended
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    theirs.close()
    return pool[-1]


def _serve(function: Callable[[Any], Any], pipe: Connection, parent: int) -> None:
    # A terminal or Slurm signals the whole group. The parent alone answers, so the exit code tells the signal.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    while True:
        item = pipe.recv()
        try:
            pipe.send((function(item), None))
        except (ChunkerError, OSError, MemoryError) as error:
            pipe.send((None, error))
        except Exception:
            pipe.send((None, RuntimeError(f"a worker failed:\n{traceback.format_exc()}")))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)


def usable_cpus(root: Path = Path("/")) -> int:
    """Count the CPUs that this process's affinity, cgroups and Slurm job allow it."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [visible or 1, *_cgroup_quotas(root)]
    # Slurm sets the first only when the job asked for it, and need not bind the job to what it grants.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if granted.isdigit():
        limits.append(int(granted))
    return max(min(limits), 1)


def _cgroup_quotas(root: Path) -> Iterator[int]:
    """Yield the CPU limits of this process's groups and of all groups above them, in either version of cgroups."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                text = " ".join((folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
