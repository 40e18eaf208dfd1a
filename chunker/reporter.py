"""The receiver of a job's progress. This one ignores it, and the command line's subclass draws it."""


class Reporter:
    def note(self, message: str) -> None:
        pass

    def begin(self, stage: str, total: int | None = None, noun: str = "byte") -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def end(self) -> None:
        pass
