"""The files of an ONNX model, from a folder or the Hub: its graph, its external data and its vocabulary."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from chunker import digests
from chunker.errors import ConfigError
from chunker.readers.model_files import TORCH_WEIGHTS, ModelFiles, folder_of
from chunker.text import comma_list
from chunker.tokens.backend import Backend
from chunker.tokens.hub import file_finder

_ENDING = ".onnx"
_SUBFOLDERS = (Path(), Path("onnx"))
_LISTING_TIMEOUT_SECONDS = 5
_LFS_POINTER = b"version https://git-lfs"
# How Protocol Buffers write an entry with the key "location", up to the size of its value.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x01-\x7f])")
_EXTERNAL_DATA_TAG = b"\x6a"  # it and a size precede a tensor's entry, and not one of metadata


class GraphName(NamedTuple):
    model: str  # a folder or a Hub id
    file: Path  # within that


def find_graph(name: str) -> GraphName | None:
    """Return the .onnx file that a model's name stands for, or None if it names another kind of model."""
    path = Path(name)
    if path.suffix == _ENDING and not path.is_dir():
        return _named_graph(path)
    files = _files_in(path) if path.exists() else _files_on_hub(name)
    if any(str(file) in TORCH_WEIGHTS or file.suffix == ".safetensors" for file in files):
        return None
    graphs = sorted(file for file in files if file.suffix == _ENDING and file.parent in _SUBFOLDERS)
    if len(graphs) > 1:
        choices = comma_list([str(path / file) for file in graphs], 12)
        raise ConfigError(f"MODEL: {name} has several {_ENDING} files. Name one of them: {choices}")
    return GraphName(name, graphs[0]) if graphs else None


def _named_graph(path: Path) -> GraphName:
    if path.is_file():
        folder = folder_of(path)
        return GraphName(str(folder.absolute()), path.relative_to(folder))
    if len(path.parts) < 3 or Path(path.parts[0]).exists():
        raise ConfigError(f"MODEL: there is no file {path}. Check the spelling.")
    owner, repository, *within = path.parts
    return GraphName(f"{owner}/{repository}", Path(*within))


def _files_in(folder: Path) -> list[Path]:
    paths = (path for subfolder in _SUBFOLDERS for path in (folder / subfolder).glob("[!.]*"))
    return [path.relative_to(folder) for path in paths if path.is_file()]


def _files_on_hub(name: str) -> list[Path]:
    """List a model's files. If the Hub does not, or if its cache has PyTorch's weights, list those in the cache."""
    from huggingface_hub import model_info, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:  # it is no Hub id
        return []
    cached = _files_in(Path(config).parent) if isinstance(config, str) else []
    if any(str(file) in TORCH_WEIGHTS for file in cached):
        return cached
    try:
        return [Path(file.rfilename) for file in model_info(name, timeout=_LISTING_TIMEOUT_SECONDS).siblings or ()]
    except Exception:  # the search for the model's files says what is wrong
        return cached


class OnnxFiles(ModelFiles):
    """All that ONNX Runtime reads."""

    def __init__(self, name: str, graph: GraphName) -> None:
        find = file_finder(graph.model, "MODEL")
        find("config.json")  # by which a model is known in the cache, when the Hub is out of reach
        self.graph = _needed_file(graph.model, find, graph.file)
        content = self.graph.read_bytes()
        data_names = sorted(set(_external_data_names(content)))
        data = [_needed_file(graph.model, find, graph.file.parent / each) for each in data_names]
        super().__init__(name, find, [self.graph, *data])
        self.digest = digests.of_values(digests.of_bytes(content), *map(digests.of_file, data))
        # These operators choose one scale for all the values of a batch.
        self.scales_by_batch = b"DynamicQuantize" in content

    def vocabulary(self) -> dict[str, int] | None:
        """Read the vocabulary of the model's tokenizer. Building the tokenizer could need `transformers`."""
        path = next(filter(None, map(self._find, ("tokenizer.json", "vocab.json", "vocab.txt"))), None)
        if not path:
            return None
        content = path.read_bytes()
        try:
            if path.name == "tokenizer.json":
                return Backend(content, False).vocabulary()
            if path.name == "vocab.json":
                return dict(json.loads(content))
            return {token.decode(): id for id, token in enumerate(content.splitlines())}
        except (ValueError, TypeError):
            raise ConfigError(f"MODEL: {path} is damaged. Save or download it again.") from None


def _needed_file(model: str, find: Callable[[str], Path | None], file: Path) -> Path:
    path = find(str(file))
    if not path:
        raise ConfigError(f"MODEL: {model} lacks {file}, which is part of the model. Copy or download that file too.")
    with path.open("rb") as opened:
        if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ConfigError(f"MODEL: {path} is only a Git LFS pointer. Run `git lfs pull` in its folder.")
    return path


def _external_data_names(graph: bytes) -> Iterator[str]:
    """Yield the files that hold a graph's weights. Parsing the graph would need the large `onnx` package."""
    for match in _LOCATION.finditer(graph):
        size = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(match[1]))
        entry_size = len(match[0]) + size
        size_bytes = 1 if entry_size < 0x80 else 2
        if graph.endswith(_EXTERNAL_DATA_TAG, 0, match.start() - size_bytes):
            yield os.fsdecode(graph[match.end() : match.end() + size])
