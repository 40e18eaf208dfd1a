"""What must be known of the whole input before a shard is written.

That is its columns, whether it has answers, and the types of the kept columns, which are copied onto each window.
"""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from chunker.arrays import text_array
from chunker.config.schema import Config, Input
from chunker.errors import DataError
from chunker.inputs.answers import OFFSET_KEYS
from chunker.inputs.fields import Record, field_paths, has_column, overlap
from chunker.inputs.files import InputFile
from chunker.inputs.rows import Roles
from chunker.text import comma_list, count

_MOST_COLUMNS = 200  # that are remembered for messages
_RECORDS_WITH_ALL_PATHS_LISTED = 50  # later ones are listed only if they have a new key
_TEXTS = ("context", "passage", "document", "document_text", "paragraph", "article", "story", "plot", "doc", "content")
_OUTPUTS = ("target", "output", "outputs", "response_text", "response", "completion")
# What data sets call the column of each role. The likeliest come first.
USUAL_NAMES = {
    "id": ("id", "qid", "question_id", "example_id", "uid", "uuid", "_id"),
    "question": ("question", "query", "question_text", "q", "prompt", "instruction"),
    "context": (*_TEXTS, "body", "text", "input"),
    "text": ("text", *_TEXTS, "body"),
    "document_id": ("document_id", "doc_id", "docid", "context_id", "passage_id", "document", "doc", "file", "title"),
    "answers": ("answers", "answer_text", "answer", "answer_texts", "gold", "spans", "label", "labels", *_OUTPUTS),
}


def last_name(column: str) -> str:
    """Return a path's last key, in lower case with underscores. In `question.text`, that is `question`."""
    keys = [key for key in column.removesuffix(".text").split(".") if key != "*" and not key.isdigit()]
    return snake_case(keys[-1]) if keys else ""


def snake_case(name: str) -> str:
    return re.sub(r"[ -]+|(?<=[a-z0-9])(?=[A-Z])", "_", name.strip()).lower()


def likely_columns(role: str, columns: list[str]) -> list[str]:
    """Return the columns whose names suit a role, the likeliest first."""
    names = USUAL_NAMES.get(role, ())
    if role != "answers":  # an object such as `question: {text: ...}` is not itself the text
        columns = [column for column in columns if not any(other.startswith(f"{column}.") for other in columns)]
    columns = sorted(columns, key=lambda column: column.count("."))
    likely = []
    for name in names:
        likely += [column for column in columns if name in (last_name(column), column.rpartition(".")[2])]
    if role == "answers":  # an object with offsets, whatever it is called
        ends = (column.rpartition(".") for column in columns)
        likely += [parent.rstrip(".*") for parent, _, key in ends if key in OFFSET_KEYS]
    if names and not role.endswith("id"):
        stem = names[0].removesuffix("s")
        likely += [column for column in columns if stem in last_name(column) and "start" not in column]
    return list(dict.fromkeys(filter(None, likely)))


def guess_column(role: str, columns: list[str]) -> str | None:
    return next(iter(likely_columns(role, columns)), None)


@dataclass
class FoundColumns:
    """The columns of the questions or of the documents. What is found in their parts adds up."""

    names: dict[str, None] = field(default_factory=dict)  # an ordered set, for messages
    present: set[str] = field(default_factory=set)  # among the wanted ones
    labelled: bool = False
    kept_types: dict[str, pa.DataType] = field(default_factory=dict)
    class_labels: dict[str, Any] = field(default_factory=dict)
    has_header: bool = False
    list_warnings: Counter[str] = field(default_factory=Counter)  # those of a ListWatcher

    def add(self, other: "FoundColumns", file: InputFile) -> None:
        if len(self.names) < _MOST_COLUMNS:
            self.names |= other.names
        self.present |= other.present
        self.has_header |= other.has_header
        self.list_warnings += other.list_warnings
        self.labelled |= other.labelled
        for name, kind in other.kept_types.items():
            self.kept_types[name] = _common_type(file, name, self.kept_types.get(name, pa.null()), kind)
        for name, feature in other.class_labels.items():
            if self.class_labels.setdefault(name, feature) != feature:
                raise _cannot_keep(file, name, "its classes have other names here than before")


