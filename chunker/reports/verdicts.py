"""A verdict on each answer in a file, and the order in which the page lists them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from chunker.answers.answer import Answer, cached_pages_without_text, plain_answer, unread_note
from chunker.answers.decoder import without_overlap
from chunker.answers.labels import SampleLabels
from chunker.inputs.placing import PlacedAnswer
from chunker.reports.matching import paired
from chunker.reports.metrics import Language
from chunker.reports.score import as_data_errors, score_pairs
from chunker.reports.shown_answers import NO_QUOTE, ShownAnswer, is_edited, shown_answer
from chunker.training.selection import Selection

VERDICTS = {
    # With gold answers:
    "wrong": "The answer has no word of the gold one, or stands elsewhere and shares only a few.",
    "missed": "The model gave no answer, though a window held one.",
    "needless": "The model gave an answer where there is none.",
    "partly_right": "The answer has some words of the gold one.",
    "right": "The answer matches the gold one, or both are none.",
    "in_no_window": "No window held a gold answer, so the model never saw one whole.",
    # Without:
    "answered": "There is an answer, and it is a quote.",
    "no_quote": "The model wrote words that are not in its passage.",
    "no_answer": "No answer was found.",
    # With or without:
    "partly_read": "The model found none, but read only a part of the document.",
    "unread": "There is no answer, since the document could not be read or a reply is missing.",
    "not_in_file": "The file has no line for this sample.",
}
_LEAST_F1_ELSEWHERE = 50  # two clauses share "of" and "shall" by chance
# Most candidates differ from a better one only by a word at an edge.
_BEST_CANDIDATES = 3
_SEPARATE_CANDIDATES = 4


class JudgedFile:
    """One file of answers. Its dicts are by `sample_index`, and have every sample that was chunked."""

    def __init__(
        self, selection: Selection, path: Path, answers: Iterable[Answer], labels: SampleLabels, language: Language
    ) -> None:
        self.path = path
        self._samples = selection.source.samples
        self.answers: dict[int, Answer | None] = {}
        self.shown: dict[int, ShownAnswer] = {}
        with as_data_errors(f"{path}: "):
            for index, answer in paired(selection, answers, selection.source.good):
                self._add(index, answer, labels)
        self.figures: dict[str, Any] = {}
        self.f1: dict[int, float] = {}
        samples = selection.numbers("sample_index")
        if selection.source.labelled:
            self.figures = score_pairs(selection, self.answers.items(), language, per_sample=True)
            scores = {each["sample_index"]: each for each in self.figures.pop("per_sample")}
            held = set(samples[selection.numbers("has_answer")].tolist())
            self.f1 = {index: each["f1"] for index, each in scores.items()}
            verdicts = {index: self._against_gold(index, each, index in held) for index, each in scores.items()}
        else:
            verdicts = {index: self._without_gold(index) for index in self.answers}
        windows = np.bincount(samples, minlength=len(self._samples))
        self.verdicts = {
            index: _allowing_for_unread(verdict, self.answers[index], windows[index])
            for index, verdict in verdicts.items()
        }

    def _add(self, index: int, answer: Answer | None, labels: SampleLabels) -> None:
        context = self._samples.context(index)
        if answer and index in labels and is_edited(answer, context):
            answer = replace(answer, probability=None)
        if answer is None and index in labels:
            answer = replace(plain_answer(self._samples.value("example_id", index), ""), status="unread")
        if answer:
            # A file from elsewhere may name neither the sample's number nor the pages.
            pages = list(cached_pages_without_text(context))
            answer = labels.put_in(with_few_candidates(replace(answer, sample_index=index, pages_without_text=pages)))
            self.shown[index] = shown_answer(answer, context, self._gold(index))
        self.answers[index] = answer

    def _gold(self, index: int) -> list[PlacedAnswer]:
        samples, row = self._samples.find(index)
        return samples.answers(row)

    def _against_gold(self, index: int, scores: dict[str, Any], is_held: bool) -> str:
        if scores["text"] is None:
            return "not_in_file"
        if scores["exact_match"]:
            return "right"
        if not scores["gold"]:
            return "needless"
        if not is_held:
            return "in_no_window"
        if not scores["text"]:
            return "missed"
        is_wrong = not scores["f1"] or (scores["f1"] < _LEAST_F1_ELSEWHERE and self._stands_elsewhere(index))
        return "wrong" if is_wrong else "partly_right"

    def _stands_elsewhere(self, index: int) -> bool:
        """Tell whether an answer has one known place, which touches no gold answer."""
        shown = self.shown[index]
        gold = self._gold(index)
        are_placed = not shown.remark and all(each.start is not None for each in gold)
        return are_placed and not any(map(shown.overlaps, gold))

    def _without_gold(self, index: int) -> str:
        if index not in self.shown:
            return "not_in_file"
        if self.shown[index].remark == NO_QUOTE:
            return "no_quote"
        return "answered" if self.shown[index].text else "no_answer"

    def counts(self) -> dict[str, int]:
        found = Counter(self.verdicts.values())
        return {verdict: found[verdict] for verdict in VERDICTS if found[verdict]}

    def text(self, index: int) -> str | None:
        answer = self.answers[index]
        return answer.text if answer else None


def with_few_candidates(answer: Answer) -> Answer:
    """Keep the candidates that are worth showing. The others are most of an answer's size."""
    separate = without_overlap(each for each in answer.candidates if each.start is not None)
    kept = [*answer.candidates[:_BEST_CANDIDATES], *separate[:_SEPARATE_CANDIDATES]]
    return replace(answer, candidates=list(dict.fromkeys(kept)))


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
        verdict = first.verdicts[index]
        f1 = 0 if verdict == "wrong" else first.f1[index]
        confidence = first.shown.get(index, ShownAnswer("")).probability or 0
        return is_lacking, difference, f1, verdict == "in_no_window", -confidence, index

    return sorted(first.answers, key=rank)
