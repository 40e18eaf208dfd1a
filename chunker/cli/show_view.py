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
_MOST_CHARACTERS = 1200  # of a window that has more than twice as many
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
        window, labels = windows[at], listing(list(map(_label, windows[at]["labels"])), 3)
        label = one_line(f", answer {labels}") if labels else ""
        heading(console, f"Window {window['window_index']}", f"characters {window['start']:,}-{window['end']:,}{label}")
        if "tokens" in window:
            indented(console, _token_table(sample, window))
        else:
            indented(console, _marked_text(console, sample, at, whole=everything or bool(chosen)))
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


def _label(label: dict[str, Any]) -> str:
    return (
        quote(label["text"], 30) if "text" in label else f"at tokens {label['start_position']}-{label['end_position']}"
    )


def _gold_spans(sample: dict[str, Any]) -> list[tuple[int, int]]:
    return sorted({(answer["start"], answer["end"]) for answer in sample["answers"] if answer["start"] is not None})


def _facts(sample: dict[str, Any]) -> list[tuple[str, str]]:
    split = f" of {sample['split']}" if sample["split"] else ""
    facts = [
        ("sample", f"{sample['sample_index']}{split}, from {sample['file']}:{sample['line']}"),
        *([("document", sample["document_id"])] if sample["document_id"] else []),
        ("question", sample["question"]),
    ]
    for answer in sample["answers"][:_MOST_ANSWERS]:
        place = f"at {answer['start']:,}" if answer["start"] is not None else "dropped" if answer["note"] else "free"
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
        inside = (span for span in _gold_spans(sample) if run[0]["start"] <= span[0] and span[1] <= run[-1]["end"])
        spans += [(*span, (glyph(console, "█", "#"), "yellow")) for span in inside]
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


def _marked_text(console: Console, sample: dict[str, Any], at: int, whole: bool) -> Text:
    windows, (shared, answer) = sample["windows"], _brackets(console)
    start, end = windows[at]["start"], windows[at]["end"]
    spans = [
        (max(start, other["start"]), min(end, other["end"]), shared, _SHARED)
        for other in (*windows[max(at - 1, 0) : at], *windows[at + 1 : at + 2])
    ]
    spans += [(low, high, answer, _ANSWER) for low, high in _gold_spans(sample) if start <= low and high <= end]
    spans = [span for span in spans if span[0] < span[1]]
    text, edges = Text(), sorted({start, end, *(edge for span in spans for edge in span[:2])})
    half = max(_MOST_CHARACTERS // (2 * len(edges) - 2 or 1), 40)
    for low, high in pairwise(edges):
        style = next((span[3] for span in reversed(spans) if span[0] <= low < span[1]), "")
        opening = "".join(span[2][0] for span in spans if span[0] == low)
        closing = "".join(span[2][1] for span in reversed(spans) if span[1] == high)
        # Documents made from PDFs are mostly blank lines and padding.
        words = re.sub(r"[ \t\r\n]+", " ", sample["context"][low:high])
        if not whole and end - start > 2 * _MOST_CHARACTERS and len(words) > 3 * half:
            words = f"{words[:half]} (... {len(words) - 2 * half:,} more characters ...) {words[-half:]}"
        text.append(opening + printable(words) + closing, style)
    return text


def _token_table(sample: dict[str, Any], window: Window) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("position", "id", "token", "offset", "text", ""):
        table.add_column(title, justify="right" if title in ("position", "id") else "left", overflow="fold")
    labels = [label for label in window["labels"] if "start_position" in label]
    for at, token in enumerate(window["tokens"]):
        start, end = token["offset"] or (0, 0)
        offset = (f"{start}-{end}", quote(sample["context"][start:end], 24)) if token["offset"] else ("", "")
        in_answer = any(label["start_position"] <= at <= label["end_position"] for label in labels)
        cells = (str(at), str(token["id"]), one_line(token["token"] or ""), *offset, "answer" if in_answer else "")
        table.add_row(*map(Text, cells), style="yellow" if in_answer else "")
    return table
