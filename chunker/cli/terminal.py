"""Printing, progress and errors. Results go to stdout, and everything else to stderr."""

import errno
import json
import os
import re
import shutil
import sys
import textwrap
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import typer

from chunker.errors import ChunkerError, ChunkerWarning
from chunker.reporter import Reporter
from chunker.text import comma_list, count, describe_lost, describe_skipped_lines, duration, size

if TYPE_CHECKING:
    from rich.progress import Progress

# Control characters, direction overrides, and the bytes of file names that are not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_DRAW_EVERY_SECONDS = 0.1
_LOG_EVERY_SECONDS = 10
_ADVICE = {
    errno.ENOSPC: "Free some space; the same command then resumes.",
    errno.EDQUOT: "Free some space; the same command then resumes.",
    errno.EACCES: "Check its permissions.",
}
_LEFT_OUT_COUNTS = (
    ("dropped_answers", "answer", " that could not be placed; repaired.jsonl in the output lists them"),
    ("unasked_documents", "document", " that no question names"),
)


def printable(text: str) -> str:
    """Write out as an escape each character that a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str, stream: TextIO | None = None) -> None:
    text = printable(text)
    if stream and stream is sys.stderr and stream.isatty():  # a terminal would break a line in the middle of a flag
        wrapper = textwrap.TextWrapper(
            shutil.get_terminal_size().columns, break_long_words=False, break_on_hyphens=False
        )
        text = "\n".join(map(wrapper.fill, text.split("\n")))
    print(text, file=stream or sys.stdout, flush=True)


class _Stage:
    """One step of a command, and how far it has come."""

    def __init__(self, name: str, total: int, noun: str) -> None:
        self.name = name
        self.total = total
        self.noun = noun
        self.done = 0
        self.began_at = time.monotonic()
        self.shown_at = self.began_at


class Terminal(Reporter):
    """A progress bar on a terminal, and a plain line now and then elsewhere."""

    def __init__(self, as_json: bool, quiet: bool) -> None:
        self.as_json = as_json
        self.quiet = quiet
        self.warnings: list[str] = []
        self._bar: Progress | None = None
        self._stage = _Stage("", 0, "")

    def note(self, message: str) -> None:
        self.end()
        if not self.quiet:
            say(message, sys.stderr)

    def warn(self, message: str, is_ours: bool = True) -> None:
        """Print a warning once. `--quiet` hides only those of other libraries."""
        if message not in self.warnings:
            self.warnings.append(message)
            if self._bar:
                self._bar.stop()
            if is_ours or not self.quiet:
                say(f"warning: {message}", sys.stderr)
            if self._bar:  # the stage may go on for hours
                self._bar.start()

    def begin(self, stage: str, total: int | None = None, noun: str = "byte") -> None:
        self.end()
        self._stage = _Stage(stage, total or 0, noun)
        if not self.quiet and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            self._bar = _progress_bar(stage, total, noun)

    def advance(self, amount: int) -> None:
        stage = self._stage
        stage.done += amount
        now = time.monotonic()
        is_due = now - stage.shown_at > (_DRAW_EVERY_SECONDS if self._bar else _LOG_EVERY_SECONDS)
        if is_due:
            stage.shown_at = now
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=stage.done, refresh=is_due)
        elif is_due:
            self.note(f"{stage.name}: {progress_line(stage.done, stage.total, stage.noun, now - stage.began_at)}")

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def result(self, result: dict[str, Any], render: Callable[[dict[str, Any]], None]) -> None:
        self.end()
        if self.as_json:
            say(json.dumps(result | {"warnings": self.warnings}))
        elif not self.quiet:
            render(result)
        else:
            for message in _left_out(result):
                self.warn(message)


def progress_line(done: int, total: int, noun: str, seconds: float) -> str:
    rate = done / seconds
    if noun == "byte":
        line = f"{size(done)} at {size(rate)}/s"
    else:
        rounded = f"{rate:.2g}" if rate < 10 else f"{rate:,.0f}"
        line = f"{count(done, noun)} at {rounded} {noun}s/s"
    return f"{line}, {done / total:.0%} done, {duration((total - done) / rate)} left" if total and done else line


def _progress_bar(stage: str, total: int | None, noun: str) -> "Progress":
    from rich import progress
    from rich.console import Console

    sizes = [progress.DownloadColumn() if total else progress.FileSizeColumn(), progress.TransferSpeedColumn()]
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *(sizes if noun == "byte" else [progress.MofNCompleteColumn()]),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,  # its thread could hold a lock while workers are forked
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(stage, total=total)
    bar.start()
    return bar


@contextmanager
def reporting(as_json: bool = False, quiet: bool = False) -> Iterator[Terminal]:
    """Yield the terminal, and turn a user's mistake into a message and an exit code."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    terminal = Terminal(as_json, quiet)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ChunkerWarning)
            warnings.showwarning = lambda message, kind, *_, **__: terminal.warn(str(message), kind is ChunkerWarning)
            yield terminal
    except BrokenPipeError:
        _discard_stdout()
        raise typer.Exit(141) from None
    except (ChunkerError, OSError, MemoryError) as error:
        terminal.end()
        message = _explain(error)
        code = getattr(error, "exit_code", 1)
        say(f"error: {message}", sys.stderr)
        try:
            if as_json:
                print(json.dumps({"error": message, "exit_code": code}))
            sys.stdout.flush()
        except OSError:  # stdout itself is what failed
            _discard_stdout()
        raise typer.Exit(code) from None
    finally:
        terminal.end()


