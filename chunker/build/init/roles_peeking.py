"""The first records of an input whose columns are not known yet."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from chunker.build.init.roles import context_columns, id_column
from chunker.build.init.text_columns import columns_of
from chunker.config.schema import Csv, Input
from chunker.errors import DataError
from chunker.inputs.answers import as_text
from chunker.inputs.columns_names import last_name
from chunker.inputs.fields import Record, lookup
from chunker.inputs.files import FileNotes, InputFile
from chunker.inputs.parts import Part, read_records

_READ_RECORDS, _READ_CHARACTERS, _TRIED_RECORDS = 2000, 32 << 20, 200
_CSV_STYLES = (Csv(), Csv(escape="\\"), Csv(quote=None))
_TELLS_THE_UNIT = re.compile(r"\\r\\n|[\U00010000-\U0010ffff]")  # tools count these in different ways
_SURELY_NAMES_A_DOCUMENT = re.compile("(doc|document|context|passage)_?id|file(_?name)?")
_NAMES_A_DOCUMENT = re.compile(".*(doc|context|passage|article|paper|contract|source|story|file|text).*")
JOINED_TEXT = "the document"  # the field in which a question gets its document's text


class Peek(NamedTuple):
    records: list[Record]
    csv: Csv
    faults: int
    notes: dict[str, FileNotes]  # by file name


def peek(files: list[InputFile], settings: Input) -> Peek:
    """CSV is read in the usual style, unless another one gives fewer broken rows."""
    peeks, errors = [], []
    for style in _CSV_STYLES if files[0].format in ("csv", "tsv") else _CSV_STYLES[:1]:
        try:
            peeks.append(_peek(files, settings.model_copy(update={"csv": style})))
        except DataError as error:
            errors.append(error)
    best = min(peeks, key=lambda each: each.faults, default=None)
    # Without quotes any file can be read, so that must go without a fault to be believed.
    if not best or (errors and best.faults):
        raise errors[0]
    if not best.records:
        raise DataError(
            f"no row of {files[0]} can be read. Check that it holds QA pairs in the format that its name says."
        )
    return best


def _records(files: list[InputFile], settings: Input, notes: dict[str, FileNotes]) -> Iterator[Record | str]:
    for file in files:
        notes[file.name] = FileNotes()
        yield from (record for _, record in read_records(Part(0, file, file.size), settings, None, notes[file.name]))


def _peek(files: list[InputFile], settings: Input) -> Peek:
    records, faults, characters = [], 0, 0
    notes: dict[str, FileNotes] = {}
    for record in _records(files, settings, notes):
        if isinstance(record, str):
            faults += 1
        else:
            records.append(record)
            characters += sum(len(value) for value in record.values() if isinstance(value, str | list))
        if len(records) + faults >= _READ_RECORDS or characters >= _READ_CHARACTERS:
            break
    spread = range(0, len(records), -(-len(records) // _TRIED_RECORDS) or 1)
    telling = (at for at, record in enumerate(records) if _TELLS_THE_UNIT.search(repr(record)))
    tried = sorted({*spread, *islice(telling, _TRIED_RECORDS // 4)})
    return Peek([records[at] for at in tried], settings.csv, faults, notes)


def join_documents(
    questions: list[Record], files: list[InputFile], settings: Input
) -> tuple[dict[str, str], str | None, list[str]]:
    """The documents' columns, the one in which questions name their document, and some texts.

    Each question that names a document gets its text.
    """
    first = peek(files, settings).records
    text = next((column.first_item for column, _ in context_columns(first, None, "text")), "text")
    ids = [column for column in (id_column(first, []), *columns_of(first)) if column and column != text]
    cells = {column: [_id(question, column) for question in questions] for column in columns_of(questions)}
    wanted = {cell for values in cells.values() for cell in values if cell}
    texts: dict[str, dict[str | None, str]] = {column: {} for column in ids}
    for record in _records(files, settings, {}):
        for column in ids if isinstance(record, dict) else ():
            if (id := _id(record, column)) in wanted:
                texts[column][id] = lookup(record, text)

    def evidence(ours: str, theirs: str) -> tuple[bool, int]:
        """Numbers match by chance, so they count only in a column whose name says that it names documents."""
        is_named = bool(_NAMES_A_DOCUMENT.fullmatch(last_name(theirs))) or theirs == ours != "id"
        found = [cell for cell in cells[theirs] if cell in texts[ours] and (is_named or not str(cell).isdigit())]
        is_sure = bool(_SURELY_NAMES_A_DOCUMENT.fullmatch(last_name(theirs)))
        return is_sure or 2 * len(found) > len(questions), len(found)

    some = [each for record in first if isinstance(each := lookup(record, text), str)]
    link = max(product(texts, cells), key=lambda link: evidence(*link), default=None)
    if not link or not evidence(*link)[0]:
        return {"id": ids[0] if ids else "id", "text": text}, None, some
    for question, cell in zip(questions, cells[link[1]], strict=True):
        question[JOINED_TEXT] = texts[link[0]].get(cell)
    return {"id": link[0], "text": text}, link[1], some


def _id(record: Record | str, column: str) -> str | None:
    value = lookup(record, column)
    return as_text(value) if isinstance(value, str | int | float) else None
