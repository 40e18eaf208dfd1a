"""What data sets call their columns."""

import re

from chunker.inputs.answers import OFFSET_KEYS

_CONTEXT = (
    "context",
    "passage",
    "document",
    "document_text",
    "paragraph",
    "article",
    "story",
    "plot",
    "doc",
    "content",
)
# The likeliest come first.
USUAL_NAMES = {
    "id": ("id", "qid", "question_id", "example_id", "uid", "uuid", "_id"),
    "question": ("question", "query", "question_text", "q", "prompt", "instruction"),
    "context": (*_CONTEXT, "body", "text", "input"),
    "text": ("text", *_CONTEXT, "body"),
    "document_id": ("document_id", "doc_id", "docid", "context_id", "passage_id", "document", "doc", "file", "title"),
    "answers": (
        "answers",
        "answer_text",
        "answer",
        "answer_texts",
        "gold",
        "spans",
        "label",
        "labels",
        "target",
        "output",
        "outputs",
        "response_text",
        "response",
        "completion",
    ),
}


def last_name(column: str) -> str:
    """A path's last key, in lower case with underscores. In `question.text`, that is `question`."""
    keys = [key for key in column.removesuffix(".text").split(".") if key != "*" and not key.isdigit()] or [""]
    return snake_case(keys[-1])


def snake_case(name: str) -> str:
    return re.sub(r"[ -]+|(?<=[a-z0-9])(?=[A-Z])", "_", name.strip()).lower()


def likely_columns(role: str, columns: list[str]) -> list[str]:
    """The columns whose names suit a role, the likeliest first."""
    names = USUAL_NAMES.get(role, ())
    # An object such as `question: {text: ...}` is not itself the text.
    fit = [c for c in columns if role == "answers" or not any(other.startswith(f"{c}.") for other in columns)]
    fit.sort(key=lambda column: column.count("."))
    likely = [column for name in names for column in fit if name in (last_name(column), column.rpartition(".")[2])]
    if role == "answers":  # an object with offsets, whatever it is called
        likely += [c.rpartition(".")[0].rstrip(".*") for c in fit if c.rpartition(".")[2] in OFFSET_KEYS]
    if names and not role.endswith("id"):
        likely += [c for c in fit if names[0].removesuffix("s") in last_name(c) and "start" not in c]
    return list(dict.fromkeys(filter(None, likely)))


def guess_column(role: str, columns: list[str]) -> str | None:
    return next(iter(likely_columns(role, columns)), None)
