"""Files of replies: the result lines of OpenAI's and vLLM's batches, or lines with a `window_id` and a `text`."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydantic_core import to_json

from chunker.arrays import Array
from chunker.errors import DataError, warn
from chunker.files.disk import naming_errors
from chunker.inputs.answers import as_text
from chunker.inputs.files import InputFile
from chunker.inputs.formats.json_files import is_blank, parse_json
from chunker.readers.completions import are_one_model, error_text, replies_in, token_counts
from chunker.readers.cut_prompts import LEAST_CONTEXT, prompt_was_cut, were_cut
from chunker.readers.reader import Failure, Reply
from chunker.readers.stored import StoredReadings
from chunker.readers.thoughts import Thoughts
from chunker.readers.windows_to_read import NOWHERE, WindowIds
from chunker.reporter import Reporter
from chunker.text import count, quote

_CAUSES_KEPT = 1000
_STILL_THE_PASSAGE = Failure(
    "its text is still the passage that export wrote. Put the reply there. If that is the whole passage, drop `start`"
)
_FROM_A_TABLE = 'pandas writes such lines with to_json(orient="records", lines=True).'
_EXPECTED_LINES = f"Each line must be a result of a batch, or have a window_id and a text. {_FROM_A_TABLE}"


class Grade(IntEnum):
    """Of a window's replies, the best counts, and of equally good ones the last."""

    MISSING = 0
    FAILED = 1
    CUT_BEFORE_ANSWER = 2  # which counts both as failed and as cut off
    CUT_OFF = 3
    WHOLE = 4


class _Line(NamedTuple):
    number: int
    reply: Reply | Failure
    body: dict[str, Any]  # of a server's response


@contextmanager
def open_reply_files(paths: Sequence[Path], ids: WindowIds, reporter: Reporter) -> Iterator["ReplyFiles"]:
    """Go through the files, and keep each window's best reply until the block ends."""
    with tempfile.TemporaryFile() as kept:
        replies = ReplyFiles(ids, kept)
        with naming_errors(Path(tempfile.gettempdir())):
            replies.add_files(paths, reporter)
            kept.flush()
        yield replies


