"""Label Studio lists all that was filled in as results. This tells the answers among them."""

import re
from typing import Any

from chunker.inputs.answers import OFFSET_KEYS, TEXT_KEYS
from chunker.inputs.fields import lookup

_NOTE = re.compile("note|comment|remark|feedback", re.IGNORECASE)
_REASON = re.compile("reason|rationale|expla|justif|why", re.IGNORECASE)


def with_answers_alone(annotations: list[Any]) -> list[Any]:
    """Typed text is an answer only in a task without a span."""
    results = {at: found for at, each in enumerate(annotations) if isinstance(found := lookup(each, "result"), list)}
    has_span = any(_kind(result) == "span" for own in results.values() for result in own)
    answers = _spans if has_span else _typed_answers
    return [each | {"result": answers(results[at])} if at in results else each for at, each in enumerate(annotations)]


def _spans(results: list[Any]) -> list[Any]:
    return [each for each in results if _kind(each) == "span"]


def _typed_answers(results: list[Any]) -> list[Any]:
    """By the names of their fields. A reason is the answer if there is nothing else that it could be the reason for."""
    named = [(str(each.get("from_name")), each) for each in results if _kind(each) == "typed"]
    named = [(name, each) for name, each in named if not (_NOTE.search(name) or (results[1:] and _REASON.search(name)))]
    return [each for name, each in named if "answer" in name.lower()] or [each for _, each in named]


def _kind(result: Any) -> str:
    if not isinstance(result, dict):
        return "span"
    value = result["value"] if isinstance(result.get("value"), dict) else {}
    if result.get("type") == "textarea" or (isinstance(value.get("text"), list) and value.get("answer_start") is None):
        return "typed"
    if result.get("type") == "choices" or value.get("choices"):
        return "other"
    is_spanless = result.get("type") and value and all(value.get(key) is None for key in (*TEXT_KEYS, *OFFSET_KEYS))
    return "other" if is_spanless or result.get("type") == "relation" else "span"
