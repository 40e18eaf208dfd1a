"""How a job tells what it is doing. The command line draws this; from Python, only warnings show."""

from chunker.errors import warn


class Reporter:
    def note(self, message: str) -> None:
        pass

    def warn(self, message: str) -> None:
        warn(message)

    def begin(self, stage: str, total: int | None = None, unit: str = "byte") -> None:
        pass

    def advance(self, amount: int) -> None:
        pass
