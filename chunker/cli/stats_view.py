"""Draws the result of `chunker stats`."""

from collections.abc import Iterator
from typing import Any

from chunker.cli.drawing import heading, make_console, one_line, print_histogram, print_pairs
from chunker.cli.summaries import count_lines, each_split, size_lines
from chunker.text import count

_PADDINGS = {"fixed": "to max_length", "per_batch": "to each batch's longest", "length_grouped": "grouped by length"}


def print_stats(result: dict[str, Any]) -> None:
    console = make_console()
    for number, split in enumerate(each_split(result)):
        if number:
            console.print()
        console.print(one_line(split["output"]), style="bold", soft_wrap=True)
        share = (
            [("share", f"{split['answer_share']:.1%} of windows have an answer")]
            if split["answer_share"] is not None
            else []
        )
        print_pairs(console, [*count_lines(split), *share, *size_lines(split)])
        heading(console, "Settings")
        print_pairs(console, _settings(split))
        print_histogram(console, "Windows per sample", split["windows_per_sample"])
        print_histogram(console, "Window tokens", split["lengths"])
        heading(console, "Padding", f"share of all positions, in shuffled batches of {split['batch_size']}")
        print_pairs(console, ((_PADDINGS[name], f"{share:6.1%}") for name, share in split["padding_share"].items()))


def _settings(split: dict[str, Any]) -> Iterator[tuple[str, str]]:
    added = f", with {' '.join(split['added_tokens'])}" if split["added_tokens"] else ""
    yield "tokenizer", f"{split['tokenizer'] or 'a local one'}, {count(split['vocab_size'], 'token')}{added}"
    for section in ("windows", "labels") if split["labelled"] else ("windows",):
        values = split["settings"][section].items()
        yield (
            section,
            ", ".join(
                f"{key}={str(value).lower() if isinstance(value, bool) else value}"
                for key, value in values
                if value not in (None, "")
            ),
        )
    yield "columns", ", ".join(split["columns"])
