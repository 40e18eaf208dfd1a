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
        share = split["answer_share"]
        share_lines = [] if share is None else [("share", f"{share:.1%} of windows have an answer")]
        screen.pairs([*count_lines(split), *share_lines, *size_lines(split)])
        screen.heading("Settings")
        screen.pairs(_settings(split))
        screen.histogram("Windows per sample", split["windows_per_sample"])
        screen.histogram("Window tokens", split["lengths"])
        screen.heading("Padding", f"share of all positions, in shuffled batches of {split['batch_size']}")
        screen.pairs(((_PADDINGS[name], f"{share:6.1%}") for name, share in split["padding_share"].items()))


def _settings(split: dict[str, Any]) -> Iterator[tuple[str, str]]:
    added = f", with {' '.join(split['added_tokens'])}" if split["added_tokens"] else ""
    yield "tokenizer", f"{split['tokenizer'] or 'a local one'}, {count(split['vocab_size'], 'token')}{added}"
    for section in ("windows", "labels") if split["labelled"] else ("windows",):
        values = {key: value for key, value in split["settings"][section].items() if value not in (None, "")}
        yield section, ", ".join(f"{key}={str(v).lower() if isinstance(v, bool) else v}" for key, v in values.items())
    yield "columns", ", ".join(split["columns"])
