"""Counts what labelled documents tell about each question, and makes a ranker of the counts.

The counts are whole numbers, so they give the same ranker in whatever order they are added up.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from chunker.arrays import Array
from chunker.windows.ranker import PARTS, RANKER_KIND, RANKER_VERSION, Lesson, Ranker, part_bounds
from chunker.windows.words import Words, split_words

Span: TypeAlias = tuple[int, int]  # the characters at which an answer starts and ends

_MOST_WORDS = 64  # of a lesson; more rank no better, and take longer
_NEAR = 100  # characters on each side of an answer, where a heading or "a deposit of" stands
_QUESTION_DOCUMENTS = 2  # a question's own words count as much as the answers in so many documents
_WINDOW_WORDS = 250  # roughly
_WHOLE = 1_000_000  # shares of a document are counted in millionths


class LabelledDocument(NamedTuple):
    digest: str
    text: str
    answers: dict[str, set[Span]]  # by the question's key; empty where it has none


@dataclass
class _QuestionCounts:
    """Counts over the documents in which one question has an answer."""

    documents: int = 0
    votes: Counter[str] = field(default_factory=Counter)  # from each document, 2 for a word in an answer, 1 near one
    hits: Array = field(default_factory=lambda: np.zeros(PARTS, np.int64))  # each part's share of the answers
    chance: Array = field(default_factory=lambda: np.zeros(PARTS, np.int64))  # and of the text

    def add(self, other: "_QuestionCounts") -> None:
        self.documents += other.documents
        self.votes.update(other.votes)
        self.hits += other.hits
        self.chance += other.chance


class Evidence:
    """The counts of some documents."""

    def __init__(self) -> None:
        self._digests: list[str] = []
        self._word_counts = Counter[str]()
        self._questions = defaultdict[str, _QuestionCounts](_QuestionCounts)

    @classmethod
    def joined(cls, parts: Iterable["Evidence"]) -> "Evidence":
        whole = cls()
        for part in parts:
            whole._digests += part._digests
            whole._word_counts.update(part._word_counts)
            for question, counts in part._questions.items():
                whole._questions[question].add(counts)
        return whole

    def count(self, documents: Sequence[LabelledDocument]) -> None:
        """Add the counts of these documents."""
        words = split_words([document.text for document in documents])
        spellings = np.array(list(words.vocabulary), object)
        self._word_counts.update(dict(zip(words.vocabulary, np.bincount(words.numbers).tolist(), strict=True)))
        for number, document in enumerate(documents):
            self._digests.append(document.digest)
            (bounds,) = part_bounds(np.array([len(document.text)]))
            for question, spans in document.answers.items():
                counts = self._questions[question]
                if not spans:
                    continue
                counts.documents += 1
                for margin in (0, _NEAR):
                    counts.votes.update(spellings[_words_around(words, number, spans, margin)].tolist())
                parts = np.unique(bounds.searchsorted([start for start, _ in spans], "right") - 1)
                counts.hits[parts] += _WHOLE // len(parts)
                counts.chance += _WHOLE * np.diff(bounds) // len(document.text)

    def ranker(self) -> Ranker:
        questions = sorted(self._questions)
        own_words = _distinct_words(questions)
        sharing = Counter(word for words in own_words for word in words)
        total = max(self._word_counts.total(), 1)
        rarities = defaultdict(lambda: _rarity(0), {word: _rarity(n / total) for word, n in self._word_counts.items()})
        lessons = {}
        for question, words in zip(questions, own_words, strict=True):
            # A word that many questions have, such as "which", says little about any of them.
            of_question = {word: _QUESTION_DOCUMENTS / math.sqrt(sharing[word]) for word in words}
            lessons[question] = _lesson(self._questions[question], of_question, rarities)
        digests = sorted(self._digests)
        return Ranker(kind=RANKER_KIND, format_version=RANKER_VERSION, questions=lessons, documents=digests)


def _words_around(words: Words, text: int, spans: set[Span], margin: int) -> Array:
    """Return the distinct words that start in these spans of a text, or within `margin` characters of them."""
    first, stop = words.text_places[text : text + 2].tolist()
    found = [words.between(first + max(start - margin, 0), min(first + end + margin, stop)) for start, end in spans]
    return np.unique(np.concatenate(found))


def _distinct_words(texts: list[str]) -> list[set[str]]:
    words = split_words(texts)
    spellings = list(words.vocabulary)
    places = zip(words.text_places[:-1], words.text_places[1:], strict=True)
    return [{spellings[number] for number in words.between(start, stop).tolist()} for start, stop in places]


def _rarity(frequency: float) -> float:
    """Estimate the weight that BM25 gives a word which is this share of all words."""
    return math.log(1 + 1 / (_WINDOW_WORDS * frequency + 0.01))


def _lesson(counts: _QuestionCounts, of_question: dict[str, float], rarities: dict[str, float]) -> Lesson:
    support = {word: votes / 2 for word, votes in counts.votes.items()}
    for word, documents in of_question.items():
        support[word] = support.get(word, 0) + documents
    # Common words score little in any window, so they would only take the place of telling ones.
    best = heapq.nsmallest(_MOST_WORDS, ((-documents * rarities[word], word) for word, documents in support.items()))
    weights = {word: _rounded(support[word] / (counts.documents + _QUESTION_DOCUMENTS)) for _, word in best}
    parts = (counts.hits + _WHOLE) / (counts.chance + _WHOLE)
    return Lesson(documents=counts.documents, words=weights, parts=list(map(_rounded, parts.tolist())))


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
