"""What happened to rows, answers and windows. Counts of units add up to those of the whole."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from chunker.arrays import Array, count_distinct
from chunker.windows.unit_windows import PART_OF_ANSWER, UnitWindows


class Counts(BaseModel, frozen=True):
    """Numbers of rows, answers and windows. docs/output.md says what each counts."""

    rows: int = 0  # always samples + rejected
    samples: int = 0
    rejected: int = 0
    unanswerable: int = 0
    lost_samples: int = 0
    cut_questions: int = 0
    special_text_rows: int = 0
    offset_drift_rows: int = 0
    followed_labels: int = 0
    known_question_samples: int = 0
    learned_from_samples: int = 0

    documents: int = 0
    document_tokens: int = 0
    unknown_tokens: int = 0
    context_tokens: int = 0

    answers: int = 0
    repaired: int = 0
    dropped_answers: int = 0
    lost_answers: int = 0
    unused_answers: int = 0
    widened_answers: int = 0
    word_cutting_spans: int = 0
    free_answers: int = 0
    cut_targets: int = 0
    unknown_targets: int = 0

    windows: int = 0
    answer_windows: int = 0
    partial_windows: int = 0
    dropped_windows: int = 0
    outranked_windows: int = 0
    tokens: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: value + getattr(other, name) for name, value in self})


class UnitCounts(NamedTuple):
    """A unit's counts, and a list of its documents, since other units may have the same ones."""

    counts: Counts
    document_hashes: Array
    document_tokens: Array
    unknown_tokens: Array


def count_unit(windows: UnitWindows) -> UnitCounts:
    good = windows.capacity.good
    hashes, rows = np.unique(windows.samples.array("document_hash")[good], return_index=True)
    tokens = windows.samples.array("context_length")[good][rows]
    unknown = windows.samples.array("unknown_tokens")[good][rows]
    return UnitCounts(count_windows(windows) + _count_learned(windows), hashes, tokens, unknown)


def _count_learned(windows: UnitWindows) -> Counts:
    """Count the samples whose question the ranker knows, and those whose document it learned from."""
    ranker = windows.capacity.setup.ranker
    if not ranker:
        return Counts()
    good = windows.capacity.good
    is_known = np.array([lesson is not None for lesson in ranker.lessons(windows.samples.values("question"))], bool)
    is_learned_from = ranker.learned_from(windows.samples.array("document_hash"))
    return Counts(known_question_samples=(good & is_known).sum(), learned_from_samples=(good & is_learned_from).sum())


def with_documents(units: Iterable[UnitCounts]) -> Iterator[Counts]:
    """Yield each unit's counts, with those of the documents that no earlier unit has."""
    seen: set[int] = set()
    for counts, hashes, tokens, unknown in units:
        new = np.array([each not in seen for each in hashes.tolist()], bool)
        seen.update(hashes.tolist())
        yield counts + Counts(documents=new.sum(), document_tokens=tokens[new].sum(), unknown_tokens=unknown[new].sum())


def count_all(units: Iterable[UnitWindows]) -> Counts:
    return sum(with_documents(map(count_unit, units)), Counts())


def count_windows(windows: UnitWindows) -> Counts:
    """Count everything but the documents, and what a ranker knows."""
    samples = windows.samples
    good = windows.capacity.good
    remaining = windows.remaining
    # These have one entry an answer.
    counted = good[samples.answer_rows] & ~samples.answer_array("again")
    placed = samples.answers_have("start")
    free = samples.answer_array("free")
    answerable = count_distinct(samples.answer_rows[counted])
    cut_answers = (counted & (placed | free) & samples.answer_array("target_cut")).sum()
    return Counts(
        rows=len(good),
        samples=good.sum(),
        rejected=(~good).sum(),
        unanswerable=good.sum() - answerable,
        lost_samples=answerable - count_distinct(windows.cuts.sample[windows.label >= 0]),
        cut_questions=(good & (windows.capacity.question < samples.array("question_length"))).sum(),
        special_text_rows=(good & samples.array("special_text")).sum(),
        offset_drift_rows=(good & samples.array("offset_drift")).sum(),
        followed_labels=(good & samples.followed).sum(),
        context_tokens=samples.array("context_length")[good].sum(dtype=np.int64),
        answers=(counted & placed).sum(),
        repaired=(counted & placed & samples.answers_have("note")).sum(),
        dropped_answers=(counted & ~placed & ~free).sum(),
        lost_answers=windows.lost_answers,
        unused_answers=windows.unused_answers,
        widened_answers=(counted & samples.answer_array("widened")).sum(),
        word_cutting_spans=(counted & samples.answer_array("cuts_word")).sum(),
        free_answers=(counted & free).sum(),
        cut_targets=cut_answers + windows.count_cut_quotes(),
        unknown_targets=(counted & (placed | free) & samples.answer_array("target_unknown")).sum(),
        windows=remaining.sum(),
        answer_windows=(windows.label >= 0).sum(),
        partial_windows=(remaining & (windows.label == PART_OF_ANSWER)).sum(),
        dropped_windows=(~remaining).sum(),
        outranked_windows=windows.outranked_windows,
        tokens=windows.lengths[remaining].sum(),
    )
