"""Text targets: a model writes an answer for each window."""

import math
from functools import partial
from typing import Any

import numpy as np

from chunker.answering import models
from chunker.answering.answerers.base import Answerer, Verdict
from chunker.answering.answers import Answer, Candidate
from chunker.answering.replies import place_reply
from chunker.arrays import Array
from chunker.errors import warn
from chunker.text import count
from chunker.windows.passages import spans_of
from chunker.windows.targets.base import IGNORED_LABEL

_TRAINERS_LIMIT = 20  # tokens, unless it is given another


class TextAnswerer(Answerer):
    """A reading is a Candidate, whose text is empty for "no answer"."""

    model_class = "AutoModelForSeq2SeqLM"
    needs_null_threshold = False

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        if not hasattr(model, "generate"):
            raise ValueError(
                f"{self.selection} has text targets, so it needs a model that generates, such as T5, BART or LED"
            )

    def read(self, model: Any, rows: Array) -> list[Candidate]:
        source = self.selection.source
        limit = self.max_answer_tokens or source.config.max_target_tokens
        return self._readings(rows, *models.generate(model, self.batch(rows, model), limit, source.spec.end_ids[-1:]))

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
        return list(self.answers(rows, self._readings(rows, [written[at] for at in given], [0] * len(rows))))

    def _readings(self, rows: Array, written: list[list[int]], scores: list[float]) -> list[Candidate]:
        source = self.selection.source
        text_of = source.tokenizer().reply_text
        no_answer, replies = text_of(source.spec.no_answer_ids), map(text_of, written)
        return [place_reply(*each, no_answer) for each in zip(replies, scores, spans_of(source, rows), strict=True)]

    def _judge(self, readings: list[Candidate], context: str) -> Verdict:
        distinct: dict[str, Candidate] = {}
        for candidate in sorted(readings, key=lambda each: -each.score):
            distinct.setdefault(candidate.text, candidate)
        distinct.pop("", None)
        written = list(distinct.values())
        return Verdict(written[: self.n_best], written, null_of(readings))


def null_of(readings: list[Candidate]) -> Candidate:
    """A window that wrote an answer tells nothing of the null's probability but that it is lower."""
    if any(each.text for each in readings):
        return Candidate("", None, None, -math.inf)
    return min(readings, key=lambda each: each.score)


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
