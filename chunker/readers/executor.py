"""Going once through many windows, a part at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from chunker.arrays import Array, slices
from chunker.reporter import Reporter
from chunker.windows.source import WindowSource
from chunker.workers import map_in_order

Result = TypeVar("Result")

_TOKENS_AT_ONCE = 1 << 19


class Executor(NamedTuple):
    """How each pass is run and shown."""

    reporter: Reporter
    workers: int = 1

    def map_slices(self, stage: str, function: Callable[[slice], Result], parts: Iterable[slice]) -> Iterator[Result]:
        """The function's result for each part, in order. The parts cover the windows from the first on."""
        parts = list(parts)
        self.reporter.begin(stage, parts[-1].stop if parts else 0, "window")
        for result, part in zip(map_in_order(function, parts, self.workers), parts, strict=True):
            self.reporter.advance(part.stop - part.start)
            yield result

    def map_rows(
        self, stage: str, function: Callable[[Array], Result], source: WindowSource, rows: Array
    ) -> Iterator[Result]:
        parts = slices(source.numbers("length", rows), _TOKENS_AT_ONCE)
        return self.map_slices(stage, lambda part: function(rows[part]), parts)
