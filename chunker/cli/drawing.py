"""The headings, tables and histograms that the views print with rich."""

import math
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from chunker.cli.terminal import printable

_BAR_CELLS = 40


class Screen(Console):
    """A console that takes nothing in a string for markup."""

    def __init__(self) -> None:
        super().__init__(markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a failed check

    def glyph(self, fancy: str, plain: str) -> str:
        return fancy if self.encoding.startswith("utf") else plain

    def heading(self, title: str, remark: str = "") -> None:
        self.print()
        self.print(Text.assemble((title, "bold"), (f"  {remark}" if remark else "", "dim")))

    def indented(self, content: Any, depth: int = 2) -> None:
        self.print(Padding(content, (0, 0, 0, depth), expand=False))

    def pairs(self, pairs: Iterable[tuple[str, str]]) -> None:
        table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for name, value in pairs:
            table.add_row(name, Text(one_line(value)))
        self.indented(table)

    def table(self, numbers: Iterable[str], texts: Iterable[str], rows: Iterable[tuple[Iterable[str], str]]) -> None:
        """Print columns of numbers and then columns of texts, with these titles. Each row is (cells, style)."""
        right = (Column(title, justify="right", overflow="fold") for title in numbers)
        left = (Column(title, overflow="fold") for title in texts)
        table = Table(*right, *left, box=None, pad_edge=False, header_style="dim")
        for cells, style in rows:
            table.add_row(*(Text(one_line(cell)) for cell in cells), style=style)
        self.indented(table)

    def histogram(self, title: str, lengths: dict[str, Any] | None) -> None:
        if not lengths:
            return
        self.heading(title, f"median {lengths['median']:,}, 95% up to {lengths['p95']:,}, most {lengths['max']:,}")
        highest = max(each["count"] for each in lengths["bins"])
        cells = min(_BAR_CELLS, max(self.width - 34, 4))
        for each in lengths["bins"]:
            name = f"{each['from']:,}-{each['to']:,}" if each["to"] > each["from"] else f"{each['from']:,}"
            bar = self.glyph("▇", "#") * math.ceil(each["count"] * cells / highest)
            self.print(Text.assemble(f"  {name:>15} ", (bar, "cyan"), " " if bar else "", f"{each['count']:,}"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
