"""Draws the result of `chunker score`."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from rich.cells import cell_len, set_cell_size

from chunker.cli.drawing import Screen, one_line
from chunker.text import comma_list, quote

_GROUP_FIGURES = ("samples", "exact_match", "f1", "span_f1", "aupr")
_GAP = 2  # before each column


def print_score(result: dict[str, Any]) -> None:
    screen = Screen()
    screen.pairs((name, _figure(value)) for name, value in result.items() if isinstance(value, int | float))
    if "groups" in result:
        _print_groups(screen, result["groups"], [name for name in _GROUP_FIGURES if name in result])
    if "per_sample" in result:
        rows = ((each, _describe_sample(each)) for each in result["per_sample"])
        _print_table(screen, "Samples", ["exact_match", "f1"], rows)


def _print_groups(screen: Screen, groups: dict[Any, dict[str, Any]], names: list[str]) -> None:
    free_width = screen.width - _GAP
    for name in names:
        cells = [name, *(_figure(figures[name]) for figures in groups.values())]
        free_width -= _GAP + max(map(len, cells))
    texts = [one_line(" ".join(str(group).split())) for group in groups]
    texts = [text.encode(screen.encoding, "backslashreplace").decode(screen.encoding) for text in texts]
    texts = _shortened(texts, max(free_width, 24), screen.glyph("…", "..."))
    _print_table(screen, "Groups", names, zip(groups.values(), texts, strict=True))


def _shortened(texts: list[str], width: int, dots: str) -> list[str]:
    """Cut the end off long texts. Those that would then look the same lose most of the beginning that they share."""
    short = [text if cell_len(text) <= width else set_cell_size(text, width - len(dots)) + dots for text in texts]
    alike = defaultdict(list)
    for at, text in enumerate(short):
        alike[text].append(at)
    for places in alike.values():
        whole = [texts[at] for at in places]
        if len(set(whole)) == 1:
            continue
        shared = os.path.commonprefix(whole)  # noqa: RUF071
        last_word = shared.rfind(" ") + 1
        skipped = last_word if len(shared) - last_word < width // 4 else len(shared)
        head = set_cell_size(shared, width // 5).rstrip() + dots
        distinct = _shortened([head + text[skipped:] for text in whole], width, dots)
        for at, text in zip(places, distinct, strict=True):
            short[at] = text
    return short


def _print_table(screen: Screen, title: str, names: list[str], rows: Iterable[tuple[dict[str, Any], str]]) -> None:
    """Print the named figures of each row, and then its text."""
    lines = []
    for figures, text in rows:
        cells = [_figure(figures[name]) for name in names]
        lines.append(([*cells, text], ""))
    screen.heading(title)
    screen.table(names, [""], lines)


def _describe_sample(sample: dict[str, Any]) -> str:
    given = "missing" if sample["text"] is None else quote(sample["text"], 40)
    gold = comma_list([quote(text, 40) for text in sample["gold"]], 2)
    return f"{sample['example_id']}: {given}, gold {gold or 'none'}"


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
