"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, repeat

from chunker.config.schema import Csv, Input
from chunker.errors import DataError
from chunker.inputs.fields import Numbered
from chunker.inputs.files import MAX_ROW_BYTES, FileNotes, InputFile, Part
from chunker.inputs.nested import ALIASES
from chunker.inputs.rows import Roles

_RAW_HINT = "if quotes are plain text in this file, set input.csv.quote: null"


def records(part: Part, settings: Input, roles: Roles | None, notes: FileNotes) -> Iterator[Numbered]:
    wanted = roles.wanted if roles else []
    document_id = roles.document_id if roles else None
    with part.file.open_text(settings.encoding, notes, newline="") as stream:
        parser = _Parser(part.file, stream, settings.csv)
        rows = parser.rows()
        _, first_cells = next(rows, (0, []))
        header = _header(part.file, first_cells, wanted)
        needed = max((at for at, name in enumerate(header, 1) if name in wanted and name != ALIASES), default=0)
        fault = None
        for number, cells in rows:
            # What follows a row that broke off is the rest of it, unless it is whole.
            fault = parser.fault(cells, len(header), len(header) if fault else needed)
            row = dict(zip(header, chain(cells, repeat("")), strict=False))
            if document_id in row:
                row[document_id] = row[document_id].lstrip()  # typed as `1, a`, under a header without spaces
            yield number, fault or {name: cell or None for name, cell in row.items() if name}


class _Parser:
    """Splits a file into rows of cells. It remembers the lines of the current row, which show how it went wrong."""

    def __init__(self, file: InputFile, stream: io.TextIOWrapper, options: Csv) -> None:
        self._file = file
        self._stream = stream
        self._quote = options.quote
        self._escape = None if options.escape == options.quote else options.escape
        self._line_number = 0
        self._row_lines: list[str] = []  # the first two and the last
        self._next_line = stream.readline(MAX_ROW_BYTES + 1)
        self._lines_end_in_cr = False

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each row that is not blank, the header first."""
        lines = self._lines()
        first = next((line for line in lines if line.strip(" \t\r\n,;")), "")
        self._lines_end_in_cr = first.endswith("\r")
        number = self._line_number
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', first):
            rows = self._cells(lines, declared[1], skip_spaces=False)
            number += 1
        else:
            delimiter = max("\t,;|" if self._file.format == "tsv" else ",;\t|", key=first.count)
            is_spaced = _is_spaced(first, delimiter) and _is_spaced(self._next_line, delimiter)
            rows = self._cells(chain([first], lines), delimiter, skip_spaces=is_spaced and delimiter in first)
        try:
            for cells in rows:
                if any(map(str.strip, cells)):
                    yield number, cells
                number = self._line_number + 1
                self._row_lines = []
        except csv.Error as error:
            if "field limit" in str(error):
                raise self._file.too_long(f"line {number}") from None
            raise DataError(
                f"{self._file}, line {number}: {error}. The file is cut, or a quote is out of place: a field that "
                f'holds " must be in quotes, with its own written as "". If it is written as \\", as by Spark, set '
                f"input.csv.escape: '\\'; {_RAW_HINT}."
            ) from None

    def fault(self, cells: list[str], columns: int, needed: int) -> str | None:
        """Say why the cells of the current row are not one whole row, if they are not."""
        lines = self._row_lines
        if any(map(str.strip, cells[columns:])):
            return (
                f"it has {len(cells)} fields, the header {columns}; "
                "quote fields that hold the delimiter, and delete any rows above the header"
            )
        if len(cells) < columns and not lines[-1].endswith(("\n", "\r")):
            return f"the file ends after {len(cells)} of this row's {columns} fields, so it seems to be cut"
        if lines[-1].endswith("\r") and not self._lines_end_in_cr:
            return "a carriage return outside quotes breaks it in two; save the file with every field in quotes"
        if len(cells) < needed:
            hint = f"; {_RAW_HINT}" if '"' in lines[0] else ""
            return f"it ends after {len(cells)} of {columns} fields; write empty ones too, and quote line breaks{hint}"
        look_like_rows = len(lines) > 1 and columns > 1 and all(line.count("\t") == columns - 1 for line in lines)
        if look_like_rows and any("\t" in cell for cell in cells):
            return f"a quote joins several lines, each of which looks like a row; {_RAW_HINT}"
        return None

    def _cells(self, lines: Iterator[str], delimiter: str, skip_spaces: bool) -> Iterator[list[str]]:
        if delimiter in (self._quote, self._escape):
            raise DataError(
                f"{self._file} has {delimiter!r} between its fields, so input.csv cannot use it. Remove that key."
            )
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        return csv.reader(
            lines,
            delimiter=delimiter,
            quotechar=self._quote,
            quoting=csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE,
            escapechar=self._escape,
            skipinitialspace=skip_spaces,
            strict=True,
        )

    def _lines(self) -> Iterator[str]:
        while line := self._next_line:
            self._next_line = self._stream.readline(MAX_ROW_BYTES + 1)
            self._line_number += 1
            self._row_lines[2:] = [line]
            if len(line) > MAX_ROW_BYTES:
                raise self._file.too_long(f"line {self._line_number}")
            yield re.sub(f"(?s){re.escape(self._escape)}.?", self._double_escape, line) if self._escape else line

    def _double_escape(self, match: re.Match[str]) -> str:
        """Double an escape before an ordinary character, or `csv` would swallow the backslash of `C:\\data`."""
        pair = match[0]
        is_escaping = not self._quote or pair[1:] in (self._escape, self._quote)
        return pair if is_escaping else pair[0] + pair


def _is_spaced(line: str, delimiter: str) -> bool:
    """Tell whether a space follows each delimiter, as in `a, b, c`."""
    cells = re.sub('"[^"]*"?', "_", line).rstrip("\r\n").split(delimiter)
    return all(cell.startswith(" ") for cell in cells[1:] if cell)


def _header(file: InputFile, cells: list[str], wanted: list[str]) -> list[str]:
    """Return the column names, spelled as in the config where only case, spaces and underscores differ."""
    names = [cell.strip() for cell in cells]
    spelling = {_normalized(name): name for name in wanted if name not in names}
    names = [spelling.get(_normalized(name), name) for name in names]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise DataError(f"{file} has two columns named {twice[0]}. Rename one of them.")
    return names


def _normalized(name: str) -> str:
    return "_".join(name.casefold().split())
