import threading

import pytest

from chunker.threads import map_in_threads


def test_results_that_came_before_a_signal_are_still_given():
    has_ended = threading.Event()

    def groups():
        yield ["a", "b", "last"]
        has_ended.wait()
        raise KeyboardInterrupt

    def upper(item):
        if item == "last":
            has_ended.set()
        return {item: item.upper()}

    results = map_in_threads(upper, groups(), 2)
    assert next(results).items() >= {("a", "A"), ("b", "B")}
    with pytest.raises(KeyboardInterrupt):
        list(results)
