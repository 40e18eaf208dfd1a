"""Pieces that the check, stats and show views share."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chunker.cli.terminal import printable

_BAR_CELLS = 40


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a failed check


def make_console() -> Console:
    """Nothing in a string is taken for markup."""
    return _Console(markup=False, emoji=False, highlight=False)


def glyph(console: Console, fancy: str, plain: str) -> str:
    return fancy if console.encoding.startswith("utf") else plain


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def heading(console: Console, title: str, remark: str = "") -> None:
    console.print()
    console.print(Text.assemble((title, "bold"), (f"  {remark}" if remark else "", "dim")))


def indented(console: Console, content: Any, depth: int = 2) -> None:
    console.print(Padding(content, (0, 0, 0, depth), expand=False))


def print_pairs(console: Console, pairs: Iterable[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in pairs:
        table.add_row(name, Text(one_line(value)))
    indented(console, table)


def print_histogram(console: Console, title: str, lengths: dict[str, Any] | None) -> None:
    if not lengths:
        return
    heading(console, title, f"median {lengths['median']:,}, 95% up to {lengths['p95']:,}, most {lengths['max']:,}")
    tallest, cells = max(each["count"] for each in lengths["bins"]), min(_BAR_CELLS, max(console.width - 34, 4))
    for each in lengths["bins"]:
        span = f"{each['from']:,}" + (f"-{each['to']:,}" if each["to"] > each["from"] else "")
        bar = glyph(console, "▇", "#") * -(-each["count"] * cells // tallest)
        console.print(Text.assemble(f"  {span:>15} ", (bar, "cyan"), f"{' ' if bar else ''}{each['count']:,}"))
