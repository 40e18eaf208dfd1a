"""Draws the result of `chunker score`."""

from collections.abc import Iterable
from typing import Any

from chunker.cli.drawing import Screen
from chunker.text import listing, quote

_OF_GROUPS = ("samples", "exact_match", "f1", "span_f1", "aupr")


def print_score(result: dict[str, Any]) -> None:
    screen = Screen()
    screen.pairs(((name, _figure(value)) for name, value in result.items() if isinstance(value, int | float)))
    if "groups" in result:
        names = [name for name in _OF_GROUPS if name in result]
        _print_table(screen, "Groups", names, ((figures, str(group)) for group, figures in result["groups"].items()))
    if "per_sample" in result:
        rows = ((each, _describe_sample(each)) for each in result["per_sample"])
        _print_table(screen, "Samples", ["exact_match", "f1"], rows)


def _print_table(screen: Screen, title: str, names: list[str], rows: Iterable[tuple[dict[str, Any], str]]) -> None:
    """Each row has its figures, and then a text."""
    screen.heading(title)
    screen.table(names, [""], (([*(_figure(figures[name]) for name in names), text], "") for figures, text in rows))


def _describe_sample(sample: dict[str, Any]) -> str:
    given = "missing" if sample["text"] is None else quote(sample["text"], 40)
    return f"{sample['example_id']}: {given}, gold {listing([quote(text, 40) for text in sample['gold']], 2) or 'none'}"


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
