"""Writing one stream of answers to any number of files, each in the format that its ending names."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from typing import Any

from chunker.answers.answer import Answer
from chunker.answers.labels import SampleLabels
from chunker.answers.rejected import has_bad_document, rejected_answers
from chunker.errors import ConfigError
from chunker.reports.answer_files import LinesWriter, TextsWriter
from chunker.reports.excerpts import document_name
from chunker.reports.parquet_table import ParquetWriter
from chunker.reports.review import PageWriter
from chunker.reports.table import CsvWriter
from chunker.reports.workbook import WorkbookWriter
from chunker.reports.writer import Writer
from chunker.store.destination import Destination, check_destination
from chunker.store.output import Output
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource

_WRITERS: dict[str, type[Writer]] = {
    ".jsonl": LinesWriter,
    ".json": TextsWriter,
    ".csv": CsvWriter,
    ".parquet": ParquetWriter,
    ".xlsx": WorkbookWriter,
    ".html": PageWriter,
}


def _writer_for(path: Path) -> type[Writer]:
    ending = path.suffix.lower()
    if ending not in _WRITERS:
        *others, last = (f"{known} ({writer.purpose})" for known, writer in _WRITERS.items())
        raise ConfigError(f"{path} must end in {', '.join(others)} or {last}")
    return _WRITERS[ending]


def distinct_answer_files(paths: Iterable[Path]) -> list[Path]:
    """Return each file once, and raise unless its format can be written. This needs no output yet."""
    by_place: dict[Path, Path] = {}
    for path in paths:
        writer = _writer_for(path)
        writer.check_installed()
        first = by_place.setdefault(path.resolve(), path)
        if writer is not _writer_for(first):
            raise ConfigError(
                f"--to {first} and --to {path} are one file, which cannot have two formats. Name another."
            )
    return list(by_place.values())


def check_answer_files(paths: Iterable[Path], output: Output, inputs: Sequence[Path]) -> None:
    """Raise unless each file can take this output's answers. `inputs` are the other files that the command reads."""
    for to in paths:
        _writer_for(to).check_fits(to, output)
        check_destination(to, output, inputs)


def write_answers(
    destinations: Sequence[Destination],
    answers: Iterable[Answer],
    selection: Selection,
    labels: SampleLabels,
    on_answer: Callable[[Answer], object] | None = None,
) -> dict[str, Any]:
    """Write the answers, with the labels in their places, to each destination, if there is any, and count them.

    The rejected samples that keep their rows are put in among them. `on_answer` is called with all that a file gets.
    """
    counts = _Counts(selection.source)
    with ExitStack() as stack:
        writers = []
        for destination in destinations:
            writer = _writer_for(destination.path)(destination, selection, labels)
            stack.callback(writer.close)
            writers.append(writer)
        answers = map(labels.put_in, answers)
        for answer in heapq.merge(answers, rejected_answers(selection.source), key=attrgetter("sample_index")):
            counts.add(answer)
            if on_answer:
                on_answer(answer)
            for writer in writers:
                if not (writer.omits_unread and answer.status == "unread"):
                    writer.add(answer)
        for writer in writers:
            writer.finish()
    result = counts.result(writers)
    for writer in writers:
        result |= writer.publish()
    return result


class _Counts:
    """What a command's summary says of the answers."""

    def __init__(self, source: WindowSource) -> None:
        self._source = source
        self._total = 0
        self._unread = 0
        self._lacking_replies = 0
        self._of_bad_documents = 0
        # These two serve as ordered sets.
        self._bad_documents: dict[tuple[str, str], None] = {}
        self._pages_without_text: dict[tuple[str, tuple[int, ...]], None] = {}

    def add(self, answer: Answer) -> None:
        self._total += 1
        if answer.status == "unread":
            self._unread += 1
            self._lacking_replies += answer.problem is None
        if answer.problem and has_bad_document(self._source, answer.sample_index):
            self._of_bad_documents += 1
            self._bad_documents[self._document(answer), answer.problem] = None
        if answer.pages_without_text:
            self._pages_without_text[self._document(answer), tuple(answer.pages_without_text)] = None

    def _document(self, answer: Answer) -> str:
        return document_name(answer.document_id, self._source.samples.context(answer.sample_index))

    def result(self, writers: Sequence[Writer]) -> dict[str, Any]:
        omitting = [writer.omits_unread for writer in writers]
        omitted = self._unread if any(omitting) else 0
        return {
            "samples": self._total - omitted if all(omitting) else self._total,
            "unread_samples": self._lacking_replies,
            "omitted_samples": omitted,
            "bad_document_samples": self._of_bad_documents,
            "bad_documents": [{"document": name, "problem": problem} for name, problem in self._bad_documents],
            "documents_with_pages_without_text": [
                {"document": name, "pages": list(pages)} for name, pages in self._pages_without_text
            ],
        }
