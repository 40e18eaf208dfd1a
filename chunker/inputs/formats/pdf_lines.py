"""From the lines of a PDF's pages to running text, without heads, feet and the breaks that printing made."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from chunker.inputs.pages import PAGE_END
from chunker.text import UNSPACED

_TOP = 0
_BOTTOM = 1
_MARGIN = 72  # points from the edge. Body text mostly keeps out of it.
_WIDEST_MARGIN = 170
_MOST_HEAD_LINES = 4

_NUMBER = re.compile(r"\d{1,9}")
PAGE_NUMBER = re.compile(
    r"(?i)[-–—\[( ]*(page|p\.|seite|página|pagina|第)? ?(?P<number>\d{1,4}|[ivx]{1,6})"
    r"( ?(of|/|von|de|sur|di|van) ?\d+)?[-–—\]) 页頁]*"
)
_HEADING = re.compile(r"\w+ \d+")  # such as "Article 2", which may well begin page 2

BREAK = "\ufffe"  # what pdfium gives for "-" at the end of a line
_SOFT_BREAK = "\uffff"  # stands for any other hyphen there
_BREAKS = (BREAK, _SOFT_BREAK)
_OTHER_END_HYPHEN = re.compile(r"[\xad\u2010](?<=\w.)[^\S\n]*$", re.MULTILINE)
_UNWANTED = re.compile(r"[\x00-\t\x0b-\x1f\x7f-\xa0\xad\u200b\u200e\u200f\u202a-\u202e\ufb00-\ufdff\ufe70-\ufeff]")
_LIST_MARK = re.compile(r"[•◦▪‣·●○■\uf0b7]|([-–*]|\(?(\d{1,3}|[a-zA-Z]|[ivx]{2,5})[.)]|\d+(\.\d+)+\.?(?= [A-Z])) ")
_WIDE = re.compile(f"{UNSPACED.pattern}|[\u3000-\u303f\uff01-\uff60]")
_NO_WORD = re.compile(r"\W")
_PUNCTUATION = ".,;:!?()[]\"'“”‘’„«»"
_CHARACTERS_TO_A_BREAK = 1000  # with more breaks than this, they cannot all be those of compounds
_PREFIXES = ("non", "self", "semi")


class Place(NamedTuple):
    """Where a line stands on its page, in points."""

    line: int
    size: float
    rotation: int  # of the page, for the line to be upright
    distances: tuple[float, float]  # from the top and from the bottom


class Page(NamedTuple):
    lines: list[str]
    places: list[Place]
    is_picture: bool  # with at most a stamp's worth of text


class _Outer(NamedTuple):
    """A line near the top or the bottom of its page."""

    distance: float
    page: int
    line: int
    text: str
    size: float
    gap: float  # between it and the body
    is_apart: bool


def bodies(pages: list[Page]) -> list[list[str]]:
    """Return the lines of each page, without running heads and feet, page numbers, and the stamps on scans."""
    body_size = median_low([place.size for page in pages for place in page.places] or [0])
    removed: set[tuple[int, int]] = set()
    for side in (_TOP, _BOTTOM):
        outer = [_outer_lines(number, page, side, body_size) for number, page in enumerate(pages)]
        near = sorted(line for lines in outer for line in lines if line.distance < _WIDEST_MARGIN)
        running = {line for level in _levels(near) for line in _running(level, side, body_size)}
        running.update(_page_numbers([lines[0] for lines in outer if lines]))
        for lines in outer:
            body_start = next((line.distance for line in lines if line not in running), float("inf"))
            removed.update((line.page, line.line) for line in lines if line in running and line.distance <= body_start)
    stamps = Counter(_NUMBER.sub("", line.strip()) for page in pages if page.is_picture for line in set(page.lines))
    kept = [page.lines.copy() for page in pages]
    for number, at in sorted(removed, reverse=True):
        del kept[number][at]
    for body, page in zip(kept, pages, strict=True):
        if page.is_picture and all(stamps[_NUMBER.sub("", line.strip())] > 1 for line in body):
            body.clear()
    return kept


def _outer_lines(number: int, page: Page, side: int, body_size: float) -> list[_Outer]:
    """Return the lines nearest to one edge, from the outside in."""
    places = sorted((place.distances[side], place.line, place.size) for place in page.places)
    gaps = [inner[0] - outer[0] for outer, inner in pairwise(places)]
    steps = sorted(gap for gap in gaps if 4 < gap < 40)
    spacing = steps[len(steps) // 4] if len(steps) > 2 else 0
    lines: list[_Outer] = []
    for rank, (distance, line, size) in enumerate(places[:_MOST_HEAD_LINES]):
        if lines and distance > _WIDEST_MARGIN:
            break
        gap = max(gaps[rank:_MOST_HEAD_LINES], default=0)
        is_apart = gap > 1.8 * size and (gap > 1.25 * spacing or size < 0.9 * body_size)
        lines.append(_Outer(distance, number, line, page.lines[line].strip(), size, gap, is_apart))
    return lines


def _levels(lines: list[_Outer]) -> Iterator[list[_Outer]]:
    """Group sorted lines that stand at about the same height on their pages."""
    cuts = [at for at in range(1, len(lines)) if lines[at].distance - lines[at - 1].distance > 2]
    return (lines[start:stop] for start, stop in pairwise([0, *cuts, len(lines)]) if stop - start > 1)


def _running(level: list[_Outer], side: int, body_size: float) -> list[_Outer]:
    """Return the running lines of a level. Only a level that holds little else has any."""
    is_margin = level[0].distance < _MARGIN
    lines = [line for line in level if line.size < 1.25 * body_size]
    if 2 * sum(line.is_apart for line in lines) <= len(level):
        return []
    marks = {line: _marks(line, side, is_margin, line.size < 0.95 * body_size) for line in lines}
    pages_with = Counter(mark for mark, _ in {(mark, line.page) for line in lines for mark in marks[line]})
    repeated = {line for line in lines if any(pages_with[mark] > 1 for mark in marks[line])}
    if len(repeated) < (0.6 if is_margin else 0.75) * len(level):
        return []
    # What changes among repeated lines in the margin is the name of a section.
    running = [line for line in lines if line in repeated or (is_margin and line.is_apart and len(level) > 2)]
    return [line for line in running if not (pages_with[line.text] > 1 and _may_begin_body(line, side, body_size))]


def _may_begin_body(line: _Outer, side: int, body_size: float) -> bool:
    """Tell whether a line of the first page may be a title or a table's head. There, it interrupts nothing."""
    is_first = side == _TOP and line.page == 0 and line.line < _MOST_HEAD_LINES
    return is_first and line.size > 0.95 * body_size and line.gap < 3 * line.size


