"""Draws the result of `chunker stats`."""

from collections.abc import Iterator
from typing import Any

from chunker.cli.drawing import Screen, one_line
from chunker.cli.summaries import count_lines, each_split, size_lines
from chunker.text import count

_PADDINGS = {"fixed": "to max_length", "per_batch": "to each batch's longest", "length_grouped": "grouped by length"}


def print_stats(result: dict[str, Any]) -> None:
    screen = Screen()
    for number, split in enumerate(each_split(result)):
        if number:
            screen.print()
        screen.print(one_line(split["output"]), style="bold", soft_wrap=True)
        lines = list(count_lines(split))
        if split["answer_share"] is not None:
            lines.append(("share", f"{split['answer_share']:.1%} of windows have an answer"))
        screen.pairs([*lines, *size_lines(split)])
        screen.heading("Settings")
        screen.pairs(_settings(split))
        screen.histogram("Windows per sample", split["windows_per_sample"])
        screen.histogram("Window tokens", split["lengths"])
        screen.heading("Padding", f"share of all positions, in shuffled batches of {split['batch_size']}")
        screen.pairs((_PADDINGS[name], f"{share:6.1%}") for name, share in split["padding_share"].items())


def _settings(split: dict[str, Any]) -> Iterator[tuple[str, str]]:
    added = f", with {' '.join(split['added_tokens'])}" if split["added_tokens"] else ""
    yield "tokenizer", f"{split['tokenizer'] or 'a local one'}, {count(split['vocab_size'], 'token')}{added}"
    yield "windows", _as_assignments(split["settings"]["windows"])
    if split["labelled"]:
        yield "labels", _as_assignments(split["settings"]["labels"])
    yield "columns", ", ".join(split["columns"])


def _as_assignments(settings: dict[str, Any]) -> str:
    texts = {key: str(value).lower() if isinstance(value, bool) else value for key, value in settings.items()}
    return ", ".join(f"{key}={text}" for key, text in texts.items() if text not in (None, ""))
