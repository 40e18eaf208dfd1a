"""Having a reader read the windows that a folder has no reading of, and storing each reading as it comes."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from chunker.arrays import Array
from chunker.errors import warn
from chunker.readers.executor import Executor
from chunker.readers.reader import Failure, Logits, Reader, Reading, Readings
from chunker.readers.stored import ReadingFolder
from chunker.readers.thoughts import Thoughts
from chunker.reporter import Reporter
from chunker.text import comma_list, count, quote
from chunker.training.selection import Selection
from chunker.workers import Task

# Tasks take turns of this many windows. The usual batch sizes divide it, so tasks have the batches of a single run.
_WINDOWS_PER_TURN = 64


@dataclass
class Tally:
    stored: int = 0
    failed: int = 0
    cut_off: int = 0  # of those that failed
    first_failure: str | None = None


def read_unread(folder: ReadingFolder, reader: Reader, model_name: str, task: Task | None, executor: Executor) -> Tally:
    tally = Tally()
    rows = _unread_rows(folder, reader, task, executor)
    if not len(rows):
        return tally
    source = folder.ids.source
    _announce(folder, len(rows), reader.prepare(), executor.reporter)
    thoughts = Thoughts(source)

    def keep(readings: Readings) -> None:
        usable: dict[int, Reading] = {}
        for row, reading in readings.items():
            checked = reading if isinstance(reading, Logits) else thoughts.checked(reading, row)
            if isinstance(checked, Failure):
                _count_failure(tally, checked, folder, row)
            else:
                usable[row] = checked
        if usable:
            folder.store(model_name, usable)
        tally.stored += len(usable)
        executor.reporter.advance(len(readings))

    executor.reporter.begin("predicting", len(rows), "window")
    try:
        _keep_all(reader.read(Selection(source, chosen=rows)), keep)
    except (KeyboardInterrupt, SystemExit):
        with suppress(OSError):  # the terminal may be gone
            executor.reporter.note("Stopped. What the model has read is kept, and the same command goes on from there.")
        raise
    return tally


def _keep_all(batches: Iterator[Readings], keep: Callable[[Readings], None]) -> None:
    """If a signal comes while readings are stored, store them again, and let the reader hand over what it still has."""
    for readings in batches:
        try:
            keep(readings)
        except (KeyboardInterrupt, SystemExit) as signal:
            keep(readings)
            if isinstance(batches, Generator):
                keep(batches.throw(signal))
            raise


def _unread_rows(folder: ReadingFolder, reader: Reader, task: Task | None, executor: Executor) -> Array:
    """Return this task's unread windows, in the reader's order."""
    ids = folder.ids
    if not folder.unread.any():
        return ids.rows[:0]
    numbers = reader.order(Selection(ids.source, chosen=ids.rows), executor)
    numbers = numbers[ids.is_first[numbers]]
    if task:  # the windows are shared out whether they are read or not, so that all tasks agree
        turns = np.arange(len(numbers)) // _WINDOWS_PER_TURN
        numbers = numbers[turns % task.total == task.number]
    rows: Array = ids.rows[numbers[folder.unread[numbers]]]
    return rows


def _announce(folder: ReadingFolder, unread: int, how: str, reporter: Reporter) -> None:
    if folder.damaged_lines:
        reporter.note(f"Passing over {count(folder.damaged_lines, 'damaged line')} in {folder.path}.")
    models = folder.other_models() if folder.unread.sum() == folder.ids.distinct else []
    if models:
        reporter.note(f"Not using the readings of another model or other settings: {comma_list(models)}.")
    roots = folder.other_roots() if unread == folder.ids.distinct else []
    if roots:
        reporter.note(f"This model also has readings in {comma_list(roots)}. To reuse some, name them with --readings.")
    reporter.note(f"Reading {unread:,} of {count(folder.ids.distinct, 'window')} {how}".rstrip() + ".")


def _count_failure(tally: Tally, failure: Failure, folder: ReadingFolder, row: int) -> None:
    """Tell of the first failure at once, since the others may take hours."""
    tally.failed += 1
    tally.cut_off += failure.cut_off
    if tally.first_failure is None:
        source = folder.ids.source
        sample, window = source.read(np.array([row]), ["sample_index", "window_index"]).values()
        example_id = source.samples.value("example_id", int(sample[0]))
        tally.first_failure = f"window {window[0]} of {quote(example_id)} failed: {failure.cause}"
        warn(tally.first_failure)
