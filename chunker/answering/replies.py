"""What a model wrote about a window, looked for in that window's text."""

import math
import re

from chunker.answering.answers import Candidate
from chunker.windows.passages import Span

_QUOTATION_MARKS = "\"'`“”„‟‘’‚«»‹›「」『』"
# A prompt may have opened the block, and the limit of tokens may have cut it.
_THOUGHTS = re.compile(r"<think>.*?(</think>|\Z)|\A((?!<think>).)*?</think>", re.DOTALL)


def place_reply(reply: str, score: float, passage: Span, no_answer: str) -> Candidate:
    """Its text is empty for "no answer". One that is not found stays as it was written, without a place."""
    reply, probability = _THOUGHTS.sub("", reply).strip(), math.exp(score)
    if not reply or (no_answer and _bare(reply).rstrip(".").casefold() == _bare(no_answer).rstrip(".").casefold()):
        return Candidate("", None, None, score, probability)
    if not (places := _exact_places(reply, passage.text) or _like_places(_bare(reply), passage.text)):
        return Candidate(reply, None, None, score, probability)
    (start, end), *others = places
    text, start, end = passage.text[start:end], passage.start + start, passage.start + end
    return Candidate(text, start, end, score, probability, ambiguous=bool(others))


def _bare(text: str) -> str:
    return " ".join(text.split()).strip(f" {_QUOTATION_MARKS}")


def _exact_places(reply: str, text: str) -> list[tuple[int, int]]:
    """The first two."""
    first = text.find(reply)
    return [(at, at + len(reply)) for at in (first, text.find(reply, first + 1)) if at >= 0]


def _like_places(words: str, text: str) -> list[tuple[int, int]]:
    """Without regard to case and to runs of white space."""
    pattern = r"\s+".join(map(re.escape, words.split()))
    return [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)] if words else []
