"""The row that an answer has in a table, whether that is a CSV file, a sheet or a Parquet file."""

import math
import re
from typing import Any

import pyarrow as pa

from chunker.answers.answer import Answer, other_spans, plain_json, unread_note
from chunker.inputs.columns import names_beside
from chunker.reports.excerpts import document_name, excerpt, line_at
from chunker.windows.source import WindowSource

MOST_ROWS = 2**20 - 1  # below the header, in Excel and LibreOffice
CHECKED = "checked by a person"
OUTDATED = "outdated label"
_FOR_PEOPLE = {
    "document": pa.string(),
    "question": pa.string(),
    "text": pa.string(),
    "probability": pa.float64(),
    "status": pa.string(),
    "checked": pa.bool_(),
    "coverage": pa.string(),
    "problem": pa.string(),
    "page": pa.int32(),
    "line": pa.int64(),
    "passage": pa.string(),
    "other_answers": pa.list_(pa.string()),
    "outdated_label": pa.list_(pa.string()),
    "windows_read": pa.int32(),
    "windows": pa.int32(),
    "example_id": pa.string(),
}
_FOR_PROGRAMS = {
    "sample_index": pa.int64(),
    "document_id": pa.string(),
    "start": pa.int64(),
    "end": pa.int64(),
    "score": pa.float64(),
    "pages_without_text": pa.list_(pa.int32()),
}
SCHEMA = pa.schema(_FOR_PEOPLE | _FOR_PROGRAMS)
_BLANKS = re.compile(r"[\s\x00-\x1f\ufeff\ufffe\uffff]+")


def exact_row(answer: Answer, context: str) -> dict[str, Any]:
    """Return the values of `SCHEMA`, with each text as it stands in the document."""
    line = None
    passage = None
    if answer.start is not None and answer.end is not None:
        line = line_at(context, answer.start)
        passage = context[slice(*excerpt(context, answer.start, answer.end))]
    return {
        "document": document_name(answer.document_id, context),
        "question": answer.question,
        "text": answer.text,
        "probability": answer.probability if answer.text else None,
        "status": answer.status,
        "checked": answer.checked,
        "coverage": unread_note(answer) or None,
        "problem": answer.problem,
        "page": answer.page,
        "line": line,
        "passage": passage,
        "other_answers": list(dict.fromkeys(each.text for each in other_spans(answer))),
        "outdated_label": answer.outdated_label,
        "windows_read": answer.windows_read,
        "windows": answer.windows,
        "example_id": answer.example_id,
        "sample_index": answer.sample_index,
        "document_id": answer.document_id,
        "start": answer.start,
        "end": answer.end,
        "score": answer.score if math.isfinite(answer.score) else None,
        "pages_without_text": answer.pages_without_text,
    }


def spreadsheet_header(source: WindowSource) -> list[str]:
    return [*_FOR_PEOPLE, *names_beside(tuple(_FOR_PEOPLE), source.kept_schema.names)]


def spreadsheet_row(answer: Answer, context: str) -> list[Any]:
    """Return the values under `spreadsheet_header`."""
    row = exact_row(answer, context)
    row["other_answers"] = " | ".join(row["other_answers"])
    if answer.outdated_label is not None:
        row["outdated_label"] = describe_label(answer.outdated_label)
    if row["probability"] is not None:
        row["probability"] = round(row["probability"], 4)
    return [*(row[name] for name in _FOR_PEOPLE), *plain_json(answer.kept).values()]


def describe_label(quotes: list[str]) -> str:
    """Put a label's quotes in quotation marks, so that none of them passes for "there is none"."""
    return " | ".join(f"“{one_line(text)}”" for text in quotes) or "none"


def one_line(text: str) -> str:
    """Make one space of each run of white space and control characters."""
    return _BLANKS.sub(" ", text).strip()
