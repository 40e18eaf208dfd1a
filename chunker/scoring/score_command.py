"""`chunker score`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chunker.answering.answer_files import read_answers
from chunker.errors import ChunkerError, ConfigError, DataError
from chunker.loading import windows
from chunker.scoring.figures import score
from chunker.scoring.languages import Language


def score_files(
    path: str, split: str | None, overrides: Mapping[str, Any], files: list[Path], options: dict[str, Any]
) -> dict[str, Any]:
    """`options` are those of `chunker.score`."""
    try:
        Language.named(options["language"])
    except ValueError as error:
        raise ConfigError(f"--language: {error}") from None
    try:
        return score(windows.open(path, split=split, overrides=overrides), read_answers(files), **options)
    except ValueError as error:
        raise error if isinstance(error, ChunkerError) else DataError(str(error)) from None
