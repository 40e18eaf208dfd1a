"""Threads for work that mostly waits, such as requests to a server."""

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result], groups: Iterator[Sequence[Item]], threads: int
) -> Iterator[Result]:
    """Work on several groups side by side, and on each group's items in turn. Yield results as they come.

    After an error or a signal, it yields the results that have come, and then raises. It does not wait for the others,
    as the standard library's pool would do when the program exits.
    """
    events: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    stopped = threading.Event()

    def work(group: Sequence[Item]) -> None:
        try:
            for item in group:
                if not stopped.is_set():
                    events.put(("result", function(item)))
        except Exception as error:
            events.put(("error", error))
        events.put(("end", threading.current_thread()))

    running = 0
    try:
        while True:
            for group in islice(groups, threads - running):
                threading.Thread(target=work, args=(group,), daemon=True).start()
                running += 1
            if not running:
                return
            kind, value = events.get()
            if kind == "error":
                raise value
            if kind == "end":
                value.join()
                running -= 1
            else:
                yield value
    except (Exception, KeyboardInterrupt, SystemExit):
        stopped.set()
        waiting = [events.get() for _ in range(events.qsize())]
        yield from (value for kind, value in waiting if kind == "result")
        raise
    finally:
        stopped.set()
