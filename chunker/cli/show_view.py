"""Draws the result of `chunker show`. Brackets mark what colour does, so a pipe loses nothing."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from rich.text import Text

from chunker.cli.drawing import Screen, one_line
from chunker.cli.terminal import printable
from chunker.text import comma_list, count, quote

_MOST_BARS = 16
_MOST_TEXTS = 3
_MOST_ANSWERS = 5
_MOST_CHARACTERS = 1200  # of a window that has more than twice as many

Window = dict[str, Any]


class _Mark(NamedTuple):
    """How one kind of span is marked in a window's text."""

    meaning: str
    style: str
    fancy_brackets: str
    plain_brackets: str

    def brackets(self, screen: Screen) -> list[str]:
        return screen.glyph(self.fancy_brackets, self.plain_brackets).split()


_SHARED = _Mark("shared with a neighbour", "cyan", "‹ ›", "<< >>")
_ANSWER = _Mark("answer", "bold black on yellow", "⟦ ⟧", "[[ ]]")
_PREDICTED = _Mark("predicted", "bold underline magenta", "⟪ ⟫", "{{ }}")


def print_sample(sample: dict[str, Any], chosen: list[int], everything: bool) -> None:
    screen = Screen()
    windows = sample["windows"]
    screen.print(one_line(sample["example_id"]), style="bold")
    screen.pairs(_facts(sample))
    if not windows:
        return
    screen.heading(count(len(windows), "window"), f"along {count(len(sample['context']), 'character')}")
    _print_bars(screen, sample, len(windows) if everything else _MOST_BARS)

    if chosen:
        shown = [at for at, window in enumerate(windows) if window["window_index"] in chosen]
    elif everything or len(windows) <= _MOST_TEXTS:
        shown = list(range(len(windows)))
    else:
        shown = sorted(_windows_with_answers(sample)[:_MOST_TEXTS] or [0])
    for at in shown:
        _print_window(screen, sample, at, whole=everything or bool(chosen))
    screen.print()
    if "tokens" not in windows[shown[0]]:
        marks = [_SHARED, _ANSWER, _PREDICTED] if "predicted" in sample else [_SHARED, _ANSWER]
        legend = [Text(mark.meaning.join(mark.brackets(screen)), mark.style) for mark in marks]
        screen.print(Text("  ").join(legend))
    if len(shown) < len(windows) and not chosen:
        screen.print(
            f"Showing {len(shown)} of {len(windows):,} windows. --window N picks one, --all prints all.", style="dim"
        )


def _print_window(screen: Screen, sample: dict[str, Any], at: int, whole: bool) -> None:
    window = sample["windows"][at]
    labels = comma_list(list(map(_label, window["labels"])), 3)
    answer = one_line(f", answer {labels}") if labels else ""
    screen.heading(f"Window {window['window_index']}", f"characters {window['start']:,}-{window['end']:,}{answer}")
    if "tokens" in window:
        screen.table(("position", "id"), ("token", "offset", "text", ""), _token_rows(sample, window))
    else:
        screen.indented(_marked_text(screen, sample, at, whole))


def _label(label: dict[str, Any]) -> str:
    if "text" in label:
        return quote(label["text"], 30)
    return f"at tokens {label['start_position']}-{label['end_position']}"


def _gold_spans(sample: dict[str, Any]) -> list[tuple[int, int]]:
    return sorted({(answer["start"], answer["end"]) for answer in sample["answers"] if answer["start"] is not None})


def _predicted_spans(sample: dict[str, Any]) -> list[tuple[int, int]]:
    """List the span of the predicted answer, if it has one."""
    predicted = sample.get("predicted")
    return [(predicted["start"], predicted["end"])] if predicted and predicted["start"] is not None else []


def _held(spans: list[tuple[int, int]], windows: list[Window]) -> list[tuple[int, int]]:
    """List the spans that lie whole in one of these windows."""
    return [(start, end) for start, end in spans if any(w["start"] <= start and end <= w["end"] for w in windows)]


def _windows_with_answers(sample: dict[str, Any]) -> list[int]:
    """List the first window that holds the predicted answer, and then those with a gold one."""
    spans = _predicted_spans(sample)
    predicted = [at for at, window in enumerate(sample["windows"]) if _held(spans, [window])]
    gold = [at for at, window in enumerate(sample["windows"]) if window["answer"]]
    return list(dict.fromkeys(predicted[:1] + gold))


