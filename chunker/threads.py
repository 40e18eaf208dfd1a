"""Threads for work that mostly waits, such as requests to a server."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")
Value = TypeVar("Value")


def map_in_threads(
    function: Callable[[Item], Mapping[Key, Value]], groups: Iterator[Sequence[Item]], threads: int
) -> Iterator[dict[Key, Value]]:
    """Work on several groups side by side, and on each group's items in turn. Yield the results that have come, joined.

    After an error or a signal, it yields those that are waiting, and then raises. It does not wait for the others, as
    the standard library's pool would do when the program exits.
    """
    results: SimpleQueue[Mapping[Key, Value]] = SimpleQueue()
    events: SimpleQueue[threading.Thread | Exception | None] = SimpleQueue()  # an end, an error or a result
    stopped = threading.Event()

    def work(group: Sequence[Item]) -> None:
        try:
            for item in group:
                if not stopped.is_set():
                    results.put(function(item))
                    events.put(None)
        except Exception as error:
            events.put(error)
        events.put(threading.current_thread())

    def waiting() -> dict[Key, Value]:
        return {key: value for _ in range(results.qsize()) for key, value in results.get().items()}

    running = 0
    try:
        while True:
            for group in islice(groups, threads - running):
                threading.Thread(target=work, args=(group,), daemon=True).start()
                running += 1
            if not running:
                return
            event = events.get()
            if isinstance(event, Exception):
                raise event
            if event:
                event.join()
                running -= 1
            if not results.empty():
                yield waiting()
    except (Exception, KeyboardInterrupt, SystemExit):
        stopped.set()
        yield waiting()
        raise
    finally:
        stopped.set()
