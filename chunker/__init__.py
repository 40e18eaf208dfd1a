"""Cut question-answering data into overlapping token windows, and turn logits back into answers.

The names in `__all__` are the public interface. Each is imported on first use, so that `import chunker` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chunker.errors import BusyError, ChunkerError, ChunkerWarning, ConfigError, DataError, OutputError
from chunker.version import __version__

if TYPE_CHECKING:
    from chunker.answering.answers import Answer as Answer
    from chunker.answering.answers import Candidate as Candidate
    from chunker.answering.predicting import decode as decode
    from chunker.answering.predicting import merge as merge
    from chunker.answering.predicting import predict as predict
    from chunker.config.schema import Config as Config
    from chunker.jobs.runner import run as run
    from chunker.loading.batching import batches as batches
    from chunker.loading.collator import Collator as Collator
    from chunker.loading.windows import Windows as Windows
    from chunker.loading.windows import load as load
    from chunker.loading.windows import open as open
    from chunker.scoring.during_training import compute_metrics as compute_metrics
    from chunker.scoring.figures import score as score
    from chunker.serving import Chunker as Chunker
    from chunker.windows.passages import Passage as Passage

_HOMES = {
    "Answer": "answering.answers",
    "Candidate": "answering.answers",
    "Chunker": "serving",
    "Collator": "loading.collator",
    "Config": "config.schema",
    "Passage": "windows.passages",
    "Windows": "loading.windows",
    "batches": "loading.batching",
    "compute_metrics": "scoring.during_training",
    "decode": "answering.predicting",
    "load": "loading.windows",
    "merge": "answering.predicting",
    "open": "loading.windows",
    "predict": "answering.predicting",
    "run": "jobs.runner",
    "score": "scoring.figures",
}
__all__ = ["BusyError", "ChunkerError", "ChunkerWarning", "ConfigError", "DataError", "OutputError", "__version__"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'chunker' has no attribute {name!r}")
    return getattr(import_module(f"chunker.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
