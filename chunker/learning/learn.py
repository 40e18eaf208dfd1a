"""Makes a ranker, and judges the method on documents that it did not learn from.

The documents are dealt into *folds*. Each fold is judged with a ranker that learned from the others alone.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import slices
from chunker.errors import warn
from chunker.inputs.labels import question_key
from chunker.learning.evidence import Evidence, LabelledDocument, Span
from chunker.learning.judging import Verdicts, figures_of, judge
from chunker.reporter import Reporter
from chunker.text import count
from chunker.windows.ranker import Ranker
from chunker.windows.source import WindowSource
from chunker.workers import map_all

_FOLDS = 10
_MOST_QUESTIONS = 1000
_TOKENS_AT_ONCE = 1 << 19


def learn(
    source: WindowSource, labels: Mapping[int, list[Span]], top_ks: Sequence[int], reporter: Reporter, workers: int
) -> tuple[Ranker, dict[str, Any]]:
    """Learn from the answers of some samples, by `sample_index`. Return the ranker, and figures for each `top_k`."""
    documents = _gather(source, labels)
    _keep_commonest_questions(documents)
    # Documents with answers come first, so that a few of them get a fold each.
    order = sorted(documents, key=lambda digest: (not any(documents[digest].answers.values()), digest))
    folds = [order[number::_FOLDS] for number in range(min(_FOLDS, len(order)))]

    def evidence_of(fold: list[str]) -> Evidence:
        return _count(source, {digest: documents[digest] for digest in fold})

    def ranker_without(number: int | None) -> Ranker:
        return Evidence.joined(each for at, each in enumerate(evidence) if at != number).ranker()

    def judge_unit(unit: int) -> Verdicts:
        return judge(cutters[unit], labels, unseen_by)

    def advance(*_: object) -> None:
        reporter.advance(1)

    reporter.begin("learning", 2 * len(folds) + 1, "step")
    evidence = map_all(evidence_of, folds, workers, advance)
    whole, *partial = map_all(ranker_without, [None, *range(len(folds))], workers, advance)
    unseen_by = {digest: ranker for fold, ranker in zip(folds, partial, strict=True) for digest in fold}

    cutters = list(source.cutters())
    reporter.begin("judging", len(cutters), "unit")
    verdicts = map_all(judge_unit, range(len(cutters)), workers, advance)
    return whole, figures_of(whole, verdicts, top_ks)


class _Document(NamedTuple):
    """A labelled document, whose text is fetched only when it is counted."""

    sample_index: int  # of any sample that has it
    tokens: int
    answers: dict[str, set[Span]]


def _gather(source: WindowSource, labels: Mapping[int, list[Span]]) -> dict[str, _Document]:
    """Join the labels of each document, by its digest. A question that is asked twice of it counts once."""
    documents: dict[str, _Document] = {}
    for samples in source.samples.units:
        questions = samples.values("question")
        keys = {question: question_key(question) for question in set(questions)}
        columns = samples.sample_index.tolist(), samples.document_digests, questions, samples.values("context_length")
        for index, digest, question, tokens in zip(*columns, strict=True):
            if index in labels:
                document = documents.setdefault(digest, _Document(index, tokens, defaultdict(set)))
                document.answers[keys[question]].update(labels[index])
    return documents


def _keep_commonest_questions(documents: dict[str, _Document]) -> None:
    answered = Counter[str]()
    for document in documents.values():
        answered.update({question: int(bool(spans)) for question, spans in document.answers.items()})
    if len(answered) <= _MOST_QUESTIONS:
        return
    warn(
        f"there are {count(len(answered), 'distinct question')}, and only the {_MOST_QUESTIONS:,} with answers in the "
        "most documents are learned. The others are ranked by their own words"
    )
    kept = set(sorted(answered, key=lambda question: (-answered[question], question))[:_MOST_QUESTIONS])
    for document in documents.values():
        for question in document.answers.keys() - kept:
            del document.answers[question]


def _count(source: WindowSource, documents: dict[str, _Document]) -> Evidence:
    evidence = Evidence()
    items = list(documents.items())
    for part in slices(np.array([document.tokens for document in documents.values()]), _TOKENS_AT_ONCE):
        batch = [
            LabelledDocument(digest, source.samples.context(document.sample_index), document.answers)
            for digest, document in items[part]
        ]
        evidence.count(batch)
    return evidence
