"""Chat windows: a decoder-only model continues each prompt."""

from typing import Any, NoReturn

from chunker.answering import models
from chunker.answering.answerers.base import Verdict, without_overlap
from chunker.answering.answerers.text import TextAnswerer, null_of
from chunker.answering.answers import Candidate
from chunker.arrays import Array
from chunker.loading.collator import collator_for


class ChatAnswerer(TextAnswerer):
    model_class = "AutoModelForCausalLM"

    def check_model(self, model: Any) -> None:
        if not hasattr(model, "generate") or models.is_encoder_decoder(model):
            raise ValueError(f"{self.selection} has chat windows, so it needs a decoder-only model, such as Llama")
        super().check_model(model)

    def batch(self, rows: Array, model: Any) -> dict[str, Any]:
        """The prompts alone, padded on the left, since a model writes on from the right edge."""
        source = self.selection.source
        return collator_for(source.setup, "longest", None, None, "left", "pt")(source.inputs(rows))

    def check_trainer(self) -> NoReturn:
        raise ValueError(
            f"{self.selection} has chat windows, whose answers Trainer shows to the model, so it can give only their "
            "loss. For scores, call chunker.score(windows, chunker.predict(windows, model))."
        )

    def _judge(self, readings: list[Candidate], context: str) -> Verdict:
        """A quote that is in its window beats any that is not."""
        distinct: dict[tuple[str, int | None], Candidate] = {}
        for candidate in sorted(readings, key=lambda each: (each.start is None, -each.score)):
            distinct.setdefault((candidate.text, candidate.start), candidate)
        written = [each for each in distinct.values() if each.text]
        spans = without_overlap(each for each in written if each.start is not None)
        return Verdict(written[: self.n_best], spans, null_of(readings))
