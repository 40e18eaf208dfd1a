"""Loading a model, and choosing how to run it, for `chunker predict`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from chunker.answering.decoder import Answerer
from chunker.config.resolved import differences
from chunker.config.schema import TokenizerSettings
from chunker.encoding.files import find_tokenizer
from chunker.errors import ChunkerError, ConfigError, OutputError, warn
from chunker.loading.selection import Selection
from chunker.readers.model_files import ModelFiles
from chunker.store.saved import window_shape
from chunker.text import listing

# Embedding tables are padded to round sizes.
_SPARE_EMBEDDINGS = 1024
_USUAL_BATCH = 32
_WORK_PER_THREAD = 10**12  # parameters times tokens: up to half a minute


def check_installed() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise _not_installed("predict needs PyTorch and transformers")


def _not_installed(need: str) -> ChunkerError:
    return ChunkerError(
        f"{need}. Install the extra for that, qa-chunker[predict]: in chunker's folder, run pip install '.[predict]'"
    )


def warn_if_chunked_otherwise(files: ModelFiles, selection: Selection) -> None:
    if saved := files.saved_chunker():
        changed = differences(window_shape(saved.config), window_shape(selection.source.config))
        settings = [f"windows.{key} {theirs!r}, not {ours!r}" for key, (theirs, ours) in changed.items()]
        if settings:
            warn(f"{files.name} was saved with other windows than {selection} has: {'; '.join(settings)}")


def dtype_for(files: ModelFiles, asked: str | None, device: str | None) -> str:
    """On a CPU, half precision is several times as slow, and its answers depend on the batch."""
    if asked:
        return asked
    if files.saved_dtype == "float32":  # which spares importing PyTorch to look for a GPU
        return "float32"
    return "float32" if (device or _best_device()).startswith("cpu") else files.saved_dtype


def load_model(files: ModelFiles, answerer: Answerer, device: str | None, dtype: str) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    name, kind = files.name, getattr(transformers, answerer.model_class)
    if files.adapter and not find_spec("peft"):
        raise _not_installed(f"{name} is an adapter, which needs peft")
    try:
        model, loading = kind.from_pretrained(
            files.location, dtype=dtype, output_loading_info=True, trust_remote_code=False
        )
        missing = sorted(loading["missing_keys"])
        if files.adapter and files.adapter != files.location:  # in the same folder, it is loaded with its base
            model, missing = _with_adapter(model, files.adapter, missing)
    except Exception as error:  # the library raises many kinds
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{name} cannot be loaded with {kind.__name__}: {cause}") from None
    files.check_unchanged()
    if missing:
        raise ConfigError(
            f"{name} was not trained to answer questions: it lacks {listing(missing, 3)}. Fine-tune it first."
        )
    answerer.check_model(model)
    _check_vocabulary(name, model, answerer.selection)
    try:
        return model.to(device or _best_device())
    except (RuntimeError, AssertionError) as error:
        raise ConfigError(f"--device {device}: {error}") from None


def _with_adapter(base: Any, folder: str, missing: list[str]) -> tuple[Any, list[str]]:
    """Also return the weights that neither the base nor the adapter has.

    The model gets the wrapper that it was trained in, since PEFT's for questions withholds `token_type_ids`.
    """
    import peft

    config = peft.PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning:
        raise ValueError("its adapter puts virtual tokens before the text. Use one that changes weights, such as LoRA")
    model = peft.get_peft_model(base, config)
    loading = model.load_adapter(folder, "default", torch_device="cpu")
    saved = peft.load_peft_weights(folder, device="cpu")
    untrained = [name for name in missing if not any(key.endswith(f".{name}") for key in saved)]
    return model, [*untrained, *sorted(loading.missing_keys)]


def batch_size_for(model: Any, length: int) -> int:
    """A kill loses the batch under way. This goes by sizes, not by the clock, so that each run has the same batches."""
    import torch

    size, affordable = _USUAL_BATCH, _WORK_PER_THREAD * torch.get_num_threads()
    while model.device.type == "cpu" and size > 1 and size * length * model.num_parameters() > affordable:
        size //= 2
    return size


def _best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def _check_vocabulary(name: str, model: Any, selection: Selection) -> None:
    """By the model's own tokenizer or, for a checkpoint without one, by size alone."""
    ours = selection.source.tokenizer().backend.vocabulary()
    try:
        files = find_tokenizer(TokenizerSettings(name=str(Path(name).absolute()) if Path(name).exists() else name))
        theirs = files.backend(False).vocabulary()
        fits = all(ours.get(token, id) == id and (token in ours or id >= len(ours)) for token, id in theirs.items())
    except ConfigError:
        fits = model.get_input_embeddings().weight.shape[0] <= selection.source.spec.vocab_size + _SPARE_EMBEDDINGS
    if not fits:
        raise OutputError(
            f"the vocabulary of {name} is not the one that {selection} was chunked with, so its ids would mean other "
            f"words. Run again with tokenizer.name: {name}"
        )
