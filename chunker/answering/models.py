"""Calling a model on a batch: one from `transformers`, or any function."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from chunker.errors import OutputError
from chunker.loading.collator import LABEL_COLUMNS, TensorKind
from chunker.loading.selection import Selection

_USUAL_NEW_TOKENS = 64


def is_from_transformers(model: Any) -> bool:
    return hasattr(model, "get_input_embeddings") and hasattr(model, "config")


def tensors_for(model: Any) -> TensorKind:
    return "pt" if is_from_transformers(model) or find_spec("torch") else "np"


def check_model(model: Any, selection: Selection) -> None:
    spec, writes = selection.source.spec, selection.source.config.labels.target == "text"
    if not callable(model):
        raise ValueError(f"model must be a transformers model or a function of a batch, not a {type(model).__name__}")
    if writes and not hasattr(model, "generate"):
        raise ValueError(f"{selection} has text targets, so it needs a model that generates, such as T5, BART or LED")
    if is_from_transformers(model) and (size := model.get_input_embeddings().weight.shape[0]) < spec.vocab_size:
        raise OutputError(
            f"the model's vocabulary has {size:,} tokens, but that of {selection} has {spec.vocab_size:,}. "
            "Chunk with the model's tokenizer, or resize its embeddings and train it."
        )


@contextmanager
def _inference(model: Any) -> Iterator[None]:
    import torch

    was_training = model.training
    try:
        with torch.inference_mode():
            yield model.eval()
    finally:
        model.train(was_training)


def _inputs(model: Any, batch: dict[str, Any]) -> dict[str, Any]:
    """Those that the model takes, on its device."""
    names = set(inspect.signature(model.forward).parameters) - {*LABEL_COLUMNS, "labels"}
    if getattr(model.config, "type_vocab_size", 2) < 2:
        names.discard("token_type_ids")
    return {name: values.to(model.device) for name, values in batch.items() if name in names}


def span_logits(model: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
    if is_from_transformers(model):
        with _inference(model):
            result = model(**_inputs(model, batch))
    else:
        result = model(batch)
    if hasattr(result, "start_logits"):
        return result.start_logits, result.end_logits
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError("the model must give start and end logits; load it with AutoModelForQuestionAnswering")
    return result[0], result[1]


def generate(model: Any, batch: dict[str, Any], most_tokens: int | None) -> tuple[list[list[int]], list[float]]:
    """The ids that the model writes for each window, taking the likeliest each time, and their log probability."""
    with _inference(model):
        result = model.generate(
            **_inputs(model, batch),
            max_new_tokens=most_tokens or _USUAL_NEW_TOKENS,
            min_length=0,
            num_beams=1,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        steps = model.compute_transition_scores(result.sequences, result.logits, normalize_logits=True)
        written = result.sequences[:, -steps.shape[1] :]
        return written.tolist(), steps.masked_fill(written == model.generation_config.pad_token_id, 0).sum(1).tolist()
