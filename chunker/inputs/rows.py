"""Records as rows: a question, a context, an id and answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chunker.config.schema import Columns
from chunker.inputs.answers import Answer, UnreadableError, as_text, parse_answers
from chunker.inputs.fields import Numbered, Record, answer_columns, first_value, lookup, start_columns
from chunker.text import quote


class Problem(NamedTuple):
    """Why a row is bad. Rows are counted by `kind`."""

    kind: str
    reason: str


@dataclass(slots=True)
class Row:
    index: int  # over the whole input
    line: int
    id: str
    question: str = ""
    context: str = ""
    answers: list[Answer] = field(default_factory=list)
    problem: Problem | None = None


def parse_rows(records: Iterable[Numbered], first_index: int, columns: Columns) -> Iterator[Row]:
    answers, starts = answer_columns(columns), start_columns(columns)
    for index, (line, record) in enumerate(records, first_index):
        row = Row(index, line, str(index))
        if isinstance(record, str):
            row.problem = Problem("does not parse", record)
        else:
            _fill(row, record, columns, answers, starts)
        yield row


def _fill(row: Row, record: Record, columns: Columns, answers: list[str], starts: list[str]) -> None:
    kind = "unreadable id"
    try:
        if columns.id:
            row.id = as_text(lookup(record, columns.id)) or row.id
        kind = "no question"
        row.question = required_text(lookup(record, columns.question), "question").lstrip()
        kind = "no context"
        row.context = required_text(lookup(record, columns.context), "context")
        kind = "unreadable answers"
        if (value := first_value(record, answers)) is not None:
            row.answers = parse_answers(value, first_value(record, starts), row.context)
    except UnreadableError as error:
        row.problem = Problem(kind, str(error))
    except UnicodeDecodeError:
        row.problem = Problem(kind, "it has binary data that is not UTF-8")


def required_text(value: Any, what: str) -> str:
    if isinstance(value, bytes):
        value = value.decode()
    if value is None:
        raise UnreadableError(f"it has no {what}")
    if not isinstance(value, str):
        raise UnreadableError(f"its {what} is not text but {quote(value)}")
    if not value or value.isspace():
        raise UnreadableError(f"its {what} is blank")
    return value