def _describe_gold(answer: dict[str, Any]) -> str:
    place = "dropped" if answer["note"] else "free"
    if answer["start"] is not None:
        place = f"at {answer['start']:,}"
    note = f" ({answer['note']})" if answer["note"] else ""
    return f"{quote(answer['text'], 200)} {place}{note}"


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
        yield "answer", _describe_gold(answer)
    if len(sample["answers"]) > _MOST_ANSWERS:
        yield "", f"and {len(sample['answers']) - _MOST_ANSWERS} more"
    if "predicted" in sample:
        yield "predicted", _describe_predicted(sample["predicted"])
        spans = _predicted_spans(sample)
        if spans and not _held(spans, sample["windows"]):
            yield "", "no window holds all of it, so it is not marked below"
    if sample["rejected"]:
        yield "rejected", sample["rejected"]
    elif not sample["windows"]:
        yield "windows", "all dropped as negatives"
    elif sample["labelled"] and not any(window["answer"] for window in sample["windows"]):
        yield "label", "none: no window holds a whole answer" if sample["answers"] else "none: unanswerable"
    if sample["top_k"] and not sample["rejected"]:
        yield "top_k", f"{sample['top_k']:,}: windows that match the question less are left out"
    if sample["same_id"]:
        yield "same id", comma_list(list(map(_flags_for, sample["same_id"])))


def _flags_for(sample: dict[str, Any]) -> str:
    split = f" --split {sample['split']}" if sample["split"] else ""
    return f"--index {sample['sample_index']}{split}"


def _print_bars(screen: Screen, sample: dict[str, Any], most: int) -> None:
    """Print a bar for each window. If there are too many, those between the ones with an answer share a bar."""
    windows = sample["windows"]
    bounds = set(range(len(windows) + 1))
    if len(windows) > most:
        alone = [0, *_windows_with_answers(sample)[: most // 2 - 1], len(windows) - 1]
        bounds = {*alone, *(at + 1 for at in alone)}
    for low, high in pairwise(sorted(bounds)):
        screen.print(_bar(screen, sample, windows[low:high]))


def _bar(screen: Screen, sample: dict[str, Any], windows: list[Window]) -> Text:
    """Draw where these windows, and the answers that they hold, lie along the context."""
    cells = [(screen.glyph("·", "."), "dim")] * max(screen.width - 26, 10)

    def cell_of(character: int) -> int:
        return min(character * len(cells) // len(sample["context"]), len(cells) - 1)

    def fill(spans: list[tuple[int, int]], glyph: str, style: str) -> None:
        for start, end in spans:
            for at in range(cell_of(start), cell_of(max(end - 1, start)) + 1):
                cells[at] = (glyph, style)

    fill([(window["start"], window["end"]) for window in windows], screen.glyph("━", "="), _SHARED.style)
    fill(_held(_predicted_spans(sample), windows), screen.glyph("▲", "^"), "magenta")
    fill(_held(_gold_spans(sample), windows), screen.glyph("█", "#"), "yellow")
    name = str(windows[0]["window_index"])
    remark = count(windows[0]["length"], "token")
    if len(windows) > 1:
        name += f"-{windows[-1]['window_index']}"
        remark = count(len(windows), "window")
    return Text.assemble(f"{name:>9} ", *cells, (f" {remark}", "dim"))


def _marked_spans(sample: dict[str, Any], at: int) -> list[tuple[int, int, _Mark]]:
    """List what a window shares with its neighbours, and the answers that it holds."""
    windows = sample["windows"]
    window = windows[at]
    neighbours = [windows[other] for other in (at - 1, at + 1) if 0 <= other < len(windows)]
    spans = [(max(window["start"], other["start"]), min(window["end"], other["end"]), _SHARED) for other in neighbours]
    spans += [(start, end, _ANSWER) for start, end in _held(_gold_spans(sample), [window])]
    spans += [(start, end, _PREDICTED) for start, end in _held(_predicted_spans(sample), [window])]
    return [(start, end, mark) for start, end, mark in spans if start < end]


def _marked_text(screen: Screen, sample: dict[str, Any], at: int, whole: bool) -> Text:
    """Draw a window's text. Unless it is wanted `whole`, a long one keeps only what is near an edge or a mark."""
    window = sample["windows"][at]
    spans = _marked_spans(sample, at)
    edges = {window["start"], window["end"]}
    for start, end, _ in spans:
        edges |= {start, end}
    may_shorten = not whole and window["end"] - window["start"] > 2 * _MOST_CHARACTERS
    text = Text()
    for low, high in pairwise(sorted(edges)):
        style = " ".join(mark.style for start, end, mark in spans if start <= low < end)
        opening = "".join(mark.brackets(screen)[0] for start, _, mark in spans if start == low)
        closing = "".join(mark.brackets(screen)[1] for _, end, mark in reversed(spans) if end == high)
        # Documents made from PDFs are mostly blank lines and padding.
        words = re.sub(r"[ \t\r\n]+", " ", sample["context"][low:high])
        kept = max(_MOST_CHARACTERS // (2 * (len(edges) - 1)), 40)  # at each end
        if may_shorten and len(words) > 3 * kept:
            words = f"{words[:kept]} (... {len(words) - 2 * kept:,} more characters ...) {words[-kept:]}"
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
