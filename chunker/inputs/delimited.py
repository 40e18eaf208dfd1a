"""CSV and TSV as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain

from chunker.errors import DataError
from chunker.inputs.fields import Numbered
from chunker.inputs.files import MAX_ROW_BYTES, InputFile

_REMEDY = "quote fields that hold the delimiter, and delete any rows above the header"


class _Lines:
    """The lines of a file, remembering the last, since a cut file tends to end without a line break."""

    def __init__(self, file: InputFile, stream: io.TextIOWrapper) -> None:
        self.file, self.stream = file, stream
        self.number, self.last = 0, ""

    def __iter__(self) -> Iterator[str]:
        while line := self.stream.readline(MAX_ROW_BYTES + 1):
            self.number, self.last = self.number + 1, line
            if len(line) > MAX_ROW_BYTES:
                raise self.file.too_long(f"line {self.number}")
            yield line


def records(file: InputFile, wanted: list[str]) -> Iterator[Numbered]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    with io.TextIOWrapper(file.open(), "utf-8-sig", newline="") as stream:
        lines = _Lines(file, stream)
        first = next((line for line in lines if line.strip(" \t\r\n,;")), "")
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', first):
            delimiter, first = declared[1], ""
        else:
            delimiter = max("\t,;|" if file.format == "tsv" else ",;\t|", key=first.count)
        header: list[str] = []
        number = lines.number + (not first)
        try:
            for cells in csv.reader(chain([first] if first else [], lines), delimiter=delimiter, strict=True):
                if any(cell.strip() for cell in cells):
                    if header:
                        yield number, _record(header, cells, whole=lines.last.endswith(("\n", "\r")))
                    else:
                        header = _header(file, cells, wanted)
                number = lines.number + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise file.too_long(f"line {number}") from None
            raise DataError(
                f"{file.path}, line {number}: {error}. The file is cut, or a quote is out of place: "
                'a field that holds " must be in quotes, with its own written as "".'
            ) from None


def _header(file: InputFile, cells: list[str], wanted: list[str]) -> list[str]:
    """Column names, spelled as the config spells them where only case and spaces differ."""
    names = [cell.strip() for cell in cells]
    spelling = {name.strip().casefold(): name for name in wanted if name not in names}
    names = [spelling.get(name.casefold(), name) for name in names]
    if twice := [name for name in wanted if names.count(name) > 1]:
        raise DataError(f"{file.path} has two columns named {twice[0]}. Rename one of them.")
    return names


def _record(header: list[str], cells: list[str], whole: bool) -> dict[str, str | None] | str:
    if any(cell.strip() for cell in cells[len(header) :]):
        return f"it has {len(cells)} fields, the header {len(header)}; {_REMEDY}"
    if len(cells) < len(header) and not whole:
        return f"the file ends after {len(cells)} of this row's {len(header)} fields, so it seems to be cut"
    return {name: (cells[at] or None) if at < len(cells) else None for at, name in enumerate(header) if name}
