"""Wording that messages share, and a pattern for the scripts that are written without spaces."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

_MOST_EXAMPLES = 3

# Thai and Lao, Tibetan, Burmese, Khmer, kana, and Chinese characters.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uff66-\uff9f"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f]"
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_lost(lost_answers: int, lost_samples: int) -> str:
    samples = f", which leaves {count(lost_samples, 'question')} without any" if lost_samples else ""
    return f"no window holds {count(lost_answers, 'gold answer')}{samples}"


def describe_skipped_lines(lines: Sequence[str]) -> str:
    return f"left out, as headings or comments: {comma_list(lines, 50)}"


def ranges(numbers: Sequence[int]) -> Iterator[str]:
    """Write consecutive numbers as ranges: 0, 1, 2 and 5 give "0-2" and "5"."""
    members = set(numbers)
    starts = sorted(number for number in members if number - 1 not in members)
    ends = sorted(number for number in members if number + 1 not in members)
    return (str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.0f} B" if unit == "B" else f"{nbytes:.1f} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60:,} h {minutes % 60} min"


def quote(value: object, limit: int = 60) -> str:
    """Show a user's value, shortened to fit in a line."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 4]}...{text[-1]}"


def text_or_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def comma_list(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def with_examples(heading: str, examples: Iterable[str], total: int) -> str:
    """Put the first few of `total` examples on lines below a heading, and count the rest."""
    lines = list(islice(examples, _MOST_EXAMPLES))
    more = [f"and {total - len(lines):,} more"] if total > len(lines) else []
    return "\n  ".join([heading, *lines, *more])
