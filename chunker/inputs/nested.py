"""Making rows of records that hold several questions: the SQuAD and MRQA layouts, and `input.explode`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from chunker.config.schema import Input
from chunker.inputs.fields import ABSENT, Record, container_in, is_within, lookup, overlap, replaced
from chunker.text import count

NOT_AN_OBJECT = "it is not a JSON object (a file that is one JSON value needs input.format: json)"

IMPOSSIBLE = "is_impossible"
ALIASES = "answer_aliases"  # the field in which a question keeps the texts that also score as right
ONLY_ALIASES = "only_answer_aliases"  # true if no others do: MRQA scores against its answers, not against their spans

_LEVELS = ("data", "paragraphs", "qas")
_NAMES_QUESTIONS = re.compile(r"question|quer(y|ies)|(^|_)qas?($|_)", re.IGNORECASE)
_UNUSED = ("context_tokens", "question_tokens")


def is_header(record: Any) -> bool:
    """Tell whether a record is the first line of an MRQA file."""
    return isinstance(record, dict) and list(record) == ["header"]


def level_of(record: Record, settings: Input) -> str | None:
    """Name the field that holds the next level, if any. Beside a question, a field of such a name is just a column."""
    if "question" in record or lookup(record, settings.columns.question, ABSENT) is not ABSENT:
        return None
    has_context = lookup(record, settings.columns.context) is not None
    for name in ["qas"] if has_context else _LEVELS:
        if name in settings.explode and name in record:
            return None
        items = record.get(name)
        holds_records = isinstance(items, list) and (not items or any(isinstance(item, dict) for item in items))
        if holds_records and (name == "qas" or not _lies_beside_questions(record, name, settings)):
            return name
    return None


def _lies_beside_questions(record: Record, level: str, settings: Input) -> bool:
    """Tell whether a level's items have no questions, and so would each inherit a list of all of them."""
    lists = (key for key, value in record.items() if key != level and isinstance(value, list))
    if not any(key in settings.explode or _NAMES_QUESTIONS.search(str(key)) for key in lists):
        return False
    keys = {key for item in record[level] if isinstance(item, dict) for key in item}
    return not any(key in (*_LEVELS, settings.columns.question) or _NAMES_QUESTIONS.search(str(key)) for key in keys)


def flatten(item: Any, settings: Input, inherited: Record | None = None) -> Iterator[Record | str]:
    """Yield a record for each question, with the fields of its paragraph and article, except their ids."""
    if not isinstance(item, dict):
        yield NOT_AN_OBJECT
        return
    level = level_of(item, settings)
    own = {name: value for name, value in item.items() if name != level and name not in _UNUSED}
    record = (inherited or {}) | own
    if level is None:
        yield record
        return
    record.pop("id", None)
    for inner in item[level]:
        for row in flatten(inner, settings, record):
            yield _with_usual_fields(row) if level == "qas" and isinstance(row, dict) else row


def _with_usual_fields(row: Record) -> Record | str:
    """Give a question of MRQA or SQuAD 2.0 the `id` and `answers` that any row has."""
    if "qid" in row:
        row["id"] = row["qid"]
    if "detected_answers" in row:
        row[ALIASES] = row.get("answers")
        row[ONLY_ALIASES] = True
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
    """Prefer the span to a text that differs in case and punctuation. One that differs by more needs repair."""
    span = context[start : end + 1]
    return {"text": span if _letters(span) == _letters(text) else text, "answer_start": start}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


class Item(dict[str, Any]):
    """A record in which one item of each exploded list stands in that list's place."""

    number = 0  # among those made from the same record


def explode(record: Record, paths: Sequence[str], empty: Counter[str]) -> Iterator[Record | str]:
    """Yield a row for each item of some lists, and count the empty lists in `empty`.

    Lists go side by side, and a list in the items of another is exploded within each of them.
    """
    for number, row in enumerate(_exploded_rows(record, paths, empty)):
        if isinstance(row, dict):
            row = Item(row)
            row.number = number
        yield row


def _exploded_rows(record: Record, paths: Sequence[str], empty: Counter[str]) -> Iterator[Record | str]:
    """Explode the outermost lists side by side, and then the inner ones within each row."""
    inner = [path for path in paths if any(other != path and is_within(path, other) for other in paths)]
    values = {path: lookup(record, path) for path in paths if path not in inner}
    lists = {path: items_of(value) for path, value in values.items() if value is not None}
    if len(set(map(len, lists.values()))) > 1:
        sizes = ", ".join(f"{path} has {count(len(items), 'item')}" for path, items in lists.items())
        yield f"its lists in input.explode cannot go side by side: {sizes}"
        return
    if lists and not any(lists.values()):
        empty[next(iter(lists))] += 1
    for items in zip(*lists.values(), strict=True) if lists else [()]:
        row = record
        for path, item in zip(lists, items, strict=True):
            row = replaced(row, path, item)
        yield from _exploded_rows(row, inner, empty) if inner else [row]


def items_of(value: Any) -> list[Any]:
    """Return the items of a list, which may be written out in a cell or be an object of lists. All else is one item."""
    value = container_in(value)
    columns = list(value.values()) if isinstance(value, dict) else []
    if columns and all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        return [dict(zip(value, items, strict=True)) for items in zip(*columns, strict=True)]
    return value if isinstance(value, list) else [value]


class ListWatcher:
    """Makes rows of records, and counts the records whose lists may not be read as the user means them."""

    def __init__(self, exploded: Sequence[str], wanted: Iterable[str], answers: Sequence[str]) -> None:
        self.warnings = Counter[str]()  # by a message, in which {} stands for how many records
        self._exploded = exploded
        self._item_numbers: dict[str, set[str]] = defaultdict(set)  # that wanted paths name, by their list
        for path in wanted:
            steps = path.split(".")
            for at, step in enumerate(steps):
                if step.isdecimal():
                    self._item_numbers[".".join(steps[:at])].add(step)
        per_row = [*answers, IMPOSSIBLE, ALIASES]
        self._unexploded = [path for path in per_row if not any(overlap(path, each) for each in exploded)]
        self.is_needed = bool(exploded or self._item_numbers)

    def rows(self, record: Record | str) -> list[Record | str]:
        if isinstance(record, str):
            return [record]
        empty = Counter[str]()
        rows: list[Record | str] = list(explode(record, self._exploded, empty)) if self._exploded else [record]
        for path, times in empty.items():
            self.warnings[f"{{}} had nothing in {path}, and so gave no row"] += times
        for path in self._unexploded if len(rows) > 1 else ():
            if len(items_of(lookup(record, path))) == len(rows):
                self.warnings[
                    f"in {{}}, {path} has as many items as {self._exploded[0]}, yet each row got them all. "
                    "If they go side by side, name both in input.explode"
                ] += 1
        for path, numbers in self._item_numbers.items():
            if any(len(items) > len(numbers) for row in rows for items in _lists_at(row, path)):
                self.warnings[
                    f"in {{}}, {path} has more items than {path}.{min(numbers)}, and those are not read. To make a row "
                    f"of each, set input.explode: [{path}] and drop the number from the paths; * takes all answers"
                ] += 1
        return rows


def _lists_at(row: Record | str, path: str) -> list[list[Any]]:
    found = lookup(row, path)
    values = found if "*" in path else [found]
    return [value for value in values or [] if isinstance(value, list)]
