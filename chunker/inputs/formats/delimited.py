"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from chunker.config.schema import Input
from chunker.errors import DataError
from chunker.inputs.fields import Numbered
from chunker.inputs.files import MAX_ROW_BYTES, FileNotes, InputFile
from chunker.inputs.nested import ALIASES
from chunker.inputs.rows import Roles

_RAW_HINT = "if quotes are plain text in this file, set input.csv.quote: null"


class _Lines:
    """The lines of a file, remembering those of the current row, which show how it went wrong."""

    def __init__(self, file: InputFile, stream: io.TextIOWrapper, escape: str | None, quote: str | None) -> None:
        self.file, self.stream, self.escape, self.quote = file, stream, escape, quote
        self.number = 0
        self.of_row: list[str] = []
        self.upcoming = stream.readline(MAX_ROW_BYTES + 1)

    def __iter__(self) -> Iterator[str]:
        while line := self.upcoming:
            self.upcoming = self.stream.readline(MAX_ROW_BYTES + 1)
            self.number += 1
            self.of_row[2:] = [line]  # the first two and the last
            if len(line) > MAX_ROW_BYTES:
                raise self.file.too_long(f"line {self.number}")
            yield re.sub(f"(?s){re.escape(self.escape)}.?", self._keep_plain, line) if self.escape else line

    def _keep_plain(self, match: re.Match[str]) -> str:
        """Only a quote or an escape is escaped. `csv` would also swallow the backslash of `C:\\data`."""
        return match[0] if match[0][1:] in (self.escape, self.quote) or not self.quote else match[0][0] + match[0]


def records(file: InputFile, roles: Roles | None, settings: Input, notes: FileNotes) -> Iterator[Numbered]:
    options = settings.csv
    wanted, document_id = (roles.wanted, roles.document_id) if roles else ([], None)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    escape = None if options.escape == options.quote else options.escape
    with file.open_text(settings.encoding, notes, newline="") as stream:
        lines = _Lines(file, stream, escape, options.quote)
        first = next((line for line in lines if line.strip(" \t\r\n,;")), "")
        ends_in_cr = first.endswith("\r")
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', first):
            delimiter, first = declared[1], ""
        else:
            delimiter = max("\t,;|" if file.format == "tsv" else ",;\t|", key=first.count)
        if delimiter in (options.quote, escape):
            raise DataError(
                f"{file} has {delimiter!r} between its fields, so input.csv cannot use it. Remove that key."
            )
        reader = csv.reader(
            chain([first] if first else [], lines),
            delimiter=delimiter,
            quotechar=options.quote,
            quoting=csv.QUOTE_MINIMAL if options.quote else csv.QUOTE_NONE,
            escapechar=escape,
            skipinitialspace=delimiter in first
            and _is_typed(first, delimiter)
            and _is_typed(lines.upcoming, delimiter),
            strict=True,
        )
        header: list[str] = []
        number, needed, broken = lines.number + (not first), 0, False
        try:
            for cells in reader:
                if header and any(cell.strip() for cell in cells):
                    # What follows a row that broke off is the rest of it, unless it is whole.
                    fault = _fault(cells, len(header), len(header) if broken else needed, lines.of_row, ends_in_cr)
                    broken = fault is not None
                    row = dict(zip(header, chain(cells, [""] * len(header)), strict=False))
                    if document_id in row:
                        row[document_id] = row[document_id].lstrip()  # typed as `1, a`, under a header without spaces
                    yield number, fault or {name: cell or None for name, cell in row.items() if name}
                elif any(cell.strip() for cell in cells):
                    header = _header(file, cells, wanted)
                    needed = max((at for at, name in enumerate(header, 1) if name in {*wanted} - {ALIASES}), default=0)
                number, lines.of_row = lines.number + 1, []
        except csv.Error as error:
            if "field limit" in str(error):
                raise file.too_long(f"line {number}") from None
            raise DataError(
                f"{file}, line {number}: {error}. The file is cut, or a quote is out of place: a field that holds "
                f'" must be in quotes, with its own written as "". If it is written as \\", as by Spark, set '
                f"input.csv.escape: '\\'; {_RAW_HINT}."
            ) from None


def _is_typed(line: str, delimiter: str) -> bool:
    """As `a, b, c`. Below such a header, a program may have written rows whose spaces are their own."""
    cells = re.sub('"[^"]*"?', "_", line).rstrip("\r\n").split(delimiter)
    return all(cell.startswith(" ") for cell in cells[1:] if cell)


def _header(file: InputFile, cells: list[str], wanted: list[str]) -> list[str]:
    """Column names, spelled as the config spells them where only case, spaces and underscores differ."""
    names = [cell.strip() for cell in cells]
    spelling = {_loosely(name): name for name in wanted if name not in names}
    names = [spelling.get(_loosely(name), name) for name in names]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise DataError(f"{file} has two columns named {twice[0]}. Rename one of them.")
    return names


def _loosely(name: str) -> str:
    return "_".join(name.casefold().split())


def _fault(cells: list[str], columns: int, needed: int, lines: list[str], ends_in_cr: bool) -> str | None:
    """Why these cells are not one whole row."""
    if any(cell.strip() for cell in cells[columns:]):
        return (
            f"it has {len(cells)} fields, the header {columns}; "
            "quote fields that hold the delimiter, and delete any rows above the header"
        )
    if len(cells) < columns and not lines[-1].endswith(("\n", "\r")):
        return f"the file ends after {len(cells)} of this row's {columns} fields, so it seems to be cut"
    if lines[-1].endswith("\r") and not ends_in_cr:
        return "a carriage return outside quotes breaks it in two; save the file with every field in quotes"
    if len(cells) < needed:
        hint = f"; {_RAW_HINT}" if '"' in lines[0] else ""
        return f"it ends after {len(cells)} of {columns} fields; write empty ones too, and quote line breaks{hint}"
    look_like_rows = len(lines) > 1 and columns > 1 and all(line.count("\t") == columns - 1 for line in lines)
    if look_like_rows and any("\t" in cell for cell in cells):
        return f"a quote joins several lines, each of which looks like a row; {_RAW_HINT}"
    return None
