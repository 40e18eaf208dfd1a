"""Files of answers: `.jsonl` with one Answer a line, `.json` with SQuAD's `{id: text}`, or a `.csv` table."""

import json
import math
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from chunker import digests
from chunker.answers.answer import UNNUMBERED, Answer, plain_answer, plain_json
from chunker.errors import ConfigError, DataError, warn
from chunker.inputs.answers import as_text
from chunker.reports.table import MOST_ROWS, as_row, header
from chunker.store.destination import Destination, check_destination, notes_on
from chunker.store.output import Output
from chunker.text import count
from chunker.windows.source import WindowSource

_ANSWER = TypeAdapter(Answer)
_SCORES = ("score", "null_score")
_NOTED = ("digest", "windows_read", "windows")  # a .json file has no room for these, so its receipt holds them


def _ending(path: Path) -> str:
    if (ending := path.suffix.lower()) not in (".jsonl", ".json", ".csv"):
        raise ConfigError(
            f"{path} must end in .jsonl, for whole answers, in .json, for SQuAD's {{id: text}}, or in .csv, for a table"
        )
    return ending


def check_answer_file(to: Path, output: Output, inputs: Iterable[Path]) -> None:
    """Raise unless the file can take this output's answers. `inputs` are the other files that the command reads."""
    if _ending(to) == ".json" and (repeated := output.manifest.repeated_ids):
        raise ConfigError(f"{to} could not tell apart {count(repeated, 'sample')} whose id repeats. Use .jsonl.")
    check_destination(to, output, inputs)


def write_answers(destination: Destination, answers: Iterable[Answer], source: WindowSource) -> dict[str, int]:
    """Write them in the format that the file's ending names, and count them."""
    to, file, statuses = destination.path, destination.draft(), Counter[str]()
    ending, notes = _ending(to), dict[str, object]()
    file.write({".json": b"{", ".csv": header(source.kept_schema.names)}.get(ending, b""))
    for answer in answers:
        statuses[answer.status] += 1
        if ending == ".csv":
            file.write(as_row(answer, source.samples.context(answer.sample_index)))
        elif ending == ".jsonl":
            file.write(as_line(answer))
        elif answer.status != "unread":  # an empty text would say that there is no answer
            entry = json.dumps({answer.example_id: answer.text}, ensure_ascii=False)[1:-1]
            file.write(f"{',' if notes else ''}\n {entry}".encode())
            notes[_key(answer.example_id)] = [getattr(answer, name) for name in _NOTED]
    file.write(b"\n}\n" if ending == ".json" else b"")
    destination.publish({to: file}, notes=notes)
    if ending == ".csv" and statuses.total() > MOST_ROWS:
        warn(f"{to} has {statuses.total():,} answers, but a spreadsheet opens only the first {MOST_ROWS:,}")
    return _counts(statuses, omitted=statuses["unread"] if ending == ".json" else 0)


def count_answers(answers: Iterable[Answer]) -> dict[str, int]:
    """Give the counts of `write_answers`, and write nothing."""
    return _counts(Counter(answer.status for answer in answers), omitted=0)


def _counts(statuses: Counter[str], omitted: int) -> dict[str, int]:
    return {"samples": statuses.total() - omitted, "unread_samples": statuses["unread"], "omitted_samples": omitted}


def as_line(answer: Answer) -> bytes:
    """Plain JSON has no infinity or NaN, so such a score is null."""
    fields = _ANSWER.dump_python(answer, exclude={"kept"})
    for each in _with_scores(fields):
        each |= {name: None for name in _SCORES if not math.isfinite(each.get(name, 0))}
    return json.dumps(fields | {"kept": plain_json(answer.kept)}, ensure_ascii=False).encode() + b"\n"


def _with_scores(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """An answer's fields, and those of its candidates and spans."""
    inner = (each for name in ("candidates", "spans") if isinstance(fields.get(name), list) for each in fields[name])
    return [fields, *(each for each in inner if isinstance(each, dict))]


def read_answers(paths: list[Path]) -> Iterable[Answer]:
    if tables := [path for path in paths if _ending(path) == ".csv"]:
        raise ConfigError(
            f"{tables[0]} is a table for people, and lacks the answers' places. Run predict or merge again with "
            f"--to {tables[0].with_suffix('.jsonl')}, and give that file. The model need not read anything again."
        )
    endings = set(map(_ending, paths))
    if len(endings) > 1:
        raise ConfigError("give either .jsonl or .json files of answers, not both")
    if endings == {".jsonl"}:
        return chain.from_iterable(map(_read_lines, paths))
    answers: dict[str, Answer] = {}
    for path in paths:
        for answer in _read_texts(path):
            if answers.setdefault(answer.example_id, answer).text != answer.text:
                raise DataError(
                    f"{path} has another answer for {answer.example_id!r} than a file before it. Leave one of them out."
                )
    return answers.values()


def _read_lines(path: Path) -> Iterator[Answer]:
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not (line := line.removeprefix(BOM_UTF8).strip()):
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
    """A line as `chunker predict` writes it, or one with little more than an id and a text."""
    if not isinstance(fields, dict):
        raise ValueError("it is no object")
    if missing := [name for name in ("example_id", "text") if name not in fields]:
        raise ValueError(f"it lacks {' and '.join(missing)}")
    if (id := as_text(fields["example_id"])) is None:
        raise ValueError("its example_id is null")
    fields |= {"example_id": id, "text": as_text(fields["text"]) or ""}
    if fields.keys() >= {"sample_index", "start", "end", "score", "null_score", "candidates"}:
        for each in _with_scores(fields):
            if each.get("score", 0) is None:
                each["probability"] = None  # earlier versions wrote a share of the votes
            each |= {name: -math.inf for name in _SCORES if each.get(name, 0) is None}
        return _ANSWER.validate_python(fields)
    question, index = fields.get("question"), fields.get("sample_index")
    question, index = question if isinstance(question, str) else "", index if type(index) is int else UNNUMBERED
    digest = fields.get("digest")
    return plain_answer(id, fields["text"], question, index, digest if isinstance(digest, str) else None)


def _read_texts(path: Path) -> list[Answer]:
    """Read `{id: text}`."""
    content = path.read_bytes()
    try:
        texts = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}. If it has one answer a line, end it in .jsonl.") from None
    if not isinstance(texts, dict):
        raise DataError(f"{path} must be one JSON object of {{id: text}}.")
    notes, answers = notes_on(path, content) or {}, []
    for id, text in texts.items():
        noted: dict[str, Any] = dict(zip(_NOTED, notes.get(_key(id), ()), strict=False))
        answers.append(replace(plain_answer(id, text), **noted))
    return answers


def _key(example_id: str) -> str:
    """An id may name a document, and others may be able to read the receipt."""
    return digests.of_values([example_id])
