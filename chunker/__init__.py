"""Cut question-answering data into overlapping token windows, and turn logits back into answers.

The names in `__all__` are the public interface. Each is imported on first use, so that `import chunker` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chunker.errors import BusyError, ChunkerError, ChunkerWarning, ConfigError, DataError, OutputError
from chunker.version import __version__

if TYPE_CHECKING:
    from chunker.answering.answers import Answer, Candidate
    from chunker.answering.decoding import decode
    from chunker.answering.predicting import predict
    from chunker.api import run
    from chunker.config.schema import Config
    from chunker.loading.batching import batches
    from chunker.loading.collator import Collator
    from chunker.loading.windows import Windows, load, open
    from chunker.scoring.during_training import compute_metrics
    from chunker.scoring.figures import score
    from chunker.serving import Chunker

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
    "Windows",
    "__version__",
    "batches",
    "compute_metrics",
    "decode",
    "load",
    "open",
    "predict",
    "run",
    "score",
]

_HOMES = {
    "Answer": "answering.answers",
    "Candidate": "answering.answers",
    "Chunker": "serving",
    "Collator": "loading.collator",
    "Config": "config.schema",
    "Windows": "loading.windows",
    "batches": "loading.batching",
    "compute_metrics": "scoring.during_training",
    "decode": "answering.decoding",
    "load": "loading.windows",
    "open": "loading.windows",
    "predict": "answering.predicting",
    "run": "api",
    "score": "scoring.figures",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chunker' has no attribute {name!r}")
    return getattr(import_module(f"chunker.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
