"""A few records of an input whose columns are not known yet, and the lists and the text columns in them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from chunker.config.schema import Csv, Input
from chunker.errors import DataError
from chunker.inputs.fields import Record, container_in, field_paths, is_within, lookup
from chunker.inputs.files import FileNotes, InputFile, Part
from chunker.inputs.formats import parse_records
from chunker.inputs.nested import explode, items_of
from chunker.text import UNSPACED

_LOADED_RECORDS = 2000
_LOADED_CHARACTERS = 32 << 20
_TRIED_RECORDS = 200
_CSV_STYLES = (Csv(), Csv(escape="\\"), Csv(quote=None))
_SHOWS_OFFSET_UNIT = re.compile(r"\\r\\n|[\U00010000-\U0010ffff]")  # tools count these in different ways
_MOST_STEPS = 6
_KEPT_TEXTS = 1000
_QUESTION_MARKS = ("?", "？", "؟")


class Peek(NamedTuple):
    """Some of an input's first records."""

    records: list[Record]
    csv: Csv
    broken_records: int
    skipped_lines: list[str]
    loaded: list[Record]  # all of the first records, of which `records` are spread evenly


def peek(files: list[InputFile], settings: Input) -> Peek:
    """Load some records. CSV is parsed in the usual style, unless another one gives fewer broken records."""
    styles = _CSV_STYLES if files[0].format in ("csv", "tsv") else [Csv()]
    peeks = []
    errors = []
    for style in styles:
        try:
            peeks.append(_peek(files, settings.model_copy(update={"csv": style})))
        except DataError as error:
            errors.append(error)
    best = min(peeks, key=lambda each: each.broken_records, default=None)
    # Any file parses without quotes. So if one style failed, another counts only if it breaks no record.
    if not best or (errors and best.broken_records):
        raise errors[0]
    if not best.records:
        raise DataError(
            f"no row of {files[0]} can be read. Check that it holds QA pairs in the format that its name says."
        )
    return best


