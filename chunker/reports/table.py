"""Answers as a CSV table for people. Its cells are changed where a spreadsheet needs that, so it is not read back."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from io import StringIO
from typing import Any

from chunker.answers.answer import Answer
from chunker.errors import warn
from chunker.reports.answer_rows import MOST_ROWS, one_line, spreadsheet_header, spreadsheet_row
from chunker.reports.writer import Writer
from chunker.text import text_or_json

_LONGEST_CELL = 16_000  # Excel takes 32,767 UTF-16 units, and a character has up to two
_PLAIN_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,10})(\.[0-9]{0,3}[1-9])?%?")  # which is shown as it is written
_DATE_WORD = re.compile(
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
    "|(mon|tues|wednes|thurs|fri|satur|sun)day|[ap]m|t",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\d\W]+")
_EXPONENT_OR_TRUTH = re.compile(r"[\d.]+e[-+]?\d+|true|false", re.IGNORECASE)
# Where the comma is a decimal sign, Excel starts a cell after each semicolon, even between quotes.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?=[-=+@－＝＋＠])")


class CsvWriter(Writer):
    purpose = "a table"

    def begin(self) -> None:
        self._rows = 0
        self.file.write(BOM_UTF8)  # without it, Excel would not read UTF-8
        self.file.write(_line(spreadsheet_header(self.source)))

    def add(self, answer: Answer) -> None:
        context = self.source.samples.context(answer.sample_index)
        self.file.write(_line(spreadsheet_row(answer, context)))
        self._rows += 1

    def finish(self) -> None:
        if self._rows > MOST_ROWS:
            warn(f"the table has {self._rows:,} answers, but a spreadsheet opens only the first {MOST_ROWS:,}")


def _line(values: Iterable[Any]) -> bytes:
    line = StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, values))
    return line.getvalue().encode()


def _cell(value: Any) -> str | float:
    """Give a text an apostrophe where a spreadsheet would make it a formula, a date or another number."""
    if isinstance(value, float | bool) or (type(value) is int and _PLAIN_NUMBER.fullmatch(str(value))):
        return value
    text = "" if value is None else one_line(text_or_json(value))
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    if _reads_as_a_value(text):
        text = f"'{text}"
    text = _FORMULA_START.sub("'", text)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _reads_as_a_value(text: str) -> bool:
    """Tell texts such as 007, 3-5, 1E5 and the gene SEPT2, which would become 7, a date, 100000 and a date."""
    if _EXPONENT_OR_TRUTH.fullmatch(text):
        return True
    has_only_date_words = all(_DATE_WORD.fullmatch(word[0]) for word in _WORD.finditer(text))
    return has_only_date_words and any(map(str.isdecimal, text))
