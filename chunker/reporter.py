"""How a job tells what it is doing. The command line draws this; from Python, nothing shows."""


class Reporter:
    def note(self, message: str) -> None:
        pass

    def begin(self, stage: str, total: int | None = None, noun: str = "byte") -> None:
        pass

    def advance(self, amount: int) -> None:
        pass
