"""What annotation tools export beside their answers, and which answers count by that."""

import re
from typing import Any

from chunker.inputs.annotations_label_studio import with_answers_alone
from chunker.inputs.answers import UnreadableError
from chunker.inputs.fields import Record, lookup, replaced
from chunker.inputs.fields_cells import container_in

_REFUSED = ("discarded", "draft", "was_cancelled")
# A path that names a result by its number, or a field such as `choices`, says itself which results it wants.
_TAKES_ANY_RESULT = re.compile(r"\.result\.\*\.value(\.text|\.start\w*)?$")


def verdict_columns(answers: str) -> list[str]:
    """Those that a tool may have written its verdicts on this column of answers in. Most columns have none."""
    annotations = _annotations_path(answers)
    if annotations == "spans":
        return ["answer"]
    if "responses" in annotations.split("."):
        return [annotations, f"{annotations}.status", "status"]
    return [annotations] if annotations != answers else []


def accepted(record: Record, answers: str) -> Record:
    """The record with only the answers that count. Raises if it was skipped, which does not make it unanswerable."""
    path = _annotations_path(answers)
    if path == "spans" and record.get("answer") in ("reject", "ignore"):  # Prodigy
        raise UnreadableError(f"its spans were not accepted: its answer is {record['answer']!r}")
    cell = container_in(lookup(record, path))
    if not cell and "responses" in path.split(".") and record.get("status") == "pending":
        raise UnreadableError("nobody has answered it yet: its status is pending")
    annotations = [cell] if isinstance(cell, dict) else cell  # `explode` leaves one in the list's place
    if not annotations or not isinstance(annotations, list):
        return record
    statuses = container_in(record.get(f"{path}.status"))  # Argilla's flat export has them side by side
    if not isinstance(statuses, list) or len(statuses) != len(annotations):
        statuses = list(map(_status, annotations))
    good = [None if status in _REFUSED else each for each, status in zip(annotations, statuses, strict=True)]
    if all(status in _REFUSED for status in statuses):
        raise UnreadableError(f"it was skipped, not annotated: its annotation's status is {statuses[0]}")
    if not re.match(r"\.[1-9]", answers[len(path) :]):  # a later one that the path names must stay in its place
        good = [each for each in good if each is not None]
    if _TAKES_ANY_RESULT.search(answers):
        good = with_answers_alone(good)
    if good == annotations and path == answers:
        return record  # as it was written, since `[1]` may be an answer and no list
    return dict(replaced(record, path, good[0] if isinstance(cell, dict) else good))


def is_annotated(record: Record, answers: str) -> bool | None:
    """Tell whether anyone has worked on a task, if its tool says so."""
    path = _annotations_path(answers)
    if path == "spans" and record.get("answer") == "accept":  # Prodigy, which may write no key for no spans
        return True
    if "result" in answers.split("."):  # Label Studio
        return bool(container_in(lookup(record, path)))
    return None


def _annotations_path(answers: str) -> str:
    """Up to the first list, or to the item that stands for an exploded one."""
    path = re.split(r"\.(?:\*|\d+|result)(?:\.|$)", answers)[0]
    return path.removesuffix(".value") if "responses" in path.split(".") else path


def _status(annotation: Any) -> Any:
    if not isinstance(annotation, dict):
        return None
    if annotation.get("was_cancelled") is True:  # Label Studio
        return "was_cancelled"
    return annotation.get("status") if "value" in annotation else None