def _discard_stdout() -> None:
    """Point stdout at nothing, or Python would try to write what is left and complain as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory. Use fewer --workers, or JSONL in place of one large JSON value."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. {_ADVICE.get(error.errno or 0, '')}".strip()
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return f"the result cannot be written: {error.strerror}."
    return str(error)


def other_bad_rows(result: dict[str, Any]) -> int:
    """Count the rejected rows, less those that the answers have as questions on a bad document."""
    return int(result.get("rejected", 0) - result.get("bad_document_samples", 0))


def describe_bad_documents(result: dict[str, Any]) -> str:
    names = [each["document"] or "one without an id" for each in result["bad_documents"]]
    questions = count(result["bad_document_samples"], "question")
    return f"{questions} on {count(len(names), 'document')} that could not be read: {comma_list(names, 20)}"


def describe_pages_without_text(result: dict[str, Any]) -> str:
    from chunker.inputs.pages import name_pages

    documents = result["documents_with_pages_without_text"]
    names = [f"{each['document']} ({name_pages(each['pages'])})" for each in documents]
    pages = count(sum(len(each["pages"]) for each in documents), "page")
    return f"{pages} without text in {comma_list(names, 20)}. If they are scans, add their text with OCR."


def _left_out(result: dict[str, Any]) -> Iterator[str]:
    """Say what data was left out. `--quiet` hides the summary that says so, and gives these as warnings."""
    if "splits" in result:
        for name, split in result["splits"].items():
            yield from (f"{name}: {message}" for message in _left_out(split))
        return
    if rejected := other_bad_rows(result):
        yield f"left out {count(rejected, 'bad row')}; rejected.jsonl in the output lists them"
    for key, noun, more in _LEFT_OUT_COUNTS:
        if result.get(key):
            yield f"left out {count(result[key], noun)}{more}"
    if result.get("bad_document_samples"):
        yield f"there is no answer to {describe_bad_documents(result)}"
    else:
        yield from (f"left out {each['document']}: {each['problem']}" for each in result.get("bad_documents", ()))
    if result.get("documents_with_pages_without_text"):
        yield describe_pages_without_text(result)
    if result.get("skipped_lines"):
        yield describe_skipped_lines(result["skipped_lines"])
    if result.get("lost_answers"):
        yield describe_lost(result["lost_answers"], result.get("lost_samples", 0))
    if result.get("written") and not result["complete"]:
        yield f"there is no reply to {count(result['missing'] + result['failed'], 'window')}"
    if result.get("shown") and result["shown"] < result["samples"]:
        yield f"the page shows only {result['shown']:,} of {count(result['samples'], 'question')}"
