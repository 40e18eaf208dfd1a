"""`chunker review` and `--to page.html`, which judge answers and write the page."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker.answers.answer import Answer
from chunker.answers.label_files import read_labels
from chunker.answers.labels import SampleLabels
from chunker.answers.rejected import rejected_answers
from chunker.errors import ConfigError
from chunker.reports.answer_files import read_answers
from chunker.reports.metrics import Language, language_by_script
from chunker.reports.page.packing import Drafts, draft_pages
from chunker.reports.page.records import Records
from chunker.reports.page.summary import collection_of, figures_of, gaps_of, notes_of
from chunker.reports.score import MANY_UNSPACED
from chunker.reports.verdicts import VERDICTS, JudgedFile, ranked, with_few_candidates
from chunker.reports.writer import Writer
from chunker.store.destination import Destination, check_destination, claim
from chunker.store.output import Output
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource

_SCORES = ("f1", "exact_match", "answerable_f1", "baseline_f1")
_GOLD_TO_LOOK_AT = 2000


class ReviewOptions(NamedTuple):
    samples: int | None = None  # how many to show, if not all
    language: str | None = None
    labels: Sequence[Path] = ()


class _Words(NamedTuple):
    """How the scores count words, and what the page says of that."""

    rules: Language
    note: str | None = None


def review_to_file(
    output: Output, overrides: Mapping[str, Any], paths: Sequence[Path], to: Path, options: ReviewOptions
) -> dict[str, Any]:
    started = time.monotonic()
    if len(paths) > 2:
        raise ConfigError(f"review shows one file of answers or compares two, but got {len(paths)}")
    if to.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--to {to} must end in .html. For a table, give predict or merge --to answers.csv.")
    check_destination(to, output, [*paths, *options.labels])
    selection = Selection.open(output, overrides)
    words = _words_for(selection.source, options.language)
    labels = SampleLabels(read_labels(options.labels), selection.source)
    files = [JudgedFile(selection, path, read_answers([path]), labels, words.rules) for path in paths]
    with claim(to) as destination:
        drafts, figures = _draft(destination, selection, files, _short_names(paths), labels, words, options.samples)
        result = figures | drafts.publish()
    return {"file": str(to), **result, **labels.counts, "seconds": round(time.monotonic() - started, 3)}


class PageWriter(Writer):
    purpose = "a page on which to read and correct the answers"

    def begin(self) -> None:
        self._answers: list[Answer] = []

    def add(self, answer: Answer) -> None:
        self._answers.append(with_few_candidates(answer))

    def finish(self) -> None:
        words = _words_for(self.source, None)
        file = JudgedFile(self.selection, self.path, self._answers, self.labels, words.rules)
        self._drafts, _ = _draft(self.destination, self.selection, [file], [], self.labels, words, None)

    def publish(self) -> dict[str, Any]:
        return {"page": self._drafts.publish()}


def _draft(
    destination: Destination,
    selection: Selection,
    files: Sequence[JudgedFile],
    names: list[str],
    labels: SampleLabels,
    words: _Words,
    most: int | None,
) -> tuple[Drafts, dict[str, Any]]:
    """Return the page's drafts and its figures. `names` are those of the files, if the answers come from any."""
    source = selection.source
    figures = figures_of(source, files)
    order = [*ranked(files), *(answer.sample_index for answer in rejected_answers(source))]
    shown = order[:most]
    is_whole = len(shown) == len(order)
    summary = {
        "title": f"Answers in {' and '.join(names)}" if names else "Answers",
        "names": names,
        "total": len(order),
        "is_whole": is_whole,
        "labelled": source.labelled,
        "scores": [{name: file.figures[name] for name in _SCORES if name in file.figures} for file in files],
        "verdicts": [file.counts() for file in files],
        "meanings": VERDICTS,
        "notes": [*notes_of(selection, files, figures), *filter(None, [words.note])],
        "gaps": gaps_of(source, files[0]),
        # Without a folder of documents to refer to, a label is training data only with its own text.
        "labels_need_context": not source.config.input.documents,
        "lacks_labels": labels.counts["unmatched_labels"] > 0,
        "collection": collection_of(selection),
    }
    documents = Records(selection, files, shown, words.rules).documents(order)
    figures["shown"] = min(len(shown), figures["samples"])
    return draft_pages(destination, documents, summary), figures


def _words_for(source: WindowSource, named: str | None) -> _Words:
    """Take the language that was named or, if most gold answers are in a script without spaces, that script's."""
    rules = Language.named(named)
    gold = _some_gold_texts(source)
    unsplit = list(filter(rules.cannot_split, gold))
    if len(unsplit) <= MANY_UNSPACED * len(gold):
        return _Words(rules)
    codes = Counter(map(language_by_script, unsplit))
    code = "ja" if 4 * codes["ja"] > len(unsplit) else codes.most_common(1)[0][0]  # many Japanese words look Chinese
    if not named and 2 * len(unsplit) > len(gold) and Language(code).splits_without_spaces:
        return _Words(Language(code), f"The gold answers have no spaces, so F1 is that of --language {code}.")
    return _Words(
        rules,
        f"{len(unsplit) / len(gold):.0%} of the gold answers are in a script without spaces, where each counts as one "
        "word, so F1 means little. Name their language with chunker review --language.",
    )


def _some_gold_texts(source: WindowSource) -> list[str]:
    indices = np.flatnonzero(source.good) if source.labelled else np.empty(0, int)
    texts = []
    for index in indices[:: len(indices) // _GOLD_TO_LOOK_AT + 1].tolist():
        samples, row = source.samples.find(index)
        texts += samples.gold_texts(row)[:1]
    return texts


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Name the files for a page that may be sent on: with their folders only if that tells them apart."""
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    shared = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    return [os.path.relpath(path, shared) for path in paths]
