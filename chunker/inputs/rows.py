"""What a record says: a question with its context and answers, or a document."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import methodcaller
from typing import Any, NamedTuple

from chunker.config.schema import Input
from chunker.inputs.answers import UnreadableError, as_text
from chunker.inputs.fields import Record, lookup
from chunker.inputs.nested import ALIASES
from chunker.text import quote

_SKIPPED = "annotations.*.was_cancelled"  # Label Studio's verdict


class Problem(NamedTuple):
    """Why a row is bad. Rows are counted by `kind`."""

    kind: str
    reason: str


class Row(NamedTuple):
    """A record's cells, apart from its long text. Answers stay as they were written until they meet their context."""

    id: str | None = None
    question: str = ""
    document_id: str | None = None
    answers: Any = None
    starts: Any = None
    ends: Any = None
    aliases: Any = None  # further texts that score as right
    problem: Problem | None = None


@dataclass(frozen=True)
class Roles:
    """Which column of a table means what. A table of documents has only `document_id` and `text`."""

    text: str | None
    document_id: str | None
    needs_document_id: bool
    kept: list[str]
    id: str | None = None
    question: str | None = None
    answers: tuple[str, ...] = ()  # in order of preference, like the next two
    starts: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Input, holds_documents: bool) -> "Roles":
        if holds_documents and settings.documents:
            return cls(settings.documents.columns.text, settings.documents.columns.id, True, settings.kept)
        columns = settings.columns

        def offsets(name: str | None, usual: str) -> tuple[str, ...]:
            if not (name and columns.answers):
                return ()
            # Flattening puts the offsets beside `answers.text`.
            has_sibling = name == usual and ("*" not in columns.answers or columns.answers.endswith(".text"))
            return (name, f"{columns.answers.removesuffix('.text')}.{name}") if has_sibling else (name,)

        usual_answers = ("answers", "answer_text", "answers.text")
        return cls(
            text=None if settings.documents else columns.context,
            document_id=settings.document_id_column,
            needs_document_id=settings.pairing == "by_id",
            kept=settings.kept,
            id=columns.id,
            question=columns.question,
            answers=usual_answers if columns.answers == "answers" else tuple(filter(None, [columns.answers])),
            starts=offsets(columns.answer_start, "answer_start"),
            ends=offsets(columns.answer_end, "answer_end"),
        )

    @cached_property
    def wanted(self) -> list[str]:
        marks = ["is_impossible", *(["answer"] if self.answers == ("spans",) else [])] if self.answers else []
        names = [self.id, self.question, self.text, self.document_id, *self.answers, *self.starts, *self.ends]
        return list(dict.fromkeys(name for name in (*names, *marks, *self.kept) if name))

    @cached_property
    def _getters(self) -> list[Callable[[Record], Any]]:
        return [_getter(name) for name in (self.id, self.question, self.document_id, self.text)]

    def read(self, record: Record) -> tuple[Row, str | None]:
        """The row, and its context or document."""
        get_id, get_question, get_document_id, get_text = self._getters
        id = document_id = text = None
        question, kind = "", "unreadable id"
        try:
            id = as_text(get_id(record)) or None
            document_id = as_text(get_document_id(record)) or None
            kind = "no question"
            question = required_text(get_question(record), "question").lstrip() if self.question else ""
            kind = "no context"
            if self.needs_document_id and document_id is None:
                raise UnreadableError(f"it has no {self.document_id}")
            text = required_text(get_text(record), "context") if self.text else None
            kind = "unreadable answers"
            return Row(id, question, document_id, *self._answer_cells(record)), text
        except UnreadableError as error:
            reason = str(error)
        except UnicodeDecodeError:
            reason = "it has binary data that is not UTF-8"
        return Row(id, question, document_id, problem=Problem(kind, reason)), text

    def _answer_cells(self, record: Record) -> tuple[Any, ...]:
        if not self.answers or str(record.get("is_impossible")).strip().lower() in ("true", "1", "1.0", "yes"):
            return ()
        if self.answers == ("spans",) and record.get("answer") in ("reject", "ignore"):  # Prodigy's verdict
            raise UnreadableError(f"its spans were not accepted: its answer is {record['answer']!r}")
        if self.answers[0].startswith("annotations.") and _all_true(lookup(record, _SKIPPED)):
            raise UnreadableError("it was skipped, not annotated: was_cancelled is true")
        answers = _first_value(record, self.answers)
        if isinstance(answers, dict):  # it has its own offsets
            return answers, None, None, record.get(ALIASES)
        return answers, _first_value(record, self.starts), _first_value(record, self.ends), record.get(ALIASES)


def _all_true(values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(each is True for each in values)


def _getter(name: str | None) -> Callable[[Record], Any]:
    return partial(lookup, path=name) if name and "." in name else methodcaller("get", name)


def _first_value(record: Record, names: tuple[str, ...]) -> Any:
    for name in names:
        if (value := lookup(record, name)) is not None:
            return value
    return None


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
