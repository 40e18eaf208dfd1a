"""Noticing a word such as CANNOTANSWER, which is appended to every context so that "no answer" has a span."""

from collections import Counter
from collections.abc import Iterable

_LONGEST = 40


def end_words(contexts: Iterable[str], answers: Iterable[tuple[str, str]]) -> Counter[tuple[str, str]]:
    """How often each word ends a `context`, and is its own context's `answer`. Each answer comes after its context."""
    found = Counter(("context", _last_word(context)) for context in contexts)
    return found + Counter(("answer", text.strip()) for context, text in answers if text.strip() == _last_word(context))


def end_marker(words: Counter[tuple[str, str]]) -> str | None:
    """Among few contexts a shared last word may be chance, so it must look like a marker too."""
    endings = Counter({word: times for (role, word), times in words.items() if role == "context"})
    for word, contexts in endings.most_common(1):
        is_shared = contexts > 0.9 * endings.total() and (contexts > 5 or word.isupper())
        if word and is_shared and words["answer", word]:
            return word
    return None


def _last_word(text: str) -> str:
    return "".join(text[-_LONGEST:].split()[-1:])
