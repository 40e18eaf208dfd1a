"""How many questions keep an answer in their best windows, with and without a ranker."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array, pair_keys, ranges
from chunker.learning.evidence import Span
from chunker.text import count
from chunker.windows.ranker import Lesson, Ranker
from chunker.windows.unit_windows import Cutter

_NOT_KEPT = 2**31 - 1  # the rank of an answer that no window holds
_FEW_SAMPLES = 100
_FEW_DOCUMENTS = 10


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

    holding = _holding_windows(cuts.sample, cutter.edges(cuts), [labels[indices[row]] for row in rows])

    def best_rank(lessons: list[Lesson | None]) -> Array:
        best = np.full(len(rows), _NOT_KEPT)
        np.minimum.at(best, cuts.sample[holding], cutter.ranks(cuts, lessons)[holding])
        return best

    asked = zip(samples.document_digests, samples.values("question"), strict=True)
    lessons = [unseen_by[digest].lessons([question])[0] for digest, question in asked]
    return Verdicts(samples.array("document_hash"), windows, best_rank([None] * len(rows)), best_rank(lessons))


def _holding_windows(window_samples: Array, edges: Array, answers: list[list[Span]]) -> Array:
    """Return the windows that hold a whole answer of their sample. Those that hold one answer are consecutive."""
    sample, start, end = np.array([(at, *span) for at, spans in enumerate(answers) for span in spans]).T
    low = pair_keys(window_samples, edges[:, 1]).searchsorted(pair_keys(sample, end))
    high = pair_keys(window_samples, edges[:, 0]).searchsorted(pair_keys(sample, start), "right")
    return ranges(low, np.maximum(high - low, 0))


def figures_of(ranker: Ranker, of_units: list[Verdicts], top_ks: Sequence[int]) -> dict[str, Any]:
    verdicts = Verdicts._make(map(np.concatenate, zip(*of_units, strict=True)))
    # A question's only answer cannot both teach and be judged.
    can_judge = any(lesson.documents > 1 for lesson in ranker.questions.values())

    def row(top_k: int | None) -> dict[str, Any]:
        limit = top_k or _NOT_KEPT
        return {
            "top_k": top_k,
            "window_share": float(verdicts.windows.clip(0, limit).sum() / verdicts.windows.sum()),
            "kept_without": float((verdicts.plain_rank < limit).mean()),
            "kept_with": float((verdicts.learned_rank < limit).mean()) if can_judge else None,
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
    documents = figures["judged_documents"]
    doubt = " That is few, so the figures are rough." if samples < _FEW_SAMPLES or documents < _FEW_DOCUMENTS else ""
    return (
        f"Judged on {count(samples, 'answered question')} in {count(documents, 'document')}, each ranked with what "
        f"other documents teach.{doubt}"
    )
