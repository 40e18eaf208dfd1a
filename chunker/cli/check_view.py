"""Draws the result of `chunker check`."""

from collections.abc import Iterable
from typing import Any

from rich.text import Text

from chunker.cli.drawing import Screen, one_line
from chunker.cli.summaries import count_lines, each_split, saving_lines
from chunker.jobs.tally import bad_row_advice
from chunker.text import count, quote, size

_GROUPS = {
    "bad_rows": ("Bad rows", "red"),
    "repairs": ("Repairs", "yellow"),
    "dropped_answers": ("Dropped answers", "red"),
    "widened_answers": ("Widened answers", "yellow"),
    "unknown_tokens": ("Unknown tokens", "yellow"),
}


def print_check(result: dict[str, Any]) -> None:
    screen = Screen()
    for number, split in enumerate(each_split(result)):
        if number:
            screen.print()
        _print_overview(screen, split)
        for group, kinds in split["findings"].items():
            _print_findings(screen, group, kinds)
        for name, lengths in split["lengths"].items():
            screen.histogram(f"{name.capitalize()} tokens", lengths)
        _print_grid(screen, split)
        if not split["ok"]:
            remedy = bad_row_advice(split["rejected"], split["rows"])
            screen.print(f"\nA run would stop at the bad rows. {remedy}", style="bold red")


def _print_overview(screen: Screen, split: dict[str, Any]) -> None:
    sampled = split["rows"] < split["input_rows"]
    title = f"{count(split['input_rows'], 'row')} in {count(split['files'], 'file')}"
    title = f"{split['split']}: {title}" if split["split"] else title
    screen.print(Text.assemble((title, "bold"), f"; figures are for a sample of {split['rows']:,}" if sampled else ""))
    whole = f" and {count(split['estimated_windows'], 'window')} for the whole input" if sampled else ""
    nbytes = split["estimated_bytes"]
    screen.pairs([*count_lines(split, False), ("size", f"about {size(nbytes)}{whole}"), *saving_lines(split, nbytes)])


def _print_findings(screen: Screen, group: str, kinds: list[dict[str, Any]]) -> None:
    title, colour = _GROUPS[group]
    if kinds:
        screen.heading(title)
    for kind in kinds:
        screen.indented(Text.assemble((f"{kind['count']:,}", colour), f"  {kind['kind']}"))
        for each in kind["examples"]:
            place = f"{each['file']}, {each['counted_in']} {each['line']}, id {quote(each['id'], 30)}: "
            screen.indented(Text.assemble((one_line(place), "dim"), one_line(each["detail"])), 4)


def _print_grid(screen: Screen, split: dict[str, Any]) -> None:
    limit, grid = split["length_limit"], split["grid"]
    screen.heading("Window settings", f"the model takes up to {limit:,} tokens" if limit else "")
    columns = {"max_length": "max_length", "stride": "stride", "windows": "windows", "tokens": "tokens"}
    if split["labelled"]:
        columns["lost_answers"] = "lost answers"
    if any(row["rejected"] for row in grid):
        columns["rejected"] = "bad rows"
    screen.table(columns.values(), [""], (_grid_row(row, columns) for row in grid))
    best = next(row for row in grid if row["best"])
    loss = "loses the fewest answers" if best["lost_answers"] else "loses no answer"
    reason = f" setting that {loss}" if split["labelled"] else "; without answers, loss is unknown"
    screen.indented(Text(f"best: the cheapest{reason}"))


def _grid_row(row: dict[str, Any], keys: Iterable[str]) -> tuple[list[str], str]:
    marks = ", ".join(["yours"] * row["configured"] + ["best"] * row["best"])
    style = "bold green" if row["best"] else "bold" if row["configured"] else ""
    return [*(f"{row[key]:,}" for key in keys), f"< {marks}" if marks else ""], style
