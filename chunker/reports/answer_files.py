"""The files of answers that are read back: `.jsonl` with one Answer a line, and `.json` with SQuAD's `{id: text}`."""

import json
import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from chunker import digests
from chunker.answers.answer import Answer, plain_answer, plain_json
from chunker.errors import ConfigError, DataError
from chunker.inputs.answers import as_text
from chunker.reports.writer import Writer
from chunker.store.destination import notes_on
from chunker.store.output import Output
from chunker.text import count

_ANSWER = TypeAdapter(Answer)
_SCORES = ("score", "null_score")
_FIELDS_OF_A_WHOLE_ANSWER = {"sample_index", "start", "end", "score", "null_score", "candidates"}
# A .json file has no place for these.
_FIELDS_IN_RECEIPT = ("digest", "windows_read", "windows", "checked", "learned_from")


class LinesWriter(Writer):
    purpose = "whole answers"

    def add(self, answer: Answer) -> None:
        self.file.write(as_line(answer))


class TextsWriter(Writer):
    purpose = "SQuAD's {id: text}"
    omits_unread = True

    @staticmethod
    def check_fits(path: Path, output: Output) -> None:
        repeated = output.manifest.repeated_ids
        if repeated:
            raise ConfigError(f"{path} could not tell apart {count(repeated, 'sample')} whose id repeats. Use .jsonl.")

    def begin(self) -> None:
        self.file.write(b"{")

    def add(self, answer: Answer) -> None:
        entry = json.dumps({answer.example_id: answer.text}, ensure_ascii=False)[1:-1]
        comma = "," if self.notes else ""
        self.file.write(f"{comma}\n {entry}".encode())
        self.notes[_receipt_key(answer.example_id)] = [getattr(answer, name) for name in _FIELDS_IN_RECEIPT]

    def finish(self) -> None:
        self.file.write(b"\n}\n")


def as_line(answer: Answer) -> bytes:
    fields = _ANSWER.dump_python(answer, exclude={"kept"})
    for each in _scored_objects(fields):
        # Plain JSON has no infinity or NaN.
        each |= {name: None for name in _SCORES if not math.isfinite(each.get(name, 0))}
    return json.dumps(fields | {"kept": plain_json(answer.kept)}, ensure_ascii=False).encode() + b"\n"


def _scored_objects(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the fields of an answer, and then those of each Candidate in it."""
    yield fields
    if isinstance(fields.get("model_answer"), dict):
        yield fields["model_answer"]
    for name in ("candidates", "spans"):
        if isinstance(fields.get(name), list):
            yield from (each for each in fields[name] if isinstance(each, dict))


def read_answers(paths: list[Path]) -> Iterable[Answer]:
    for path in paths:
        if path.suffix.lower() not in (".jsonl", ".json"):
            raise ConfigError(
                f"{path} cannot be read as answers: only .jsonl and .json files can. Run predict or merge again with "
                f"--to {path.parent / path.stem}.jsonl, and give that file. The model need not read anything again."
            )
    endings = {path.suffix.lower() for path in paths}
    if len(endings) > 1:
        raise ConfigError("give either .jsonl or .json files of answers, not both")
    if endings == {".jsonl"}:
        return chain.from_iterable(map(_read_lines, paths))
    answers: dict[str, Answer] = {}
    for path in paths:
        for answer in _read_texts(path):
            first = answers.setdefault(answer.example_id, answer)
            if first.text != answer.text:
                raise DataError(
                    f"{path} has another answer for {answer.example_id!r} than a file before it. Leave one of them out."
                )
    return answers.values()


def _read_lines(path: Path) -> Iterator[Answer]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            line = line.removeprefix(BOM_UTF8).strip()
            if not line:
                continue
            try:
                yield as_answer(from_json(line))
            except ValueError as error:
                cause = f"{error.errors()[0]['loc'][0]} cannot be read" if isinstance(error, ValidationError) else error
                raise DataError(
                    f"{path}, line {number}: not an answer: {cause}. Each line must be a JSON object in UTF-8, with at "
                    "least example_id and text."
                ) from None


def as_answer(fields: Any) -> Answer:
    """Convert a parsed line, which `chunker predict` wrote or which has little more than an id and a text."""
    if not isinstance(fields, dict):
        raise ValueError("it is no object")
    if missing := [name for name in ("example_id", "text") if name not in fields]:
        raise ValueError(f"it lacks {' and '.join(missing)}")
    id = as_text(fields["example_id"])
    if id is None:
        raise ValueError("its example_id is null")
    fields |= {"example_id": id, "text": as_text(fields["text"]) or ""}
    if fields.keys() >= _FIELDS_OF_A_WHOLE_ANSWER:
        for each in _scored_objects(fields):
            if each.get("score", 0) is None:
                each["probability"] = None  # stored files can have a share of the votes here
            each |= {name: -math.inf for name in _SCORES if each.get(name, 0) is None}
        return _ANSWER.validate_python(fields)
    kinds = {"question": str, "sample_index": int, "digest": str}
    known = {name: fields[name] for name, kind in kinds.items() if isinstance(fields.get(name), kind)}
    return plain_answer(id, fields["text"], **known)


def _read_texts(path: Path) -> Iterator[Answer]:
    """Read a file of `{id: text}`, with what its receipt adds."""
    content = path.read_bytes()
    try:
        texts = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}. If it has one answer a line, end it in .jsonl.") from None
    if not isinstance(texts, dict):
        raise DataError(f"{path} must be one JSON object of {{id: text}}.")
    notes = notes_on(path, content) or {}
    for id, text in texts.items():
        noted: dict[str, Any] = dict(zip(_FIELDS_IN_RECEIPT, notes.get(_receipt_key(id), ()), strict=False))
        yield replace(plain_answer(id, text), **noted)


def _receipt_key(example_id: str) -> str:
    """Hide an id, since it may name a document and others may be able to read the receipt."""
    return digests.of_values([example_id])
