"""What a model wrote about a window, looked for in that window's text."""

import math
import re

from chunker.answering.answers import Candidate
from chunker.inputs.placing import is_inside_word
from chunker.windows.passages import Span

_QUOTATION_MARKS = "\"'`“”„‟‘’‚«»‹›「」『』"
_SHORTEST_PART = 5  # characters that may be found inside a word; "No" is no quote from "November"
# A prompt may have opened the block, and the limit of tokens may have cut it.
_THOUGHTS = re.compile(r"<think>.*?(</think>|\Z)|\A((?!<think>).)*?</think>", re.DOTALL)


def place_reply(reply: str, score: float, passage: Span, no_answer: str) -> Candidate:
    """Its text is empty for "no answer". One that is not found stays as it was written, without a place."""
    reply, probability = _THOUGHTS.sub("", reply).strip(), math.exp(score)
    if not reply or _declines(reply, no_answer, passage.text):
        return Candidate("", None, None, score, probability)
    if not (places := _places(reply, passage.text)):
        return Candidate(reply, None, None, score, probability)
    start, end = places[0]
    return Candidate(passage.text[start:end], passage.start + start, passage.start + end, score, probability)


def _bare(text: str) -> str:
    return " ".join(text.split()).strip(f" {_QUOTATION_MARKS}")


def _declines(reply: str, no_answer: str, text: str) -> bool:
    """If "none" means no answer, so does "None", unless that is a quote."""
    written, meant = (_bare(each).rstrip(".").casefold() for each in (reply, no_answer))
    return reply == no_answer or (written == meant != "" and reply not in text)


def _places(reply: str, text: str) -> list[tuple[int, int]]:
    words = _bare(reply)
    exact = [match.span() for match in re.finditer(re.escape(reply), text)]
    pattern = r"\s+".join(map(re.escape, words.split()))
    alike = [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)] if words else []
    for spans in (exact, alike):
        if whole := [span for span in spans if not any(is_inside_word(text, at) for at in span)]:
            return whole
    return (exact or alike) if len(words) >= _SHORTEST_PART else []
