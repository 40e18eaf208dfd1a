"""A verdict on each answer in a file, its place in the document, and the order in which the page shows them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker.answers.answer import Answer, Candidate, cached_pages_without_text, unread_note
from chunker.answers.quotes import Searchable
from chunker.answers.replies import ReplyParser
from chunker.inputs.placing import PlacedAnswer
from chunker.reports.matching import paired
from chunker.reports.metrics import Language
from chunker.reports.score import as_data_errors, score_pairs
from chunker.training.selection import Selection
from chunker.windows.passages import Span

VERDICTS = {
    # With gold answers:
    "wrong": "The answer has no word of the gold one.",
    "missed": "The model gave no answer, though a window held one.",
    "needless": "The model gave an answer where there is none.",
    "partly_right": "The answer has some words of the gold one.",
    "right": "The answer matches the gold one, or both are none.",
    "in_no_window": "No window held a gold answer, so the model never saw one whole.",
    # Without:
    "answered": "The model gave an answer.",
    "no_quote": "The model wrote words that are not in its passage.",
    "no_answer": "The model found none.",
    # With or without:
    "partly_read": "The model found none, but read only a part of the document.",
    "unread": "There is no answer, and the reply to a window is missing.",
    "not_in_file": "The file has no line for this sample.",
}
_SEVERAL = "the first of several places"


class ShownAnswer(NamedTuple):
    """A predicted or gold answer, with its place in the document if that is known."""

    text: str
    start: int | None = None
    end: int | None = None
    probability: float = 0.0  # 0 if it is not known
    remark: str = ""


def _is_unplaced(answer: Answer | Candidate) -> bool:
    # A bare text never had a place. It has NaN for its score, where a whole answer without a score has -inf.
    if isinstance(answer, Answer) and any(best.text != answer.text for best in answer.candidates[:1]):
        return False  # a person has edited it
    return bool(answer.text) and answer.start is None and not math.isnan(answer.score)


def predicted_quote(answer: Answer | Candidate, context: str, gold: Sequence[PlacedAnswer]) -> ShownAnswer:
    """Place an answer in its document. One that comes without a place, or whose text was edited, is looked for."""
    text = answer.text
    probability = answer.probability or 0
    if not text.strip():
        return ShownAnswer("")
    if _is_unplaced(answer):
        return ShownAnswer(text, probability=probability, remark="no quote from its passage")
    if answer.start is not None and context[answer.start : answer.end] == text:
        is_ambiguous = isinstance(answer, Answer) and answer.status == "ambiguous"
        return ShownAnswer(text, answer.start, answer.end, probability, _SEVERAL if is_ambiguous else "")
    of_gold = [(each.start, each.end) for each in gold if each.start is not None and each.text.strip() == text.strip()]
    if of_gold:
        return ShownAnswer(text, *of_gold[0], probability)
    quotes = ReplyParser(Searchable(context)).quotes(text.strip())
    places = next((quote.places for quote in quotes if quote.places), None)
    if not places:
        return ShownAnswer(text, probability=probability, remark="not in the document")
    return ShownAnswer(text, *places[0], probability, _SEVERAL if len(places) > 1 else "")


def gold_quotes(gold: Sequence[PlacedAnswer], windows: Sequence[Span]) -> list[ShownAnswer]:
    """Return each gold answer once for each of its places."""
    quotes = []
    for text, _, start, end, *_ in gold:
        if start is None or end is None:
            quotes.append(ShownAnswer(text, remark="no place in the document"))
        else:
            is_held = any(window.start <= start and end <= window.end for window in windows)
            quotes.append(ShownAnswer(text, start, end, remark="" if is_held else "in no window"))
    return list(dict.fromkeys(quotes))


class JudgedFile:
    """One file of answers. Its dicts are by `sample_index`, and have every sample that was chunked."""

    def __init__(self, selection: Selection, path: Path, answers: Iterable[Answer], language: Language) -> None:
        self.path = path
        source = selection.source
        self.answers: dict[int, Answer | None] = {}
        with as_data_errors(f"{path}: "):
            for index, answer in paired(selection, answers, source.good):
                self.answers[index] = answer and _for_the_page(answer, source.samples.context(index))
        self.figures: dict[str, Any] = {}
        self.f1: dict[int, float] = {}
        samples = selection.numbers("sample_index")
        if source.labelled:
            self.figures = score_pairs(selection, self.answers.items(), language, per_sample=True)
            scores = {each["sample_index"]: each for each in self.figures.pop("per_sample")}
            with_answer_in_a_window = set(samples[selection.numbers("has_answer")].tolist())
            self.f1 = {index: each["f1"] for index, each in scores.items()}
            verdicts = {index: _against_gold(each, index in with_answer_in_a_window) for index, each in scores.items()}
        else:
            verdicts = {index: _without_gold(answer) for index, answer in self.answers.items()}
        windows = np.bincount(samples, minlength=len(source.samples))
        self.verdicts = {
            index: _allowing_for_unread(verdict, self.answers[index], windows[index])
            for index, verdict in verdicts.items()
        }

    def counts(self) -> dict[str, int]:
        found = Counter(self.verdicts.values())
        return {verdict: found[verdict] for verdict in VERDICTS if found[verdict]}

    def text(self, index: int) -> str | None:
        answer = self.answers[index]
        return answer.text if answer else None


def _for_the_page(answer: Answer, context: str) -> Answer:
    """Drop the other candidates, which are most of an answer's size, and add the pages that a file may not name."""
    pages = list(cached_pages_without_text(context))
    return replace(answer, candidates=answer.candidates[:1], pages_without_text=pages)


