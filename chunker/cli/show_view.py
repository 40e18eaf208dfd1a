"""Draws the result of `chunker show`. Brackets mark what colour does, so a pipe loses nothing."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from rich.text import Text

from chunker.cli.drawing import Screen, one_line
from chunker.cli.terminal import printable
from chunker.text import count, listing, quote

_MOST_BARS, _MOST_TEXTS, _MOST_ANSWERS = 16, 3, 5
_MOST_CHARACTERS = 1200  # of a window that has more than twice as many
_ANSWER, _SHARED, _PREDICTED = "bold black on yellow", "cyan", "bold underline magenta"

Window = dict[str, Any]


def print_sample(sample: dict[str, Any], chosen: list[int], everything: bool) -> None:
    screen, windows = Screen(), sample["windows"]
    screen.print(one_line(sample["example_id"]), style="bold")
    screen.pairs(_facts(sample))
    if not windows:
        return
    screen.heading(count(len(windows), "window"), f"along {count(len(sample['context']), 'character')}")
    _print_bars(screen, sample, len(windows) if everything else _MOST_BARS)

    shown = range(len(windows))
    if chosen:
        texts = [at for at in shown if windows[at]["window_index"] in chosen]
    elif everything or len(windows) <= _MOST_TEXTS:
        texts = list(shown)
    else:
        texts = sorted(_of_interest(sample)[:_MOST_TEXTS] or [0])
    for at in texts:
        window, labels = windows[at], listing(list(map(_label, windows[at]["labels"])), 3)
        label = one_line(f", answer {labels}") if labels else ""
        screen.heading(f"Window {window['window_index']}", f"characters {window['start']:,}-{window['end']:,}{label}")
        if "tokens" in window:
            screen.table(("position", "id"), ("token", "offset", "text", ""), _token_rows(sample, window))
        else:
            screen.indented(_marked_text(screen, sample, at, whole=everything or bool(chosen)))
    screen.print()
    if "tokens" not in windows[texts[0]]:
        meanings = ["shared with a neighbour", "answer", *(["predicted"] if "predicted" in sample else [])]
        marks = zip(meanings, _brackets(screen), (_SHARED, _ANSWER, _PREDICTED), strict=False)
        screen.print(Text("  ").join(Text(meaning.join(brackets), style) for meaning, brackets, style in marks))
    if len(texts) < len(windows) and not chosen:
        screen.print(
            f"Showing {len(texts)} of {len(windows):,} windows. --window N picks one, --all prints all.", style="dim"
        )


def _label(label: dict[str, Any]) -> str:
    if "text" in label:
        return quote(label["text"], 30)
    return f"at tokens {label['start_position']}-{label['end_position']}"


def _gold_spans(sample: dict[str, Any]) -> list[tuple[int, int]]:
    return sorted({(answer["start"], answer["end"]) for answer in sample["answers"] if answer["start"] is not None})


def _predicted_spans(sample: dict[str, Any]) -> list[tuple[int, int]]:
    """One or none."""
    predicted = sample.get("predicted")
    return [(predicted["start"], predicted["end"])] if predicted and predicted["start"] is not None else []


def _holds(window: Window, span: tuple[int, int]) -> bool:
    return bool(window["start"] <= span[0] and span[1] <= window["end"])


def _of_interest(sample: dict[str, Any]) -> list[int]:
    """The first window that holds the predicted answer, and then those with a gold one."""
    windows = list(enumerate(sample["windows"]))
    predicted = [at for at, window in windows for span in _predicted_spans(sample) if _holds(window, span)]
    return list(dict.fromkeys([*predicted[:1], *(at for at, window in windows if window["answer"])]))


def _describe_predicted(predicted: dict[str, Any] | None) -> str:
    if not (predicted and predicted["text"]):
        return "no answer" if predicted else "not in the file"
    place = "" if predicted["start"] is None else f" at {predicted['start']:,}"
    probability = f", probability {predicted['probability']:.2g}" if predicted["probability"] else ""
    remark = f" ({predicted['remark']})" if predicted["remark"] else ""
    return f"{quote(predicted['text'], 200)}{place}{probability}{remark}"


def _facts(sample: dict[str, Any]) -> Iterator[tuple[str, str]]:
    split = f" of {sample['split']}" if sample["split"] else ""
    yield "sample", f"{sample['sample_index']}{split}, from {sample['file']}:{sample['line']}"
    if sample["document_id"]:
        yield "document", sample["document_id"]
    yield "question", sample["question"]
    for answer in sample["answers"][:_MOST_ANSWERS]:
        place = f"at {answer['start']:,}" if answer["start"] is not None else "dropped" if answer["note"] else "free"
        yield "answer", f"{quote(answer['text'], 200)} {place}" + (f" ({answer['note']})" if answer["note"] else "")
    if len(sample["answers"]) > _MOST_ANSWERS:
        yield "", f"and {len(sample['answers']) - _MOST_ANSWERS} more"
    if "predicted" in sample:
        yield "predicted", _describe_predicted(sample["predicted"])
        if any(not any(_holds(window, span) for window in sample["windows"]) for span in _predicted_spans(sample)):
            yield "", "no window holds all of it, so it is not marked below"
    if sample["rejected"]:
        yield "rejected", sample["rejected"]
    elif not sample["windows"]:
        yield "windows", "all dropped as negatives"
    elif sample["labelled"] and not any(window["answer"] for window in sample["windows"]):
        yield "label", "none: no window holds a whole answer" if sample["answers"] else "none: unanswerable"
    if sample["top_k"] and not sample["rejected"]:
        yield "top_k", f"{sample['top_k']:,}: windows that match the question less are left out"
    if same := sample["same_id"]:
        flags = [f"--index {o['sample_index']}" + (f" --split {o['split']}" if o["split"] else "") for o in same]
        yield "same id", listing(flags)


def _print_bars(screen: Screen, sample: dict[str, Any], most: int) -> None:
    """With many windows, those with an answer keep a bar of their own, and the runs between them share one."""
    windows, cells = sample["windows"], max(screen.width - 26, 10)
    cuts = set(range(len(windows) + 1))
    if len(windows) > most:
        own = [0, *_of_interest(sample)[: most // 2 - 1], len(windows) - 1]
        cuts = {edge for at in own for edge in (at, at + 1)}

    def cell(character: int) -> int:
        return min(character * cells // len(sample["context"]), cells - 1)

    predicted, gold = (screen.glyph("▲", "^"), "magenta"), (screen.glyph("█", "#"), "yellow")
    for low, high in pairwise(sorted(cuts)):
        run = windows[low:high]
        marks = [(screen.glyph("·", "."), "dim")] * cells
        spans = [(window["start"], window["end"], (screen.glyph("━", "="), _SHARED)) for window in run]
        for own_spans, mark in ((_predicted_spans(sample), predicted), (_gold_spans(sample), gold)):
            spans += [(*span, mark) for span in own_spans if any(_holds(window, span) for window in run)]
        for start, end, mark in spans:
            for at in range(cell(start), cell(max(end - 1, start)) + 1):
                marks[at] = mark
        name = str(run[0]["window_index"]) + (f"-{run[-1]['window_index']}" if len(run) > 1 else "")
        remark = count(run[0]["length"], "token") if len(run) == 1 else count(len(run), "window")
        screen.print(Text.assemble(f"{name:>9} ", *marks, (f" {remark}", "dim")))


def _brackets(screen: Screen) -> list[list[str]]:
    """Those round shared text, round a gold answer, and round a predicted one."""
    return [screen.glyph(*kinds).split() for kinds in (("‹ ›", "<< >>"), ("⟦ ⟧", "[[ ]]"), ("⟪ ⟫", "{{ }}"))]


def _marked_text(screen: Screen, sample: dict[str, Any], at: int, whole: bool) -> Text:
    windows, (shared, answer, predicted) = sample["windows"], _brackets(screen)
    start, end = windows[at]["start"], windows[at]["end"]
    spans = [
        (max(start, other["start"]), min(end, other["end"]), shared, _SHARED)
        for other in (*windows[max(at - 1, 0) : at], *windows[at + 1 : at + 2])
    ]
    spans += [(*span, answer, _ANSWER) for span in _gold_spans(sample) if _holds(windows[at], span)]
    spans += [(*span, predicted, _PREDICTED) for span in _predicted_spans(sample) if _holds(windows[at], span)]
    spans = [span for span in spans if span[0] < span[1]]
    text, edges = Text(), sorted({start, end, *(edge for span in spans for edge in span[:2])})
    half = max(_MOST_CHARACTERS // (2 * len(edges) - 2 or 1), 40)
    for low, high in pairwise(edges):
        style = " ".join(span[3] for span in spans if span[0] <= low < span[1])
        opening = "".join(span[2][0] for span in spans if span[0] == low)
        closing = "".join(span[2][1] for span in reversed(spans) if span[1] == high)
        # Documents made from PDFs are mostly blank lines and padding.
        words = re.sub(r"[ \t\r\n]+", " ", sample["context"][low:high])
        if not whole and end - start > 2 * _MOST_CHARACTERS and len(words) > 3 * half:
            words = f"{words[:half]} (... {len(words) - 2 * half:,} more characters ...) {words[-half:]}"
        text.append(opening + printable(words) + closing, style)
    return text


def _token_rows(sample: dict[str, Any], window: Window) -> Iterator[tuple[list[str], str]]:
    labels = [label for label in window["labels"] if "start_position" in label]
    for at, token in enumerate(window["tokens"]):
        start, end = token["offset"] or (0, 0)
        offset = (f"{start}-{end}", quote(sample["context"][start:end], 24)) if token["offset"] else ("", "")
        in_answer = any(label["start_position"] <= at <= label["end_position"] for label in labels)
        mark, style = ("answer", "yellow") if in_answer else ("", "")
        yield [str(at), str(token["id"]), token["token"] or "", *offset, mark], style
