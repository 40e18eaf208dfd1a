"""How many questions keep an answer in their best windows, with and without a ranker."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of, ranges
from chunker.learning.evidence import Span
from chunker.text import count
from chunker.windows.ranker import Lesson, Ranker
from chunker.windows.unit_windows import Cutter

_NOT_KEPT = 2**31 - 1  # the rank of an answer that no window holds
_FEW_SAMPLES = 100


class Verdicts(NamedTuple):
    """Each array has an entry for each sample that has an answer."""

    document: Array
    windows: Array
    plain_rank: Array  # of the best window that holds a whole answer
    learned_rank: Array


def judge(cutter: Cutter, labels: Mapping[int, list[Span]], unseen_by: Mapping[str, Ranker]) -> Verdicts:
    """Rank one unit's windows by their questions, and with rankers that have not seen their documents."""
    indices = cutter.samples.sample_index.tolist()
    rows = [row for row, index in enumerate(indices) if labels.get(index)]
    if not rows:
        return Verdicts._make(np.zeros((len(Verdicts._fields), 0), np.int64))
    cutter = cutter.only(rows)
    samples = cutter.samples
    cuts = cutter.cuts()
    windows = np.bincount(cuts.sample, minlength=len(rows))

    # Each answer is compared with each window of its sample.
    sample, start, end = np.array([(at, *span) for at, row in enumerate(rows) for span in labels[indices[row]]]).T
    window = ranges(bounds_of(windows)[sample], windows[sample])
    answer = np.repeat(np.arange(len(sample)), windows[sample])
    edges = cutter.edges(cuts)[window]
    holding = window[(edges[:, 0] <= start[answer]) & (end[answer] <= edges[:, 1])]

    def best_rank(lessons: list[Lesson | None]) -> Array:
        best = np.full(len(rows), _NOT_KEPT)
        np.minimum.at(best, cuts.sample[holding], cutter.ranks(cuts, lessons)[holding])
        return best

    asked = zip(samples.document_digests, samples.values("question"), strict=True)
    lessons = [unseen_by[digest].lessons([question])[0] for digest, question in asked]
    verdicts = samples.array("document_hash"), windows, best_rank([None] * len(rows)), best_rank(lessons)
    return Verdicts._make(values[windows > 0] for values in verdicts)  # a question may leave no room for a window


def figures_of(ranker: Ranker, of_units: list[Verdicts], top_ks: Sequence[int]) -> dict[str, Any]:
    verdicts = Verdicts._make(map(np.concatenate, zip(*of_units, strict=True)))
    # A question's only answer cannot both teach and be judged.
    can_judge = any(lesson.documents > 1 for lesson in ranker.questions.values())

    def row(top_k: int | None) -> dict[str, Any]:
        limit = top_k or _NOT_KEPT
        samples = max(len(verdicts.document), 1)
        return {
            "top_k": top_k,
            "window_share": float(verdicts.windows.clip(0, limit).sum() / max(verdicts.windows.sum(), 1)),
            "kept_without": int((verdicts.plain_rank < limit).sum()) / samples,
            "kept_with": int((verdicts.learned_rank < limit).sum()) / samples if can_judge else None,
        }

    return {
        "documents": len(ranker.documents),
        "questions": len(ranker.questions),
        "questions_without_answers": sum(not lesson.documents for lesson in ranker.questions.values()),
        "judged_documents": len(np.unique(verdicts.document)),
        "judged_samples": len(verdicts.document),
        "top_k": [row(top_k) for top_k in (*top_ks, None)],
    }


def describe_judging(figures: dict[str, Any]) -> str:
    """Say what the figures rest on."""
    if figures["top_k"][0]["kept_with"] is None:
        return (
            "No question has answers in two documents, so nothing tells how well the ranker does on new ones. "
            "Label the same questions in more documents."
        )
    samples = figures["judged_samples"]
    doubt = " That is few, so the figures are rough." if samples < _FEW_SAMPLES else ""
    return (
        f"Judged on {count(samples, 'answered question')} in {count(figures['judged_documents'], 'document')}, each "
        f"ranked with what other documents teach.{doubt}"
    )
