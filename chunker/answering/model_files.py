"""A model's files, from a folder or the Hub. They tell which model it is without PyTorch, which is slow to import."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.encoding.hub import HubModel
from chunker.errors import ChunkerError, ConfigError

_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
# Of each kind, `transformers` takes the first that is there.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


class ModelFiles:
    """All that `from_pretrained` reads."""

    def __init__(self, name: str) -> None:
        self.name, self._paths = name, _find_files(name)
        self._stamps = self._stamps_now()
        self.digest = digests.of_values([(path.name, digests.of_file(path)) for path in self._paths])

    @property
    def location(self) -> str:
        """For a Hub id, the folder of the very revision that the digest is of. An adapter finds its base by name."""
        is_adapter = any(path.name == _ADAPTER_CONFIG for path in self._paths)
        return self.name if is_adapter else str(self._paths[0].parent)

    @property
    def saved_dtype(self) -> str:
        config = next((_read_json(path) for path in self._paths if path.name == _CONFIG), {})
        return str(config.get("dtype") or config.get("torch_dtype") or "float32")

    def check_unchanged(self) -> None:
        if self._stamps_now() != self._stamps:
            raise ChunkerError(f"{self.name} changed while it was loaded. Run again once it is saved.")

    def _stamps_now(self) -> list[int]:
        return [path.stat().st_ctime_ns for path in self._paths]


def _find_files(name: str) -> list[Path]:
    """A PEFT adapter's are followed by those of its base model."""
    find = _finder(name)
    config, adapter = find(_CONFIG), find(_ADAPTER_CONFIG)
    paths = [config, adapter, find("generation_config.json")]
    if adapter:
        paths += _weights(name, find, _ADAPTER_WEIGHTS)
    if adapter and not (config and Path(name).exists()):
        paths += _find_files(str(_read_json(adapter).get("base_model_name_or_path")))
    elif config:
        own_name = _read_json(config).get("transformers_weights")
        paths += _weights(name, find, (own_name,) if own_name else _WEIGHTS)
    else:
        raise ConfigError(f"MODEL: {name} has no {_CONFIG}. Give a Hub id, or a folder that save_pretrained wrote.")
    return list(filter(None, paths))


def _finder(name: str) -> Callable[[str], Path | None]:
    folder = Path(name)
    if not folder.exists():
        return HubModel(name, None, "MODEL", [_CONFIG]).find
    return lambda file: folder / file if (folder / file).is_file() else None


def _weights(name: str, find: Callable[[str], Path | None], choices: tuple[str, ...]) -> list[Path | None]:
    if not (first := next(filter(None, map(find, choices)), None)):
        raise ConfigError(f"MODEL: {name} has no weights, such as {choices[0]}. Save or download it again.")
    shards = _read_json(first).get("weight_map", {}).values() if first.suffix == ".json" else ()
    return [first, *map(find, sorted(set(shards)))]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ConfigError(f"MODEL: {path} is damaged ({error}). Save or download it again.") from None
