"""Draws the result of `chunker show`. Brackets mark what colour does, so a pipe loses nothing."""

import re
from itertools import pairwise
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from chunker.cli.drawing import glyph, heading, indented, make_console, one_line, print_pairs
from chunker.cli.terminal import printable
from chunker.text import count, listing, quote

_MOST_BARS, _MOST_TEXTS, _MOST_ANSWERS = 16, 3, 5
_ANSWER, _SHARED = "bold black on yellow", "cyan"

Window = dict[str, Any]


def print_sample(sample: dict[str, Any], chosen: list[int], everything: bool) -> None:
    console, windows = make_console(), sample["windows"]
    console.print(one_line(sample["example_id"]), style="bold")
    print_pairs(console, _facts(sample))
    if not windows:
        return
    heading(console, count(len(windows), "window"), f"along {count(len(sample['context']), 'character')}")
    _print_bars(console, sample, len(windows) if everything else _MOST_BARS)

    shown = range(len(windows))
    if chosen:
        texts = [at for at in shown if windows[at]["window_index"] in chosen]
    elif everything or len(windows) <= _MOST_TEXTS:
        texts = list(shown)
    else:
        texts = ([at for at in shown if windows[at]["answer"]] or [0])[:_MOST_TEXTS]
    for at in texts:
        window, answer = windows[at], windows[at]["answer"]
        label = f", answer at tokens {answer['start_position']}-{answer['end_position']}" if answer else ""
        heading(console, f"Window {window['window_index']}", f"characters {window['start']:,}-{window['end']:,}{label}")
        indented(console, _token_table(sample, window) if "tokens" in window else _marked_text(console, sample, at))
    shared, answer = _brackets(console)
    legend = Text.assemble(
        (f"{shared[0]}shared with a neighbour{shared[1]}", _SHARED), "  ", (f"{answer[0]}answer{answer[1]}", _ANSWER)
    )
    console.print()
    if "tokens" not in windows[texts[0]]:
        console.print(legend)
    if len(texts) < len(windows) and not chosen:
        console.print(
            f"Showing {len(texts)} of {len(windows):,} windows. --window N picks one, --all prints all.", style="dim"
        )


def _facts(sample: dict[str, Any]) -> list[tuple[str, str]]:
    split = f" of {sample['split']}" if sample["split"] else ""
    facts = [
        ("sample", f"{sample['sample_index']}{split}, from {sample['file']}:{sample['line']}"),
        ("question", sample["question"]),
    ]
    for answer in sample["answers"][:_MOST_ANSWERS]:
        place = "dropped" if answer["start"] is None else f"at {answer['start']:,}"
        facts.append(
            ("answer", f"{quote(answer['text'], 200)} {place}" + (f" ({answer['note']})" if answer["note"] else ""))
        )
    if len(sample["answers"]) > _MOST_ANSWERS:
        facts.append(("", f"and {len(sample['answers']) - _MOST_ANSWERS} more"))
    if sample["rejected"]:
        facts.append(("rejected", sample["rejected"]))
    elif not sample["windows"]:
        facts.append(("windows", "all dropped as negatives"))
    elif sample["labelled"] and not any(window["answer"] for window in sample["windows"]):
        facts.append(("label", "none: no answer fits in a window" if sample["answers"] else "none: unanswerable"))
    if others := [
        f"--index {o['sample_index']}" + (f" --split {o['split']}" if o["split"] else "") for o in sample["same_id"]
    ]:
        facts.append(("same id", listing(others)))
    return facts


def _print_bars(console: Console, sample: dict[str, Any], most: int) -> None:
    """With many windows, those with an answer keep a bar of their own, and the runs between them share one."""
    windows, cells = sample["windows"], max(console.width - 26, 10)
    cuts = set(range(len(windows) + 1))
    if len(windows) > most:
        own = [0, *[at for at, window in enumerate(windows) if window["answer"]][: most // 2 - 1], len(windows) - 1]
        cuts = {edge for at in own for edge in (at, at + 1)}

    def cell(character: int) -> int:
        return min(character * cells // len(sample["context"]), cells - 1)

    for low, high in pairwise(sorted(cuts)):
        run = windows[low:high]
        marks = [(glyph(console, "·", "."), "dim")] * cells
        spans = [(run[0]["start"], run[-1]["end"], (glyph(console, "━", "="), _SHARED))]
        spans += [
            (w["answer"]["start"], w["answer"]["end"], (glyph(console, "█", "#"), "yellow")) for w in run if w["answer"]
        ]
        for start, end, mark in spans:
            for at in range(cell(start), cell(max(end - 1, start)) + 1):
                marks[at] = mark
        name = str(run[0]["window_index"]) + (f"-{run[-1]['window_index']}" if len(run) > 1 else "")
        remark = count(run[0]["length"], "token") if len(run) == 1 else count(len(run), "window")
        console.print(Text.assemble(f"{name:>9} ", *marks, (f" {remark}", "dim")))


def _brackets(console: Console) -> tuple[tuple[str, str], tuple[str, str]]:
    return (glyph(console, "‹", "<<"), glyph(console, "›", ">>")), (
        glyph(console, "⟦", "[["),
        glyph(console, "⟧", "]]"),
    )


def _marked_text(console: Console, sample: dict[str, Any], at: int) -> Text:
    windows, (shared, answer) = sample["windows"], _brackets(console)
    start, end = windows[at]["start"], windows[at]["end"]
    spans = [
        (max(start, other["start"]), min(end, other["end"]), shared, _SHARED)
        for other in (*windows[max(at - 1, 0) : at], *windows[at + 1 : at + 2])
    ]
    if label := windows[at]["answer"]:
        spans.append((label["start"], label["end"], answer, _ANSWER))
    spans = [span for span in spans if span[0] < span[1]]
    text = Text()
    for low, high in pairwise(sorted({start, end, *(edge for span in spans for edge in span[:2])})):
        style = next((span[3] for span in reversed(spans) if span[0] <= low < span[1]), "")
        opening = "".join(span[2][0] for span in spans if span[0] == low)
        closing = "".join(span[2][1] for span in reversed(spans) if span[1] == high)
        # Documents made from PDFs are mostly blank lines and padding.
        text.append(opening + printable(re.sub(r"[ \t\r\n]+", " ", sample["context"][low:high])) + closing, style)
    return text


def _token_table(sample: dict[str, Any], window: Window) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("position", "id", "token", "offset", "text", ""):
        table.add_column(title, justify="right" if title in ("position", "id") else "left", overflow="fold")
    label = window["answer"]
    for at, token in enumerate(window["tokens"]):
        start, end = token["offset"] or (0, 0)
        offset = (f"{start}-{end}", quote(sample["context"][start:end], 24)) if token["offset"] else ("", "")
        in_answer = label and label["start_position"] <= at <= label["end_position"]
        cells = (str(at), str(token["id"]), one_line(token["token"] or ""), *offset, "answer" if in_answer else "")
        table.add_row(*map(Text, cells), style="yellow" if in_answer else "")
    return table
