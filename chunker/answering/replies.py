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
    if not (place := _first_place(reply, passage.text)):
        return Candidate(reply, None, None, score, probability)
    start, end = place
    return Candidate(passage.text[start:end], passage.start + start, passage.start + end, score, probability)


def _bare(text: str) -> str:
    return " ".join(text.split()).strip(f" {_QUOTATION_MARKS}")


def _declines(reply: str, no_answer: str, text: str) -> bool:
    """If "none" means no answer, so does "None", unless that is a quote."""
    written, meant = (_bare(each).rstrip(".").casefold() for each in (reply, no_answer))
    return reply == no_answer or (written == meant != "" and reply not in text)


def _first_place(reply: str, text: str) -> tuple[int, int] | None:
    """Whole words come before parts of words, and then exact matches before those in another case or spacing."""
    words, inside_word = _bare(reply), None
    alike = r"(?i)" + r"\s+".join(map(re.escape, words.split()))
    for pattern in [re.escape(reply), alike] if words else [re.escape(reply)]:
        for match in re.finditer(pattern, text):
            if not any(is_inside_word(text, at) for at in match.span()):
                return match.span()
            inside_word = inside_word or match.span()
    return inside_word if len(words) >= _SHORTEST_PART else None
