"""Draws the result of `chunker score`."""

import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from rich.cells import cell_len, set_cell_size

from chunker.cli.drawing import Screen, one_line
from chunker.text import listing, quote

_OF_GROUPS = ("samples", "exact_match", "f1", "span_f1", "aupr")
_GAP = 2  # before each column


def print_score(result: dict[str, Any]) -> None:
    screen = Screen()
    screen.pairs(((name, _figure(value)) for name, value in result.items() if isinstance(value, int | float)))
    if "groups" in result:
        names, groups = [name for name in _OF_GROUPS if name in result], result["groups"]
        widths = [max(len(name), *(len(_figure(each[name])) for each in groups.values())) for name in names]
        room = max(screen.width - sum(widths) - _GAP * (len(names) + 1), 24)
        texts = [one_line(" ".join(str(group).split())) for group in groups]
        texts = [text.encode(screen.encoding, "backslashreplace").decode(screen.encoding) for text in texts]
        texts = _fitted(texts, room, screen.glyph("…", "..."))
        _print_table(screen, "Groups", names, zip(groups.values(), texts, strict=True))
    if "per_sample" in result:
        rows = ((each, _describe_sample(each)) for each in result["per_sample"])
        _print_table(screen, "Samples", ["exact_match", "f1"], rows)


def _fitted(texts: list[str], room: int, dots: str) -> list[str]:
    """Long texts lose their end. Those that would then look the same lose most of the beginning that they share."""
    fitted = [text if cell_len(text) <= room else set_cell_size(text, room - len(dots)) + dots for text in texts]
    alike = defaultdict(list)
    for at, text in enumerate(fitted):
        alike[text].append(at)
    for same in alike.values():
        if len({texts[at] for at in same}) > 1:
            shared = os.path.commonprefix([texts[at] for at in same])  # noqa: RUF071
            word = shared.rfind(" ") + 1
            skipped = word if len(shared) - word < room // 4 else len(shared)
            head = set_cell_size(shared, room // 5).rstrip() + dots
            for at, text in zip(same, _fitted([head + texts[at][skipped:] for at in same], room, dots), strict=True):
                fitted[at] = text
    return fitted


def _print_table(screen: Screen, title: str, names: list[str], rows: Iterable[tuple[dict[str, Any], str]]) -> None:
    """Each row has its figures, and then a text."""
    screen.heading(title)
    screen.table(names, [""], (([*(_figure(figures[name]) for name in names), text], "") for figures, text in rows))


def _describe_sample(sample: dict[str, Any]) -> str:
    given = "missing" if sample["text"] is None else quote(sample["text"], 40)
    return f"{sample['example_id']}: {given}, gold {listing([quote(text, 40) for text in sample['gold']], 2) or 'none'}"


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
