"""Loading a model by its name, for `chunker predict`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.answering.answerers.base import Answerer
from chunker.config.schema import TokenizerSettings
from chunker.encoding.files import find_tokenizer
from chunker.errors import ChunkerError, ConfigError, OutputError
from chunker.loading.selection import Selection
from chunker.text import listing

# Embedding tables are padded to round sizes.
_SPARE_EMBEDDINGS = 1024


def check_installed() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise ChunkerError(
            "predict needs PyTorch and transformers. Install the extra for that, qa-chunker[predict]: "
            "in chunker's folder, run pip install '.[predict]'"
        )


def load_model(name: str, answerer: Answerer, device: str | None) -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    kind = getattr(transformers, answerer.model_class)
    try:
        model, loading = kind.from_pretrained(name, output_loading_info=True, trust_remote_code=False)
    except Exception as error:  # the library raises many kinds
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{name} cannot be loaded with {kind.__name__}: {cause}") from None
    if missing := sorted(loading["missing_keys"]):
        raise ConfigError(
            f"{name} was not trained to answer questions: it lacks {listing(missing, 3)}. Fine-tune it first."
        )
    answerer.check_model(model)
    _check_vocabulary(name, model, answerer.selection)
    try:
        model = model.to(device or _best_device())
    except (RuntimeError, AssertionError) as error:
        raise ConfigError(f"--device {device}: {error}") from None
    # On a CPU, half precision is several times as slow, and its answers depend on the batch.
    return model.float() if model.device.type == "cpu" else model


def identity_of(model: Any) -> str:
    """A digest of its weights and settings, whatever its name, folder or dates."""
    import torch

    hasher = digests.Hasher()
    for name, weights in sorted(model.state_dict().items()):
        hasher.update(f"{name} {weights.dtype} {weights.shape}".encode())
        hasher.update(weights.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    configs = [each.to_dict() for each in (model.config, getattr(model, "generation_config", None)) if each]
    settings = [{key: str(value) for key, value in each.items() if not key.startswith("_")} for each in configs]
    return digests.of_values(hasher.hexdigest(), settings)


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
