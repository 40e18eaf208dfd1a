"""`chunker learn`: makes a ranker, and judges the method on documents that it did not learn from.

The documents are dealt into *folds*. Each fold is judged with a ranker that learned from the others alone.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import slices
from chunker.errors import ConfigError, OutputError, warn
from chunker.inputs.labels import question_key
from chunker.learning.evidence import Evidence, LabelledDocument, Span
from chunker.learning.judging import Verdicts, figures_of, judge
from chunker.reporter import Reporter
from chunker.store.destination import check_destination, claim
from chunker.store.opening import open_source
from chunker.store.output import Output
from chunker.text import count
from chunker.windows.ranker import Ranker
from chunker.windows.source import WindowSource
from chunker.workers import map_all, usable_cpus

_TOP_KS = (1, 2, 3, 5, 10)
_FOLDS = 10
_MOST_QUESTIONS = 1000
_TOKENS_AT_ONCE = 1 << 19


def learn_to_file(output: Output, to: Path, reporter: Reporter, workers: int | None) -> dict[str, Any]:
    """Return what `chunker learn --json` prints."""
    if to.suffix.lower() != ".json":
        raise ConfigError(f"--to {to}: a learned file is JSON, so its name must end in .json.")
    if not output.manifest.labelled:
        raise OutputError(
            f"{output} has no answers, so there is nothing to learn from. Run chunker on labelled rows, such as the "
            "labels.jsonl that the page saves; or give those to `chunker ask` with --labels and --top-k."
        )
    if output.manifest.format_version == 1:
        raise OutputError(f"{output} is too old to be cut again. Run `chunker run` again with its config.")
    check_destination(to, output)
    source = open_source(output)
    labels = _gold_spans(source)
    if not any(labels.values()):
        raise OutputError(f"no answer in {output} has a place in its document, so there is nothing to learn from.")
    with claim(to) as destination:
        ranker, figures = learn(source, labels, _TOP_KS, reporter, workers or usable_cpus())
        with destination.open() as file:
            file.write(ranker.to_json())
    return {"file": str(to), **figures}


def _gold_spans(source: WindowSource) -> dict[int, list[Span]]:
    """Return where each sample's answers are. A sample is left out if it has answers, but none with a place."""
    labels: dict[int, list[Span]] = {}
    for samples in source.samples.units:
        indices = samples.sample_index
        labels |= {index: [] for index in indices[samples.readable & (samples.answer_counts == 0)].tolist()}
        is_placed = samples.answers_have("start") & samples.readable[samples.answer_rows]
        columns = indices[samples.answer_rows], samples.answer_array("start"), samples.answer_array("end")
        for index, start, end in np.stack(columns, axis=1)[is_placed].tolist():
            labels.setdefault(index, []).append((start, end))
    return labels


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
