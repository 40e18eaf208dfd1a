"""Cut question-answering data into overlapping token windows, and turn logits back into answers.

The names in `__all__` are the public interface. Each is imported on first use, so that `import chunker` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chunker.errors import BusyError, ChunkerError, ChunkerWarning, ConfigError, DataError, OutputError
from chunker.version import __version__

if TYPE_CHECKING:
    from chunker.answers.answer import Answer as Answer
    from chunker.answers.answer import Candidate as Candidate
    from chunker.answers.predict import decode as decode
    from chunker.answers.predict import merge as merge
    from chunker.answers.predict import predict as predict
    from chunker.answers.serving import Chunker as Chunker
    from chunker.build.run import run as run
    from chunker.config.schema import Config as Config
    from chunker.reports.score import compute_metrics as compute_metrics
    from chunker.reports.score import score as score
    from chunker.training.batching import batches as batches
    from chunker.training.collator import Collator as Collator
    from chunker.training.windows import Windows as Windows
    from chunker.training.windows import load as load
    from chunker.training.windows import open as open
    from chunker.windows.passages import Passage as Passage

_MODULES = {
    "Answer": "answers.answer",
    "Candidate": "answers.answer",
    "Chunker": "answers.serving",
    "Collator": "training.collator",
    "Config": "config.schema",
    "Passage": "windows.passages",
    "Windows": "training.windows",
    "batches": "training.batching",
    "compute_metrics": "reports.score",
    "decode": "answers.predict",
    "load": "training.windows",
    "merge": "answers.predict",
    "open": "training.windows",
    "predict": "answers.predict",
    "run": "build.run",
    "score": "reports.score",
}
__all__ = ["BusyError", "ChunkerError", "ChunkerWarning", "ConfigError", "DataError", "OutputError", "__version__"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'chunker' has no attribute {name!r}")
    return getattr(import_module(f"chunker.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
