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
    """Look for a reply in its passage. One that is not found stays as it was written, without a place."""
    text = reply.without_thoughts
    score = reply.score
    probability = None if math.isnan(score) else math.exp(min(score, 0))
    flaws = ("cut_off",) if reply.cut_off else ()
    if not text or _means_no_answer(text, no_answer, passage.text):
        is_usable = bool(text) or not reply.cut_off
        return PlacedReply(Candidate("", None, None, score, probability), flaws, is_usable)
    places = first_places(text, passage.text)
    if not places:
        return PlacedReply(Candidate(text, None, None, score, probability), (*flaws, "unplaced"))
    start, end = places[0]
    placed = Candidate(passage.text[start:end], passage.start + start, passage.start + end, score, probability)
    if end - start == len(passage.text):
        return PlacedReply(placed, (*flaws, "whole_passage"))
    return PlacedReply(placed, (*flaws, "ambiguous") if len(places) > 1 else flaws)


def _without_quotation_marks(text: str) -> str:
    return " ".join(text.split()).strip(f" {_QUOTATION_MARKS}")


def _means_no_answer(reply: str, no_answer: str, text: str) -> bool:
    """Compare a reply with the text for no answer. Another case or a full stop also counts, unless it is a quote."""
    if reply == no_answer:
        return True
    written, meant = (_without_quotation_marks(each).rstrip(".").casefold() for each in (reply, no_answer))
    return bool(meant) and written == meant and reply not in text


def first_places(reply: str, text: str) -> list[tuple[int, int]]:
    """Find up to two places. Whole words beat parts of words, and then exact matches beat other case or spacing."""
    searches = (_exact_places, _alike_places)
    for search in searches:
        whole = (place for place in search(reply, text) if not any(is_inside_word(text, at) for at in place))
        if places := list(islice(whole, 2)):
            return places
    if len(_without_quotation_marks(reply)) < _SHORTEST_PART:
        return []
    for search in searches:
        if places := list(islice(search(reply, text), 2)):
            return places
    return []


def _exact_places(reply: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(reply)
    while start >= 0:
        yield start, start + len(reply)
        start = text.find(reply, start + 1)


def _alike_places(reply: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the places that differ from the reply only in case and white space."""
    # A regular expression would be shorter, but compiling one for each reply takes six times as long.
    words = _lowered(_without_quotation_marks(reply)).split()
    text = _lowered(text)
    if not words or not all(word in text for word in words):
        return
    for start, end in _exact_places(words[0], text):
        for word in words[1:]:
            gap = _GAP.match(text, end)
            if not (gap and text.startswith(word, gap.end())):
                break
            end = gap.end() + len(word)
        else:
            yield start, end


def _lowered(text: str) -> str:
    """Lower the case without moving any character. The forms of Turkish i, and of Greek sigma, become one."""
    return text.replace("İ", "i").lower().replace("ı", "i").replace("ς", "σ")