class ColumnScanner:
    """Scans the records of one part of a file, until they have shown every column that matters."""

    def __init__(self, file: InputFile, settings: Input, roles: Roles, schema: pa.Schema | None) -> None:
        self.found = FoundColumns(has_header=file.format in ("csv", "tsv"))
        self.is_done = False
        self.declared_types = {}
        self._roles = roles
        self._records = 0
        self._unseen = set(roles.wanted)
        self._needed = {roles.question, roles.text, roles.document_id, *roles.kept, *roles.explode} - {None}
        if not file.holds_documents:
            self._needed |= set(_required_columns(settings).values()) - set(roles.answers)
        if schema:
            types = dict(_schema_paths(schema))
            self.found.names = dict.fromkeys(types)
            # What is exploded no longer has the type that the file declares.
            intact = [name for name in roles.kept if not any(overlap(name, path) for path in roles.explode)]
            self.declared_types = {
                name: _plain_type(types[name]) for name in intact if name in types and "*" not in name
            }
            self.found.class_labels = {name: each for name, each in _class_labels(schema).items() if name in intact}

    def scan(self, record: Record) -> None:
        found = self.found
        roles = self._roles
        self._records += 1
        is_new = self._records <= _RECORDS_WITH_ALL_PATHS_LISTED or not record.keys() <= found.names.keys()
        if is_new and len(found.names) < _MOST_COLUMNS:
            found.names |= dict.fromkeys(field_paths(record))
        found.present |= {name for name in self._unseen if has_column(record, name)}
        self._unseen -= found.present
        has_spans = not (found.present.isdisjoint(roles.starts) or found.present.isdisjoint(roles.ends))
        found.labelled = has_spans or not found.present.isdisjoint(roles.answers)
        self.is_done = (found.labelled or not roles.answers) and found.present >= self._needed


def _schema_paths(fields: Iterable[pa.Field]) -> Iterator[tuple[str, pa.DataType]]:
    """Yield the path and type of each column and nested field."""
    for each in fields:
        path = each.name
        kind = each.type
        yield path, kind
        while pa.types.is_list(kind) or pa.types.is_large_list(kind):
            path += ".*"
            kind = kind.value_type
        if pa.types.is_struct(kind):
            yield from ((f"{path}.{inner}", inner_kind) for inner, inner_kind in _schema_paths(kind))


def _required_columns(settings: Input) -> dict[str, str]:
    """Return the columns that the questions must have, by role: those that every row needs or the config renames."""
    roles = {"question", "context", *settings.columns.model_dump(exclude_defaults=True)} - {"document_id"}
    if settings.documents:
        roles.remove("context")
    required = {role: name for role, name in settings.columns if role in roles and name}
    if settings.document_id_column:
        required["document_id"] = settings.document_id_column
    return required


def column_warnings(settings: Input, questions: FoundColumns, documents: FoundColumns) -> Iterator[str]:
    for message, records in (questions.list_warnings + documents.list_warnings).items():
        yield message.replace("{}", count(records, "record"), 1)
    answers = settings.columns.answers
    if questions.labelled or not answers:
        return
    if guess := guess_column("answers", list(questions.names)):
        yield (
            f"the input has no {answers} column, so no labels are made. If {guess} holds the answers, write under "
            f"input: columns: {{answers: {guess}}}, or let `chunker init` find them; if not, columns: {{answers: null}}"
        )
    elif start := next((name for name in questions.names if last_name(name) in OFFSET_KEYS), None):
        yield f"no labels are made, but {start} looks like an answer's offset. `chunker init` finds out if it is"


