"""What happened to rows, answers and windows. Counts of units add up to those of the whole."""

import numpy as np
from pydantic import BaseModel

from chunker.arrays import Array, count_distinct
from chunker.windows.layout import Layout
from chunker.windows.samples import Samples


class Counts(BaseModel, frozen=True):
    """docs/output.md says what each counts."""

    rows: int = 0  # always samples + rejected
    samples: int = 0
    rejected: int = 0
    unanswerable: int = 0
    cut_questions: int = 0
    special_text_rows: int = 0
    offset_drift_rows: int = 0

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
    tokens: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: value + getattr(other, name) for name, value in self})


def count_unit(samples: Samples, layout: Layout, fixed_tokens: int) -> Counts:
    """All but the counts of documents, which no unit can know alone."""
    good, owner = layout.good, samples.answer_rows
    counted = good[owner] & ~samples.answer_array("again")
    placed, noted, free = samples.answers_have("start"), samples.answers_have("note"), samples.answer_array("free")
    return Counts(
        rows=len(good),
        samples=good.sum(),
        rejected=(~good).sum(),
        unanswerable=good.sum() - count_distinct(owner[counted]),
        cut_questions=(good & (layout.question_length < samples.array("question_length"))).sum(),
        special_text_rows=(good & samples.array("special_text")).sum(),
        offset_drift_rows=(good & samples.array("offset_drift")).sum(),
        context_tokens=samples.array("context_length")[good].sum(dtype=np.int64),
        answers=(counted & placed).sum(),
        repaired=(counted & placed & noted).sum(),
        dropped_answers=(counted & ~placed & ~free).sum(),
        lost_answers=layout.lost_answers,
        unused_answers=layout.unused_answers,
        widened_answers=(counted & samples.answer_array("widened")).sum(),
        word_cutting_spans=(counted & samples.answer_array("cuts_word")).sum(),
        free_answers=(counted & free).sum(),
        cut_targets=(counted & (placed | free) & samples.answer_array("target_cut")).sum(),
        unknown_targets=(counted & (placed | free) & samples.answer_array("target_unknown")).sum(),
        windows=len(layout.row),
        answer_windows=layout.has_answer.sum(),
        partial_windows=layout.partial.sum(),
        dropped_windows=layout.dropped_windows,
        tokens=(layout.size + layout.question_length[layout.row] + fixed_tokens).sum(),
    )


class DocumentCounter:
    """Counts each document for the first unit that has it."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def count(self, hashes: Array, tokens: Array, unknown: Array) -> Counts:
        """Takes what `documents_of` gives."""
        new = np.array([each not in self._seen for each in hashes.tolist()], bool)
        self._seen.update(hashes.tolist())
        return Counts(documents=new.sum(), document_tokens=tokens[new].sum(), unknown_tokens=unknown[new].sum())


def documents_of(samples: Samples, layout: Layout) -> tuple[Array, Array, Array]:
    """The hash, tokens and unknown tokens of each distinct document of the good samples."""
    hashes, rows = np.unique(samples.array("document_hash")[layout.good], return_index=True)
    tokens, unknown = (samples.array(name)[layout.good][rows] for name in ("context_length", "unknown_tokens"))
    return hashes, tokens.astype(np.int64), unknown.astype(np.int64)
