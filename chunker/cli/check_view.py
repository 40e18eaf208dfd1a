"""Draws the result of `chunker check`."""

from typing import Any

from rich.text import Text

from chunker.build.tally import bad_row_advice
from chunker.cli.drawing import Screen, one_line
from chunker.cli.summaries import count_lines, each_split, saving_lines
from chunker.text import count, quote, size

# `top_k` is worth naming if this share of the questions keep an answer, in at most this share of the windows.
_ENOUGH_KEPT = 0.95
_FEW_WINDOWS = 0.5
_MARKS = {"configured": "yours", "best": "best", "better": "better"}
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
        _print_top_k(screen, split)
        if not split["ok"]:
            remedy = bad_row_advice(split["rejected"], split["rows"])
            screen.print(f"\nA run would stop at the bad rows. {remedy}", style="bold red")


def _print_overview(screen: Screen, split: dict[str, Any]) -> None:
    sampled = split["rows"] < split["input_rows"]
    title = f"{count(split['input_rows'], 'row')} in {count(split['files'], 'file')}"
    if split["split"]:
        title = f"{split['split']}: {title}"
    screen.print(Text.assemble((title, "bold"), f"; figures are for a sample of {split['rows']:,}" if sampled else ""))
    lines = list(count_lines(split, written=False))
    if prompts := split["prompts"]:
        share = f"{prompts['differing']:,} of {prompts['compared']:,} compared ({prompts['differing_share']:.1%})"
        lines.append(("prompts", f"{share} have other ids than a server would make of their messages"))
    whole = f" and {count(split['estimated_windows'], 'window')} for the whole input" if sampled else ""
    lines.append(("size", f"about {size(split['estimated_bytes'])}{whole}"))
    lines += saving_lines(split, split["estimated_bytes"])
    screen.pairs(lines)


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
    limit = split["length_limit"]
    grid = split["grid"]
    screen.heading("Window settings", f"the model takes up to {limit:,} tokens" if limit else "")
    columns = {"max_length": "max_length", "stride": "stride", "windows": "windows", "tokens": "tokens"}
    if split["labelled"]:
        columns["lost_answers"] = "lost answers"
    if any(row["rejected"] for row in grid):
        columns["rejected"] = "bad rows"
        columns = {key: title.replace(" ", "\n") for key, title in columns.items()}  # to fit 80 columns
    yours = next(row["boundaries"] for row in grid if row["configured"])
    screen.table(columns.values(), [""], (_grid_line(row, list(columns), yours) for row in grid))
    best = next(row for row in grid if row["best"])
    loss = "loses the fewest answers" if best["lost_answers"] else "loses no answer"
    reason = f" setting that {loss}" if split["labelled"] else "; without answers, loss is unknown"
    screen.indented(Text(f"best: the cheapest{reason}"))
    if top_k := next(row["top_k"] for row in split["top_k"] if row["configured"]):
        screen.indented(Text(f"All lines are with your windows.top_k of {top_k:,}."))
    other = next(row["boundaries"] for row in grid if row["boundaries"] != yours)
    screen.indented(Text(f"{other}: the line above it, with windows.boundaries: {other}"))


def _grid_line(row: dict[str, Any], keys: list[str], your_boundaries: str) -> tuple[list[str], str]:
    cells = [f"{row[key]:,}" for key in keys]
    if row["boundaries"] != your_boundaries:  # its size is that of the line above
        cells[:2] = row["boundaries"], ""
    return _marked(cells, row)


def _marked(cells: list[str], row: dict[str, Any]) -> tuple[list[str], str]:
    """Add a last cell such as "< yours, best", and choose the style of the line."""
    marks = [mark for key, mark in _MARKS.items() if row.get(key)]
    if not marks:
        return [*cells, ""], ""
    return [*cells, f"< {', '.join(marks)}"], "bold" if marks == ["yours"] else "bold green"


def _print_top_k(screen: Screen, split: dict[str, Any]) -> None:
    rows = split["top_k"]
    all_windows = rows[-1]["windows"]
    if rows[0]["windows"] == all_windows:
        return
    answerable = split["samples"] - split["unanswerable"]
    titles = ["top_k", "windows"]
    if answerable:
        titles += ["questions that keep an answer", "lost answers"]
    lines = []
    for row in rows:
        cells = [f"{row['top_k']:,}" if row["top_k"] else "all", _with_share(row["windows"], all_windows)]
        if answerable:
            cells += [_with_share(row["samples_with_answer"], answerable), f"{row['lost_answers']:,}"]
        lines.append(_marked(cells, row))
    has_ranker = split["known_question_samples"] > 0
    measure = "your windows.ranker puts first" if has_ranker else "match each question's words"
    screen.heading("Best windows", f"windows.top_k keeps those that {measure}")
    screen.table(titles, [""], lines)
    screen.indented(Text(_top_k_advice(rows, answerable, has_ranker)))


def _top_k_advice(rows: list[dict[str, Any]], answerable: int, has_ranker: bool) -> str:
    *limited, whole = rows
    if not answerable:
        return "Without answers, loss is unknown. Try top_k on labelled rows first."
    if not whole["samples_with_answer"]:
        return "Even without top_k, no window holds an answer. Raise max_length first."
    for row in limited:
        keeps_enough = row["samples_with_answer"] >= _ENOUGH_KEPT * whole["samples_with_answer"]
        if keeps_enough and row["windows"] <= _FEW_WINDOWS * whole["windows"]:
            kept = row["samples_with_answer"] / answerable
            read = row["windows"] / whole["windows"]
            return f"top_k: {row['top_k']} reads {read:.0%} of the windows, and {kept:.0%} of questions keep an answer."
    hint = "" if has_ranker else " If many documents get the same questions, try `chunker learn`."
    return f"top_k does not suit this data: it loses many answers, or saves few windows.{hint}"


def _with_share(part: int, whole: int) -> str:
    return f"{part:,} {part / max(whole, 1):>4.0%}"
