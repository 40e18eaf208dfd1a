"""Reads files of labels. A label is a person's answer to one question on one document."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chunker.errors import ConfigError, DataError, warn
from chunker.inputs.answers import GivenAnswer, UnreadableError, as_text, parse_answers
from chunker.inputs.formats.json_files import is_blank, json_problem, parse_json
from chunker.inputs.labels import text_digest
from chunker.text import quote

_GIVE_LABELS = "Give the labels.jsonl that the page saves."
# How a file begins that is easily given by mistake.
_OTHER_FILES = {b"PK\x03\x04": "a workbook", b"PAR1": "a Parquet table", b"%PDF": "a PDF", b"<": "a web page"}
_NO_QUOTES: dict[str, list[Any]] = {"text": [], "answer_start": []}


class Label(NamedTuple):
    origin: str  # its file and line, for messages
    document_id: str | None
    question: str
    quotes: list[GivenAnswer]  # empty for "there is none"
    digest: str | None  # of the text that the person saw
    context: str | None  # that text

    @property
    def text_digest(self) -> str | None:
        return self.digest if self.context is None else text_digest(self.context)


def read_labels(paths: Sequence[Path]) -> list[Label]:
    """Return the labels in the order of their files and lines, and raise at the first that is damaged."""
    labels = []
    for path in paths:
        own = list(_read_file(path))
        if not own:
            warn(f"{path} is empty, so it has no labels. {_GIVE_LABELS}")
        labels += own
    return labels


def _read_file(path: Path) -> Iterator[Label]:
    if path.is_dir():
        raise ConfigError(f"--labels {path} is a folder. {_GIVE_LABELS}")
    if not path.exists():
        raise ConfigError(f"--labels {path}: there is no such file. Check the spelling.")
    with path.open("rb") as file:
        for start, kind in _OTHER_FILES.items():
            if file.peek().startswith(start):
                raise DataError(f"{path} seems to be {kind}, not a file of labels. {_GIVE_LABELS}")
        for number, line in enumerate(file, 1):
            if is_blank(line):
                continue
            origin = f"{path}, line {number}"
            try:
                yield _label(origin, _fields(origin, line))
            except UnreadableError as error:
                raise DataError(
                    f"{origin}: not a label: {error}. Mend or delete that line, or save the labels from the page again."
                ) from None


def _fields(origin: str, line: bytes) -> dict[str, Any]:
    try:
        line.decode()
        fields = parse_json(line.rstrip())
    except UnicodeDecodeError:
        raise DataError(f"{origin}: not UTF-8. Save the file again as UTF-8.") from None
    except ValueError as error:
        raise UnreadableError(f"{json_problem(str(error))}; each line must be one JSON object") from None
    if not isinstance(fields, dict):
        raise UnreadableError("it is not a JSON object")
    if "answers" not in fields and fields.keys() >= {"example_id", "text"}:
        raise DataError(f"{origin}: this is a model's answer, not a label. {_GIVE_LABELS}")
    return fields


def _label(origin: str, fields: dict[str, Any]) -> Label:
    question = _text(fields, "question")
    if question is None:
        raise UnreadableError("it has no question")
    context = _text(fields, "context")
    if type(fields.get("document_id")) in (int, float):  # as a table's ids may be
        fields["document_id"] = as_text(fields["document_id"])
    document_id = _text(fields, "document_id")
    if document_id is None and context is None:
        raise UnreadableError("it has neither a document_id nor a context")
    quotes = _quotes(fields.get("answers"), context or "")
    return Label(origin, document_id, question, quotes, _text(fields, "digest"), context)


def _text(fields: dict[str, Any], name: str) -> str | None:
    value = fields.get(name)
    if not isinstance(value, str | None):
        raise UnreadableError(f"its {name} is not text but {quote(value)}")
    return value if value and not value.isspace() else None


def _quotes(answers: Any, context: str) -> list[GivenAnswer]:
    """Parse answers more strictly than a data set's, so that a damaged quote never passes for "there is none"."""
    if answers is None:
        raise UnreadableError("it has no answers")
    if answers in ([], {"text": []}, _NO_QUOTES):
        return []
    misshapen = UnreadableError(
        f"its answers must have a text and an answer_start for each quote, but are {quote(answers)}"
    )
    if not isinstance(answers, dict | list):
        raise misshapen
    quotes = parse_answers(answers, None, None, context)
    if not quotes or not all(each.text for each in quotes):
        raise misshapen
    if isinstance(answers, dict) and isinstance(answers.get("text"), list):
        lacks_offsets = answers.get("answer_start") == []
        if lacks_offsets or answers["text"] != [each.text for each in quotes]:
            raise misshapen
    return list(map(_without_edge_spaces, quotes))


def _without_edge_spaces(given: GivenAnswer) -> GivenAnswer:
    text = given.text.strip()
    start = None if given.start is None else given.start + given.text.index(text)
    return GivenAnswer(text, start, None)
