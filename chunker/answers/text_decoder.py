"""Answers from the replies that a model wrote. Each is looked for in the text of its window."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from chunker.answers.answer import Candidate
from chunker.answers.decoder import DecodedSample, Decoder, without_overlap
from chunker.arrays import Array
from chunker.config.schema import NO_ANSWER
from chunker.inputs.placing import is_inside_word
from chunker.readers.reader import Reply
from chunker.windows.passages import Span, spans_of

_QUOTATION_MARKS = "\"'`“”„‟‘’‚«»‹›「」『』"
_SHORTEST_PART = 5  # characters that may be found inside a word; "No" is no quote from "November"
_GAP = re.compile(r"\s+")


class PlacedReply(NamedTuple):
    """A reply in its place."""

    candidate: Candidate  # its text is empty for "no answer"
    flaws: tuple[str, ...]
    is_usable: bool = True  # false if the limit of tokens came before any answer


class TextDecoder(Decoder):
    flaw_names = ("cut_off", "unplaced", "ambiguous", "whole_passage")

    def decode_windows(self, rows: Array, readings: list[Reply]) -> list[PlacedReply]:
        passages = spans_of(self.source, rows)
        return [place_reply(reply, each, self._no_answer) for reply, each in zip(readings, passages, strict=True)]

    @cached_property
    def _no_answer(self) -> str:
        """Return the text for "no answer", as the tokenizer writes it. Span targets have no ids for it."""
        if self.source.spec.no_answer_ids:
            return self.source.tokenizer().reply_text(self.source.spec.no_answer_ids)
        return self.source.config.no_answer_text or NO_ANSWER

    def combine(self, windows: list[PlacedReply], context: str) -> DecodedSample:
        replies = [window.candidate for window in windows]
        written = _best_first([each for each in replies if each.text])
        if not written:
            null = min(replies, key=lambda each: each.score)
            return DecodedSample(null, null, [], [])
        # A model of text targets may answer freely. Any other reply is meant as a quote.
        expects_quotes = self.source.config.labels.target != "text"
        if expects_quotes:
            written.sort(key=lambda each: each.start is None)
        distinct: dict[tuple[str, int | None], Candidate] = {}
        for each in written:
            distinct.setdefault((each.text, each.start if expects_quotes else None), each)
        ranked = list(distinct.values())
        spans = without_overlap(each for each in ranked if each.start is not None) if expects_quotes else ranked
        # A window that wrote an answer tells nothing of the null's probability but that it is lower.
        null = Candidate("", None, None, -math.inf)
        is_ambiguous = any(window.candidate is ranked[0] and "ambiguous" in window.flaws for window in windows)
        return DecodedSample(ranked[0], null, ranked[: self.options.n_best], spans, is_ambiguous)


def _best_first(written: list[Candidate]) -> list[Candidate]:
    """Sort replies by their scores or, if any lacks one, by how many windows gave their text."""
    if not any(math.isnan(each.score) for each in written):
        return sorted(written, key=lambda each: -each.score)
    votes = Counter(each.text for each in written)
    return sorted(written, key=lambda each: -votes[each.text])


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