def _marks(line: _Outer, side: int, is_margin: bool, is_small: bool) -> list[object]:
    """List what a running line may share with others: its text, or a number that counts the pages."""
    is_unlike_body = is_margin or is_small  # or else it may be the head of a table or a form
    marks: list[object] = [line.text] if is_unlike_body else []
    if not is_unlike_body and _HEADING.fullmatch(line.text) and not PAGE_NUMBER.fullmatch(line.text):
        return []
    for match in _NUMBER.finditer(line.text):
        lead = int(match[0]) - line.page
        before = line.text[: match.start()]
        after = line.text[match.end() :]
        if is_unlike_body or lead <= 1:
            marks.append((before, lead, after))
            is_like_footnote = side == _BOTTOM and not is_margin and after
            if not (before and after) and not is_like_footnote:
                marks.append(lead)
    return marks


def _page_numbers(outermost: list[_Outer]) -> list[_Outer]:
    """Return the lines that are only a page's number. They may stand at any height, such as right below the text."""
    matches = {line: PAGE_NUMBER.fullmatch(line.text) for line in outermost}
    numbers = {line: match["number"] for line, match in matches.items() if match}
    leads = {line: int(number) - line.page for line, number in numbers.items() if number.isdecimal()}
    counts = Counter(leads.values())
    counting = [
        line for line, lead in leads.items() if lead <= 1 and (counts[lead] > 1 or (lead == 1 and line.is_apart))
    ]
    return counting + [line for line, number in numbers.items() if number.islower() and line.distance < _MARGIN]


def joined(pages: list[list[str]]) -> str:
    """Join the lines of paragraphs and the halves of words, and end each page with a form feed."""
    pages = [_cleaned(lines) for lines in pages]
    wrapped = [_wrapped_widths(lines) for lines in pages]
    usual_width = median_low([width for widths in wrapped for width in widths] or [float("inf")])
    next_firsts = [lines[0] if lines else "" for lines in pages[1:]]
    texts = []
    for lines, widths, next_first in zip(pages, wrapped, [*next_firsts, ""], strict=True):
        width = median_low(widths) if len(widths) > 5 else usual_width
        text = "".join([_ended(line, following, width) for line, following in pairwise([*lines, next_first])])
        # Some tokenizers delete a form feed, and would join the words around it.
        texts.append(text if text.endswith((" ", "\n", *_BREAKS)) else f"{text} ")
    return _with_whole_words(PAGE_END.join([*texts, ""]))


