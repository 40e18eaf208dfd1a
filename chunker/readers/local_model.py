"""Calling a model on a batch: one from `transformers`, or any function."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array
from chunker.errors import OutputError
from chunker.loading.collator import INPUT_COLUMNS, TensorKind
from chunker.loading.selection import Selection

_GREEDY = {"num_beams": 1, "num_return_sequences": 1, "do_sample": False, "min_length": 0}
# Settings of a checkpoint that would steer it away from its likeliest token.
_STEERING = (
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "repetition_penalty", "encoder_repetition_penalty"),
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "min_new_tokens", "max_time"),
    *("exponential_decay_length_penalty", "guidance_scale", "penalty_alpha", "watermarking_config", "stop_strings"),
    *("temperature", "top_p", "top_k"),  # which greedy search ignores, with a warning
)


def _unwrapped(model: Any) -> Any:
    """The model inside those of torch.compile, DataParallel and PEFT. Its `forward` tells which inputs it takes."""
    for name in ("_orig_mod", "module"):
        if (inner := getattr(model, "_modules", {}).get(name)) is not None:
            return _unwrapped(inner)
    return _unwrapped(model.get_base_model()) if hasattr(type(model), "get_base_model") else model


def is_from_transformers(model: Any) -> bool:
    return hasattr(_unwrapped(model), "get_input_embeddings") and hasattr(_unwrapped(model), "config")


def is_encoder_decoder(model: Any) -> bool:
    return is_from_transformers(model) and bool(_unwrapped(model).config.is_encoder_decoder)


def tensors_for(model: Any) -> TensorKind:
    return "pt" if is_from_transformers(model) or find_spec("torch") else "np"


def check_embeddings(model: Any, selection: Selection) -> None:
    spec = selection.source.spec
    size = _unwrapped(model).get_input_embeddings().weight.shape[0] if is_from_transformers(model) else spec.vocab_size
    # Some checkpoints lack a special token that no window holds, such as the mask.
    if size < spec.vocab_size and size < selection.source.tokenizer().needed_embeddings():
        raise OutputError(
            f"the model's vocabulary has {size:,} tokens, but that of {selection} has {spec.vocab_size:,}. "
            "Chunk with the model's tokenizer, or resize its embeddings and train it."
        )


def most_positions(model: Any) -> int | None:
    """Give the most tokens that a decoder takes. Its config may stretch the rotary positions by a factor."""
    config = _unwrapped(model).config.get_text_config() if is_from_transformers(model) else None
    if not (stated := getattr(config, "max_position_embeddings", None)):
        return None
    scaling = getattr(config, "rope_scaling", None) or {}
    stretched = scaling.get("original_max_position_embeddings", stated) * (scaling.get("factor") or 1)
    return int(max(stated, stretched))


def batch_kinds(model: Any, lengths: Array) -> Array:
    """Only windows of one kind may share a batch. What BigBird attends to depends on how many blocks the batch has."""
    config = getattr(_unwrapped(model), "config", None)
    is_sparse = getattr(config, "attention_type", None) == "block_sparse"
    kinds: Array = -(-lengths // config.block_size) if config and is_sparse else np.zeros_like(lengths)
    return kinds


@contextmanager
def _inference(model: Any) -> Iterator[None]:
    """Leaves the model as it was. BigBird would keep the full attention that it turns to for a short batch."""
    import torch

    was_training = model.training
    attention = [(each, each.attention_type) for each in model.modules() if hasattr(type(each), "set_attention_type")]
    # Batches differ in shape, and torch.compile fails on Longformer's second. This logs that, and goes on without it.
    lenient = torch._dynamo.config.patch(suppress_errors=True) if hasattr(model, "_orig_mod") else nullcontext()
    try:
        with torch.inference_mode(), lenient:
            yield model.eval()
    finally:
        for module, kind in attention:
            module.set_attention_type(kind)
        model.train(was_training)


def _inputs(model: Any, batch: dict[str, Any]) -> dict[str, Any]:
    """Those that the model takes, on its device."""
    model = _unwrapped(model)
    names = set(inspect.signature(model.forward).parameters) & set(INPUT_COLUMNS)
    if getattr(model.config, "type_vocab_size", 2) < 2:
        names.discard("token_type_ids")
    return {name: values.to(model.device) for name, values in batch.items() if name in names}


def refuse_nan(*logits: Array | float) -> None:
    if any(np.isnan(each).any() for each in logits):
        raise ValueError("the logits hold NaN, so the model has diverged, or overflowed in half precision")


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


class Written(NamedTuple):
    ids: list[int]
    score: float  # the logarithm of their probability
    cut_off: bool


def generate(model: Any, batch: dict[str, Any], most_tokens: int, end_ids: Sequence[int]) -> Iterator[Written]:
    """What the model writes for each window, taking the likeliest token each time.

    It stops at one of `end_ids`, or at an end token of its own.
    """
    import torch

    settings, steps = model.generation_config, []
    own = settings.eos_token_id
    stops = [*end_ids, *([own] if isinstance(own, int) else own or ())]
    forces_tokens = settings.forced_bos_token_id is not None or settings.forced_eos_token_id is not None

    def note_likeliest(_: Any, logits: Any) -> Any:
        """Keeping every step's logits would take gigabytes with a large vocabulary."""
        steps.append(logits.float().log_softmax(-1).amax(-1))
        return logits

    with _inference(model):
        result = model.generate(
            **_inputs(model, batch),
            max_new_tokens=most_tokens,
            use_cache=True,  # training often saves it switched off, and then each step reads the prompt again
            **_GREEDY,
            **{name: None for name in _STEERING if getattr(settings, name, None) is not None},
            **({"eos_token_id": stops, "pad_token_id": stops[0]} if stops else {}),
            logits_processor=[] if forces_tokens else [note_likeliest],
            output_logits=forces_tokens,
            return_dict_in_generate=True,
        )
    if forces_tokens:  # as BART does; to `note_likeliest`, such a token looks certain
        steps = model.compute_transition_scores(result.sequences, result.logits, normalize_logits=True).unbind(1)
    for ids, scores in zip(result.sequences[:, -len(steps) :].tolist(), torch.stack(steps, 1).tolist(), strict=True):
        length = next((at + 1 for at, id in enumerate(ids) if id in stops), len(ids))
        refuse_nan(score := sum(scores[:length]))
        has_ended = ids[length - 1] in stops and (length < most_tokens or settings.forced_eos_token_id is None)
        yield Written(ids[:length], score, not has_ended)
