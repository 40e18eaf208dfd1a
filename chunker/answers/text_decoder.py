"""Answers from the replies that a model wrote. Each is looked for in the text of its window."""

import math
from collections import Counter
from functools import cached_property
from typing import NamedTuple

from chunker.answers.answer import Candidate
from chunker.answers.decoder import DecodedSample, Decoder, without_overlap
from chunker.answers.quotes import Searchable
from chunker.answers.replies import ReplyParser
from chunker.arrays import Array
from chunker.config.schema import NO_ANSWER
from chunker.readers.reader import Reply
from chunker.readers.thoughts import Thoughts
from chunker.windows.passages import Span, spans_of


class PlacedReply(NamedTuple):
    """A reply's quotes in their places."""

    score: float
    quotes: list[Candidate]  # none for "no answer"
    ambiguous: list[Candidate]  # those of them that stand at several places
    flaws: tuple[str, ...]
    is_usable: bool = True  # false if it has nothing but thoughts


class TextDecoder(Decoder):
    flaw_names = ("cut_off", "unplaced", "ambiguous", "whole_passage")

    def decode_windows(self, rows: Array, readings: list[Reply]) -> list[PlacedReply]:
        contexts = self.source.samples.contexts(self.source.numbers("sample_index", rows))
        return list(map(self._place, readings, spans_of(self.source, rows), contexts))

    @cached_property
    def _thoughts(self) -> Thoughts:
        return Thoughts(self.source)

    @cached_property
    def _no_answer(self) -> str:
        """Return the text for "no answer", as the tokenizer writes it. Span targets have no ids for it."""
        if self.source.spec.no_answer_ids:
            return self.source.tokenizer().reply_text(self.source.spec.no_answer_ids)
        return self.source.config.no_answer_text or NO_ANSWER

    def _place(self, reply: Reply, passage: Span, context: str) -> PlacedReply:
        """Look for a reply's quotes in its passage. One that is not found stays as it was written, without a place."""
        text = self._thoughts.remove(reply, passage.text)
        cut_off = ("cut_off",) if reply.cut_off else ()
        if text in (None, self._no_answer):
            return PlacedReply(reply.score, [], [], cut_off, is_usable=text is not None)
        window = Searchable(context, passage.start, passage.end)
        parser = ReplyParser(window, self._no_answer, one_per_line=self.source.config.labels.quotes_all)
        quotes = []
        ambiguous = []
        for written, places in parser.quotes(text or "", reply.cut_off):
            start, end = places[0] if places else (None, None)
            quotes.append(_candidate(context[start:end] if places else written, start, end, reply.score))
            if len(places) > 1:
                ambiguous.append(quotes[-1])
        has_flaw = {
            "unplaced": any(each.start is None for each in quotes),
            "ambiguous": bool(ambiguous),
            "whole_passage": any(each.start is not None and each.text == passage.text for each in quotes),
        }
        return PlacedReply(reply.score, quotes, ambiguous, (*cut_off, *filter(has_flaw.get, has_flaw)))

    def combine(self, windows: list[PlacedReply], context: str) -> DecodedSample:
        written = _best_first([quote for window in windows for quote in window.quotes])
        if not written:
            null = _candidate("", None, None, min(window.score for window in windows))
            return DecodedSample(null, null, [], [])
        # A model that was trained on text targets may answer freely. Any other reply is meant as a quote.
        is_free = self.source.config.labels.target == "text"
        if not is_free or any(each.probability is None for each in written):
            written.sort(key=lambda each: each.start is None)
        distinct: dict[tuple[str, int | None], Candidate] = {}
        for each in written:
            distinct.setdefault((each.text, None if is_free else each.start), each)
        ranked = list(distinct.values())
        spans = ranked if is_free else without_overlap(each for each in ranked if each.start is not None)
        # A window that wrote an answer tells nothing of the null's probability but that it is lower.
        null = Candidate("", None, None, -math.inf)
        is_ambiguous = any(each is ranked[0] for window in windows for each in window.ambiguous)
        return DecodedSample(ranked[0], null, ranked[: self.options.n_best], spans, is_ambiguous)


def _candidate(text: str, start: int | None, end: int | None, score: float) -> Candidate:
    return Candidate(text, start, end, score, None if math.isnan(score) else math.exp(min(score, 0)))


def _best_first(written: list[Candidate]) -> list[Candidate]:
    """Sort replies by their scores or, if any lacks one, by how many windows gave their text."""
    if not any(math.isnan(each.score) for each in written):
        return sorted(written, key=lambda each: -each.score)
    votes = Counter(each.text for each in written)
    return sorted(written, key=lambda each: -votes[each.text])
