"""The errors and warnings that a user can act on. Each message says where, why and what to do."""

import sys
import warnings
from collections.abc import Iterable


class ChunkerError(Exception):
    """The base of every error that chunker raises on purpose."""

    exit_code = 1


class ConfigError(ChunkerError, ValueError):
    """The config or the command line is wrong."""

    exit_code = 2


class DataError(ChunkerError, ValueError):
    """An input file or row cannot be used."""


class OutputError(ChunkerError, ValueError):
    """An output folder is incomplete, damaged, or not fit for what was asked."""


class BusyError(ChunkerError):
    """Another run holds the output."""

    exit_code = 3


class ChunkerWarning(UserWarning):
    """The result is valid, but may not be what was meant."""


def warn(*messages: str) -> None:
    """Issue warnings that point to the nearest caller outside chunker."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("chunker."):
        frame = frame.f_back
        level += 1
    for message in messages:
        warnings.warn(message, ChunkerWarning, stacklevel=level)


def not_installed(need: str, extra: str) -> ChunkerError:
    return ChunkerError(
        f"{need}. Install the extra for that, qa-chunker[{extra}]: in chunker's folder, run pip install '.[{extra}]'"
    )


def raise_mistakes(mistakes: Iterable[str]) -> None:
    """Report all config mistakes at once, so that one edit mends them."""
    distinct = list(dict.fromkeys(mistakes))
    if len(distinct) > 1:
        raise ConfigError("\n  ".join([f"the config has {len(distinct)} mistakes:", *distinct]))
    if distinct:
        raise ConfigError(distinct[0])


def check_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def check_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise ValueError(f"{name} must be at least 1, not {value}")
