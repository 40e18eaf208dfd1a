"""What every format of a file of answers has to offer."""

from pathlib import Path
from typing import Any, ClassVar

from chunker.answers.answer import Answer
from chunker.answers.labels import SampleLabels
from chunker.store.destination import Destination
from chunker.store.output import Output
from chunker.training.selection import Selection


class Writer:
    """Is handed the answers one by one, so that one pass over them serves several files."""

    purpose: ClassVar[str]
    omits_unread: ClassVar[bool] = False  # if the format could only say that there is no answer

    def __init__(self, destination: Destination, selection: Selection, labels: SampleLabels) -> None:
        self.destination = destination
        self.file = destination.draft()
        self.path = destination.path  # at which the file will be published
        self.selection = selection
        self.labels = labels  # which the answers have already
        self.source = selection.source
        self.notes: dict[str, object] = {}  # for the file's receipt
        self.begin()

    @staticmethod
    def check_installed() -> None:
        """Raise if the format's library is missing."""

    @staticmethod
    def check_fits(path: Path, output: Output) -> None:
        """Raise if the format cannot hold this output's answers."""

    def begin(self) -> None:
        """Prepare for the first answer."""

    def add(self, answer: Answer) -> None:
        """Write an answer, or keep it for `finish`."""
        raise NotImplementedError

    def finish(self) -> None:
        """Complete the file."""

    def close(self) -> None:
        """Let go of the file, whether it is complete or not."""

    def publish(self) -> dict[str, Any]:
        """Put the file in its place, and return what the command's result is to say of it."""
        self.destination.publish({self.path: self.file}, notes=self.notes)
        return {}
