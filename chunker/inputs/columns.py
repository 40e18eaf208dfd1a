"""What must be known about the whole input before a shard is written: its columns, and whether it has answers."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from chunker.arrays import text_array
from chunker.config.schema import Config, Input
from chunker.errors import DataError
from chunker.inputs.answers import OFFSET_KEYS
from chunker.inputs.fields import Record, field_paths, has_column, overlap
from chunker.inputs.files import InputFile
from chunker.inputs.formats.columnar import schema_paths
from chunker.inputs.rows import Roles
from chunker.text import count, listing

# What data sets call their columns.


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


_MOST_COLUMNS, _LISTED_RECORDS = 200, 50


@dataclass
class FoundColumns:
    """Of a table of questions or of documents. What is found in its parts adds up."""

    names: dict[str, None] = field(default_factory=dict)  # an ordered set, for messages
    present: set[str] = field(default_factory=set)  # among the wanted ones
    labelled: bool = False
    kept_types: dict[str, pa.DataType] = field(default_factory=dict)
    class_labels: dict[str, Any] = field(default_factory=dict)
    has_header: bool = False
    doubts: Counter[str] = field(default_factory=Counter)  # those of a ListWatcher

    def add(self, other: "FoundColumns", file: InputFile) -> None:
        if len(self.names) < _MOST_COLUMNS:
            self.names |= other.names
        self.present |= other.present
        self.has_header |= other.has_header
        self.doubts += other.doubts
        self.labelled |= other.labelled
        for name, kind in other.kept_types.items():
            self.kept_types[name] = widen(file, name, self.kept_types.get(name, pa.null()), kind)
        for name, feature in other.class_labels.items():
            if self.class_labels.setdefault(name, feature) != feature:
                raise unfit(file, name, "its classes have other names here than before")


class SchemaScanner:
    """Looks at the records of one part of a file, until they have shown every column that matters."""

    def __init__(self, file: InputFile, roles: Roles, schema: pa.Schema | None) -> None:
        self.found = FoundColumns(has_header=file.format in ("csv", "tsv"))
        self.declared_types = {}
        self._roles, self._records = roles, 0
        self._sought = set(roles.wanted)
        self._needed = {roles.question, roles.text, roles.document_id, *roles.kept, *roles.explode} - {None}
        if schema:
            types = dict(schema_paths(schema))
            self.found.names = dict.fromkeys(types)
            # What is exploded no longer has the type that the file declares.
            intact = [n for n in roles.kept if not any(overlap(n, each) for each in roles.explode)]
            self.declared_types = {n: plain_type(types[n]) for n in intact if n in types and "*" not in n}
            self.found.class_labels = {n: each for n, each in class_labels(schema).items() if n in intact}

    def look(self, record: Record, required: set[str]) -> bool:
        """Returns whether later records can tell more."""
        found, roles = self.found, self._roles
        self._records += 1
        is_new = self._records <= _LISTED_RECORDS or not record.keys() <= found.names.keys()
        if is_new and len(found.names) < _MOST_COLUMNS:
            found.names |= dict.fromkeys(field_paths(record))
        found.present |= {name for name in self._sought if has_column(record, name)}
        self._sought -= found.present
        has_spans = not (found.present.isdisjoint(roles.starts) or found.present.isdisjoint(roles.ends))
        found.labelled = has_spans or not found.present.isdisjoint(roles.answers)
        return bool(roles.answers and not found.labelled) or not found.present >= self._needed | required


def required_columns(settings: Input) -> dict[str, str]:
    """The columns that the questions must have, by role: those that every row needs, and those named otherwise."""
    columns = settings.columns
    named = {"question", "context", *columns.model_dump(exclude_defaults=True)} - {"document_id"}
    if settings.documents:
        named.remove("context")
    required = {role: name for role, name in columns if role in named}
    return {role: name for role, name in (required | {"document_id": settings.document_id_column}).items() if name}


def column_warnings(settings: Input, questions: FoundColumns, documents: FoundColumns) -> Iterator[str]:
    for message, records in (questions.doubts + documents.doubts).items():
        yield message.replace("{}", count(records, "record"), 1)
    answers = settings.columns.answers
    offsets = (name for name in questions.names if last_name(name) in OFFSET_KEYS)
    guess = guess_column("answers", list(questions.names))
    if not questions.labelled and answers and not guess and (start := next(offsets, None)):
        yield f"no labels are made, but {start} looks like an answer's offset. `chunker init` finds out if it is"
    if not questions.labelled and answers and guess:
        yield (
            f"the input has no {answers} column, so no labels are made. If {guess} holds the answers, write under "
            f"input: columns: {{answers: {guess}}}, or let `chunker init` find them; if not, columns: {{answers: null}}"
        )


def column_mistakes(config: Config, questions: FoundColumns, documents: FoundColumns) -> Iterator[str]:
    """What the input shows to be wrong with the config."""
    settings = config.input
    if not questions.names:
        return  # no row parses, which the rows themselves will explain
    for role, name in required_columns(settings).items():
        if not (questions.labelled if role == "answers" else name in questions.present):
            yield _missing("input", role, name, questions)
    # A split without answers may lack their list.
    if questions.labelled or questions.present.isdisjoint(settings.explode):
        for name in (name for name in settings.explode if name not in questions.present):
            columns = listing(list(questions.names), 30)
            yield f"input.explode: the input has no column {name}. Its columns are {columns}."
    if settings.pairing == "by_id" and settings.document_id_column not in questions.present:
        yield "input.documents.pairing: to ask every question of every document, set it to all"
    for role, name in settings.documents.columns if settings.documents else ():
        if name not in documents.present:
            yield _missing("input.documents", role, name, documents)
    for name in settings.kept:
        if name not in questions.present | documents.present:
            columns = listing([*questions.names, *documents.names], 30)
            yield f"input.keep: the input has no column {name}. Its columns are {columns}."
    if config.labels.negatives < 1 and not questions.labelled:
        yield "labels.negatives: the input has no answers, so every window would be a negative. Remove this key."


def _missing(section: str, role: str, name: str, found: FoundColumns) -> str:
    columns = list(found.names)
    source = ", going by the first row; delete any rows above the header" if found.has_header else ""
    guess = guess_column(role, columns) or next(iter(difflib.get_close_matches(name, columns, 1)), "NAME")
    remedy = f"columns: {{{role}: {guess}}}"
    if role == "question" and ".*." in guess:
        remedy = f"explode: [{guess.partition('.*.')[0]}], and {remedy.replace('.*.', '.')}; or run `chunker init`"
    return (
        f"{section}.columns.{role}: the input has no column {name}. Its columns are {listing(columns, 30)}{source}. "
        f"Write under {section}: {remedy}"
    )


# Columns that are copied onto each window. Their types are settled over the whole input.


_ARROW_ERRORS = (pa.ArrowException, OverflowError, TypeError)


def unfit(place: object, name: str, cause: object) -> DataError:
    return DataError(
        f"{place}: the column {name} cannot be kept, because {cause}. "
        "Give it one plain type, or take it out of input.keep."
    )


def kept_array(place: object, name: str, values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """Of this type, or else of the one that the values have."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return text_array(values)  # the usual case, without importing pandas
    if not kinds:
        return pa.nulls(len(values), kind)
    try:
        if bool in kinds and len(kinds) > 1:
            raise TypeError("true and false beside other values")
        return pa.array(values, kind)
    except _ARROW_ERRORS as error:
        rounded = "an integer would be rounded" if "exactly representable" in str(error) else None
        raise unfit(place, name, rounded or f"its values do not fit one type ({error})") from None


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The same values without dictionaries, views or 64-bit offsets."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    return kind


