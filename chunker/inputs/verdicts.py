"""What annotation tools export beside their answers, and which answers count by that."""

import re
from typing import Any

from chunker.inputs import cells
from chunker.inputs.answers import OFFSET_KEYS, TEXT_KEYS, UnreadableError
from chunker.inputs.fields import Record, lookup, replaced

_REFUSED = ("discarded", "draft", "was_cancelled")
_NOTE = re.compile("note|comment|remark|feedback|reason|rationale|expla", re.IGNORECASE)


def verdict_columns(answers: str) -> list[str]:
    """Those that a tool may have written its verdicts on this column of answers in. Most columns have none."""
    annotations = _first_list(answers)
    if annotations == "spans":
        return ["answer"]
    if "responses" in annotations.split("."):
        return [annotations, f"{annotations}.status", "status"]
    return [annotations] if annotations != answers else []


def accepted(record: Record, answers: str) -> Record:
    """The record with only the answers that count. Raises if it was skipped, which does not make it unanswerable."""
    path = _first_list(answers)
    if path == "spans" and record.get("answer") in ("reject", "ignore"):  # Prodigy
        raise UnreadableError(f"its spans were not accepted: its answer is {record['answer']!r}")
    annotations = cells.container_in(lookup(record, path))
    if not annotations and "responses" in path.split(".") and record.get("status") == "pending":
        raise UnreadableError("nobody has answered it yet: its status is pending")
    if not annotations or not isinstance(annotations, list):
        return record
    statuses = cells.container_in(record.get(f"{path}.status"))  # Argilla's flat export has them side by side
    if not isinstance(statuses, list) or len(statuses) != len(annotations):
        statuses = list(map(_status, annotations))
    if not (good := [each for each, status in zip(annotations, statuses, strict=True) if status not in _REFUSED]):
        raise UnreadableError(f"it was skipped, not annotated: its annotation's status is {statuses[0]}")
    return dict(replaced(record, path, _with_answers_alone(good)))


def _first_list(path: str) -> str:
    return re.split(r"\.(?:\*|\d+)(?:\.|$)", path)[0]


def _status(annotation: Any) -> Any:
    if not isinstance(annotation, dict):
        return None
    if annotation.get("was_cancelled") is True:  # Label Studio
        return "was_cancelled"
    return annotation.get("status") if "value" in annotation else None


def _with_answers_alone(annotations: list[Any]) -> list[Any]:
    """Label Studio lists all that was filled in as results. Typed text is an answer only in a task without a span."""
    if not all(isinstance(each, dict) and isinstance(each.get("result"), list) for each in annotations):
        return annotations
    kinds = [list(map(_kind, each["result"])) for each in annotations]
    wanted = "span" if any("span" in own for own in kinds) else "typed"
    return [
        each | {"result": [result for result, kind in zip(each["result"], own, strict=True) if kind == wanted]}
        for each, own in zip(annotations, kinds, strict=True)
    ]


def _kind(result: Any) -> str:
    if not isinstance(result, dict):
        return "span"
    value = result["value"] if isinstance(result.get("value"), dict) else {}
    if result.get("type") == "textarea" or (isinstance(value.get("text"), list) and value.get("answer_start") is None):
        return "other" if _NOTE.search(str(result.get("from_name"))) else "typed"
    if result.get("type") == "choices" or value.get("choices"):
        return "other"
    is_spanless = result.get("type") and value and all(value.get(key) is None for key in (*TEXT_KEYS, *OFFSET_KEYS))
    return "other" if is_spanless or result.get("type") == "relation" else "span"
