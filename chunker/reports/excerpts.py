"""What a person needs to find and read a place in a document."""

from chunker.windows.sentences import between_sentences, between_words

NEAR = 200  # characters on each side of an answer that are shown with it
_LONGEST_NAME = 60


def excerpt(context: str, start: int, end: int, reach: int = NEAR) -> tuple[int, int]:
    """The edges of up to `reach` characters more on each side: whole sentences, or else whole words."""
    low, high = max(start - reach, 0), min(end + reach, len(context))
    if low > 0 and (gaps := _gaps(context, low, start)):
        low = gaps[0][1]
    if high < len(context) and (gaps := _gaps(context, end, high)):
        high = gaps[-1][0]
    return low, high


def _gaps(context: str, low: int, high: int) -> list[tuple[int, int]]:
    sentences = between_sentences(context, low, high, doubts_full_stops=False)  # a false end loses nothing here
    return list(sentences) or list(between_words(context, low, high))


def line_at(context: str, place: int) -> int:
    """Counted from 1, as an editor counts."""
    feeds, returns, both = (context.count(ending, 0, place) for ending in ("\n", "\r", "\r\n"))
    return 1 + feeds + returns - both


def document_name(document_id: str | None, context: str) -> str:
    """One without an id goes by its first words, which are often its title."""
    if document_id:
        return document_id
    words = " ".join(context.lstrip("\ufeff").lstrip()[: 10 * _LONGEST_NAME].split())
    return words if len(words) <= _LONGEST_NAME else f"{words[: excerpt(words, 0, 20, _LONGEST_NAME - 20)[1]]}…"
