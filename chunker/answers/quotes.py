"""What a model wrote about a window, looked for in that window's text."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from chunker.answers.answer import Candidate
from chunker.inputs.placing import is_inside_word
from chunker.readers.reader import Reply
from chunker.windows.passages import Span

_QUOTATION_MARKS = "\"'`“”„‟‘’‚«»‹›「」『』"
_SHORTEST_PART = 5  # characters that may be found inside a word; "No" is no quote from "November"
_GAP = re.compile(r"\s+")


class PlacedReply(NamedTuple):
    """A reply in its place."""

    candidate: Candidate  # its text is empty for "no answer"
    flaws: tuple[str, ...]
    is_usable: bool = True  # false if the limit of tokens came before any answer


def place_reply(reply: Reply, passage: Span, no_answer: str) -> PlacedReply:
    """One that is not found stays as it was written, without a place."""
    text = reply.without_thoughts
    score, probability = reply.score, None if math.isnan(reply.score) else math.exp(min(reply.score, 0))
    flaws = ("cut_off",) * reply.cut_off
    if not text or _declines(text, no_answer, passage.text):
        return PlacedReply(Candidate("", None, None, score, probability), flaws, bool(text) or not reply.cut_off)
    if not (places := first_places(text, passage.text)):
        return PlacedReply(Candidate(text, None, None, score, probability), (*flaws, "unplaced"))
    start, end = places[0]
    placed = Candidate(passage.text[start:end], passage.start + start, passage.start + end, score, probability)
    if end - start == len(passage.text):
        return PlacedReply(placed, (*flaws, "whole_passage"))
    return PlacedReply(placed, (*flaws, "ambiguous") if len(places) > 1 else flaws)


def _bare(text: str) -> str:
    return " ".join(text.split()).strip(f" {_QUOTATION_MARKS}")


def _declines(reply: str, no_answer: str, text: str) -> bool:
    """If "none" means no answer, so does "None", unless that is a quote."""
    if reply == no_answer:
        return True
    written, meant = (_bare(each).rstrip(".").casefold() for each in (reply, no_answer))
    return written == meant != "" and reply not in text


def first_places(reply: str, text: str) -> list[tuple[int, int]]:
    """Up to two. Whole words come before parts of words, and then exact matches before other case or spacing."""
    searches = (_exact_places, _alike_places)
    for search in searches:
        whole = (place for place in search(reply, text) if not any(is_inside_word(text, at) for at in place))
        if places := list(islice(whole, 2)):
            return places
    for search in searches if len(_bare(reply)) >= _SHORTEST_PART else ():
        if places := list(islice(search(reply, text), 2)):
            return places
    return []


def _exact_places(reply: str, text: str) -> Iterator[tuple[int, int]]:
    start = -1
    while (start := text.find(reply, start + 1)) >= 0:
        yield start, start + len(reply)


def _alike_places(reply: str, text: str) -> Iterator[tuple[int, int]]:
    """A regular expression would be shorter, but compiling one for each reply takes six times as long."""
    words, text = _lowered(_bare(reply)).split(), _lowered(text)
    if not words or not all(word in text for word in words):
        return
    for start, end in _exact_places(words[0], text):
        for word in words[1:]:
            if not ((gap := _GAP.match(text, end)) and text.startswith(word, gap.end())):
                break
            end = gap.end() + len(word)
        else:
            yield start, end


def _lowered(text: str) -> str:
    """Each character stays in its place, and the forms of Turkish i and of Greek sigma become one."""
    return text.replace("İ", "i").lower().replace("ı", "i").replace("ς", "σ")
