"""Finds the samples that labels belong to: by their question, and by their document's name and text."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chunker.answers.label_files import Label
from chunker.inputs.labels import question_key, text_digest
from chunker.windows.source import WindowSource


class Matches(NamedTuple):
    """The dicts have the last label of each `sample_index`."""

    fitting: dict[int, Label]
    of_name_only: dict[int, Label]  # the text that the person saw now has another name, so this is another document
    unmatched: list[Label]


def match_labels(labels: Sequence[Label], source: WindowSource) -> Matches:
    if not labels:
        return Matches({}, {}, [])
    finder = _SampleFinder(labels, source)
    own: dict[int, Label] = {}
    renamed: dict[int, Label] = {}
    of_name_only: dict[int, Label] = {}
    not_own = {}  # each with the samples that have its text
    for label in labels:
        if indices := finder.own_samples(label):
            own |= dict.fromkeys(indices, label)
            continue
        with_its_text = finder.renamed_samples(label)
        not_own[label.document_id, label.question, label.text_digest] = label, with_its_text
        renamed |= dict.fromkeys(with_its_text, label)
        if with_its_text:
            of_name_only |= dict.fromkeys(finder.named_samples(label), label)
    # A copy of a document keeps its own label.
    fitting = renamed | own
    unmatched = [label for label, indices in not_own.values() if own.keys() >= set(indices)]
    return Matches(fitting, {index: label for index, label in of_name_only.items() if index not in fitting}, unmatched)


class _SampleFinder:
    """Knows the good samples by their question, with their document's id or with its text."""

    def __init__(self, labels: Sequence[Label], source: WindowSource) -> None:
        self._samples = source.samples
        self._by_id = defaultdict[tuple[str | None, str], list[int]](list)
        self._by_text = defaultdict[tuple[str | None, str], list[int]](list)
        self._texts_of_id = defaultdict[str | None, set[str]](set)
        questions = {question_key(label.question) for label in labels}
        indices = np.flatnonzero(source.good)
        ids = self._samples.take("document_id", indices).to_pylist() if len(indices) else []
        for index, id in zip(indices.tolist(), map(_composed, ids), strict=True):
            question = question_key(self._samples.value("question", index))
            digest = self._digest(index)
            self._texts_of_id[id].add(digest)
            if question in questions:
                self._by_id[id, question].append(index)
                self._by_text[digest, question].append(index)

    def named_samples(self, label: Label) -> list[int]:
        return self._look_up(self._by_id, _composed(label.document_id), label)

    def own_samples(self, label: Label) -> list[int]:
        """Return the samples of the document that a label names, if that is the same one or an edit of it."""
        with_its_text = self._look_up(self._by_text, label.text_digest, label)
        if label.document_id is None:
            return with_its_text
        named = self.named_samples(label)
        if with_its_text:
            return sorted(set(named).intersection(with_its_text))
        if label.text_digest and self._names_several_texts(label):
            return []
        return named if len(set(map(self._digest, named))) == 1 else []

    def renamed_samples(self, label: Label) -> list[int]:
        return [] if self._names_several_texts(label) else self._look_up(self._by_text, label.text_digest, label)

    def _names_several_texts(self, label: Label) -> bool:
        """Tell whether a label's id is like a title, which stands for all its paragraphs."""
        return len(self._texts_of_id.get(_composed(label.document_id), ())) > 1

    def _look_up(self, table: dict[tuple[str | None, str], list[int]], key: str | None, label: Label) -> list[int]:
        indices = table.get((key, question_key(label.question)), [])
        # Two questions may differ in nothing but their case.
        words = label.question.split()
        return [index for index in indices if self._samples.value("question", index).split() == words] or indices

    def _digest(self, index: int) -> str:
        return text_digest(self._samples.context(index))


def _composed(id: str | None) -> str | None:
    """Give accents one form, since a file's name may have another on macOS."""
    return id and unicodedata.normalize("NFC", id)