def _loads(kind: pa.DataType) -> bool:
    """Whether `datasets` has a feature for this type."""
    if pa.types.is_struct(kind) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return all(_loads(kind.field(at).type) for at in range(kind.num_fields))
    plain = pa.types.is_primitive(kind) and not pa.types.is_interval(kind)
    return plain or kind in (pa.null(), pa.string(), pa.binary()) or pa.types.is_decimal128(kind)


def widen(place: object, name: str, known: pa.DataType, seen: pa.DataType) -> pa.DataType:
    if not _loads(seen):
        raise unfit(place, name, f"`datasets` cannot load its type, {seen}")
    schemas = [pa.schema([("", known)]), pa.schema([("", seen)])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        raise unfit(place, name, f"it holds {seen} here and {known} before") from None


def class_labels(schema: pa.Schema) -> dict[str, Any]:
    """The features of `datasets` that give names to a column's numbers, by column."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if '"ClassLabel"' in json.dumps(feature)}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def kept_schema(types: dict[str, pa.DataType], labels: dict[str, Any]) -> pa.Schema:
    return pa.schema(types, {"huggingface": json.dumps({"info": {"features": labels}})} if labels else None)


def names_beside(taken: tuple[str, ...], kept_names: list[str]) -> list[str]:
    """In a file that has columns of its own, a kept column with the same name as one gets `kept_` before it."""
    names: list[str] = []
    for name in kept_names:
        while name in (*taken, *names):
            name = f"kept_{name}"
        names.append(name)
    return names
