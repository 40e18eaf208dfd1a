"""What annotation tools export beside their answers, and which answers count by that."""

import re
from typing import Any, Literal

from chunker.inputs.answers import OFFSET_KEYS, TEXT_KEYS, UnreadableError
from chunker.inputs.fields import Record, container_in, lookup, replaced

_REFUSED = ("discarded", "draft", "was_cancelled")
# A path that names a result by its number, or a field such as `choices`, says itself which results it wants.
_TAKES_ANY_RESULT = re.compile(r"\.result\.\*\.value(\.text|\.start\w*)?$")
_NOTE = re.compile("note|comment|remark|feedback", re.IGNORECASE)
_REASON = re.compile("reason|rationale|expla|justif|why", re.IGNORECASE)


def status_columns(answers: str) -> list[str]:
    """List the columns in which a tool may say which of these answers count. Most answer columns have none."""
    annotations = _annotations_path(answers)
    if annotations == "spans":
        return ["answer"]
    if "responses" in annotations.split("."):
        return [annotations, f"{annotations}.status", "status"]
    return [annotations] if annotations != answers else []


def accepted(record: Record, answers: str) -> Record:
    """Return the record with only the answers that count. Raise if it was skipped, which is not "unanswerable"."""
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
    if all(status in _REFUSED for status in statuses):
        raise UnreadableError(f"it was skipped, not annotated: its annotation's status is {statuses[0]}")
    good = [None if status in _REFUSED else each for each, status in zip(annotations, statuses, strict=True)]
    if not re.match(r"\.[1-9]", answers[len(path) :]):  # a later one that the path names must stay in its place
        good = [each for each in good if each is not None]
    if _TAKES_ANY_RESULT.search(answers):
        good = _with_answers_alone(good)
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
    """Return the answers' path up to the first list, or to the item that stands for an exploded one."""
    path = re.split(r"\.(?:\*|\d+|result)(?:\.|$)", answers)[0]
    return path.removesuffix(".value") if "responses" in path.split(".") else path


def _status(annotation: Any) -> Any:
    if not isinstance(annotation, dict):
        return None
    if annotation.get("was_cancelled") is True:  # Label Studio
        return "was_cancelled"
    return annotation.get("status") if "value" in annotation else None


def _with_answers_alone(annotations: list[Any]) -> list[Any]:
    """Drop the results of Label Studio that are no answers. Typed text is an answer only in a task without a span."""
    results = [lookup(annotation, "result") for annotation in annotations]
    has_span = any(_kind(result) == "span" for own in results if isinstance(own, list) for result in own)
    cleaned = list(annotations)
    for at, own in enumerate(results):
        if isinstance(own, list):
            answers = [result for result in own if _kind(result) == "span"] if has_span else _typed_answers(own)
            cleaned[at] = annotations[at] | {"result": answers}
    return cleaned


def _typed_answers(results: list[Any]) -> list[Any]:
    """Choose typed texts by the names of their fields. A reason is an answer only if there is no other result."""
    texts = []
    named_answers = []
    for result in results:
        if _kind(result) != "typed":
            continue
        name = str(result.get("from_name"))
        if _NOTE.search(name) or (len(results) > 1 and _REASON.search(name)):
            continue
        texts.append(result)
        if "answer" in name.lower():
            named_answers.append(result)
    return named_answers or texts


def _kind(result: Any) -> Literal["span", "typed", "other"]:
    if not isinstance(result, dict):
        return "span"
    value = result["value"] if isinstance(result.get("value"), dict) else {}
    if result.get("type") == "textarea" or (isinstance(value.get("text"), list) and value.get("answer_start") is None):
        return "typed"
    if result.get("type") == "choices" or value.get("choices"):
        return "other"
    is_spanless = result.get("type") and value and all(value.get(key) is None for key in (*TEXT_KEYS, *OFFSET_KEYS))
    return "other" if is_spanless or result.get("type") == "relation" else "span"
