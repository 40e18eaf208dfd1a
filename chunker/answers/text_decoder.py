"""Answers from the replies that a model wrote."""

import math
from collections import Counter
from functools import cached_property

from chunker.answers.answer import Candidate
from chunker.answers.decoder import DecodedSample, Decoder, without_overlap
from chunker.answers.quotes import PlacedReply, place_reply
from chunker.arrays import Array
from chunker.config.schema import NO_ANSWER
from chunker.readers.reader import Reply
from chunker.windows.passages import spans_of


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
