"""Draws the result of `chunker score`."""

from typing import Any

from rich.table import Table
from rich.text import Text

from chunker.cli.drawing import heading, indented, make_console, one_line, print_pairs

_OF_GROUPS = ("samples", "exact_match", "f1", "span_f1", "aupr")


def print_score(result: dict[str, Any]) -> None:
    console = make_console()
    print_pairs(console, ((name, _figure(value)) for name, value in result.items() if isinstance(value, int | float)))
    if "groups" in result:
        heading(console, "Groups")
        names = [name for name in _OF_GROUPS if name in result]
        table = Table(box=None, pad_edge=False, header_style="dim")
        for name in names:
            table.add_column(name, justify="right", no_wrap=True)
        table.add_column("", overflow="fold")
        for group, figures in result["groups"].items():
            table.add_row(*(_figure(figures[name]) for name in names), Text(one_line(str(group))))
        indented(console, table)


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