class ReplyFiles(StoredReadings):
    """The reader for files of replies, which must all be of one model. That is `model`, if it is named.

    Replies come in any order, so each window's best waits in the file `kept`. Without that, they are only graded.
    """

    def __init__(self, ids: WindowIds, kept: BinaryIO | None = None, model: str | None = None) -> None:
        super().__init__(ids)
        self._kept = kept
        self._thoughts = Thoughts(ids.source)
        self._models = {model: "--requests"} if model else {}  # each with where it was first named
        self._grades = bytearray(len(ids.rows))
        self._text_hashes = np.zeros(len(ids.rows), np.int64)
        self._causes: dict[int, str] = {}
        self._line_counts = Counter(repeated=0, conflicting=0, unknown=0, unreadable=0)
        self._has_score: set[bool] = set()

    def add_files(self, paths: Sequence[Path], reporter: Reporter) -> None:
        reporter.begin("reading replies", None, "line")
        for path in paths:
            lines = self.ids.numbered(self._parse(InputFile(path, path.name, "jsonl")))
            for window, line in self._failing_cut_prompts(lines):
                self._add(window, line, path)
                reporter.advance(1)
        if conflicting := self._line_counts["conflicting"]:
            warn(f"in {count(conflicting, 'line')}, a window gets another reply than before. The later counts.")

    @property
    def grades(self) -> Array:
        """Return the Grade of each window's best reply."""
        return np.frombuffer(self._grades, np.uint8)[self.ids.first]

    @property
    def counts(self) -> dict[str, int]:
        """Count the distinct windows without a whole reply, and the lines that were not used."""
        windows = np.bincount(self.grades[self.ids.is_first], minlength=len(Grade)).tolist()
        missing, failed, cut_before_answer, cut_off, _ = windows
        return {
            "missing": missing,
            "failed": failed + cut_before_answer,
            "cut_off": cut_off + cut_before_answer,
            **self._line_counts,
        }

    @property
    def only_some_have_scores(self) -> bool:
        return len(self._has_score) > 1

    @property
    def first_failure(self) -> str | None:
        """Describe the first failure that no other line makes good."""
        return next((cause for window, cause in self._causes.items() if self._grades[window] < Grade.CUT_OFF), None)

    def _failing_cut_prompts(self, lines: Iterator[tuple[int, _Line]]) -> Iterator[tuple[int, _Line]]:
        """Hold back the lines with a file's highest count of tokens, which may be all that the server took."""
        highest = LEAST_CONTEXT
        held: dict[int, list[_Line]] = {}
        for window, line in lines:
            tokens = token_counts(line.body).get("prompt_tokens", 0)
            if window == NOWHERE or tokens < highest:
                if isinstance(line.reply, Reply):  # it replaces those before it, so they must come first
                    yield from ((window, earlier) for earlier in held.pop(window, ()))
                yield window, line
                continue
            if tokens > highest:
                yield from ((window, line) for window, own in held.items() for line in own)
                held = {}
                highest = tokens
            held.setdefault(window, []).append(line)
        ours = self.ids.source.numbers(self.ids.source.input_length, self.ids.rows[sorted(held)])
        is_ollama = any(own[0].body.get("system_fingerprint") == "fp_ollama" for own in held.values())
        are_cut = bool(held) and were_cut(ours, highest, is_ollama)
        for window, own in held.items():
            yield from ((window, line._replace(reply=prompt_was_cut(highest)) if are_cut else line) for line in own)

    def _add(self, window: int, line: _Line, path: Path) -> None:
        if window == NOWHERE:
            self._line_counts["unknown"] += 1
            return
        reply = self._thoughts.checked(line.reply, self.ids.rows[window])
        before = self._grades[window]
        if isinstance(reply, Failure):
            self._grades[window] = max(before, Grade.CUT_BEFORE_ANSWER if reply.cut_off else Grade.FAILED)
            if len(self._causes) < _CAUSES_KEPT:
                self._causes[window] = f"{path}, line {line.number}: {reply.cause}"
            return
        model = line.body.get("model")
        if model and isinstance(model, str) and model not in self._models:
            self._add_model(model, f"{path}, line {line.number}")
        grade = Grade.CUT_OFF if reply.cut_off else Grade.WHOLE
        if before >= Grade.CUT_OFF:
            differs = grade == before and self._text_hashes[window] != hash(reply.text)
            self._line_counts["conflicting" if differs else "repeated"] += 1
        if grade >= before:
            self._grades[window] = grade
            self._text_hashes[window] = hash(reply.text)
            self._has_score.add(not math.isnan(reply.score))
            if self._kept:
                stored = to_json(reply.as_json())
                self.add(window, self._kept.fileno(), self._kept.tell(), len(stored))
                self._kept.write(stored)

    def _add_model(self, model: str, place: str) -> None:
        for other, other_place in self._models.items():
            if not are_one_model(model, other):
                raise DataError(
                    f"{place} is a reply of the model {quote(model, 200)}, but {other_place} names "
                    f"{quote(other, 200)}. Give the replies of one model, by the name that they have."
                )
        self._models[model] = place

    def _parse(self, file: InputFile) -> Iterator[tuple[str, _Line]]:
        """Yield each reply of a file, with its window's id."""
        lines = Counter[str]()
        first_cause = ""
        with file.named_errors("Copy or unpack it again."), file.open() as stream:
            for number, line in enumerate(stream, 1):
                try:
                    fields = parse_json(line)
                except ValueError as error:
                    if not is_blank(line):
                        lines["unreadable"] += 1
                        first_cause = first_cause or f"line {number}: {error}"
                    continue
                try:
                    id, replies = _id_and_replies(fields)
                except (ValueError, OverflowError) as error:
                    raise DataError(f"{file}, line {number}: {error}. {_EXPECTED_LINES}") from None
                lines["passages" if replies == [_STILL_THE_PASSAGE] else "replies"] += 1
                yield from ((id, _Line(number, reply, _body_of(fields))) for reply in replies)
        if lines["passages"] and not lines["replies"]:
            raise DataError(
                f"{file} is an export, and holds no reply. Put each reply in `text`, in place of its passage."
            )
        unreadable = lines["unreadable"]
        self._line_counts["unreadable"] += unreadable
        if unreadable > 1 and not lines["replies"]:
            raise DataError(f"{file} is not JSON lines in UTF-8 ({first_cause}). {_EXPECTED_LINES}")
        if unreadable:
            warn(f"{file} has {count(unreadable, 'line')} cut or damaged, and so not used. The first is {first_cause}")


def _id_and_replies(fields: Any) -> tuple[str, list[Reply | Failure]]:
    if not isinstance(fields, dict):
        raise ValueError("it is no JSON object")
    if "custom_id" in fields and ("response" in fields or "error" in fields):
        return str(fields["custom_id"]), _batch_replies(fields)
    if "window_id" in fields and ("text" in fields or "error" in fields):
        return str(fields["window_id"]), [_plain_reply(fields)]
    raise ValueError("this is a request, not its result" if "body" in fields else f"it has {quote(list(fields), 100)}")


def _body_of(fields: dict[str, Any]) -> dict[str, Any]:
    response = fields.get("response")
    body = response.get("body") if isinstance(response, dict) else None
    return body if isinstance(body, dict) else {}


def _plain_reply(fields: dict[str, Any]) -> Reply | Failure:
    text = fields.get("text")
    score = fields.get("score")
    if fields.get("error"):
        return Failure(error_text(fields["error"]))
    if isinstance(text, list | dict) or not isinstance(score, int | float | None):
        raise ValueError(f"text must be a text and score a number, but they are {quote(text)} and {quote(score)}")
    text = as_text(text)
    if text is None:
        return Failure('its text is null; for no answer, write ""')
    start = fields.get("start")
    end = fields.get("end")
    if "window_index" in fields and isinstance(start, int) and isinstance(end, int) and len(text) == end - start:
        return _STILL_THE_PASSAGE
    return Reply(text, math.nan if score is None else float(score), fields.get("cut_off") is True)


def _batch_replies(fields: dict[str, Any]) -> list[Reply | Failure]:
    """Return a reply, or why there is none, for each choice in a batch's result."""
    response = fields.get("response") or {}
    if not isinstance(response, dict):
        raise ValueError("its response is no JSON object")
    status = response.get("status_code", 200)
    body = response.get("body")
    if error := fields.get("error") or (isinstance(body, dict) and body.get("error")):
        return [Failure(error_text(error))]
    if status not in (200, "200") or not response:
        return [Failure(f"HTTP {status}" if response else "it has no response")]
    return replies_in(body)
