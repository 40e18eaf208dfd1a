"""The arithmetic of SQuAD's and CUAD's evaluations, on texts alone."""

import math
import re
import string
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chunker.arrays import Array, run_starts
from chunker.errors import ConfigError
from chunker.text import UNSPACED

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
# MLQA's languages that have articles. It takes the Arabic one out even inside a word.
_ARTICLES = {
    "en": r"\b(?:a|an|the)\b",
    "es": r"\b(?:un|una|unos|unas|el|la|los|las)\b",
    "de": r"\b(?:ein|eine|einen|einem|eines|einer|der|die|das|den|dem|des)\b",
    "vi": r"\b(?:của|là|cái|chiếc|những)\b",
    "ar": "ال",
}
_CHINESE_WORD = re.compile(r"[\u4e00-\u9fa5]|[^\s\u4e00-\u9fa5]+")
_BY_CHARACTER = ("ja", "th", "lo", "km", "my", "bo", "dz", "yue")
# Japanese and Korean have Chinese characters too, so they come first.
_SCRIPTS = {"ja": "[\u3040-\u30fa]", "ko": "[\uac00-\ud7a3]", "zh": "[\u4e00-\u9fff]", "th": "[\u0e00-\u0e7f]"}
_CUAD_MARKS = str.maketrans("/", " ", ".,;:")
# The probabilities at which CUAD's curve of precision and recall has its points.
_CONFIDENCES = np.append(np.arange(0.99, 0, -0.01), [0.001, 0])


@dataclass(frozen=True)
class Language:
    """The rules by which a score splits a text into words."""

    code: str | None = None  # None stands for SQuAD's rules

    @classmethod
    def named(cls, name: str | None) -> "Language":
        """Parse a language's code. A region or script, as in `zh-TW`, makes no difference."""
        if name is None:
            return cls()
        tag = re.fullmatch(r"([a-z]{2}|yue)([-_][a-z0-9]+)*", str(name).lower())
        if not tag:
            raise ConfigError(
                f"--language or language=: name it by its code of two letters, such as en, de or zh, not as {name!r}"
            )
        return cls(tag[1])

    @property
    def splits_without_spaces(self) -> bool:
        return self.code in ("zh", *_BY_CHARACTER)

    def cannot_split(self, text: str) -> bool:
        """Tell whether a script without spaces stays one long word, as Thai does under the rules for Chinese."""
        return bool(UNSPACED.search(text)) and any(len(UNSPACED.findall(word)) > 1 for word in self.words(text))

    def words(self, text: str) -> list[str]:
        """Return the words in lower case, without punctuation and articles."""
        text = text.lower().translate(_ASCII_PUNCTUATION)
        if self.code:
            text = "".join(each for each in text if not unicodedata.category(each).startswith("P"))
        if articles := _ARTICLES.get(self.code or "en"):
            text = re.sub(articles, " ", text)
        if self.code == "zh":
            return _CHINESE_WORD.findall(text)
        return list("".join(text.split())) if self.code in _BY_CHARACTER else text.split()


def language_by_script(text: str) -> str | None:
    """Return the code of a language that its script gives away."""
    if text.isascii():
        return None
    return next((code for code, script in _SCRIPTS.items() if re.search(script, text)), None)


def compare(text: str, gold: list[str], squad_2: bool, language: Language) -> tuple[float, float]:
    """Return exact match and F1, from 0 to 1, against the gold text that gives most."""
    words = language.words(text)
    truths = list(map(language.words, gold))
    if squad_2:
        truths = [truth for truth in truths if truth]
        if not truths:
            return float(not words), float(not words)
    return float(words in truths), max(_f1(words, truth) for truth in truths)


def _f1(words: list[str], truth: list[str]) -> float:
    shared = (Counter(words) & Counter(truth)).total()
    return 2 * shared / (len(words) + len(truth)) if shared else 0.0


def best_threshold(margins: Array, answered: Array, unanswered: Array) -> tuple[float, float]:
    """Return the highest mean score that any null threshold gives, and the lowest threshold that gives it.

    A sample scores `answered` if its margin is at most the threshold, and `unanswered` otherwise.
    """
    order = np.argsort(margins, kind="stable")
    last_of_equals = run_starts(margins[order][::-1])[::-1]
    thresholds = margins[order][last_of_equals]
    gains = np.cumsum((answered - unanswered)[order])[last_of_equals]
    best = int(gains.argmax())
    if gains[best] <= 0:  # it is best to answer nothing
        return 100 * float(unanswered.mean()), min(0.0, math.nextafter(thresholds[0], -math.inf))
    return 100 * float(unanswered.sum() + gains[best]) / len(margins), float(thresholds[best])


class Matches(NamedTuple):
    """How one sample's predicted texts meet its gold texts."""

    found: list[float]  # for each gold text, the highest probability of a match, or -1
    false: list[float]  # the probability of each predicted text that matches none


def match(predicted: dict[str, float], gold: list[str], language: Language) -> Matches:
    """Match predicted texts with gold ones. Two match if at least half of all their distinct words are in both."""
    truths = [_word_set(text, language) for text in gold]
    found = [-1.0] * len(gold)
    false = []
    for text, probability in predicted.items():
        words = _word_set(text, language) if gold else set()
        hits = [at for at, truth in enumerate(truths) if 2 * len(words & truth) >= len(words | truth)]
        for at in hits:
            found[at] = max(found[at], probability)
        if not hits:
            false.append(probability)
    return Matches(found, false)


def _word_set(text: str, language: Language) -> set[str]:
    if language.splits_without_spaces:
        return set(language.words(text))
    return set(text.translate(_CUAD_MARKS).lower().split(" "))


class Curve:
    """Gold texts found and texts wrongly predicted, above each of CUAD's probabilities, over many samples."""

    def __init__(self) -> None:
        self._gold = 0
        self._found, self._false = np.zeros((2, len(_CONFIDENCES)), np.int64)

    def add(self, matches: Matches) -> None:
        self._gold += len(matches.found)
        for counts, probabilities in zip((self._found, self._false), matches, strict=True):
            counts += (np.array(probabilities)[:, None] > _CONFIDENCES).sum(axis=0)

    def points(self) -> tuple[Array, Array]:
        """Return precision and recall from 0 to 100, from the highest probability down."""
        return 100 * self._found / np.maximum(self._found + self._false, 1), 100 * self._found / max(self._gold, 1)

    def area(self) -> float:
        """Return the area under the curve, by trapezoids, from a precision of 100 at no recall."""
        precision, recall = self.points()
        best_from_here_on = np.maximum.accumulate(precision[::-1])[::-1]
        precision = np.append(100, best_from_here_on)
        return float((np.diff(recall, prepend=0) * (precision[1:] + precision[:-1]) / 2).sum() / 100)
