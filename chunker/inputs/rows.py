"""What a record says: a question with its context and answers, or a document."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from chunker.config.schema import Input
from chunker.inputs.annotations import accepted, is_annotated, status_columns
from chunker.inputs.answers import UnreadableError, as_text
from chunker.inputs.fields import Record, is_within, lacks, lookup, prefixes
from chunker.inputs.nested import ALIASES, IMPOSSIBLE, ONLY_ALIASES, Item
from chunker.text import quote

# Kinds of problem that lie in a context, and so concern every row that has it.
_NO_CONTEXT = "no context"
BAD_DOCUMENT = "document cannot be read"
NO_TOKENS = "context without tokens"
TOO_LONG = "too long to tokenize"
SHIFTED_OFFSETS = "control character shifts the offsets"
CONTEXT_PROBLEMS = (_NO_CONTEXT, BAD_DOCUMENT, NO_TOKENS, TOO_LONG, SHIFTED_OFFSETS)


class Problem(NamedTuple):
    """Why a row is bad. Rows are counted by `kind`."""

    kind: str
    reason: str


class Row(NamedTuple):
    """A record's cells, apart from its long text. Answers stay as written, since parsing them needs the context."""

    id: str | None = None
    question: str = ""
    document_id: str | None = None
    answers: Any = None
    starts: Any = None
    ends: Any = None
    aliases: Any = None  # further texts that score as right
    only_aliases: bool = False  # whether the answers' own texts do not
    is_unlabelled: bool = False  # whether it says nothing of its answers, not even that there are none
    problem: Problem | None = None
    digest: str | None = None  # of the text that a label was made on


