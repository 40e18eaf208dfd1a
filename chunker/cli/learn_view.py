"""Prints the result of `chunker learn`."""

from typing import Any

from rich.text import Text

from chunker.cli.drawing import Screen
from chunker.cli.terminal import say
from chunker.learning.judging import describe_judging
from chunker.text import count

_LEAST_GAIN = 0.005


def print_learned(result: dict[str, Any]) -> None:
    learned = f"{count(result['questions'], 'question')}, from {count(result['documents'], 'document')}"
    say(f"Wrote {result['file']}: {learned}.")
    say("It holds words from those documents, so share it only with those who may read them.")
    if unanswered := result["questions_without_answers"]:
        say(f"No document has an answer to {unanswered:,} of the questions, so those go by their own words.")
    screen = Screen()
    screen.heading("Questions that keep an answer")
    lines = [
        ([str(row["top_k"] or "all"), *(_share(row[key]) for key in ("window_share", "kept_without", "kept_with"))], "")
        for row in result["top_k"]
    ]
    screen.table(["top_k", "windows read", "without the ranker", "with it"], [], lines)
    screen.indented(Text(describe_judging(result)))
    gains = [row["kept_with"] - row["kept_without"] for row in result["top_k"] if row["kept_with"] is not None]
    if gains and sum(gains) < _LEAST_GAIN * len(gains):
        say("\nThe ranker gains nothing here. It helps where many long documents get the same questions.")
    else:
        say(f"\nTo use it, set windows.ranker to {result['file']}, and windows.top_k to the windows to keep.")


def _share(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.0%}"
