"""What the views draw on."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from chunker.cli.terminal import printable

_BAR_CELLS = 40


class Screen(Console):
    """Nothing in a string is taken for markup."""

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
        """The columns of numbers come before those of texts. Each row has its cells and its style."""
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
        tallest, cells = max(each["count"] for each in lengths["bins"]), min(_BAR_CELLS, max(self.width - 34, 4))
        for each in lengths["bins"]:
            span = f"{each['from']:,}" + (f"-{each['to']:,}" if each["to"] > each["from"] else "")
            bar = self.glyph("▇", "#") * -(-each["count"] * cells // tallest)
            self.print(Text.assemble(f"  {span:>15} ", (bar, "cyan"), f"{' ' if bar else ''}{each['count']:,}"))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
