"""Blocks: tables of consecutive rows, in which a text that was met before is only its digest.

They are written to files, so that the input is parsed once and any worker can take any of its rows.
"""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from chunker import digests
from chunker.arrays import Array, bounds_of, bytes_array, take_from, to_arrow
from chunker.config.schema import Input
from chunker.errors import DataError
from chunker.inputs.answers import without_other_keys
from chunker.inputs.columns import ColumnScanner, FoundColumns, kept_array
from chunker.inputs.fields import Record, lookup
from chunker.inputs.files import MAX_ROW_BYTES, FileNotes, Part
from chunker.inputs.formats import declared_schema, parse_records
from chunker.inputs.formats.json_files import json_problem
from chunker.inputs.labels import is_saved_label
from chunker.inputs.nested import ListWatcher
from chunker.inputs.rows import BAD_DOCUMENT, Problem, Roles, Row

KEPT = "kept."  # before the name of a kept column
# All that planning needs to know of a row.
ROW_FACTS = np.dtype(
    [
        ("input", "i4"),
        ("line", "i8"),
        ("size", "i4"),
        ("digest", "V16"),
        ("document_id", "V16"),  # a digest, like the next; zero if there is none
        ("text", "V16"),
        ("text_size", "i4"),
        ("holds_text", "?"),
    ]
)
_NO_DIGEST = bytes(16)
_BLOCK_ROWS = 1 << 14
_BLOCK_BYTES = 16 << 20
# Consecutive rows: a table of their input, line, row (as JSON), text and kept columns, and their ROW_FACTS.
Block: TypeAlias = tuple[pa.Table, Array]


@dataclass
class BlockParser:
    """Makes blocks of the parts of one table. `seen` has the digests of the texts that earlier blocks hold."""

    settings: Input
    roles: Roles
    seen: set[bytes]
    found: FoundColumns = field(default_factory=FoundColumns)
    notes: dict[int, FileNotes] = field(default_factory=dict)  # by the file's position, if there is any to tell
    _rows: list[tuple[Any, ...]] = field(default_factory=list)
    _bytes: int = 0
    _text: str | None = None  # of the latest row, like the next two
    _text_digest: bytes = _NO_DIGEST
    _text_size: int = 0

    def parse(self, parts: list[Part]) -> Iterator[Block]:
        for part in parts:
            scanner = ColumnScanner(part.file, self.settings, self.roles, declared_schema(part.file))
            lists = ListWatcher(self.roles.explode, self.roles.named, [*self.roles.answers, *self.roles.starts])
            notes = FileNotes()
            records = parse_records(part, self.settings, self.roles, notes)
            if lists.is_needed:
                records = ((line, row) for line, record in records for row in lists.rows(record))
            for line, record in records:
                if not scanner.is_done and isinstance(record, dict):
                    scanner.scan(record)
                self._add(part, line, record, notes.problem)
                if len(self._rows) >= _BLOCK_ROWS or self._bytes >= _BLOCK_BYTES:
                    yield self._block(part, scanner)
            # Small files share a block, unless each may have types of its own.
            if self._rows and self.roles.kept and not part.file.is_document:
                yield self._block(part, scanner)
            scanner.found.list_warnings = lists.warnings
            self.found.add(scanner.found, part.file)
            if notes != FileNotes():
                self.notes[part.input] = notes
        if self._rows:
            yield self._block(part, scanner)

    def _add(self, part: Part, line: int, record: Record | str, document_problem: str | None) -> None:
        if isinstance(record, str):
            row = _unparsed_row(record)
            text = None
            record = {}
        else:
            row, text = self.roles.parse(record)
        if document_problem:
            row = row._replace(problem=Problem(BAD_DOCUMENT, document_problem))
        try:
            cells = _encode_row(row)
            kept = [lookup(record, name) for name in self.roles.kept] if self.roles.kept else []
            # JSON refuses what is not text, and `repr` keeps what JSON rounds, such as nanoseconds.
            content = cells + to_json([kept, repr(kept)], bytes_mode="hex", fallback=repr) if kept else cells
            document_id = digests.raw(row.document_id.encode()) if row.document_id else _NO_DIGEST
            new_text = self._note_text(text)
        except ValueError as error:  # such as half of a surrogate pair
            row = _unparsed_row(json_problem(str(error)))
            cells = _encode_row(row)
            kept = [None] * len(self.roles.kept)
            content = cells
            document_id = _NO_DIGEST
            new_text = self._note_text(None)
        size = len(cells)
        if size + self._text_size > MAX_ROW_BYTES and not part.file.is_document:
            raise part.file.too_long(f"{part.file.counted_in} {line}")
        if part.file.holds_documents and row.problem and not row.document_id:
            if is_saved_label(record):
                raise DataError(
                    f"{part.file} holds labels, but lies among the documents, so it was read as a table of documents. "
                    "Move it out of their folder, or set input.documents.one_per_file: true, which passes over tables."
                )
            raise DataError(f"{part.file}, {part.file.counted_in} {line}: {row.problem.reason}. Mend or remove it.")
        digest = digests.raw(content)
        facts = (part.input, line, size, digest, document_id, self._text_digest, self._text_size, bool(new_text))
        self._rows.append((facts, cells, new_text, kept))
        self._bytes += size + len(new_text)

    def _note_text(self, text: str | None) -> bytes:
        """Note a row's text, and return its bytes if no block holds them yet."""
        if text == self._text:
            return b""
        data = (text or "").encode()
        self._text = text
        self._text_digest = digests.raw(data) if data else _NO_DIGEST
        self._text_size = len(data)
        if self._text_digest in self.seen:
            return b""
        self.seen.add(self._text_digest)
        return data

    def _block(self, part: Part, scanner: ColumnScanner) -> Block:
        facts, cells, texts, kept = zip(*self._rows, strict=True)
        self._rows = []
        self._bytes = 0
        index = np.array(list(facts), ROW_FACTS)
        columns = {
            "input": to_arrow(index["input"]),
            "line": to_arrow(index["line"]),
            "row": bytes_array(cells, pa.binary()),
            "text": bytes_array(texts, pa.string()),
        }
        for name, values in zip(self.roles.kept, zip(*kept, strict=True), strict=True):
            column = kept_array(part.file, name, list(values), scanner.declared_types.get(name))
            columns[KEPT + name] = column
            self.found.add(FoundColumns(kept_types={name: column.type}), part.file)
        return pa.table(columns), index


