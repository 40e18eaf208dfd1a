"""Draws the result of `chunker score`."""

from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from chunker.cli.drawing import heading, indented, make_console, one_line, print_pairs
from chunker.text import listing, quote

_OF_GROUPS = ("samples", "exact_match", "f1", "span_f1", "aupr")


def print_score(result: dict[str, Any]) -> None:
    console = make_console()
    print_pairs(console, ((name, _figure(value)) for name, value in result.items() if isinstance(value, int | float)))
    if "groups" in result:
        names = [name for name in _OF_GROUPS if name in result]
        _print_table(console, "Groups", names, ((figures, str(group)) for group, figures in result["groups"].items()))
    if "per_sample" in result:
        rows = ((each, _describe_sample(each)) for each in result["per_sample"])
        _print_table(console, "Samples", ["exact_match", "f1"], rows)


def _print_table(console: Console, title: str, names: list[str], rows: Iterable[tuple[dict[str, Any], str]]) -> None:
    """Each row has its figures, and then a text."""
    heading(console, title)
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in names:
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("", overflow="fold")
    for figures, text in rows:
        table.add_row(*(_figure(figures[name]) for name in names), Text(one_line(text)))
    indented(console, table)


def _describe_sample(sample: dict[str, Any]) -> str:
    given = "missing" if sample["text"] is None else quote(sample["text"], 40)
    return f"{sample['example_id']}: {given}, gold {listing([quote(text, 40) for text in sample['gold']], 2) or 'none'}"


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
