"""The words of the grid, which has a row for each document and a column for each question."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from chunker.answers.answer import Answer, Candidate, other_spans, unread_note
from chunker.inputs.labels import context_digest
from chunker.inputs.pages import page_at
from chunker.reports.answer_rows import CHECKED, OUTDATED, describe_label, one_line
from chunker.reports.excerpts import document_name, excerpt

FOUND = "found"
NONE = "none"
NO_QUOTE = "not a quote"
PARTLY_READ = "partly read"
UNREAD = "could not be read"
LEGEND = f"""{NONE}: the model read the whole document, and found no answer
{NO_QUOTE}: the model wrote words that are not in its passage
{PARTLY_READ}: an answer may be in a part that the model did not read; a scanned page needs OCR
{UNREAD}: there is no answer, for the reason given
{CHECKED}: the quotes, or the "{NONE}", are a person's answer and not the model's
{OUTDATED}: what a person answered before the document changed; the answer above it is the model's
an empty cell: the question was not asked of this document"""
# A sheet's highest row shows about this much.
_MOST_CHARACTERS = 1500
_CHARACTERS_PER_LINE = 60
_MOST_OTHERS = 3  # unless the model was asked for all answers, or a person gave them
_MOST_OUTDATED_CHARACTERS = 200


class Part(NamedTuple):
    text: str
    is_remark: bool = False


class Cell(NamedTuple):
    kind: str
    parts: list[Part]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)


class Grid:
    """Rows and columns are numbered from 0, in the order in which they first come."""

    def __init__(self, shows_all_quotes: bool) -> None:
        self._most_others = None if shows_all_quotes else _MOST_OTHERS
        self._rows: dict[tuple[str, str], int] = {}  # by name and digest, since two documents may have one name
        self._columns: dict[tuple[str, int], int] = {}  # by question, and how often a document has had it before
        self._times_asked = Counter[tuple[int, str]]()
        self.cells: dict[tuple[int, int], Cell] = {}

    def add(self, answer: Answer, context: str) -> None:
        name = one_line(document_name(answer.document_id, context))
        row = self._rows.setdefault((name, context_digest(context)), len(self._rows))
        question = one_line(answer.question)
        column = self._columns.setdefault((question, self._times_asked[row, question]), len(self._columns))
        self._times_asked[row, question] += 1
        self.cells[row, column] = _with_label_remark(_cell(answer, context, self._most_others), answer)

    def documents(self) -> list[str]:
        return _numbered(name for name, _ in self._rows)

    def questions(self) -> list[str]:
        return _numbered(question for question, _ in self._columns)


def _numbered(names: Iterable[str]) -> list[str]:
    """Tell equal names apart: the second "a" becomes "a (2)"."""
    seen = Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered


def _with_label_remark(cell: Cell, answer: Answer) -> Cell:
    if answer.checked:
        return Cell(CHECKED, [*cell.parts, Part(f"\n{CHECKED}", is_remark=True)])
    if answer.outdated_label is None:
        return cell
    label = describe_label(answer.outdated_label)
    if len(label) > _MOST_OUTDATED_CHARACTERS:
        label = f"{label[:_MOST_OUTDATED_CHARACTERS]}… (continued in the sheet Answers)"
    return Cell(cell.kind, [*cell.parts, Part(f"\n{OUTDATED}: {label}", is_remark=True)])


def _cell(answer: Answer, context: str, most_others: int | None) -> Cell:
    note = unread_note(answer)
    if answer.status == "unread":
        reason = one_line(answer.problem or "") or "; ".join(filter(None, ["a reply of the model is missing", note]))
        return Cell(UNREAD, [Part(f"{UNREAD}: {reason}")])
    if not answer.text and note:
        return Cell(PARTLY_READ, [Part(f"{PARTLY_READ}: nothing found; {note}")])
    if not answer.text:
        return Cell(NONE, [Part(NONE)])
    parts = _quote(answer, context)
    if answer.status == "ambiguous":
        parts.append(Part(" (the first of several places)", is_remark=True))
    room = _MOST_CHARACTERS - len(answer.text)
    parts += _other_quotes(answer, context, None if answer.checked else most_others, room)
    if note:
        parts.append(Part(f"\n{PARTLY_READ}: {note}", is_remark=True))
    return Cell(NO_QUOTE if answer.status == "unplaced" else FOUND, parts)


def _other_quotes(answer: Answer, context: str, most: int | None, room: int) -> list[Part]:
    """Show the further quotes that fit in `room` characters, and count the rest."""
    others: dict[object, Candidate] = {}
    for span in other_spans(answer):
        others.setdefault(span if answer.checked else span.text, span)  # a person may mark one text at two places
    parts = []
    left_out = len(others)
    for span in list(others.values())[:most]:
        room -= len(span.text) + _CHARACTERS_PER_LINE
        if room < 0:
            break
        parts += [Part("\nalso: ", is_remark=True), *_quote(span, context)]
        left_out -= 1
    if left_out:
        parts.append(Part(f"\nand {left_out:,} more in the sheet Answers", is_remark=True))
    return parts


def _quote(span: Answer | Candidate, context: str) -> list[Part]:
    text = one_line(span.text)
    if span.start is None:
        text = f"{NO_QUOTE}: {text}"
    elif not text or text.lower().startswith((NONE, NO_QUOTE, PARTLY_READ, UNREAD)):  # a document may itself say "None"
        text = f"“{text}”"
    parts = [Part(text)]
    if len(text) > _MOST_CHARACTERS:
        _, end = excerpt(text, 0, _MOST_CHARACTERS - _CHARACTERS_PER_LINE, _CHARACTERS_PER_LINE)
        parts = [Part(text[:end]), Part("… (continued in the sheet Answers)", is_remark=True)]
    page = None if span.start is None else page_at(context, span.start)
    if page:
        parts.append(Part(f" (page {page})", is_remark=True))
    return parts
