"""Finds the samples that labels belong to, and puts the labels in place of the model's answers."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chunker.answers.answer import Answer, Candidate
from chunker.answers.label_files import Label, read_labels
from chunker.errors import DataError, warn
from chunker.inputs.labels import context_digest, follow_quotes, sample_digest
from chunker.inputs.pages import page_at
from chunker.inputs.placing import only_place
from chunker.text import count, quote
from chunker.windows.source import WindowSource

__all__ = ["Label", "SampleLabels", "read_labels"]

_NO_SCORE = -math.inf  # which a file of answers has as null
_MOST_NAMED = 3


class SampleLabels:
    """The labels of one source's samples. Of several for one sample, the last counts."""

    def __init__(self, labels: Sequence[Label], source: WindowSource) -> None:
        self._samples = source.samples
        self._spans: dict[int, list[Candidate]] = {}
        self._outdated: dict[int, Label] = {}
        by_sample, unmatched = _match(labels, source) if labels else ({}, [])
        for index, label in sorted(by_sample.items()):
            spans = _place(label, self._samples.context(index))
            if spans is None:
                self._outdated[index] = label
            else:
                self._spans[index] = spans
        self.counts = {
            "checked": len(self._spans),
            "outdated_labels": len(self._outdated),
            "unmatched_labels": len(unmatched),
        }
        _warn_of_unused(list(self._outdated.values()), "whose document has changed", "Check those answers again")
        _warn_of_unused(
            unmatched,
            "whose document or question is not among those asked",
            "If a name or a question's words have changed, change them in the file of labels too",
        )

    def __contains__(self, sample_index: int) -> bool:
        return sample_index in self._spans or sample_index in self._outdated

    def put_in(self, answer: Answer) -> Answer:
        """Return the answer with its label in the model's place, or with a note of its outdated label."""
        index = answer.sample_index
        if index in self._outdated and not answer.checked:  # a checked one was checked against the present text
            return replace(answer, outdated_label=[each.text for each in self._outdated[index].quotes])
        if index not in self._spans:
            return answer
        spans = self._spans[index]
        first = spans[0] if spans else Candidate("", None, None, _NO_SCORE)
        return replace(
            answer,
            text=first.text,
            start=first.start,
            end=first.end,
            page=None if first.start is None else page_at(self._samples.context(index), first.start),
            spans=list(spans),
            score=_NO_SCORE,
            null_score=_NO_SCORE,
            probability=None,
            status="found" if spans else "none",
            checked=True,
            model_answer=_model_answer(answer),
            outdated_label=None,
        )


def _model_answer(answer: Answer) -> Candidate | None:
    if answer.checked:
        return answer.model_answer
    if answer.status == "unread":
        return None
    return Candidate(answer.text, answer.start, answer.end, answer.score, answer.probability)


def _match(labels: Sequence[Label], source: WindowSource) -> tuple[dict[int, Label], list[Label]]:
    """Return the last label of each sample, and the distinct labels that have no sample."""
    finder = _SampleFinder(labels, source)
    by_sample: dict[int, Label] = {}
    unmatched = {}
    for label in labels:
        indices = finder.samples_of(label)
        by_sample |= dict.fromkeys(indices, label)
        if not indices:
            unmatched[label.document_id, label.question, _digest(label)] = label
    return by_sample, list(unmatched.values())


class _SampleFinder:
    """Knows the good samples that have a label's question, by their document's id and by its text."""

    def __init__(self, labels: Sequence[Label], source: WindowSource) -> None:
        self._samples = source.samples
        self._by_id = defaultdict[tuple[str | None, str], list[int]](list)
        self._by_digest = defaultdict[str | None, list[int]](list)
        self._texts_of_id = defaultdict[str | None, set[str]](set)
        spellings = defaultdict(set)  # a digest depends on how its question is spelt
        for label in labels:
            spellings[_question_key(label.question)].add(label.question)
        named_ids = {_composed(label.document_id) for label in labels} - {None}
        indices = np.flatnonzero(source.good)
        ids = self._samples.take("document_id", indices).to_pylist() if len(indices) else []
        for index, id in zip(indices.tolist(), map(_composed, ids), strict=True):
            key = _question_key(self._samples.value("question", index))
            if id in named_ids:
                self._by_id[id, key].append(index)
                self._texts_of_id[id].add(self._text_digest(index))
            for question in spellings.get(key, ()):
                self._by_digest[sample_digest(question, self._samples.context(index))].append(index)

    def samples_of(self, label: Label) -> list[int]:
        indices = sorted(set(self._on_document(label)))
        # Two questions may differ in nothing but their case.
        words = label.question.split()
        return [index for index in indices if self._samples.value("question", index).split() == words] or indices

    def _on_document(self, label: Label) -> list[int]:
        id = _composed(label.document_id)
        digest = _digest(label)
        with_same_text = self._by_digest.get(digest, [])
        if id not in self._texts_of_id:  # the label has no id, or its document was renamed
            return with_same_text
        named = self._by_id.get((id, _question_key(label.question)), [])
        if len(self._texts_of_id[id]) == 1:
            return named
        # The id stands for several texts, as a title does for its paragraphs.
        if digest:
            return list(set(named).intersection(with_same_text))
        return named if len(set(map(self._text_digest, named))) == 1 else []

    def _text_digest(self, index: int) -> str:
        return context_digest(self._samples.context(index))


def _composed(id: str | None) -> str | None:
    """Give accents one form, since a file's name may have another on macOS."""
    return id and unicodedata.normalize("NFC", id)


def _question_key(question: str) -> str:
    """Leave out what makes no other question: white space, case, and how accents are composed."""
    return " ".join(unicodedata.normalize("NFD", question).casefold().split())


def _digest(label: Label) -> str | None:
    return label.digest if label.context is None else sample_digest(label.question, label.context)


def _place(label: Label, context: str) -> list[Candidate] | None:
    """Return the label's quotes with their places in the document as it is now, or None if the label is outdated."""
    digest = sample_digest(label.question, context)
    if _digest(label) not in (None, digest):
        followed = follow_quotes([each.text for each in label.quotes], context)
        if followed is None:
            return None
        return [Candidate(text, start, start + len(text), _NO_SCORE) for text, start in followed]
    spans = []
    for text, offset, _ in label.quotes:
        is_at_offset = offset is not None and context.startswith(text, offset)
        if label.digest == digest and not is_at_offset:
            raise DataError(
                f"{label.origin}: {quote(text)} is not at its answer_start, though the document has not changed. "
                "Mend or delete that line, or save the labels from the page again."
            )
        start = offset if is_at_offset else only_place(context, text)
        if start is None:
            return None
        spans.append(Candidate(text, start, start + len(text), _NO_SCORE))
    return list(dict.fromkeys(spans))


def _warn_of_unused(labels: list[Label], cause: str, advice: str) -> None:
    if not labels:
        return
    lines = [f"did not use {count(len(labels), 'label')} {cause}. {advice}:"]
    for label in labels[:_MOST_NAMED]:
        lines.append(f"{label.origin}: {quote(label.question)} on {quote(label.document_id or label.context)}")
    if len(labels) > _MOST_NAMED:
        lines.append(f"and {len(labels) - _MOST_NAMED:,} more")
    warn("\n  ".join(lines))
