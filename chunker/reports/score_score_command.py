"""`chunker score`, and what the other commands that read files of answers share with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chunker.errors import ChunkerError, ConfigError, DataError
from chunker.reports.answer_files import read_answers
from chunker.reports.metrics_languages import Language
from chunker.reports.score import score
from chunker.training import windows


def score_files(
    path: str, split: str | None, overrides: Mapping[str, Any], files: list[Path], options: dict[str, Any]
) -> dict[str, Any]:
    """`options` are those of `chunker.score`."""
    language_option(options["language"])
    with as_data_errors():
        return score(windows.open(path, split=split, overrides=overrides), read_answers(files), **options)


def language_option(name: str | None) -> Language:
    try:
        return Language.named(name)
    except ValueError as error:
        raise ConfigError(f"--language: {error}") from None


@contextmanager
def as_data_errors(place: str = "") -> Iterator[None]:
    """What is a wrong argument in Python is, for a command, a fault in a file."""
    try:
        yield
    except ValueError as error:
        raise error if isinstance(error, ChunkerError) else DataError(f"{place}{error}") from None
