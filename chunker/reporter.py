"""How a job tells what it is doing. The command line draws this; from Python, only warnings show."""

import warnings

from chunker.errors import ChunkerWarning


class Reporter:
    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        warnings.warn(message, ChunkerWarning, stacklevel=2)

    def begin(self, stage: str, total: int | None = None, unit: str = "byte") -> None:
        pass

    def advance(self, amount: int) -> None:
        pass