def column_mistakes(config: Config, questions: FoundColumns, documents: FoundColumns) -> Iterator[str]:
    """Yield what the input shows to be wrong with the config."""
    settings = config.input
    if not questions.names:
        return  # no row parses, which the rows themselves will explain
    for role, name in _required_columns(settings).items():
        is_present = questions.labelled if role == "answers" else name in questions.present
        if not is_present:
            yield _missing_column("input", role, name, questions)
    # A split without answers may lack their list.
    if questions.labelled or questions.present.isdisjoint(settings.explode):
        for name in settings.explode:
            if name not in questions.present:
                columns = comma_list(list(questions.names), 30)
                yield f"input.explode: the input has no column {name}. Its columns are {columns}."
    if settings.pairing == "by_id" and settings.document_id_column not in questions.present:
        yield "input.documents.pairing: to ask every question of every document, set it to all"
    for role, name in settings.documents.columns if settings.documents else ():
        if name not in documents.present:
            yield _missing_column("input.documents", role, name, documents)
    for name in settings.kept:
        if name not in questions.present | documents.present:
            columns = comma_list([*questions.names, *documents.names], 30)
            yield f"input.keep: the input has no column {name}. Its columns are {columns}."
    if config.labels.negatives < 1 and not questions.labelled:
        yield "labels.negatives: the input has no answers, so every window would be a negative. Remove this key."


def _missing_column(section: str, role: str, name: str, found: FoundColumns) -> str:
    columns = list(found.names)
    source = ", going by the first row; delete any rows above the header" if found.has_header else ""
    guess = guess_column(role, columns) or next(iter(difflib.get_close_matches(name, columns, 1)), "NAME")
    remedy = f"columns: {{{role}: {guess}}}"
    if role == "question" and ".*." in guess:
        remedy = f"explode: [{guess.partition('.*.')[0]}], and {remedy.replace('.*.', '.')}; or run `chunker init`"
    return (
        f"{section}.columns.{role}: the input has no column {name}. Its columns are {comma_list(columns, 30)}{source}. "
        f"Write under {section}: {remedy}"
    )


def _cannot_keep(place: object, name: str, cause: object) -> DataError:
    return DataError(
        f"{place}: the column {name} cannot be kept, because {cause}. "
        "Give it one plain type, or take it out of input.keep."
    )


def kept_array(place: object, name: str, values: list[Any], kind: pa.DataType | None) -> pa.Array:
    """Make an array of a kept column's values, of this type or else of the one that they have."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {str}:
        return text_array(values)  # the usual case, without importing pandas
    if not kinds:
        return pa.nulls(len(values), kind)
    try:
        if bool in kinds and len(kinds) > 1:
            raise TypeError("true and false beside other values")
        return pa.array(values, kind)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        rounded = "an integer would be rounded" if "exactly representable" in str(error) else None
        raise _cannot_keep(place, name, rounded or f"its values do not fit one type ({error})") from None


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type that holds the same values without dictionaries, views or 64-bit offsets."""
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    if pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind):
        return pa.binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    return kind


def _datasets_can_load(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return all(_datasets_can_load(kind.field(at).type) for at in range(kind.num_fields))
    plain = pa.types.is_primitive(kind) and not pa.types.is_interval(kind)
    return plain or kind in (pa.null(), pa.string(), pa.binary()) or pa.types.is_decimal128(kind)


def _common_type(place: object, name: str, known: pa.DataType, seen: pa.DataType) -> pa.DataType:
    if not _datasets_can_load(seen):
        raise _cannot_keep(place, name, f"`datasets` cannot load its type, {seen}")
    schemas = [pa.schema([("", known)]), pa.schema([("", seen)])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        raise _cannot_keep(place, name, f"it holds {seen} here and {known} before") from None


def _class_labels(schema: pa.Schema) -> dict[str, Any]:
    """Return the features of `datasets` that give names to a column's numbers, by column."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if '"ClassLabel"' in json.dumps(feature)}
    except (KeyError, TypeError, ValueError, AttributeError):
        return {}


def kept_schema(types: dict[str, pa.DataType], labels: dict[str, Any]) -> pa.Schema:
    return pa.schema(types, {"huggingface": json.dumps({"info": {"features": labels}})} if labels else None)


def names_beside(taken: tuple[str, ...], kept_names: list[str]) -> list[str]:
    """Name the kept columns for a file that has columns of its own: a name that is taken gets `kept_` before it."""
    names: list[str] = []
    for name in kept_names:
        while name in (*taken, *names):
            name = f"kept_{name}"
        names.append(name)
    return names