def _peek(files: list[InputFile], settings: Input) -> Peek:
    records = []
    broken = 0
    characters = 0
    notes: dict[str, FileNotes] = {}
    for record in all_records(files, settings, notes):
        if isinstance(record, str):
            broken += 1
        else:
            records.append(record)
            characters += sum(len(value) for value in record.values() if isinstance(value, str | list))
        if len(records) + broken >= _LOADED_RECORDS or characters >= _LOADED_CHARACTERS:
            break
    evenly_spread = range(0, len(records), math.ceil(len(records) / _TRIED_RECORDS) or 1)
    showing_unit = (at for at, record in enumerate(records) if _SHOWS_OFFSET_UNIT.search(repr(record)))
    tried = sorted({*evenly_spread, *islice(showing_unit, _TRIED_RECORDS // 4)})
    skipped_lines = [line for each in notes.values() for line in each.skipped_lines]
    return Peek([records[at] for at in tried], settings.csv, broken, skipped_lines, records)


def all_records(files: list[InputFile], settings: Input, notes: dict[str, FileNotes]) -> Iterator[Record | str]:
    """Yield each record, or the reason why it is broken. `notes` gets an entry for each file that is opened."""
    for file in files:
        notes[file.name] = FileNotes()
        for _, record in parse_records(Part(0, file, file.size), settings, None, notes[file.name]):
            yield record


def columns_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(path for record in records for path in field_paths(record)))


def rows_of(records: list[Record], lists: list[str]) -> list[Record]:
    """Explode these lists, and return the rows that are not broken."""
    return [row for record in records for row in explode(record, lists, Counter()) if isinstance(row, dict)]


def parallel_lists(records: list[Record], lists: list[str]) -> list[str]:
    """Find the other lists that, in most rows, have an item for each item of the last of `lists`."""
    if not lists:
        return []
    rows = rows_of(records, lists[:-1])
    sizes = [len(items_of(lookup(row, lists[-1]))) for row in rows]
    least_size = min(max(sizes, default=0), 2)  # lists of one item match by chance
    compared = [(row, size) for row, size in zip(rows, sizes, strict=True) if size >= least_size]
    found: list[str] = []
    for path in columns_of(rows):
        holds_exploded = any(is_within(each, path) for each in lists)
        is_covered = any(is_within(path, each) for each in (lists[-1], *found))
        if "*" in path or holds_exploded or is_covered:
            continue
        cells = [(lookup(row, path), size) for row, size in compared]
        matches = [_is_list_of(cell, size) for cell, size in cells if cell is not None]
        if 2 * sum(matches) > len(matches):
            found.append(path)
    return found


def _is_list_of(cell: Any, size: int) -> bool:
    items = items_of(cell)
    return items != [cell] and len(items) == size


@dataclass(frozen=True)
class TextColumn:
    """A field that holds text. It may lie inside lists."""

    steps: tuple[str, ...]  # keys, and * for each list on the way, such as ("qas", "*", "question")
    texts: list[str]  # some of them
    size: int  # characters in all
    is_single: bool  # whether none of those lists was seen with a second item

    @property
    def path(self) -> str:
        """Return its path once its lists are exploded, such as `qas.question`."""
        return _path(self.steps)

    @property
    def lists(self) -> list[str]:
        """Return the paths of the lists that it lies in, such as `qas`."""
        return [_path(self.steps[:at]) for at, step in enumerate(self.steps) if step == "*"]

    @property
    def first_item(self) -> str:
        """Return the path that takes the first item of each list, such as `qas.0.question`."""
        return ".".join(self.steps).replace("*", "0")

    @property
    def phrase_share(self) -> float:
        return sum(map(_is_phrase, self.texts)) / len(self.texts)

    @property
    def question_mark_share(self) -> float:
        return sum(map(_ends_as_question, self.texts)) / len(self.texts)

    @property
    def needs_joining(self) -> bool:
        """Tell whether it is a list of words or a list of lists, of which no row can be made."""
        is_list_of_lists = len(set(self.lists)) < len(self.lists)
        return is_list_of_lists or (not self.is_single and self.phrase_share <= 0.5)


def _path(steps: tuple[str, ...]) -> str:
    return ".".join(step for step in steps if step != "*")


def text_columns(records: list[Record]) -> list[TextColumn]:
    found = defaultdict(list)
    with_several_items = set()
    for record in records:
        for steps, text, is_one_of_several in _texts(record, (), False):
            found[steps].append(text)
            if is_one_of_several:
                with_several_items.add(steps)
    return [
        TextColumn(steps, texts[:_KEPT_TEXTS], sum(map(len, texts)), steps not in with_several_items)
        for steps, texts in found.items()
        if len(texts) >= len(found.get((*steps, "*"), ()))  # "[]" in a column of lists is no text
    ]


def _texts(value: Any, steps: tuple[str, ...], is_one_of_several: bool) -> Iterator[tuple[tuple[str, ...], str, bool]]:
    """Yield each text in a value with its steps, and whether a list on the way has several items."""
    parsed = container_in(value) if len(steps) == 1 else value
    if isinstance(parsed, list) and parsed is not value:
        value = parsed
        is_one_of_several = True  # only `explode` can enter a list that is written out in a cell
    if isinstance(value, str | bytes) and value.strip():
        yield steps, value if isinstance(value, str) else value.decode(errors="replace"), is_one_of_several
    elif isinstance(value, dict) and len(steps) < _MOST_STEPS:
        for name, inner in value.items():
            yield from _texts(inner, (*steps, str(name)), is_one_of_several)
    elif isinstance(value, list) and len(steps) < _MOST_STEPS:
        for item in value:
            yield from _texts(item, (*steps, "*"), is_one_of_several or len(value) > 1)


def _is_phrase(text: str) -> bool:
    has_two_words = len(text.split(None, 1)) > 1
    return has_two_words or (len(text) > 3 and _ends_as_question(text)) or len(UNSPACED.findall(text[:50])) > 5


def _ends_as_question(text: str) -> bool:
    return len(text.strip()) > 1 and text.rstrip().endswith(_QUESTION_MARKS)