@dataclass(frozen=True)
class Roles:
    """Which column of a table means what. A table of documents has only `document_id` and `text`."""

    text: str | None
    document_id: str | None
    needs_document_id: bool
    kept: list[str]
    id: str | None = None
    question: str | None = None
    digest: str | None = None
    answers: tuple[str, ...] = ()  # in order of preference, like the next two
    starts: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    explode: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Input, holds_documents: bool) -> "Roles":
        if holds_documents and settings.documents:
            names = settings.documents.columns
            return cls(text=names.text, document_id=names.id, needs_document_id=True, kept=settings.kept)
        columns = settings.columns
        answers: tuple[str, ...] = (columns.answers,) if columns.answers else ()
        if columns.answers == "answers":
            answers += ("answer_text", "answers.text")
        return cls(
            text=None if settings.documents else columns.context,
            document_id=settings.document_id_column,
            needs_document_id=settings.pairing == "by_id",
            kept=settings.kept,
            id=columns.id,
            question=columns.question,
            digest=columns.digest,
            answers=answers,
            starts=_offset_columns(columns.answer_start, "answer_start", columns.answers),
            ends=_offset_columns(columns.answer_end, "answer_end", columns.answers),
            explode=tuple(settings.explode),
        )

    @cached_property
    def named(self) -> list[str]:
        """List the columns that have a role or are kept."""
        names = [self.id, self.question, self.text, self.document_id, *self.answers, *self.starts, *self.ends]
        return list(dict.fromkeys(filter(None, [*names, self.digest, *self.kept])))

    @cached_property
    def wanted(self) -> list[str]:
        """List the columns to load: the named ones, those that qualify the answers, and the exploded lists."""
        qualifiers = (
            [*self._in_items(IMPOSSIBLE), *self._in_items(ALIASES), *self._status_columns] if self.answers else []
        )
        return list(dict.fromkeys([*self.named, *qualifiers, *self.explode]))

    @cached_property
    def _answers_path(self) -> str:
        names_offsets_alone = len(self.answers) > 1 and len(self.starts) == 1
        return self.starts[0] if names_offsets_alone else self.answers[0]

    @cached_property
    def _status_columns(self) -> list[str]:
        return status_columns(self._answers_path)

    def _in_items(self, field: str) -> tuple[str, ...]:
        """List where a field about the answers may be: in an exploded item, or else in its record."""
        return (*(f"{path}.{field}" for path in reversed(self.explode)), field)

    @cached_property
    def _items_share_id(self) -> bool:
        return bool(self.explode) and not any(is_within(self.id or "", path) for path in self.explode)

    def parse(self, record: Record) -> tuple[Row, str | None]:
        """Return a record's row, and its context or document."""
        id = None
        document_id = None
        question = ""
        text = None
        kind = "unreadable id"  # of the problem, should the next step fail
        try:
            if self.id:
                id = as_text(lookup(record, self.id)) or None
            if id and self._items_share_id and isinstance(record, Item):
                id = f"{id}/{record.number}"
            if self.document_id:
                document_id = as_text(lookup(record, self.document_id)) or None
            kind = "no question"
            if self.question:
                question = _required_text(lookup(record, self.question), "question").lstrip()
            kind = _NO_CONTEXT
            if self.needs_document_id and document_id is None:
                raise UnreadableError(f"it has no {self.document_id}")
            if self.text:
                text = _required_text(lookup(record, self.text), "context")
            kind = "unreadable answers"
            row = Row(id, question, document_id, *self._answer_cells(record))
            if self.digest:
                kind = "unreadable digest"
                row = row._replace(digest=_optional_text(lookup(record, self.digest)))
            return row, text
        except UnreadableError as error:
            reason = str(error)
        except UnicodeDecodeError:
            reason = "it has binary data that is not UTF-8"
        return Row(id, question, document_id, problem=Problem(kind, reason)), text

    def _answer_cells(self, record: Record) -> tuple[Any, ...]:
        """Return the fields of a Row from `answers` on. Those that are left off keep their defaults."""
        is_impossible = _first_value(record, self._in_items(IMPOSSIBLE)) if self.explode else record.get(IMPOSSIBLE)
        if not self.answers or str(is_impossible).strip().lower() in ("true", "1", "1.0", "yes"):
            return ()
        if self._status_columns:
            record = accepted(record, self._answers_path)
        answers = _first_value(record, self.answers)
        aliases = _first_value(record, self._in_items(ALIASES)) if self.explode else record.get(ALIASES)
        only_aliases = record.get(ONLY_ALIASES) is True
        if isinstance(answers, dict):  # it has its own offsets
            return answers, None, None, aliases, only_aliases
        starts = _first_value(record, self.starts)
        ends = _first_value(record, self.ends)
        is_unlabelled = not answers and starts is None and self._says_nothing_of_answers(record)
        return answers, starts, ends, aliases, only_aliases, is_unlabelled

    def _says_nothing_of_answers(self, record: Record) -> bool:
        annotated = is_annotated(record, self._answers_path) if self._status_columns else None
        if annotated is not None:
            return not annotated
        if self._outermost_answer_keys.isdisjoint(record):  # which is quicker to see
            return True
        return all(lacks(record, path) for path in (*self.answers, *self.starts))

    @cached_property
    def _outermost_answer_keys(self) -> set[str]:
        """Return the keys of a record that its answers may lie under. A key may hold dots itself."""
        return {prefix for path in (*self.answers, *self.starts) for prefix in prefixes(path)}


def _offset_columns(name: str | None, usual_name: str, answers: str | None) -> tuple[str, ...]:
    """List where offsets may be. Flattening puts them beside `answers.text`, as `answers.answer_start`."""
    if not name or not answers:
        return ()
    if name == usual_name and ("*" not in answers or answers.endswith(".text")):
        return name, f"{answers.removesuffix('.text')}.{name}"
    return (name,)


def _first_value(record: Record, names: tuple[str, ...]) -> Any:
    for name in names:
        value = lookup(record, name)
        if value is not None:
            return value
    return None


def _optional_text(value: Any) -> str | None:
    return (as_text(value) or "").strip() or None


def _required_text(value: Any, what: str) -> str:
    if isinstance(value, bytes):
        value = value.decode()
    if value is None:
        raise UnreadableError(f"it has no {what}")
    if not isinstance(value, str):
        raise UnreadableError(f"its {what} is not text but {quote(value)}")
    if not value or value.isspace():
        raise UnreadableError(f"its {what} is blank")
    return value
