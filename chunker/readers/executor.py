"""Runs a function over many windows, in worker processes, and shows the progress."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from chunker.arrays import Array, slices
from chunker.reporter import Reporter
from chunker.windows.source import WindowSource
from chunker.workers import map_in_order

Result = TypeVar("Result")

_TOKENS_AT_ONCE = 1 << 19


class Executor(NamedTuple):
    reporter: Reporter
    workers: int = 1

    def map_slices(self, stage: str, function: Callable[[slice], Result], parts: Sequence[slice]) -> Iterator[Result]:
        """Yield the function's result for each slice, in order. The slices cover the windows from the first on."""
        self.reporter.begin(stage, parts[-1].stop if parts else 0, "window")
        for result, part in zip(map_in_order(function, parts, self.workers), parts, strict=True):
            self.reporter.advance(part.stop - part.start)
            yield result
        self.reporter.end()  # or a full bar would stand there while a model loads

    def map_rows(
        self, stage: str, function: Callable[[Array], Result], source: WindowSource, rows: Array
    ) -> Iterator[Result]:
        """Give the function the rows in stretches of a bounded number of tokens, and yield its results in order."""
        parts = list(slices(source.numbers("length", rows), _TOKENS_AT_ONCE))
        return self.map_slices(stage, lambda part: function(rows[part]), parts)


IN_THIS_PROCESS = Executor(Reporter())
