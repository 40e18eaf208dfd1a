"""The reader for a `transformers` model or a PEFT adapter that is named by its folder or Hub id."""

from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from chunker.errors import ChunkerError, ConfigError, not_installed
from chunker.readers.local_model import LocalModel, check_model, most_reply_tokens, reading_type_of
from chunker.readers.model_files import CheckpointFiles, check_vocabulary, warn_if_saved_with_other_windows
from chunker.readers.reader import Key, ModelOptions, Reader, Reading, Reply
from chunker.text import comma_list
from chunker.tokens.files import find_named_tokenizer
from chunker.training.selection import Selection

_AUTO_CLASSES = {
    "span": "AutoModelForQuestionAnswering",
    "text": "AutoModelForSeq2SeqLM",
    "chat": "AutoModelForCausalLM",
}
# Each default is a power of two up to 64, so that tasks have the batches of a single run.
_GPU_BATCH = 32
_CPU_BATCHES = {"span": 4, "text": 32, "chat": 32}  # benchmarks/cpu_readers.py compares the sizes
_WORK_PER_THREAD = 10**12  # parameters times tokens: up to half a minute


def open_reader(options: ModelOptions, selection: Selection) -> Reader:
    check_installed()
    return Checkpoint(options, selection)


class Checkpoint(Reader):
    """Its key comes from the model's files, so PyTorch is imported only when there is something to read."""

    def __init__(self, options: ModelOptions, selection: Selection) -> None:
        self._options = options
        self._selection = selection
        self.reading_type = reading_type_of(selection.source)

    @cached_property
    def _files(self) -> CheckpointFiles:
        """Find the model's files. That may mean a long download, so it waits until the cheap checks are done."""
        files = CheckpointFiles(self._options.name)
        warn_if_saved_with_other_windows(files, self._selection)
        return files

    @cached_property
    def _dtype(self) -> str:
        return self._options.dtype or _default_dtype(self._files, self._options.device)

    @cached_property
    def key(self) -> Key:  # type: ignore[override]
        source = self._selection.source
        settings: dict[str, Any] = {"dtype": self._dtype}
        if self.reading_type is Reply:
            settings["max_answer_tokens"] = most_reply_tokens(source, self._options.max_answer_tokens)
            settings["end_ids"] = source.spec.end_ids[-1:]
        settings["padding_side"] = "left" if source.config.is_chat else self._options.padding_side
        return Key(self._files.digest, settings)

    def prepare(self) -> str:
        options = self._options
        config = self._selection.source.config
        model = load_model(self._files, _AUTO_CLASSES[config.labels.target], self._dtype)
        check_model(model, self._selection, options.max_answer_tokens)
        embeddings = model.get_input_embeddings().weight.shape[0]
        check_vocabulary(options.name, _vocabulary_of(options.name), lambda id: id < embeddings, self._selection)
        try:
            model = model.to(options.device or _best_device())
        except (RuntimeError, AssertionError) as error:
            raise ConfigError(f"--device {options.device}: {error}") from None
        size = options.batch_size or batch_size_for(model, config.labels.target, config.windows.max_length)
        self._model = LocalModel(model, self._selection, size, options.padding_side, options.max_answer_tokens)
        return f"on {model.device} in {self._dtype}, {size} at a time"

    def read(self, windows: Selection) -> Iterator[dict[int, Reading]]:
        try:
            yield from self._model.read(windows)
        except ChunkerError:
            raise
        except (RuntimeError, IndexError, ValueError) as error:
            raise ChunkerError(
                f"{self._options.name} failed on these windows: {error}. If memory ran out, lower --batch-size; "
                "if they are too long for it, lower windows.max_length."
            ) from None


def is_installed() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def check_installed() -> None:
    if not is_installed():
        raise not_installed("predict needs PyTorch and transformers, unless MODEL is a .onnx file", "predict")


def _default_dtype(files: CheckpointFiles, device: str | None) -> str:
    if files.saved_dtype == "float32":  # which spares importing PyTorch to look for a GPU
        return "float32"
    # On a CPU, half precision is several times as slow, and its answers depend on the batch.
    is_on_cpu = (device or _best_device()).startswith("cpu")
    return "float32" if is_on_cpu else files.saved_dtype


def _best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def load_model(files: CheckpointFiles, auto_class: str, dtype: str) -> Any:
    """Load a model on the CPU, and refuse it if any of its weights were never trained."""
    import transformers

    transformers.logging.disable_progress_bar()
    if files.adapter and not find_spec("peft"):
        raise not_installed(f"{files.name} is an adapter, which needs peft", "predict")
    try:
        model, loading = getattr(transformers, auto_class).from_pretrained(
            files.location, dtype=dtype, output_loading_info=True, trust_remote_code=False
        )
        missing = sorted(loading["missing_keys"])
        if files.adapter and files.adapter != files.location:  # in the same folder, it is loaded with its base
            model, missing = _with_adapter(model, files.adapter, missing)
    except Exception as error:  # the library raises many kinds
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"{files.name} cannot be loaded with {auto_class}: {cause}") from None
    files.check_unchanged()
    if missing:
        raise ConfigError(
            f"{files.name} was not trained to answer questions: it lacks {comma_list(missing, 3)}. Fine-tune it first."
        )
    return model


def _with_adapter(base: Any, folder: str, missing: list[str]) -> tuple[Any, list[str]]:
    """Return the adapted model, and the weights that neither the base nor the adapter has."""
    import peft

    config = peft.PeftConfig.from_pretrained(folder)
    if config.is_prompt_learning:
        raise ValueError("its adapter puts virtual tokens before the text. Use one that changes weights, such as LoRA")
    # The model gets the wrapper that it was trained in, since PEFT's for questions withholds `token_type_ids`.
    model = peft.get_peft_model(base, config)
    loading = model.load_adapter(folder, "default", torch_device="cpu")
    saved = peft.load_peft_weights(folder, device="cpu")
    untrained = [name for name in missing if not any(key.endswith(f".{name}") for key in saved)]
    return model, [*untrained, *sorted(loading.missing_keys)]


def batch_size_for(model: Any, target: str, length: int) -> int:
    """Choose a batch that is quick to read, since a kill loses it.

    This goes by sizes, not by the clock, so that each run has the same batches.
    """
    import torch

    if model.device.type != "cpu":
        return _GPU_BATCH
    size = _CPU_BATCHES[target]
    affordable = _WORK_PER_THREAD * torch.get_num_threads()
    while size > 1 and size * length * model.num_parameters() > affordable:
        size //= 2
    return size


def _vocabulary_of(name: str) -> dict[str, int] | None:
    try:
        return find_named_tokenizer(name).backend(False).vocabulary()
    except ConfigError:
        return None
