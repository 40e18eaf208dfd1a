"""Noticing a word such as CANNOTANSWER, which is appended to every context so that "no answer" has a span."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

_LONGEST = 40


@dataclass
class EndMarkers:
    endings: Counter[str] = field(default_factory=Counter)  # the last words of distinct contexts
    answers: set[str] = field(default_factory=set)  # those that are their own context's last word

    def add(self, contexts: Iterable[str], answers: Iterable[tuple[str, str]]) -> None:
        """Each answer comes after its context."""
        self.endings.update(map(_last_word, contexts))
        self.answers.update(word for context, text in answers if text.strip() == (word := _last_word(context)))

    def merge(self, other: "EndMarkers") -> None:
        self.endings += other.endings
        self.answers |= other.answers

    def marker(self) -> str | None:
        """Among few contexts a shared last word may be chance, so it must look like a marker too."""
        for word, contexts in self.endings.most_common(1):
            is_shared = contexts > 0.9 * self.endings.total() and (contexts > 5 or word.isupper())
            if word and is_shared and word in self.answers:
                return word
        return None


def _last_word(text: str) -> str:
    return "".join(text[-_LONGEST:].split()[-1:])
