"""Answers as an .xlsx workbook: the grid on one sheet, and the table on another."""

import math
from importlib.util import find_spec
from pathlib import Path

from chunker.answers.answer import Answer
from chunker.errors import ConfigError, not_installed, warn
from chunker.reports.answer_rows import MOST_ROWS, spreadsheet_header, spreadsheet_row
from chunker.reports.grid import FOUND, LEGEND, Cell, Grid, Part
from chunker.reports.sheets import LONGEST_CELL, Book, Sheet
from chunker.reports.writer import Writer
from chunker.store.output import Output
from chunker.text import count

_MOST_QUESTIONS = 2**14 - 1  # a sheet's columns, beside that of the documents
# A grid with more columns than this is of no use if less than that share of its cells is filled.
_MANY_QUESTIONS = 100
_LEAST_FILLED = 0.1

_NARROWEST = 24
_WIDEST = 64
_WIDEST_NAME = 38
_USUAL_WIDTH = 18
_TABLE_WIDTHS = {
    "document": 30,
    "question": 40,
    "text": 56,
    "coverage": 26,
    "problem": 26,
    "passage": 80,
    "other_answers": 50,
    "outdated_label": 30,
    "example_id": 30,
}


class WorkbookWriter(Writer):
    purpose = "a grid of documents and questions"

    @staticmethod
    def check_installed() -> None:
        if not find_spec("xlsxwriter"):
            raise not_installed("an .xlsx file needs the package XlsxWriter", "documents")

    @staticmethod
    def check_fits(path: Path, output: Output) -> None:
        rows = output.manifest.counts.rows
        if rows > MOST_ROWS:
            raise ConfigError(f"{path} cannot hold {rows:,} answers, as a sheet ends at {MOST_ROWS:,}. Use .parquet.")

    def begin(self) -> None:
        self._book = Book(["Grid", "Answers"])
        self._grid = Grid(self.source.config.labels.quotes_all)
        header = spreadsheet_header(self.source)
        widths = [_TABLE_WIDTHS.get(name, _USUAL_WIDTH) for name in header]
        self._table = Sheet(self._book, "Answers", header, widths)
        self._rows = 0

    def add(self, answer: Answer) -> None:
        context = self.source.samples.context(answer.sample_index)
        self._grid.add(answer, context)
        self._rows += 1
        for column, value in enumerate(spreadsheet_row(answer, context)):
            self._table.write_value(self._rows, column, value)

    def finish(self) -> None:
        self._table.finish()
        self._write_grid()
        self.file.write(self._book.as_bytes())
        if self._book.cut_cells:
            warn(
                f"{self.path} has {count(self._book.cut_cells, 'text')} cut at {LONGEST_CELL:,} characters, which is "
                "all that a cell holds. A .parquet or .jsonl file has them whole."
            )

    def _write_grid(self) -> None:
        documents = self._grid.documents()
        questions = self._grid.questions()
        cells = self._grid.cells
        is_sparse = len(questions) > _MANY_QUESTIONS and len(cells) < _LEAST_FILLED * len(documents) * len(questions)
        if is_sparse or len(questions) > _MOST_QUESTIONS:
            warn(
                f"{len(questions):,} different questions make no usable grid, so {self.path} has a row for each answer"
            )
            documents = [documents[row] for row, _ in cells]
            cells = _in_two_columns(questions, cells)
            questions = ["question", "answer"]

        name_width = min(max(map(len, ["document", *documents])) + 10, _WIDEST_NAME)
        sheet = Sheet(self._book, "Grid", ["document", *questions], [name_width, *_widths(questions, cells)])
        for row, name in enumerate(documents, 1):
            sheet.write_text(row, 0, [Part(name)], "document")
        for (row, column), cell in cells.items():
            sheet.write_text(row + 1, column + 1, cell.parts, cell.kind)
        sheet.finish(LEGEND)


def _in_two_columns(questions: list[str], cells: dict[tuple[int, int], Cell]) -> dict[tuple[int, int], Cell]:
    """Give each cell a row of its own, with its question before it."""
    listed = {}
    for row, ((_, column), cell) in enumerate(cells.items()):
        listed[row, 0] = Cell(FOUND, [Part(questions[column])])
        listed[row, 1] = cell
    return listed


def _widths(questions: list[str], cells: dict[tuple[int, int], Cell]) -> list[int]:
    """Widen a column as its longest text grows, though more slowly, so that the text takes more lines too."""
    longest = list(map(len, questions))
    for (_, column), cell in cells.items():
        longest[column] = max(longest[column], len(cell.text))
    return [min(max(round(3.5 * math.sqrt(length)), _NARROWEST), _WIDEST) for length in longest]
