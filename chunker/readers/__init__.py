"""What a model says about each window, wherever the model runs."""

from collections.abc import Iterator
from importlib import import_module

from chunker.readers.reader import ModelOptions, Reader
from chunker.training.selection import Selection

# The modules that `chunker predict` asks in turn. Each has an `open_reader`, which gives None for another's model.
_MODULES = [
    "server",
    "onnx_model",
    "checkpoint",  # comes last, since it takes any name
]


def open_reader(options: ModelOptions, selection: Selection) -> Reader:
    """Return the reader for the model that a command names."""
    modules = (import_module(f"chunker.readers.{name}") for name in _MODULES)
    readers: Iterator[Reader | None] = (module.open_reader(options, selection) for module in modules)
    return next(filter(None, readers))
