"""Reads the learned file that `windows.ranker` names, and warns where it does not suit."""

import json
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from chunker.config.schema import Config
from chunker.errors import ConfigError
from chunker.text import comma_list, count, quote
from chunker.windows.ranker import RANKER_KIND, RANKER_VERSION, Ranker

RANKER_KEY = "windows.ranker"
_LEARN = "`chunker learn OUTPUT --to FILE` writes one"


def read_ranker(path: str | None) -> Ranker | None:
    """Read the file that `windows.ranker` names, if it names one."""
    if path is None:
        return None
    try:
        data = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ConfigError(f"windows.ranker: {path}: {error.strerror}. Name a learned file; {_LEARN}.") from None
    return parse_ranker(data, f"windows.ranker: {path}")


def with_checksum(config: Config, ranker: Ranker | None) -> Config:
    """Name the ranker by its content in place of its path, as all that is stored does."""
    return config.with_windows(ranker=ranker.checksum if ranker else None)


def parse_ranker(data: bytes, place: str) -> Ranker:
    try:
        plain = json.loads(data)
    except (ValueError, RecursionError) as error:
        if RANKER_KIND.encode() in data[:200]:
            raise _damaged(place, f"it is cut short, or is no longer JSON ({error})") from None
        plain = None
    if not isinstance(plain, dict) or plain.get("kind") != RANKER_KIND:
        raise ConfigError(f"{place} is {'not' if data.strip() else 'empty, and not'} a learned file; {_LEARN}.")
    version = plain.get("format_version")
    if isinstance(version, int) and version > RANKER_VERSION:
        raise ConfigError(
            f"{place} has format version {version}, and this chunker reads up to {RANKER_VERSION}. Upgrade chunker."
        )
    if not plain.get("questions"):
        raise _damaged(place, "it has no questions")
    try:
        return Ranker.model_validate(plain)
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(place, f"at {'/'.join(map(quote, first['loc']))}: {first['msg']}") from None


def _damaged(place: str, cause: str) -> ConfigError:
    return ConfigError(f"{place} is damaged: {cause}. Copy it again, or run `chunker learn` again.")


def ranker_warnings(ranker: Ranker, knows_a_question: bool, top_k: int | None) -> Iterator[str]:
    if not knows_a_question:
        yield describe_unknown_questions(ranker)
    if not top_k:
        yield "windows.ranker changes nothing without windows.top_k. Set that to the number of windows to keep"


def describe_unknown_questions(ranker: Ranker) -> str:
    known = comma_list(list(map(quote, ranker.questions)), 3)
    return (
        f"windows.ranker knows none of these questions, so each is ranked by its own words. It knows {known}. Ask "
        "those in the same words, or run `chunker learn` on labels for yours"
    )


def describe_learned_from(learned_from: int, samples: int) -> str:
    return (
        f"windows.ranker learned from the documents of {learned_from:,} of these {count(samples, 'question')}, so "
        "top_k does better here than it will on new documents. Judge on documents that it did not learn from, as "
        "`chunker learn` does"
    )
