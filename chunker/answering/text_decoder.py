"""Text targets: a model writes an answer for each window."""

import math
from collections import Counter
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from chunker.answering.answers import Answer, Candidate
from chunker.answering.decoder import Answerer, Verdict, without_overlap
from chunker.answering.replies import Finding, Reply, place_reply
from chunker.arrays import Array
from chunker.config.schema import NO_ANSWER
from chunker.errors import warn
from chunker.readers import local_model as models
from chunker.text import count
from chunker.windows.passages import spans_of
from chunker.windows.targets.base import IGNORED_LABEL

_USUAL_LIMIT = 64  # tokens
_TRAINERS_LIMIT = 20  # tokens, unless it is given another


class TextAnswerer(Answerer):
    model_class = "AutoModelForSeq2SeqLM"
    needs_null_threshold = False
    flaws = ("cut_off", "unplaced", "ambiguous", "whole_passage")
    expects_quotes: ClassVar[bool] = False  # so that a text which is in its window beats any that is not

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        if not hasattr(model, "generate"):
            raise ValueError(
                f"{self.selection} has text targets, so it needs a model that generates, such as T5, BART or LED"
            )

    @property
    def _limit(self) -> int:
        return self.max_answer_tokens or self.selection.source.config.max_target_tokens or _USUAL_LIMIT

    def read(self, model: Any, rows: Array) -> list[Reply]:
        source = self.selection.source
        written = models.generate(model, self.batch(rows, model), self._limit, source.spec.end_ids[-1:])
        return [Reply(source.tokenizer().reply_text(ids), score, cut_off) for ids, score, cut_off in written]

    @property
    def reading_settings(self) -> dict[str, Any]:
        end_ids = self.selection.source.spec.end_ids[-1:]
        return {"max_answer_tokens": self._limit, "end_ids": end_ids, "padding_side": self.padding_side}

    def to_json(self, reading: Reply) -> dict[str, Any]:
        return reading._asdict()

    def from_json(self, fields: dict[str, Any]) -> Reply:
        return Reply(fields["text"], fields["score"], fields["cut_off"])

    def of_predictions(self, predictions: Any) -> list[Answer]:
        """Trainer gives no probabilities with what it generates, so a sample's first answer wins."""
        source, written = self.selection.source, _id_rows(predictions.predictions)
        if written is None:
            raise ValueError(
                "text targets need generated ids for each window: use Seq2SeqTrainer, predict_with_generate"
            )
        targets = source.read(self.selection.rows, ["labels"])["labels"].tolist()
        labels, padding = _id_rows(getattr(predictions, "label_ids", None)), source.spec.padding.input_ids
        if len(written) != len(targets) or (labels and not all(map(partial(_is_padded, padding), labels, targets))):
            raise ValueError(
                f"these predictions are not of the windows of {self.selection} in their order. Trainer shuffles an "
                "evaluation when it groups by length, so evaluate without grouping. Another data set needs its own "
                "compute_metrics."
            )
        _warn_if_cut(written, targets, padding)
        rows, given = np.unique(self.selection.rows, return_index=True)
        replies = [Reply(source.tokenizer().reply_text(written[at]), 0) for at in given]
        return list(self.answers(rows, self.findings(rows, replies)))

    def findings(self, rows: Array, readings: list[Reply]) -> list[Finding]:
        passages = spans_of(self.selection.source, rows)
        return [place_reply(reply, each, self._no_answer) for reply, each in zip(readings, passages, strict=True)]

    @cached_property
    def _no_answer(self) -> str:
        """As the tokenizer writes it. Span targets have no ids for it."""
        source = self.selection.source
        if ids := source.spec.no_answer_ids:
            return source.tokenizer().reply_text(ids)
        return source.config.no_answer_text or NO_ANSWER

    def _judge(self, findings: list[Finding], context: str) -> Verdict:
        said = [each.candidate for each in findings]
        if not (written := [each for each in said if each.text]):
            return Verdict([], [], min(said, key=lambda each: each.score))
        distinct: dict[tuple[str, int | None], Candidate] = {}
        for each in sorted(_best_first(written), key=lambda each: self.expects_quotes and each.start is None):
            distinct.setdefault((each.text, each.start if self.expects_quotes else None), each)
        ranked = list(distinct.values())
        spans = without_overlap(each for each in ranked if each.start is not None) if self.expects_quotes else ranked
        # A window that wrote an answer tells nothing of the null's probability but that it is lower.
        null = Candidate("", None, None, -math.inf)
        is_ambiguous = any(each.candidate is ranked[0] and "ambiguous" in each.flaws for each in findings)
        return Verdict(ranked[: self.n_best], spans, null, is_ambiguous)


def _best_first(written: list[Candidate]) -> list[Candidate]:
    """Unless all have a score, each window has one vote."""
    if not any(math.isnan(each.score) for each in written):
        return sorted(written, key=lambda each: -each.score)
    votes = Counter(each.text for each in written)
    return sorted(written, key=lambda each: -votes[each.text])


def _id_rows(ids: Any) -> list[list[int]] | None:
    """Trainer gives one array or, with `eval_do_concat_batches=False`, a list of one for each batch."""
    batches = ids if isinstance(ids, list) else [ids]
    if not all(isinstance(batch, np.ndarray) and batch.ndim == 2 for batch in batches):
        return None
    return [row for batch in batches for row in batch.tolist()]


def _is_padded(padding: int, labels: list[int], target: list[int]) -> bool:
    return labels[: len(target)] == target and set(labels[len(target) :]) <= {IGNORED_LABEL, padding}


def _warn_if_cut(written: list[list[int]], targets: list[list[int]], padding: int) -> None:
    """A text that fills its row was cut if it lacks the end token. Some models are forced to write one there."""
    cut = sum(
        ids[-1] != target[-1] or len(target) > len(ids) >= _TRAINERS_LIMIT
        for ids, target in zip(written, targets, strict=True)
        if target and ids[-1] not in (IGNORED_LABEL, padding)
    )
    if cut:
        longest = max(map(len, targets))
        warn(
            f"{count(cut, 'generated text')} reached the limit of tokens, so cut answers are scored. "
            f"Raise generation_max_length in Seq2SeqTrainingArguments; the longest target needs {longest + 1}.",
        )
