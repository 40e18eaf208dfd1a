"""Worker processes that neither hang when one of them is killed nor outlive their parent.

They are forked, so they inherit the loaded tokenizer and need no `__main__` guard in the caller's script.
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
from functools import partial
from itertools import chain, cycle, islice
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from chunker.errors import ChunkerError

Item = TypeVar("Item")
Result = TypeVar("Result")

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Task(NamedTuple):
    """One of several processes that share a run. It takes every `total`th unit."""

    number: int
    total: int


def map_all(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    done: Callable[[Item, Result], None] = lambda *_: None,
) -> list[Result]:
    """The results in the items' order. `done` is called in this process, as each comes.

    After an error, running items finish and the earliest item's error is raised, as with one worker.
    """
    items, results = iter(items), dict[int, Result]()
    first = list(islice(items, workers))
    queue = enumerate(chain(first, items))
    if len(first) <= 1 or multiprocessing.current_process().daemon:
        for number, item in queue:
            results[number] = function(item)
            done(item, results[number])
        return list(results.values())
    running: dict[Connection, tuple[int, Item]] = {}
    errors: dict[int, BaseException] = {}

    def feed(pipe: Connection) -> None:
        if not errors and (numbered := next(queue, None)):
            running[pipe] = numbered
            _talk(processes[pipe], lambda: pipe.send(numbered[1]))

    with _started(function, len(first)) as processes:
        for pipe in processes:
            feed(pipe)
        while running:
            pipe = cast(Connection, wait(list(running))[0])
            number, item = running.pop(pipe)
            results[number], error = _talk(processes[pipe], pipe.recv)
            if error:
                errors[number] = error
            else:
                feed(pipe)
                done(item, results[number])
        if errors:
            raise errors[min(errors)]
        return [results[number] for number in range(len(results))]


def map_in_order(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    """For results that are too large to keep: each worker is at most one item ahead of the caller."""
    if (workers := min(workers, len(items))) <= 1:
        yield from map(function, items)
        return
    with _started(function, workers) as processes:
        pipes = list(processes)
        for pipe, item in zip(pipes, items, strict=False):
            _talk(processes[pipe], partial(pipe.send, item))
        for following, pipe in zip(range(workers, len(items) + workers), cycle(pipes)):
            result, error = _talk(processes[pipe], pipe.recv)
            if error:
                raise error
            if following < len(items):
                _talk(processes[pipe], partial(pipe.send, items[following]))
            yield result


@contextmanager
def _started(function: Callable[[Any], Any], workers: int) -> Iterator[dict[Connection, Any]]:
    processes: dict[Connection, Any] = {}
    try:
        for _ in range(workers):
            _start(function, processes)
        yield processes
    finally:
        for process in processes.values():
            process.kill()
        for pipe, process in processes.items():
            process.join()
            pipe.close()


def _start(function: Callable[[Any], Any], processes: dict[Connection, Any]) -> None:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(function, theirs, os.getpid()), daemon=True)
    # A signal during the fork would be lost in its hooks, or run the parent's handler in the child.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about idle threads that workers never use
            process.start()
        processes[ours] = process
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    theirs.close()


def _talk(process: Any, exchange: Callable[[], Any]) -> Any:
    try:
        return exchange()
    except (EOFError, OSError):
        process.join()
        cause = f"was killed by signal {-process.exitcode}" if process.exitcode < 0 else "ended unexpectedly"
        raise ChunkerError(
            f"a worker {cause}. If memory ran out, allow more, or use fewer --workers if the command has that option. "
            "Run the same command again."
        ) from None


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


# How many CPUs this process may use.


def usable_cpus(root: Path = Path("/")) -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Slurm sets the first only when the job asked for it, and need not bind the job to what it grants.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(min([visible, *_cgroup_quotas(root), *([int(granted)] if granted.isdigit() else [])]), 1)


def _cgroup_quotas(root: Path) -> Iterator[int]:
    """Those of this process's groups and of all groups above them, in either version of cgroups."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such file, or a quota of "max"
                folder = root / "sys/fs/cgroup" / controllers / level
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    yield math.ceil(quota / period)
