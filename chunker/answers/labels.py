"""Puts labels in place of the model's answers."""

import math
from collections.abc import Sequence
from dataclasses import replace

from chunker.answers.answer import Answer, Candidate
from chunker.answers.label_files import Label
from chunker.answers.label_matching import match_labels
from chunker.errors import DataError, warn
from chunker.inputs.labels import follow_quotes, text_digest
from chunker.inputs.pages import page_at
from chunker.inputs.placing import only_place
from chunker.text import count, quote, with_examples
from chunker.windows.source import WindowSource

_NO_SCORE = -math.inf  # which a file of answers has as null


class SampleLabels:
    """The labels of one source's samples. Of several for one sample, the last counts."""

    def __init__(self, labels: Sequence[Label], source: WindowSource) -> None:
        self._samples = source.samples
        self._spans: dict[int, list[Candidate]] = {}
        fitting, self._outdated, unmatched = match_labels(labels, source)
        followed = 0
        for index, label in sorted(fitting.items()):
            context = self._samples.context(index)
            spans = _place(label, context)
            if spans is None:
                self._outdated[index] = label
            else:
                self._spans[index] = spans
                followed += _has_changed(label, context)
        self.counts = {
            "checked": len(self._spans),
            "followed_labels": followed,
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

    def places(self) -> dict[int, list[tuple[int, int]]]:
        """Return where the quotes of each checked sample start and end."""
        return {index: [(each.start or 0, each.end or 0) for each in spans] for index, spans in self._spans.items()}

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


def _has_changed(label: Label, context: str) -> bool:
    return label.text_digest not in (None, text_digest(context))


def _place(label: Label, context: str) -> list[Candidate] | None:
    """Return the label's quotes with their places in the document as it is now, or None if the label is outdated."""
    if _has_changed(label, context):
        followed = follow_quotes([each.text for each in label.quotes], context)
        if followed is None:
            return None
        return [Candidate(text, start, start + len(text), _NO_SCORE) for text, start in followed]
    spans = []
    for text, offset, _ in label.quotes:
        is_at_offset = offset is not None and context.startswith(text, offset)
        if label.digest == text_digest(context) and not is_at_offset:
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
    heading = f"did not use {count(len(labels), 'label')} {cause}. {advice}:"
    warn(with_examples(heading, map(_describe, labels), len(labels)))


def _describe(label: Label) -> str:
    return f"{label.origin}: {quote(label.question)} on {quote(label.document_id or label.context)}"
