"""A model's files, from a folder or the Hub. They tell which model it is without PyTorch, which is slow to import."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.config.resolved import differences
from chunker.errors import ChunkerError, ConfigError, OutputError, warn
from chunker.store.saved import SETTINGS_FILE, SavedSettings, window_shape
from chunker.tokens.hub import file_finder
from chunker.training.selection import Selection

# The files of a checkpoint that end as a file of answers may.
_OWN_JSON_FILES = ("*config.json", "*.index.json", "*token*.json", "vocab.json", SETTINGS_FILE)
CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
# Of each kind, `transformers` takes the first that is there.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
TORCH_WEIGHTS = (*_WEIGHTS, *_ADAPTER_WEIGHTS)
_SPARE_EMBEDDINGS = 1024  # embedding tables are padded to round sizes


class ModelFiles:
    """The files that make a model. `find` gives those that lie beside them."""

    def __init__(self, name: str, find: Callable[[str], Path | None], paths: list[Path]) -> None:
        self.name = name
        self._find = find
        self._paths = paths
        self._first_change_times = self._change_times()

    def saved_chunker(self) -> SavedSettings | None:
        path = self._find(SETTINGS_FILE)
        return SavedSettings.read(path) if path else None

    def check_unchanged(self) -> None:
        if self._change_times() != self._first_change_times:
            raise ChunkerError(f"{self.name} changed while it was loaded. Run again once it is saved.")

    def _change_times(self) -> list[int]:
        return [path.stat().st_ctime_ns for path in self._paths]


class CheckpointFiles(ModelFiles):
    """All that `from_pretrained` reads."""

    def __init__(self, name: str) -> None:
        find = file_finder(name, "MODEL")
        super().__init__(name, find, _find_files(name, find))
        self.digest = digests.of_values([(path.name, digests.of_file(path)) for path in self._paths])

    @property
    def location(self) -> str:
        """Return the folder of the whole model, which for an adapter is its base."""
        return str([path for path in self._paths if path.name == CONFIG][-1].parent)

    @property
    def adapter(self) -> str | None:
        """Return the folder of the PEFT adapter, if the model is one."""
        return next((str(path.parent) for path in self._paths if path.name == ADAPTER_CONFIG), None)

    @property
    def saved_dtype(self) -> str:
        config = next((read_json(path) for path in self._paths if path.name == CONFIG), {})
        return str(config.get("dtype") or config.get("torch_dtype") or "float32")


def warn_if_saved_with_other_windows(files: ModelFiles, selection: Selection) -> None:
    saved = files.saved_chunker()
    if not saved:
        return
    changed = differences(window_shape(saved.config), window_shape(selection.source.config))
    settings = [f"windows.{key} {theirs!r}, not {ours!r}" for key, (theirs, ours) in changed.items()]
    if saved.quotes_all != selection.source.config.labels.quotes_all:
        settings.append(f"labels.answers {'all' if saved.quotes_all else 'first, not all'}")
    if settings:
        warn(f"{files.name} was saved with other windows than {selection} has: {'; '.join(settings)}")


def check_vocabulary(
    name: str, theirs: dict[str, int] | None, takes_id: Callable[[int], bool], selection: Selection
) -> None:
    """Compare the windows' vocabulary with the model's or, if the model has no tokenizer, their sizes."""
    if theirs is None:
        fits = not takes_id(selection.source.spec.vocab_size + _SPARE_EMBEDDINGS)
    else:
        ours = selection.source.tokenizer().backend.vocabulary()
        # A token that only the model has must lie beyond our ids.
        fits = all(ours[token] == id if token in ours else id >= len(ours) for token, id in theirs.items())
    if not fits:
        remedy = f"tokenizer.name: {name}" if theirs else "the model's own tokenizer as tokenizer.name"
        raise OutputError(
            f"the vocabulary of {name} is not the one that {selection} was chunked with, so its ids would mean other "
            f"words. Run again with {remedy}"
        )


def own_json_files(name: str) -> list[Path]:
    """List the files in a model's folder that a file of answers must not replace."""
    folder = folder_of(Path(name)) if Path(name).is_file() else Path(name)
    return [path for pattern in _OWN_JSON_FILES for path in folder.glob(pattern)]


def folder_of(file: Path) -> Path:
    """Return the folder with the tokenizer and settings of a model that is one file. It may lie in a subfolder."""
    is_in_subfolder = file.parent.name == "onnx" and not any(file.parent.glob("*.json"))
    return file.parent.parent if is_in_subfolder else file.parent


def _find_files(name: str, find: Callable[[str], Path | None]) -> list[Path]:
    """List a model's files. Those of a PEFT adapter are followed by those of its base model."""
    config = find(CONFIG)
    adapter = find(ADAPTER_CONFIG)
    paths = [config, adapter, find("generation_config.json")]
    if adapter:
        paths += _weights(name, find, _ADAPTER_WEIGHTS)
    if adapter and not (config and Path(name).exists()):
        base = str(read_json(adapter).get("base_model_name_or_path"))
        paths += _find_files(base, file_finder(base, "MODEL"))
    elif config:
        own_name = read_json(config).get("transformers_weights")
        paths += _weights(name, find, (own_name,) if own_name else _WEIGHTS)
    else:
        raise ConfigError(f"MODEL: {name} has no {CONFIG}. Give a Hub id, or a folder that save_pretrained wrote.")
    return list(filter(None, paths))


def _weights(name: str, find: Callable[[str], Path | None], choices: tuple[str, ...]) -> list[Path | None]:
    """List the first of these files that the model has, and the shards that it names."""
    first = next(filter(None, map(find, choices)), None)
    if not first:
        raise ConfigError(f"MODEL: {name} has no weights, such as {choices[0]}. Save or download it again.")
    shards = read_json(first).get("weight_map", {}).values() if first.suffix == ".json" else ()
    return [first, *map(find, sorted(set(shards)))]


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ConfigError(f"MODEL: {path} is damaged ({error}). Save or download it again.") from None
