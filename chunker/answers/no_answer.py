"""The ways in which a reply says that there is no answer. They are compared by their words, as quotes are."""

from functools import lru_cache

from chunker.answers.dressing import undressed
from chunker.answers.quotes import words_of

_SHORT = 200  # characters at either end of a text that are looked at
_DRESS = 20  # characters of punctuation round the words
_USUAL = (("none",), ("null",), ("n", "a"))
_EMPTY = ("", '""', "''")


class NoAnswer:
    """`text` is what the model was told to write."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._words = _words(text[:_SHORT])

    def is_all_of(self, text: str) -> bool:
        if text == self._text or text in _EMPTY:
            return True
        words = _words(text) if len(text) < len(self._text) + _DRESS else ()
        return bool(words) and words in (self._words, *_USUAL)

    def begins(self, line: str) -> bool:
        """Tell whether a line says so before anything else but a lead-in."""
        line = line[:_SHORT]
        if {*self._words[:1], *(words[0] for words in _USUAL)}.isdisjoint(_words(line)):  # which is far quicker
            return False
        for each in undressed(line):
            words = _words(each.quote)
            if words in _USUAL or (self._words and words[: len(self._words)] == self._words):
                return True
        return False

    def ends(self, line: str) -> bool:
        return self.begins(line) or (bool(self._words) and _words(line[-_SHORT:])[-len(self._words) :] == self._words)


@lru_cache(64)
def _words(text: str) -> tuple[str, ...]:
    return tuple(words_of(text))