def _cleaned(lines: list[str]) -> list[str]:
    """Spell out ligatures and the joined forms of Arabic, and remove what is invisible."""
    text = "\n".join(lines).replace("\r\n", "\n").replace(_SOFT_BREAK, "")
    if "\xad" in text or "\u2010" in text:
        text = _OTHER_END_HYPHEN.sub(_SOFT_BREAK, text)
    return list(filter(None, map(str.strip, _UNWANTED.sub(_replacement, text).split("\n"))))


def _replacement(match: re.Match[str]) -> str:
    if match[0].isprintable():
        return unicodedata.normalize("NFKC", match[0])
    return " " if match[0].isspace() else ""


def _width(line: str) -> float:
    """Estimate a line's width in small letters. Capitals are wider, and a Chinese character is as wide as two."""
    return (len(line) + len(line.encode())) * (0.675 if line.isupper() and line[0] < "\u2e80" else 0.5)


def _wrapped_widths(lines: list[str]) -> list[float]:
    """Return the widths of the lines that seem to end inside a sentence."""
    pairs = pairwise(lines)
    widths = [
        _width(line) for line, rest in pairs if rest[0].isalpha() and not rest[0].isupper() and line[-1].isalpha()
    ]
    return [width for width in widths if width > 24]


def _ended(line: str, following: str, full_width: float) -> str:
    """Add what stands between a line and the next: a line end, a space, or nothing."""
    last = line[-1]
    if last in _BREAKS:
        return line if following else line[:-1] + "-\n"
    if not following or not _is_wrapped(line, following, full_width):
        return line + "\n"
    if last in "-–—/" and line[-2:-1] not in " -":
        return line
    return line if last > "\x7f" and _WIDE.match(last) and _WIDE.match(following) else line + " "


def _is_wrapped(line: str, following: str, full_width: float) -> bool:
    """Tell whether a line ends only because the next word had no room."""
    last = line[-1]
    filled = (_width(line) + following[:15].find(" ")) / full_width
    if filled < 0.45:
        return False
    if _LIST_MARK.match(following):
        return filled > 0.9 and (last.islower() or last == ",") and not line.endswith((" and", " or"))
    if last.isdigit() and following[-1].isdigit():  # rows of a table, or of contents
        return False
    may_be_heading = following[-1] not in ".。" and len(following) < 0.7 * len(line)
    if last in ".:。":
        return filled > 0.9 and not may_be_heading
    return following[0].islower() or (filled > 0.8 and not (last.isdigit() and may_be_heading))


def _with_whole_words(text: str) -> str:
    """Join broken words. A hyphen stays if the rest of the document shows that it belongs there."""
    marks = [mark for mark in _BREAKS if mark in text]
    if not marks:
        return text
    for mark in marks:  # a word that is split over two pages belongs to the first
        text = re.sub(rf"{mark}\f(\S{{1,40}})(\s?)", lambda match: f"{match[0][0]}{match[1]}{match[2] or ' '}\f", text)
    words = {token.lower().strip(_PUNCTUATION) for token in set(text.replace("\u2010", "-").split())}
    for parts in [word.split("-") for word in words if "-" in word]:
        words.update(parts, map("-".join, pairwise(parts)))
    # Browsers hyphenate with a sign of their own, so each sign is judged by itself.
    for mark in marks:
        pieces = text.split(mark)
        halves = [(_word_at(before[:-40:-1])[::-1], _word_at(after)) for before, after in pairwise(pieces)]
        shown_whole = sum((left + right).lower() in words for left, right in halves)
        hyphenates = shown_whole > len(halves) / 5 or len(text) / len(pieces) < _CHARACTERS_TO_A_BREAK
        hyphens = ["-" if _has_hyphen(left, right, words, hyphenates) else "" for left, right in halves]
        text = "".join(piece + hyphen for piece, hyphen in zip(pieces, [*hyphens, ""], strict=True))
    return text


def _word_at(text: str) -> str:
    return _NO_WORD.split(text[:40], 1)[0]


def _has_hyphen(left: str, right: str, words: set[str], hyphenates: bool) -> bool:
    """Tell whether two halves are a compound, given the document's words and whether it breaks plain words."""
    if f"{left}-{right}".lower() in words:
        return True
    if (left + right).lower() in words:
        return False
    if not hyphenates or len(left) < 2 or not (left + right).isalpha() or (left.islower() and right[:1].isupper()):
        return True
    return left.lower() in _PREFIXES or (min(len(left), len(right)) > 3 and {left.lower(), right.lower()} <= words)
