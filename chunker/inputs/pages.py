"""The pages of a document's text. A form feed ends a page, and a text without one has no pages."""

import re

from chunker.text import ranges

PAGE_END = "\f"
_WORD_CHARACTER = re.compile(r"\w")


def page_at(text: str, place: int) -> int | None:
    """Return the page of a character, counted from 1."""
    return 1 + text.count(PAGE_END, 0, place) if PAGE_END in text else None


def pages_of(text: str) -> list[str]:
    """Return the text of each page. What follows the last form feed is a page only if it has text."""
    *pages, rest = text.split(PAGE_END)
    return [*pages, rest] if pages and _WORD_CHARACTER.search(rest) else pages


def pages_without_text(text: str) -> list[int]:
    """List the pages that have no letter or digit, such as those that were scanned."""
    return [number for number, page in enumerate(pages_of(text), 1) if not _WORD_CHARACTER.search(page)]


def name_pages(numbers: list[int]) -> str:
    """Name sorted pages in a few words: [2, 3, 4, 9] gives "pages 2-4, 9"."""
    return f"{'page' if len(numbers) == 1 else 'pages'} {', '.join(ranges(numbers))}"