def _against_gold(scores: dict[str, Any], is_held: bool) -> str:
    if scores["text"] is None:
        return "not_in_file"
    if scores["exact_match"]:
        return "right"
    if not scores["gold"]:
        return "needless"
    if not is_held:
        return "in_no_window"
    if scores["f1"]:
        return "partly_right"
    return "wrong" if scores["text"] else "missed"


def _without_gold(answer: Answer | None) -> str:
    if answer is None:
        return "not_in_file"
    if _is_unplaced(answer):
        return "no_quote"
    return "answered" if answer.text else "no_answer"


def _allowing_for_unread(verdict: str, answer: Answer | None, windows: int) -> str:
    """Change a verdict that would blame the model for text that it did not read."""
    if answer and answer.status == "unread":
        return "unread"
    if not (answer and unread_note(answer)):
        return verdict
    # Whether a window held the gold answer is known only if the model read the windows that are open here.
    may_not_have_seen_it = verdict == "missed" and answer.windows_read is not None and answer.windows_read < windows
    return "partly_read" if may_not_have_seen_it or verdict == "no_answer" else verdict


def _gain(files: Sequence[JudgedFile], index: int) -> float:
    """Return how much more F1 the second file has than the first."""
    return files[-1].f1.get(index, 0) - files[0].f1.get(index, 0)


def comparison(files: Sequence[JudgedFile], index: int) -> list[str]:
    """Return tags that say how two files differ on a sample. There are none unless both have it, with other texts."""
    texts = {file.text(index) for file in files}
    if len(texts) == 1 or None in texts:
        return []
    gain = _gain(files, index)
    return ["differ", "b_better" if gain > 0 else "a_better"] if gain else ["differ"]


def ranked(files: Sequence[JudgedFile]) -> list[int]:
    """Order the samples: first those where two files differ, and then the worst and most confident mistakes."""
    first = files[0]

    def rank(index: int) -> tuple[Any, ...]:
        is_lacking = any(file.answers[index] is None for file in files)
        difference = (not comparison(files, index), -abs(_gain(files, index)))
        if not first.f1:
            return is_lacking, difference, index
        answer = first.answers[index]
        verdict = first.verdicts[index]
        confidence = (answer.probability or 0) if answer else 0
        return is_lacking, difference, first.f1[index], verdict == "in_no_window", -confidence, index

    return sorted(first.answers, key=rank)
