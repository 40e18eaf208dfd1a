"""The one way to read a reply: it says that there is no answer, or it holds one quote, or several."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from chunker.answers.dressing import (
    Undressed,
    is_bold_title,
    is_heading,
    is_list_item,
    json_texts,
    lines_of,
    list_number,
    quotes_in_a_row,
    undressed,
)
from chunker.answers.no_answer import NoAnswer
from chunker.answers.quotes import Place, Searchable, has_words, plain_marks, words_of

_MOST_LINES = 20_000  # distinct ones; a reply with more is not searched
_NEARBY = 200  # characters
_YES_OR_NO = re.compile(r"(?i)\W*(yes|no)\W*")
_SENTENCE_ENDS = set(".!?;।؟")
_PAUSES = set(',:()"、،')
_OPENINGS = set('-*+•"([')


class Quote(NamedTuple):
    """A quote as the model wrote it, and its places. The first of those is the answer's."""

    written: str
    places: list[Place]


class ReplyParser:
    """Finds the quotes of a reply in its window. With `one_per_line`, the model was asked for a quote on each line."""

    def __init__(self, window: Searchable, no_answer: str = "", one_per_line: bool = False) -> None:
        self._window = window
        self._no_answer = NoAnswer(no_answer)
        self._one_per_line = one_per_line

    def quotes(self, reply: str, is_cut_off: bool = False) -> list[Quote]:
        """Return the quotes in a reply that is rid of its thoughts. For "no answer" there are none."""
        if self._no_answer.is_all_of(reply):
            return []
        is_verbatim = reply in self._window.text and reply not in ("[]", "{}")
        if is_verbatim and not (self._one_per_line and "\n" in reply):
            places = self._places(reply, is_cut_off)
            if places:
                return [Quote(reply, places)]
        texts = json_texts(reply, self._window.text, is_cut_off, self._no_answer.is_all_of)
        texts = [reply] if texts is None else list(dict.fromkeys(texts))
        if len(texts) > _MOST_LINES:
            return [Quote(reply, [])]
        quotes = [quote for text in texts for quote in self._quotes_in(text.strip(), is_cut_off and text is texts[-1])]
        return _with_places_chosen(quotes)

    def _quotes_in(self, text: str, is_cut_off: bool) -> list[Quote]:
        if self._no_answer.is_all_of(text):
            return []
        quotes = self._without_fragments(self._joined(self._lines(text), is_cut_off))
        if self._says_no_answer(quotes):
            return []
        if any(quote.places for quote in quotes):
            return [quote for quote in quotes if quote.places or self._is_misquote(quote.written)]
        return [Quote(text, [])]

    def _lines(self, text: str) -> list[str]:
        """Divide a text into lines. Each of several quotes on one line, as in "A" and "B", becomes a line too."""
        lines = lines_of(text)
        if len(lines) > _MOST_LINES:
            lines = list(dict.fromkeys(lines))
        if len(lines) > _MOST_LINES:
            return []
        if len(lines) > 1 and not self._one_per_line:
            lines = list(filter(has_words, lines))
        divided = []
        for line in lines:
            several = quotes_in_a_row(line)
            divided += several if several and not self._places(line, False) else [line]
        return divided

    def _says_no_answer(self, lines: list[Quote]) -> bool:
        """Tell whether a reply begins with "no answer", or comes to that in the end."""
        said = [each for each in lines if each.places or not is_heading(each.written)]
        if not said:
            return False
        if not said[0].places and self._no_answer.begins(said[0].written):
            return True
        *earlier, last = said
        if last.places or not self._no_answer.ends(last.written):
            return False
        # Some models add the bare words to their quotes. After remarks, they are a verdict.
        is_afterthought = earlier and all(each.places for each in earlier) and self._no_answer.is_all_of(last.written)
        return not is_afterthought

    def _is_misquote(self, line: str) -> bool:
        """Tell a line that was meant as a quote, and so is counted, from a remark."""
        if not (self._one_per_line or is_list_item(line)):
            return False
        is_remark = line.endswith(":") or is_heading(line) or self._no_answer.begins(line)
        return has_words(line) and not is_remark

    def _places(self, line: str, is_cut_off: bool) -> list[Place]:
        """Look for a line, and then for what is left of it without its dress."""
        for each in undressed(line):
            if self._no_answer.is_all_of(each.quote) or _YES_OR_NO.fullmatch(each.quote[:_NEARBY]):
                return []
            places = self._window.places(each.quote, is_cut_off)
            if number := list_number(each.quote):  # "1. 500 euros" is no quote of "1500 euros"
                places = [place for place in places if self._window.context.startswith(number, place.start)]
            if places:
                return [] if self._is_after_own_lead_in(each, places) else places
        return []

    def _is_after_own_lead_in(self, rest: Undressed, places: list[Place]) -> bool:
        """Tell whether the document has such a lead-in too. Then the line was one quote, with a mistake in it."""
        if not rest.mark:
            return False
        mark = plain_marks(rest.mark)
        edges = [place.start for place in places] + [place.end for place in self._window.places(rest.lead_in)]
        return any(mark in self._window.marks_around(edge) for edge in edges)

    def _joined(self, lines: list[str], is_cut_off: bool) -> list[Quote]:
        """Place each line, together with the next ones if they are more of the same quote."""
        quotes: list[Quote] = []
        for number, line in enumerate(lines, 1):
            is_cut = is_cut_off and number == len(lines)
            own = Quote(line, self._places(line, is_cut))
            if quotes:
                written = f"{quotes[-1].written}\n{line}"
                both = Quote(written, self._places(written, is_cut))
                if both.places and self._are_one(quotes[-1].written, own, both.places[0]):
                    quotes[-1] = both
                    continue
            quotes.append(own)
        # A heading's words may be in the window too.
        headings = {at for at, (line, after) in enumerate(pairwise(quotes)) if self._is_heading(line, after.written)}
        return _without_places(quotes, headings)

    def _is_heading(self, line: Quote, next_line: str) -> bool:
        window = self._window
        if is_heading(line.written) or line.written.startswith("#"):
            return True
        if line.written.rstrip("*_").endswith(":"):
            return all(":" not in window.marks_around(place.end) for place in line.places)
        # A quote may be bold too. But a heading also begins a line of the document.
        begins_line = any(place.start == 0 or "\n" in window.marks_around(place.start) for place in line.places)
        return begins_line and is_bold_title(line.written) and not is_bold_title(next_line)

    def _are_one(self, before: str, line: Quote, both: Place) -> bool:
        """Tell whether lines that follow each other in the document too are one quote, or two."""
        if self._one_per_line and line.places and not line.written[0].islower():
            return False
        starts = [place.start for place in line.places if place.end == both.end]
        if not starts:
            return True
        marks = self._window.marks_around(starts[0])
        if starts[0] == both.start or _opens_anew(line.written, marks):
            return False
        if "\n" in marks and not self._one_per_line:
            return True
        written = plain_marks(before[-4:] + line.written[:4])
        return _SENTENCE_ENDS.isdisjoint(marks) and _PAUSES.intersection(marks) <= set(written)

    def _without_fragments(self, quotes: list[Quote]) -> list[Quote]:
        """Take away the places of lines that are the rest of a quote with a mistake in it."""
        fragments = set()
        for at, (first, second) in enumerate(pairwise(quotes)):
            if self._are_one_with_mistake(first, second):
                fragments |= {at, at + 1}
        return _without_places(quotes, fragments)

    def _are_one_with_mistake(self, first: Quote, second: Quote) -> bool:
        window = self._window
        if first.places and second.places:
            gaps = (window.context[one.end : other.start] for one in first.places for other in second.places)
            return any(self._is_missing_word(gap, second.written) for gap in gaps if 0 < len(gap) < _NEARBY)
        if is_heading(first.written):
            return False
        misquote = second.written if first.places else first.written
        reach = _NEARBY + 2 * len(misquote)
        neighbours = {}  # by each edge of the placed line, the document's words beyond it, nearest first
        for _, end in first.places:
            neighbours[end] = words_of(window.context[end : min(end + reach, window.whole.end)])
        for start, _ in second.places:
            neighbours[start] = words_of(window.context[max(start - reach, window.whole.start) : start])[::-1]
        edges = (edge for edge in neighbours if self._may_run_on(edge, second.written))
        return any(self._is_miscopied(misquote, neighbours[edge], edge) for edge in edges)

    def _is_missing_word(self, gap: str, next_line: str) -> bool:
        is_copied_break = "\n" in gap and not self._one_per_line
        return is_copied_break and len(words_of(gap)) == 1 and not _opens_anew(next_line, plain_marks(gap))

    def _may_run_on(self, at: int, next_line: str) -> bool:
        marks = self._window.marks_around(at)
        is_between_quotes = self._one_per_line and not _SENTENCE_ENDS.isdisjoint(marks)
        return not (is_between_quotes or _opens_anew(next_line, marks))

    def _is_miscopied(self, line: str, nearby: list[str], at: int) -> bool:
        """Tell whether most of a line's words are among those that stand next to a position, nearest first."""
        for each in undressed(line):
            words = words_of(each.quote)
            shared = (Counter(words) & Counter(nearby[: len(words) + 2])).total()
            if words and 2 * shared >= len(words):
                return True
            # One word is too few to compare. But the document breaks its line here too, or its sentence goes on.
            marks = self._window.marks_around(at)
            if words and len(each.quote.split()) == 1 and ("\n" in marks or (marks == " " and not self._one_per_line)):
                return not self._no_answer.begins(line)
        return False


def _without_places(quotes: list[Quote], numbers: set[int]) -> list[Quote]:
    return [Quote(quote.written, []) if at in numbers else quote for at, quote in enumerate(quotes)]


def _opens_anew(line: str, marks: str) -> bool:
    """Tell whether a line begins with a bullet or quotation mark that the document does not have there."""
    first = plain_marks(line[:1])
    return first in _OPENINGS and first not in marks


def _with_places_chosen(quotes: list[Quote]) -> list[Quote]:
    """Of a quote's places, put first one that no other quote needs, and that follows the quote before it."""
    distinct = list({quote.written: quote for quote in quotes}.values())
    taken = {quote.places[0] for quote in distinct if len(quote.places) == 1}
    previous_end = 0
    for _, places in distinct:
        if len(places) > 1:
            ranks = {own: (any(map(own.overlaps, taken)), own.start < previous_end) for own in places}
            places.sort(key=ranks.__getitem__)
            taken.add(places[0])
        previous_end = places[0].end if places else previous_end
    return distinct
