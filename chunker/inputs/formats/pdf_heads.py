"""Telling a PDF's running heads, feet and page numbers from the body of its pages."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

_TOP = 0
_BOTTOM = 1
_MARGIN = 72  # points from the edge. Body text mostly keeps out of it.
_WIDEST_MARGIN = 170
_MOST_HEAD_LINES = 4
_PAGES_THAT_COUNT = 5  # on fewer, numbers such as those of "Schedule 1" may follow the pages by chance

_NUMBER = re.compile(r"\d{1,9}")
PAGE_NUMBER = re.compile(
    r"(?i)[-–—\[( ]*(page|p\.|seite|página|pagina|第)? ?(?P<number>\d{1,4}|[ivx]{1,6})"
    r"( ?(of|/|von|de|sur|di|van) ?\d+)?[-–—\]) 页頁]*"
)
_NAMED_PAGE = re.compile(
    r"(?i)[-–—|, ]{,5}(\b(page|seite|página|pagina) \d+( ?(of|/|von|de|sur|di|van) ?\d+)?|(?<!\S)\d{1,4} ?/ ?\d{1,4}$)"
)
_ROMAN = re.compile("[ivxlc]{1,7}")
_HEADING = re.compile(r"\w+ \d+")  # such as "Article 2", which may well begin page 2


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


class Body(NamedTuple):
    """A page without its running lines. Those that say something new are set apart, since a head may hold an answer."""

    lines: list[str]
    heads: list[str]
    feet: list[str]


class _Outer(NamedTuple):
    """A line near the top or the bottom of its page."""

    distance: float
    page: int
    line: int
    text: str
    size: float
    gap: float  # between it and the body
    is_apart: bool


def bodies(pages: list[Page]) -> list[Body]:
    """Take running heads and feet, page numbers, and the stamps on scans out of each page."""
    body_size = median_low([place.size for page in pages for place in page.places] or [0])
    removed: dict[tuple[int, int], int] = {}  # the side, by page and line
    for side in (_TOP, _BOTTOM):
        outer = [_outer_lines(number, page, side, body_size) for number, page in enumerate(pages)]
        near = sorted(line for lines in outer for line in lines if line.distance < _WIDEST_MARGIN)
        running = {line for level in _levels(near) for line in _running(level, side, body_size)}
        running.update(_page_numbers([lines[0] for lines in outer if lines]))
        for lines in outer:
            body_start = next((line.distance for line in lines if line not in running), float("inf"))
            outside = (line for line in lines if line in running and line.distance <= body_start)
            removed.update(((line.page, line.line), side) for line in outside)
    stamps = Counter(_NUMBER.sub("", line.strip()) for page in pages if page.is_picture for line in set(page.lines))
    kept = [page.lines.copy() for page in pages]
    for number, at in sorted(removed, reverse=True):
        del kept[number][at]
    for body, page in zip(kept, pages, strict=True):
        if page.is_picture and all(stamps[_NUMBER.sub("", line.strip())] > 1 for line in body):
            body.clear()
    texts = {(number, pages[number].lines[at].strip()): side for (number, at), side in sorted(removed.items())}
    return _with_new_lines(kept, texts)


def _with_new_lines(kept: list[list[str]], running: dict[tuple[int, str], int]) -> list[Body]:
    """Give each page the running lines that have not been seen before. A page without a body stays without text."""
    leads = Counter(int(number) - page for page, line in running for number in set(_NUMBER.findall(line)))
    page_leads = {lead for lead, pages in leads.items() if lead <= 1 and pages >= _PAGES_THAT_COUNT}
    found = [Body(lines, [], []) for lines in kept]
    seen = {""}
    for (page, printed), side in running.items():
        line = _NAMED_PAGE.sub("", printed)
        words = _without_page_number(line, {str(page + lead) for lead in page_leads})
        if words in seen or not kept[page]:
            continue
        seen.add(words)
        nearby = " ".join(text for lines in kept[max(page - 1, 0) : page + 1] for text in lines)
        if f" {words} " not in f" {_words(nearby)} ":  # or else it repeats a title
            (found[page].heads if side == _TOP else found[page].feet).append(line)
    return found


def _without_page_number(line: str, page_numbers: set[str]) -> str:
    if PAGE_NUMBER.fullmatch(line):
        return ""
    parts = (part for part in line.split() if part.strip("-–—|[](),") not in page_numbers)
    return _words(" ".join(part for part in parts if not _ROMAN.fullmatch(part)))


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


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
