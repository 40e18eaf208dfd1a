"""The sheets of a workbook, over XlsxWriter. A text stays a text, and a row is as high as its texts need."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from io import BytesIO
from typing import Any

from chunker.reports.answer_rows import CHECKED, one_line
from chunker.reports.excerpts import is_right_to_left
from chunker.reports.grid import FOUND, NO_QUOTE, NONE, PARTLY_READ, UNREAD, Part
from chunker.text import text_or_json

LONGEST_CELL = 2**15 - 1  # in UTF-16 units
_LARGEST_NUMBER = 10**15  # beyond it, a spreadsheet rounds
_CREATED = datetime(2000, 1, 1)  # so that the same answers give the same bytes
# A file's `_x000D_` is an escape, and some releases of XlsxWriter take `<r>…</r>` for XML. Neither is seen in two runs.
_INSIDE_MARKUP = re.compile(r"(?<=_)(?=x[0-9a-fA-F]{4}_)|(?<=^<)(?=r>)")

# Widths are in digits, and heights in points.
_PAPER_WIDTH = 210  # of a landscape page, at the smallest print that is easy to read
_LETTER_WIDTH = 0.9
_LOST_WIDTH = 5  # to the indent, and to the word that does not fit at the end of a line
_LINE_HEIGHT = 13
_PADDING = 6
_MOST_LINES = 31  # Excel has no higher row
_MOST_HEADER_LINES = 10  # a frozen row must leave room for the others
_CAPITAL = re.compile("[A-Z]")
_DOUBLE_WIDTH = re.compile("[\u2e80-\ud7ff\uf900-\ufaff\uff00-\uff60\U0001f000-\U0003ffff]")

_FONT = {"font_name": "Arial", "font_size": 10}
_GREY = "#5D666F"
_BOXED = {"text_wrap": True, "valign": "top", "align": "left", "indent": 1, "border": 1, "border_color": "#D0D5DA"}
_STYLES: dict[str, dict[str, Any]] = {
    "header": _BOXED | {"bold": True, "font_color": "#FFFFFF", "bg_color": "#263B52"},
    "document": _BOXED | {"bold": True, "bg_color": "#EEF2F6"},
    "plain": _BOXED,
    "remark": {"font_color": _GREY, "font_size": 9},
    FOUND: _BOXED,
    CHECKED: _BOXED | {"bg_color": "#E3F3E6"},
    NONE: _BOXED | {"italic": True, "font_color": _GREY},
    NO_QUOTE: _BOXED | {"font_color": "#4B2C85", "bg_color": "#EEE7FA"},
    PARTLY_READ: _BOXED | {"italic": True, "font_color": "#6E4B00", "bg_color": "#FFF3CD"},
    UNREAD: _BOXED | {"italic": True, "font_color": "#9C1C24", "bg_color": "#FBE1E1"},
}


class Book:
    def __init__(self, sheet_names: Sequence[str]) -> None:
        from xlsxwriter import Workbook

        self._bytes = BytesIO()
        # Unless it is in memory, a kill would leave temporary files with the documents' text.
        self._book = Workbook(self._bytes, {"in_memory": True, "use_zip64": True, "default_format_properties": _FONT})
        self._book.set_properties({"created": _CREATED})
        self.worksheets = {name: self._book.add_worksheet(name) for name in sheet_names}
        self.formats = {}  # by style, and whether the text runs from right to left
        for style, properties in _STYLES.items():
            self.formats[style, False] = self._book.add_format(properties)
            self.formats[style, True] = self._book.add_format(properties | {"reading_order": 2, "align": "right"})
        self.cut_cells = 0

    def as_bytes(self) -> bytes:
        self._book.close()
        return self._bytes.getvalue()


class Sheet:
    """A table whose header and first column stay in view, and are printed on each page. Row 0 is the header."""

    def __init__(self, book: Book, name: str, header: Sequence[str], widths: Sequence[int]) -> None:
        self._book = book
        self._sheet = book.worksheets[name]
        self._widths = widths
        self._lines: dict[int, int] = {}  # of each row's highest cell
        for column, (title, width) in enumerate(zip(header, widths, strict=True)):
            self._sheet.set_column(column, column, width)
            self.write_text(0, column, [Part(title)], "header")

    def write_value(self, row: int, column: int, value: Any) -> None:
        cell_format = self._book.formats["plain", False]
        if value in (None, ""):
            self._sheet.write_blank(row, column, None, cell_format)
        elif isinstance(value, bool):
            self._sheet.write_boolean(row, column, value, cell_format)
        elif isinstance(value, int | float) and abs(value) < _LARGEST_NUMBER:
            self._sheet.write_number(row, column, value, cell_format)
        else:
            self.write_text(row, column, [Part(one_line(text_or_json(value)))], "plain")

    def write_text(self, row: int, column: int, parts: Sequence[Part], style: str) -> None:
        text = "".join(part.text for part in parts)
        units = text.encode("utf-16-le")
        if len(units) > 2 * LONGEST_CELL:
            text = units[: 2 * (LONGEST_CELL - 1)].decode("utf-16-le", "ignore") + "…"
            parts = [Part(text)]
            self._book.cut_cells += 1
        self._lines[row] = max(self._lines.get(row, 1), _count_lines(text, self._widths[column]))

        cell_format = self._book.formats[style, is_right_to_left(parts[0].text)]
        if len(parts) == 1 and not _INSIDE_MARKUP.search(text):
            self._sheet.write_string(row, column, text, cell_format)
            return
        runs = []
        for part in parts:
            font = self._book.formats["remark", False] if part.is_remark else cell_format
            for run in _INSIDE_MARKUP.split(part.text):
                runs += [font, run]
        self._sheet.write_rich_string(row, column, *runs, cell_format)

    def finish(self, legend: str = "") -> None:
        sheet = self._sheet
        # LibreOffice does not fit the rows to their texts when it opens a file.
        for row, lines in self._lines.items():
            shown = min(lines, _MOST_LINES if row else _MOST_HEADER_LINES)
            sheet.set_row(row, shown * _LINE_HEIGHT + _PADDING)
        last_row = max(self._lines)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, last_row, len(self._widths) - 1)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        if legend:  # in a box, since cells would be sorted, filtered and read along with the answers
            font = {"name": _FONT["font_name"], "size": 9, "color": _GREY}
            box = {"width": 640, "height": 140, "y_offset": 10, "font": font, "line": {"none": True}}
            sheet.insert_textbox(last_row + 1, 0, legend, box | {"object_position": 2})

        sheet.set_landscape()
        sheet.set_margins(left=0.4, right=0.4, top=0.5, bottom=0.6)
        sheet.set_footer("&L&A&R&P / &N")
        sheet.repeat_rows(0)
        sheet.repeat_columns(0)
        pages_across = math.ceil(sum(self._widths[1:]) / (_PAPER_WIDTH - self._widths[0]))
        sheet.fit_to_pages(pages_across, 0)


def _count_lines(text: str, width: int) -> int:
    """Estimate the lines that a text takes in a column."""
    lines = 0
    for paragraph in text.split("\n"):
        length = len(paragraph) + len(_DOUBLE_WIDTH.findall(paragraph)) + len(_CAPITAL.findall(paragraph)) / 3
        lines += math.ceil(length * _LETTER_WIDTH / (width - _LOST_WIDTH))
    return lines
