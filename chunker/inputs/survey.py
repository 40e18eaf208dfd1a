"""What must be known about the whole input before a shard is written: its columns, and whether it has answers."""

import difflib
from collections.abc import Callable, Iterator

import pyarrow as pa

from chunker.config.schema import Config, Input
from chunker.errors import DataError
from chunker.inputs import columnar, kept
from chunker.inputs.blocks import Block, read_records, read_table
from chunker.inputs.fields import ABSENT, answer_columns, field_names, lookup, wanted_columns
from chunker.inputs.files import InputFile
from chunker.text import listing

# Names that data sets use for each role, the likeliest first.
USUAL_NAMES = {
    "id": ("id", "qid", "question_id", "example_id", "uid", "uuid", "_id"),
    "question": ("question", "query", "question_text", "q", "prompt"),
    "context": ("context", "passage", "document", "paragraph", "article", "story", "doc", "content", "body", "text"),
    "answers": ("answers", "answer_text", "answer", "answer_texts", "gold", "spans", "label", "labels", "target"),
}
_MOST_COLUMNS = 200


def guess_column(role: str, columns: list[str]) -> str | None:
    def last(column: str) -> str:
        return column.rpartition(".")[2].strip().lower().replace(" ", "_")

    # An object such as `question: {text: ...}` is not itself the text.
    fit = [c for c in columns if role == "answers" or not any(other.startswith(f"{c}.") for other in columns)]
    names = USUAL_NAMES[role]
    for name in names:
        for column in sorted(fit, key=lambda column: column.count(".")):
            plain = column.removesuffix(".text")
            if last(plain) == name:
                return column
    stem = names[0].removesuffix("s")
    return next((column for column in fit if role != "id" and stem in last(column) and "start" not in column), None)


class Survey:
    def __init__(self, settings: Input) -> None:
        self.settings = settings
        self.rows = 0
        self.columns: dict[str, None] = {}  # an ordered set, for messages
        self.kept = dict.fromkeys(settings.keep, pa.null())
        self._has_header = False
        self._has_answers: dict[str, bool] = {}  # by file
        self._answer_columns = answer_columns(settings.columns)
        self._absent = set(wanted_columns(settings))
        columns = settings.columns
        roles = [
            role for role in type(columns).model_fields if role in {"question", "context", *columns.model_fields_set}
        ]
        self._required = {role: name for role in roles if (name := getattr(columns, role))}

    @property
    def labelled(self) -> bool:
        return any(self._has_answers.values())

    @property
    def kept_schema(self) -> pa.Schema:
        return pa.schema(self.kept)

    def _settled(self, file: InputFile) -> bool:
        answers_known = self._has_answers[file.name] or not self._answer_columns
        return answers_known and not self.kept and not self._missing()

    def _missing(self) -> dict[str, str]:
        return {
            role: name
            for role, name in self._required.items()
            if (not self.labelled if role == "answers" else name in self._absent)
        }

    def add(self, file: InputFile, block: Block, payload: bytes) -> None:
        """Most files settle everything in their first row, and the rest is then not parsed."""
        self.rows += block.rows
        self._has_answers.setdefault(file.name, False)
        if self._settled(file):
            return
        self._has_header |= file.format in ("csv", "tsv")
        if block.kind == "table":
            table = read_table(payload)
            self.columns |= dict.fromkeys(columnar.column_names(table))
            self._note(file, table.column_names)
            self._widen(file, lambda name: table[name].type if name in table.column_names else pa.null())
            return
        records = []
        for _, record in read_records(file, block, payload, self.settings):
            if isinstance(record, dict):
                records.append(record)
                if len(self.columns) < _MOST_COLUMNS and not record.keys() <= self.columns.keys():
                    self.columns |= dict.fromkeys(field_names(record))
                sought = (*self._absent, *self._answer_columns)
                self._note(file, [name for name in sought if lookup(record, name, ABSENT) is not ABSENT])
                if self._settled(file):
                    return
        self._widen(file, lambda name: kept.type_of(lookup(record, name) for record in records))

    def _note(self, file: InputFile, present: list[str]) -> None:
        self._absent.difference_update(present)
        self._has_answers[file.name] |= any(name in present for name in self._answer_columns)

    def _widen(self, file: InputFile, type_of: Callable[[str], pa.DataType]) -> None:
        for name, known in self.kept.items():
            try:
                self.kept[name] = kept.widen(known, type_of(name))
            except TypeError as error:
                raise kept.unfit(file.path, name, error) from None

    def warnings(self) -> Iterator[str]:
        columns = self.settings.columns
        if self.labelled and (without := [name for name, has in self._has_answers.items() if not has]):
            yield (
                f"some files lack the column {columns.answers}, so their rows count as unanswerable: {listing(without)}"
            )
        if not self.labelled and columns.answers and (guess := guess_column("answers", list(self.columns))):
            yield (
                f"the input has no {columns.answers} column, so no labels are made. If {guess} holds the answers, "
                f"write under input: columns: {{answers: {guess}}}; if not, columns: {{answers: null}}"
            )

    def mistakes(self, config: Config) -> Iterator[str]:
        """What the input shows to be wrong with the config."""
        if not self.rows:
            raise DataError(f"no row in {listing(self.settings.path)}. Check input.path, and that the files are whole.")
        if not self.columns:
            return  # no row parses, which the rows themselves will explain
        columns = list(self.columns)
        source = ", going by the first row; delete any rows above the header" if self._has_header else ""
        found = f"Its columns are {listing(columns, 30)}{source}."
        for role, name in self._missing().items():
            close = difflib.get_close_matches(name, columns, 1)
            guess = (role in USUAL_NAMES and guess_column(role, columns)) or next(iter(close), "NAME")
            yield (
                f"input.columns.{role}: the input has no column {name}. {found} "
                f"Write under input: columns: {{{role}: {guess}}}"
            )
        yield from (
            f"input.keep: the input has no column {name}. {found}" for name in self.kept if name in self._absent
        )
        if config.labels.negatives < 1 and not self.labelled:
            yield "labels.negatives: the input has no answers, so every window would be a negative. Remove this key."
