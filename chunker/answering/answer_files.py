"""Files of answers: `.jsonl` with one Answer a line, or `.json` with SQuAD's `{id: text}`."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json

from chunker.answering.answers import Answer
from chunker.errors import ConfigError, DataError
from chunker.store.writing import HashingFile

_ANSWER = TypeAdapter(Answer)


def holds_texts(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".jsonl"):
        raise ConfigError(f"{path} must end in .jsonl, for whole answers, or in .json, for SQuAD's {{id: text}}")
    return path.suffix.lower() == ".json"


def as_line(answer: Answer) -> bytes:
    """Plain JSON has no infinity, so such a score is null."""
    fields = _ANSWER.dump_python(answer, exclude={"kept"})
    fields |= {name: None for name in ("score", "null_score") if not math.isfinite(fields[name])}
    kept = json.loads(json.dumps(answer.kept, default=str), parse_constant=lambda _: None)
    return json.dumps(fields | {"kept": kept}, ensure_ascii=False).encode() + b"\n"


def write_answers(file: HashingFile, lines: Iterable[bytes], as_texts: bool) -> None:
    if not as_texts:
        for line in lines:
            file.write(line)
        return
    file.write(b"{")
    for number, answer in enumerate(map(from_json, lines)):
        entry = json.dumps({answer["example_id"]: answer["text"]}, ensure_ascii=False)[1:-1]
        file.write(f"{',' if number else ''}\n {entry}".encode())
    file.write(b"\n}\n")


def read_answers(paths: list[Path]) -> Iterable[Answer] | dict[str, Any]:
    kinds = set(map(holds_texts, paths))
    if len(kinds) > 1:
        raise ConfigError("give either .jsonl or .json files of answers, not both")
    if kinds == {False}:
        return chain.from_iterable(map(_read_lines, paths))
    texts: dict[str, Any] = {}
    for path in paths:
        for id, text in _read_texts(path).items():
            if texts.setdefault(id, text) != text:
                raise DataError(f"{path} has another answer for {id!r} than a file before it. Leave one of them out.")
    return texts


def _read_lines(path: Path) -> Iterator[Answer]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not (line := line.removeprefix(BOM_UTF8).strip()):
                continue
            try:
                fields = from_json(line)
                fields |= {name: -math.inf for name in ("score", "null_score") if fields.get(name, 0) is None}
                yield _ANSWER.validate_python(fields)
            except (ValueError, AttributeError, TypeError):
                raise DataError(
                    f"{path}, line {number}: not an answer as `chunker predict` writes it. Copy the file again, or "
                    "give other answers as a .json file of {id: text}."
                ) from None


def _read_texts(path: Path) -> dict[str, Any]:
    try:
        texts = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}. If it has one answer a line, end it in .jsonl.") from None
    if not isinstance(texts, dict):
        raise DataError(f"{path} must be one JSON object of {{id: text}}.")
    return texts
