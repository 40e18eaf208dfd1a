"""What a summary says of data that was left out. `--quiet` hides the summary, so it gives these as warnings."""

from collections.abc import Iterator
from typing import Any

from chunker.text import count, listing, loss

_COUNTS = (
    ("rejected", "bad row", "; rejected.jsonl in the output lists them"),
    ("dropped_answers", "answer", " that could not be placed; repaired.jsonl in the output lists them"),
    ("unasked_documents", "document", " that no question names"),
)


def left_out(result: dict[str, Any]) -> Iterator[str]:
    for name, split in result.get("splits", {}).items():
        yield from (f"{name}: {message}" for message in left_out(split))
    if "splits" in result:
        return
    for key, noun, more in _COUNTS:
        if result.get(key):
            yield f"left out {count(result[key], noun)}{more}"
    if result.get("skipped_lines"):
        yield f"left out, as headings or comments: {listing(result['skipped_lines'], 50)}"
    if result.get("lost_answers"):
        yield loss(result["lost_answers"], result.get("lost_samples", 0))
    if result.get("written") and not result["complete"]:
        yield f"there is no reply to {count(result['missing'] + result['failed'], 'window')}"
    if result.get("shown", 0) and result["shown"] < result["samples"]:
        yield f"the page shows only {result['shown']:,} of {count(result['samples'], 'question')}"