def _unparsed_row(reason: str) -> Row:
    return Row(problem=Problem("does not parse", reason))


def _encode_row(row: Row) -> bytes:
    try:
        return to_json(_cells(row))
    except ValueError:  # the fault may lie in a field that does not matter
        return to_json(_cells(row._replace(answers=without_other_keys(row.answers))))


def _cells(row: Row) -> tuple[Any, ...]:
    """Return a plain tuple, which is written faster. Few rows have a digest, and the others take no room for it."""
    return tuple(row) if row.digest else row[:-1]


def decode_rows(cells: list[bytes]) -> list[Row]:
    try:
        rows = list(starmap(Row, from_json(b"[" + b",".join(cells) + b"]", cache_strings="keys")))
    except ValueError as error:
        if len(cells) > 1:  # find the row that is at fault
            return [row for each in cells for row in decode_rows([each])]
        return [_unparsed_row(json_problem(str(error)))]
    return [row._replace(problem=Problem(*row.problem)) if row.problem else row for row in rows]


def write_block(folder: Path, table: pa.Table) -> str:
    """Write a block into a folder, and return the name of its file."""
    path = folder / f"{uuid.uuid4().hex}.block"
    try:
        with path.open("wb") as file, pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    except OSError as error:
        error.filename = str(folder)
        raise
    return path.name


class Spool(BaseModel, frozen=True):
    """The files of an input's blocks. Rows are numbered through all of them."""

    folder: Path
    blocks: list[str]
    rows: list[int]  # of each block

    @cached_property
    def _bounds(self) -> Array:
        return bounds_of(self.rows)

    def take(self, rows: Array, select: Callable[[pa.Table], pa.Table]) -> pa.Table:
        """Return these rows, with the columns that `select` takes from a block."""
        block = np.searchsorted(self._bounds, rows, "right") - 1
        taken = take_from(lambda at, own: select(self._open(at)).take(own), block, rows - self._bounds[block])
        return taken.combine_chunks()

    def _open(self, block: int) -> pa.Table:
        path = self.folder / self.blocks[block]
        try:
            with pa.memory_map(bytes(path)) as file:
                return pa.ipc.open_stream(file).read_all()
        except (OSError, pa.ArrowInvalid):
            path.unlink(missing_ok=True)
            raise DataError(f"the work file {path} is missing or damaged. Run the command again.") from None
