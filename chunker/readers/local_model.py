"""The reader for a model in this process: one from `transformers`, or any function of a batch."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import numpy as np

from chunker.arrays import Array, in_groups, run_bounds
from chunker.errors import OutputError
from chunker.readers.predictions import logits_by_row
from chunker.readers.reader import Logits, Reader, Reading, Reply, longest_first, refuse_nan
from chunker.training.collator import INPUT_COLUMNS, Side, TensorKind, collator_for, padded_batches
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource

_BATCHES_AT_ONCE = 32  # windows are sorted by length within this many batches
_USUAL_REPLY_TOKENS = 64
_GREEDY = {"num_beams": 1, "num_return_sequences": 1, "do_sample": False, "min_length": 0}
# Settings of a checkpoint that would steer it away from its likeliest token.
_STEERING = (
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size", "repetition_penalty", "encoder_repetition_penalty"),
    *("bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "sequence_bias", "min_new_tokens", "max_time"),
    *("exponential_decay_length_penalty", "guidance_scale", "penalty_alpha", "watermarking_config", "stop_strings"),
    *("temperature", "top_p", "top_k"),  # which greedy search ignores, with a warning
)


class LocalModel(Reader):
    def __init__(
        self, model: Any, selection: Selection, batch_size: int, padding_side: Side, max_answer_tokens: int | None
    ) -> None:
        self._model = model
        self._batch_size = batch_size
        self._padding_side = padding_side
        self._reply_tokens = most_reply_tokens(selection.source, max_answer_tokens)
        self.reading_type = reading_type_of(selection.source)
        self.windows_at_once = batch_size * _BATCHES_AT_ONCE

    def read(self, windows: Selection) -> Iterator[dict[int, Reading]]:
        source = windows.source
        read_batch = self._read_logits if self.reading_type is Logits else self._read_replies
        for rows in self._batches(source, windows.rows):
            yield read_batch(source, rows)

    def _batches(self, source: WindowSource, rows: Array) -> Iterator[Array]:
        rows = rows[longest_first(source, rows)]
        groups = [rows]
        config = getattr(_unwrapped(self._model), "config", None)
        if config and getattr(config, "attention_type", None) == "block_sparse":
            # What BigBird attends to depends on how many blocks its batch has.
            blocks = np.ceil(source.numbers(source.input_length, rows) / config.block_size)
            groups = np.split(rows, run_bounds(blocks)[1:-1])
        for group in groups:
            yield from in_groups(group, self._batch_size)

    def _padded(self, source: WindowSource, rows: Array) -> dict[str, Any]:
        if source.config.is_chat:
            # A chat model gets the prompts alone, and writes on from the right edge.
            collator = collator_for(source.setup, "longest", None, None, "left", "pt")
            return collator(source.inputs(rows))
        tensors: TensorKind = "pt" if _is_from_transformers(self._model) or find_spec("torch") else "np"
        collator = collator_for(source.setup, "longest", None, None, self._padding_side, tensors)
        return next(padded_batches(collator, source, [rows]))

    def _read_logits(self, source: WindowSource, rows: Array) -> dict[int, Any]:
        start, end = span_logits(self._model, self._padded(source, rows))
        return logits_by_row(Selection(source, chosen=rows), start, end, None, self._padding_side)

    def _read_replies(self, source: WindowSource, rows: Array) -> dict[int, Any]:
        written = _generate(self._model, self._padded(source, rows), self._reply_tokens, source.spec.end_ids[-1:])
        tokenizer = source.tokenizer()
        replies = [Reply(tokenizer.reply_text(ids), score, cut_off) for ids, score, cut_off in written]
        return dict(zip(rows.tolist(), replies, strict=True))


def check_model(model: Any, selection: Selection, max_answer_tokens: int | None) -> None:
    """Raise if the model does not suit the windows."""
    _check_kind(model, selection)
    _check_embeddings(model, selection)
    if selection.source.config.is_chat:
        _check_positions(model, selection, most_reply_tokens(selection.source, max_answer_tokens))


def reading_type_of(source: WindowSource) -> type[Reading]:
    """Return what a model gives that was trained on these windows."""
    return Logits if source.config.labels.target == "span" else Reply


def most_reply_tokens(source: WindowSource, max_answer_tokens: int | None) -> int:
    return max_answer_tokens or source.config.max_target_tokens or _USUAL_REPLY_TOKENS


def _unwrapped(model: Any) -> Any:
    """Return the model inside the wrappers of torch.compile, DataParallel and PEFT."""
    for name in ("_orig_mod", "module"):
        inner = getattr(model, "_modules", {}).get(name)
        if inner is not None:
            return _unwrapped(inner)
    if hasattr(type(model), "get_base_model"):
        return _unwrapped(model.get_base_model())
    return model


def _is_from_transformers(model: Any) -> bool:
    inner = _unwrapped(model)
    return hasattr(inner, "get_input_embeddings") and hasattr(inner, "config")


def _check_kind(model: Any, selection: Selection) -> None:
    target = selection.source.config.labels.target
    generates = hasattr(model, "generate")
    has_encoder = _is_from_transformers(model) and _unwrapped(model).config.is_encoder_decoder
    if target == "chat" and (has_encoder or not generates):
        raise ValueError(f"{selection} has chat windows, so it needs a decoder-only model, such as Llama")
    if not callable(model):
        raise ValueError(f"model must be a transformers model or a function of a batch, not a {type(model).__name__}")
    if target == "text" and not generates:
        raise ValueError(f"{selection} has text targets, so it needs a model that generates, such as T5, BART or LED")


def _check_embeddings(model: Any, selection: Selection) -> None:
    if not _is_from_transformers(model):
        return
    source = selection.source
    size = _unwrapped(model).get_input_embeddings().weight.shape[0]
    # Some checkpoints lack a special token that no window holds, such as the mask.
    if size < source.spec.vocab_size and size < source.tokenizer().needed_embeddings():
        raise OutputError(
            f"the model's vocabulary has {size:,} tokens, but that of {selection} has {source.spec.vocab_size:,}. "
            "Chunk with the model's tokenizer, or resize its embeddings and train it."
        )


def _check_positions(model: Any, selection: Selection, reply_tokens: int) -> None:
    """Refuse a decoder that has too few positions for the longest prompt and its reply."""
    if not _is_from_transformers(model):
        return
    config = _unwrapped(model).config.get_text_config()
    stated = getattr(config, "max_position_embeddings", None)
    if not stated:
        return
    scaling = getattr(config, "rope_scaling", None) or {}
    stretched = scaling.get("original_max_position_embeddings", stated) * (scaling.get("factor") or 1)
    most = int(max(stated, stretched))
    prompt = int(selection.numbers("prompt_length").max(initial=0))
    if prompt + reply_tokens > most:
        raise OutputError(
            f"the model takes {most:,} tokens, but {selection} has a prompt of {prompt:,}, and its reply may "
            f"have {reply_tokens:,} more. Lower windows.max_length to {most:,}, or the limit of the reply's tokens."
        )


@contextmanager
def _inference(model: Any) -> Iterator[None]:
    """Switch the model to inference, and afterwards leave it as it was."""
    import torch

    was_training = model.training
    # BigBird would keep the full attention that it turns to for a short batch.
    attention = [(each, each.attention_type) for each in model.modules() if hasattr(type(each), "set_attention_type")]
    # Batches differ in shape, and torch.compile fails on Longformer's second. This logs that, and goes on without it.
    lenient = torch._dynamo.config.patch(suppress_errors=True) if hasattr(model, "_orig_mod") else nullcontext()
    try:
        with torch.inference_mode(), lenient:
            model.eval()
            yield
    finally:
        for module, kind in attention:
            module.set_attention_type(kind)
        model.train(was_training)


def _inputs(model: Any, batch: dict[str, Any]) -> dict[str, Any]:
    """Return the columns that the model takes, on its device."""
    model = _unwrapped(model)
    names = set(inspect.signature(model.forward).parameters) & set(INPUT_COLUMNS)
    if getattr(model.config, "type_vocab_size", 2) < 2:
        names.discard("token_type_ids")
    return {name: values.to(model.device) for name, values in batch.items() if name in names}


def span_logits(model: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
    """Return the start and the end logits of a batch."""
    if _is_from_transformers(model):
        with _inference(model):
            result = model(**_inputs(model, batch))
    else:
        result = model(batch)
    if hasattr(result, "start_logits"):
        return result.start_logits, result.end_logits
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError("the model must give start and end logits; load it with AutoModelForQuestionAnswering")
    return result[0], result[1]


def _generate(
    model: Any, batch: dict[str, Any], most_tokens: int, end_ids: Sequence[int]
) -> Iterator[tuple[list[int], float, bool]]:
    """Generate greedily, up to one of `end_ids` or an end token of the model's own.

    Yields each window's ids, the logarithm of their probability, and whether `most_tokens` cut them off.
    """
    import torch

    settings = model.generation_config
    own_ends = settings.eos_token_id
    stops = [*end_ids, *([own_ends] if isinstance(own_ends, int) else own_ends or ())]
    options: dict[str, Any] = {name: None for name in _STEERING if getattr(settings, name, None) is not None}
    if stops:
        options |= {"eos_token_id": stops, "pad_token_id": stops[0]}
    forces_end = settings.forced_eos_token_id is not None
    forces_tokens = forces_end or settings.forced_bos_token_id is not None
    step_scores = []

    def keep_score(_: Any, logits: Any) -> Any:
        # Keeping every step's logits would take gigabytes with a large vocabulary.
        step_scores.append(logits.float().log_softmax(-1).amax(-1))
        return logits

    with _inference(model):
        result = model.generate(
            **_inputs(model, batch),
            **_GREEDY,
            **options,
            max_new_tokens=most_tokens,
            use_cache=True,  # training often saves it switched off, and then each step reads the prompt again
            logits_processor=[] if forces_tokens else [keep_score],
            output_logits=forces_tokens,
            return_dict_in_generate=True,
        )
    if forces_tokens:  # as BART does; to `keep_score`, a forced token looks certain
        scores = model.compute_transition_scores(result.sequences, result.logits, normalize_logits=True)
    else:
        scores = torch.stack(step_scores, 1)
    written = result.sequences[:, -scores.shape[1] :]
    for ids, token_scores in zip(written.tolist(), scores.tolist(), strict=True):
        length = next((at + 1 for at, id in enumerate(ids) if id in stops), len(ids))
        score = sum(token_scores[:length])
        refuse_nan(score)
        was_forced_to_end = forces_end and length >= most_tokens
        yield ids[:length], score, ids[length - 1] not in stops or was_forced_to_end
