"""Draws the result of `chunker check`."""

from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from chunker.cli.drawing import heading, indented, make_console, one_line, print_histogram, print_pairs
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
    console = make_console()
    for number, split in enumerate(each_split(result)):
        if number:
            console.print()
        _print_overview(console, split)
        for group, kinds in split["findings"].items():
            _print_findings(console, group, kinds)
        for name, lengths in split["lengths"].items():
            print_histogram(console, f"{name.capitalize()} tokens", lengths)
        _print_grid(console, split)
        if not split["ok"]:
            remedy = bad_row_advice(split["rejected"], split["rows"])
            console.print(f"\nA run would stop at the bad rows. {remedy}", style="bold red")


def _print_overview(console: Console, split: dict[str, Any]) -> None:
    sampled = split["rows"] < split["input_rows"]
    title = f"{count(split['input_rows'], 'row')} in {count(split['files'], 'file')}"
    title = f"{split['split']}: {title}" if split["split"] else title
    console.print(Text.assemble((title, "bold"), f"; figures are for a sample of {split['rows']:,}" if sampled else ""))
    whole = f" and {count(split['estimated_windows'], 'window')} for the whole input" if sampled else ""
    estimate = [
        ("size", f"about {size(split['estimated_bytes'])}{whole}"),
        *saving_lines(split, split["estimated_bytes"]),
    ]
    print_pairs(console, [*count_lines(split, written=False), *estimate])


def _print_findings(console: Console, group: str, kinds: list[dict[str, Any]]) -> None:
    title, colour = _GROUPS[group]
    if kinds:
        heading(console, title)
    for kind in kinds:
        indented(console, Text.assemble((f"{kind['count']:,}", colour), f"  {kind['kind']}"))
        for each in kind["examples"]:
            place = f"{each['file']}, {each['counted_in']} {each['line']}, id {quote(each['id'], 30)}: "
            indented(console, Text.assemble((one_line(place), "dim"), one_line(each["detail"])), 4)


def _print_grid(console: Console, split: dict[str, Any]) -> None:
    limit, grid = split["length_limit"], split["grid"]
    heading(console, "Window settings", f"the model takes up to {limit:,} tokens" if limit else "")
    columns = {"max_length": "max_length", "stride": "stride", "windows": "windows", "tokens": "tokens"}
    if split["labelled"]:
        columns["lost_answers"] = "lost answers"
    if any(row["rejected"] for row in grid):
        columns["rejected"] = "bad rows"
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in columns.values():
        table.add_column(title, justify="right", overflow="fold")
    table.add_column("")
    for row in grid:
        marks = ", ".join(["yours"] * row["configured"] + ["best"] * row["best"])
        style = "bold green" if row["best"] else "bold" if row["configured"] else ""
        table.add_row(*(f"{row[key]:,}" for key in columns), f"< {marks}" if marks else "", style=style)
    indented(console, table)
    best = next(row for row in grid if row["best"])
    loss = "loses the fewest answers" if best["lost_answers"] else "loses no answer"
    advice = (
        f"the cheapest setting that {loss}" if split["labelled"] else "the cheapest; without answers, loss is unknown"
    )
    indented(console, Text(f"best: {advice}"))
