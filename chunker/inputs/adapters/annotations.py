"""What annotation tools export beside their answers, and which answers count by that."""

import re
from typing import Any

from chunker.inputs import cells
from chunker.inputs.adapters.label_studio import with_answers_alone
from chunker.inputs.answers import UnreadableError
from chunker.inputs.fields import Record, lookup, replaced

_REFUSED = ("discarded", "draft", "was_cancelled")


class Adapter:
    """Gives a record with only the answers that count. It raises for a skipped one, which is not unanswerable."""

    columns: tuple[str, ...] = ()  # that it looks at

    def __call__(self, record: Record) -> Record:
        return record


class _Prodigy(Adapter):
    columns = ("answer",)

    def __call__(self, record: Record) -> Record:
        if record.get("answer") in ("reject", "ignore"):
            raise UnreadableError(f"its spans were not accepted: its answer is {record['answer']!r}")
        return record


class _Annotations(Adapter):
    """A list with an item for each annotator, which may say that it was not submitted."""

    def __init__(self, path: str, answers: str) -> None:
        self.columns, self._path, self._is_the_answers = (path,), path, path == answers
        self._keeps_places = re.match(r"\.[1-9]", answers[len(path) :])  # as `annotations.1.result` needs

    def __call__(self, record: Record) -> Record:
        cell = cells.container_in(lookup(record, self._path))
        annotations = [cell] if isinstance(cell, dict) else cell  # `explode` leaves one in the list's place
        if not annotations or not isinstance(annotations, list):
            return record
        statuses = self._statuses(record, annotations)
        if all(status in _REFUSED for status in statuses):
            raise UnreadableError(f"it was skipped, not annotated: its annotation's status is {statuses[0]}")
        good = [None if status in _REFUSED else each for each, status in zip(annotations, statuses, strict=True)]
        good = self._answers_in(good if self._keeps_places else [each for each in good if each is not None])
        if good == annotations and self._is_the_answers:
            return record  # as it was written, since `[1]` may be an answer and no list
        return dict(replaced(record, self._path, good[0] if isinstance(cell, dict) else good))

    def _statuses(self, record: Record, annotations: list[Any]) -> list[Any]:
        objects = [each if isinstance(each, dict) else {} for each in annotations]
        return [
            "was_cancelled" if each.get("was_cancelled") is True else each.get("status") if "value" in each else None
            for each in objects
        ]

    def _answers_in(self, annotations: list[Any]) -> list[Any]:
        return annotations


class _LabelStudio(_Annotations):
    def _answers_in(self, annotations: list[Any]) -> list[Any]:
        return with_answers_alone(annotations)


class _Argilla(_Annotations):
    def __init__(self, path: str, answers: str) -> None:
        super().__init__(path, answers)
        self.columns = (path, f"{path}.status", "status")

    def __call__(self, record: Record) -> Record:
        if record.get("status") == "pending" and not cells.container_in(lookup(record, self._path)):
            raise UnreadableError("nobody has answered it yet: its status is pending")
        return super().__call__(record)

    def _statuses(self, record: Record, annotations: list[Any]) -> list[Any]:
        """The flat export has them in a list of their own."""
        flat = cells.container_in(record.get(f"{self._path}.status"))
        fits = isinstance(flat, list) and len(flat) == len(annotations)
        return list(flat) if fits else super()._statuses(record, annotations)


def adapter_for(answers: str) -> Adapter:
    """By the path of the answers, which is all that tells the tool."""
    annotations = re.split(r"\.(?:\*|\d+|result)(?:\.|$)", answers)[0]  # up to the first list, or an exploded item
    if annotations == "spans":
        return _Prodigy()
    # A path that names a result by its number, or a field such as `choices`, says itself which results it wants.
    if re.search(r"\.result\.\*\.value(\.text|\.start\w*)?$", answers):
        return _LabelStudio(annotations, answers)
    if "responses" in annotations.split("."):
        return _Argilla(annotations.removesuffix(".value"), answers)
    return Adapter() if annotations == answers else _Annotations(annotations, answers)
