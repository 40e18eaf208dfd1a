"""Chat windows: a decoder-only model continues each prompt."""

from typing import Any, NoReturn

from chunker.answering.text_decoder import TextAnswerer
from chunker.arrays import Array
from chunker.errors import OutputError
from chunker.loading.collator import collator_for
from chunker.readers import local_model as models


class ChatAnswerer(TextAnswerer):
    model_class = "AutoModelForCausalLM"
    expects_quotes = True

    def check_model(self, model: Any) -> None:
        if not hasattr(model, "generate") or models.is_encoder_decoder(model):
            raise ValueError(f"{self.selection} has chat windows, so it needs a decoder-only model, such as Llama")
        super().check_model(model)
        prompt, most = int(self.selection.numbers("prompt_length").max(initial=0)), models.most_positions(model)
        if most and prompt + self._limit > most:
            raise OutputError(
                f"the model takes {most:,} tokens, but {self.selection} has a prompt of {prompt:,}, and its reply may "
                f"have {self._limit:,} more. Lower windows.max_length to {most:,}, or the limit of the reply's tokens."
            )

    def batch(self, rows: Array, model: Any) -> dict[str, Any]:
        """The prompts alone, padded on the left, since a model writes on from the right edge."""
        source = self.selection.source
        return collator_for(source.setup, "longest", None, None, "left", "pt")(source.inputs(rows))

    @property
    def reading_settings(self) -> dict[str, Any]:
        return super().reading_settings | {"padding_side": "left"}

    def check_trainer(self) -> NoReturn:
        raise ValueError(
            f"{self.selection} has chat windows, whose answers Trainer shows to the model, so it can give only their "
            "loss. For scores, call chunker.score(windows, chunker.predict(windows, model))."
        )
