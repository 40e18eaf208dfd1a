"""What a person needs to find and read a place in a document."""

import re

from chunker.windows.sentences import between_sentences, between_words

_NEAR = 200  # characters on each side of an answer that are shown with it
_SHORTEST_NAME = 20
_LONGEST_NAME = 60
_LETTER = re.compile(r"[^\W\d_]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


def excerpt(context: str, start: int, end: int, reach: int = _NEAR) -> tuple[int, int]:
    """Widen a span by up to `reach` characters on each side, to whole sentences or else whole words."""
    low = max(start - reach, 0)
    high = min(end + reach, len(context))
    if low > 0:
        low = min((gap_end for _, gap_end in _gaps(context, low, start)), default=low)
    if high < len(context):
        high = max((gap_start for gap_start, _ in _gaps(context, end, high)), default=high)
    return low, high


def _gaps(context: str, low: int, high: int) -> list[tuple[int, int]]:
    sentences = between_sentences(context, low, high, doubts_full_stops=False)  # a false end loses nothing here
    return list(sentences) or list(between_words(context, low, high))


def line_at(context: str, place: int) -> int:
    """Return the line of a character, counted from 1 as an editor counts."""
    feeds, returns, both = (context.count(ending, 0, place) for ending in ("\n", "\r", "\r\n"))
    return 1 + feeds + returns - both


def is_right_to_left(text: str) -> bool:
    """Go by most letters. A browser or a spreadsheet would go by the first, which may be that of a Latin name."""
    return not text.isascii() and 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text))


def document_name(document_id: str | None, context: str) -> str:
    """Return a document's id or else its first words, which are often its title."""
    if document_id:
        return document_id
    words = " ".join(context.lstrip("\ufeff").lstrip()[: 10 * _LONGEST_NAME].split())
    if len(words) <= _LONGEST_NAME:
        return words
    _, end = excerpt(words, 0, _SHORTEST_NAME, _LONGEST_NAME - _SHORTEST_NAME)
    return f"{words[:end]}…"
