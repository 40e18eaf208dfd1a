"""The SQuAD and MRQA layouts, as one flat record per question."""

import re
from collections.abc import Iterator
from typing import Any

from chunker.config.schema import Input
from chunker.inputs.fields import ABSENT, Record, lookup

NOT_AN_OBJECT = "it is not a JSON object (a file that is one JSON value needs input.format: json)"

IMPOSSIBLE = "is_impossible"
ALIASES = "answer_aliases"  # the field in which a question keeps the texts that also score as right
ONLY_ALIASES = "only_answer_aliases"  # true if no others do: MRQA scores against its answers, not against their spans

_LEVELS = ("data", "paragraphs", "qas")
_NAMES_QUESTIONS = re.compile(r"question|quer(y|ies)|(^|_)qas?($|_)", re.IGNORECASE)
_BULK = ("context_tokens", "question_tokens")


def is_header(record: Any) -> bool:
    return isinstance(record, dict) and list(record) == ["header"]


def is_nested(record: Any, settings: Input) -> bool:
    return isinstance(record, dict) and _level(record, settings) is not None


def _level(record: Record, settings: Input) -> str | None:
    """The field that holds the next level. In a row, a field of such a name is just a column."""
    if "question" in record or lookup(record, settings.columns.question, ABSENT) is not ABSENT:
        return None
    for name in _LEVELS if lookup(record, settings.columns.context) is None else ["qas"]:
        if name in settings.explode and name in record:
            return None
        items = record.get(name)
        holds_records = isinstance(items, list) and (not items or any(isinstance(item, dict) for item in items))
        if holds_records and (name == "qas" or not _lies_beside_questions(record, name, settings)):
            return name
    return None


def _lies_beside_questions(record: Record, level: str, settings: Input) -> bool:
    """Tell paragraphs that have no questions of their own, and so would each inherit a list of all of them."""
    lists = (key for key, value in record.items() if key != level and isinstance(value, list))
    if not any(key in settings.explode or _NAMES_QUESTIONS.search(str(key)) for key in lists):
        return False
    keys = {key for item in record[level] if isinstance(item, dict) for key in item}
    return not any(key in (*_LEVELS, settings.columns.question) or _NAMES_QUESTIONS.search(str(key)) for key in keys)


def flatten(item: Any, settings: Input, inherited: Record | None = None) -> Iterator[Record | str]:
    """A question takes the fields of its paragraph and article, except their ids, which are not its own."""
    if not isinstance(item, dict):
        yield NOT_AN_OBJECT
        return
    level = _level(item, settings)
    record = (inherited or {}) | {name: value for name, value in item.items() if name != level and name not in _BULK}
    if level is None:
        yield record
        return
    record.pop("id", None)
    for inner in item[level]:
        for row in flatten(inner, settings, record):
            yield _question(row) if level == "qas" and isinstance(row, dict) else row


def _question(row: Record) -> Record | str:
    if "qid" in row:
        row["id"] = row["qid"]
    if "detected_answers" in row:
        row[ALIASES], row[ONLY_ALIASES] = row.get("answers"), True
        try:
            row["answers"] = [
                _mrqa_answer(row["context"], answer["text"], start, end)
                for answer in row.pop("detected_answers")
                for start, end in answer["char_spans"]
            ]
        except (KeyError, TypeError, ValueError, AttributeError):
            return "it lacks a context, or its detected_answers lack a text or char_spans of [start, end]"
    if row.get(IMPOSSIBLE) is True:
        row.setdefault("answers", [])
    return row


def _mrqa_answer(context: str, text: str, start: int, end: int) -> Record:
    """MRQA's texts may differ from their spans in case and punctuation. A span that differs by more needs repair."""
    span = context[start : end + 1]
    return {"text": span if _letters(span) == _letters(text) else text, "answer_start": start}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
