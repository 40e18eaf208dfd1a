"""Cut question-answering data into overlapping token windows, and turn logits back into answers.

The names in `__all__` are the public interface. Each is imported on first use, so that `import chunker` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chunker.errors import BusyError, ChunkerError, ChunkerWarning, ConfigError, DataError, OutputError
from chunker.version import __version__

if TYPE_CHECKING:
    from chunker.api import run
    from chunker.config.schema import Config
    from chunker.loading.answers import Answer, Candidate
    from chunker.loading.batching import batches
    from chunker.loading.collator import Collator
    from chunker.loading.dataset import load
    from chunker.loading.decoding import decode
    from chunker.loading.live import Chunker
    from chunker.loading.scoring import score

__all__ = [
    "Answer",
    "BusyError",
    "Candidate",
    "Chunker",
    "ChunkerError",
    "ChunkerWarning",
    "Collator",
    "Config",
    "ConfigError",
    "DataError",
    "OutputError",
    "__version__",
    "batches",
    "decode",
    "load",
    "run",
    "score",
]

_HOMES = {
    "Answer": "loading.answers",
    "Candidate": "loading.answers",
    "Chunker": "loading.live",
    "Collator": "loading.collator",
    "Config": "config.schema",
    "batches": "loading.batching",
    "decode": "loading.decoding",
    "load": "loading.dataset",
    "run": "api",
    "score": "loading.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chunker' has no attribute {name!r}")
    return getattr(import_module(f"chunker.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
