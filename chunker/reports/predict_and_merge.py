"""`chunker predict` and `chunker merge`: get a reading for each window, and write a file of answers."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chunker import digests
from chunker.answers.decoder import DecodingOptions
from chunker.answers.predict import decoder_for
from chunker.answers.span_decoder import SpanDecoder
from chunker.arrays import Array, count_distinct
from chunker.errors import ChunkerError, ConfigError, warn
from chunker.readers import open_reader
from chunker.readers.executor import Executor
from chunker.readers.local_model import longest_first
from chunker.readers.model_files import own_json_files
from chunker.readers.reader import ModelOptions, Reader
from chunker.readers.reply_files import ReplyFiles, open_reply_files
from chunker.readers.stored import ReadingFolder
from chunker.readers.windows_to_read import WindowIds, lost_counts, rows_to_read
from chunker.reporter import Reporter
from chunker.reports.answer_files import check_answer_file, count_answers, write_answers
from chunker.store.destination import check_outside_outputs, claim
from chunker.store.lock import hold
from chunker.store.output import Output
from chunker.text import comma_list, count
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource
from chunker.workers import Task

# Tasks take turns of this many windows. The usual batch sizes divide it, so tasks have the batches of a single run.
_WINDOWS_PER_TURN = 64


def predict_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    model: ModelOptions,
    to: Path,
    readings_path: Path | None,
    task: Task | None,
    options: DecodingOptions,
    executor: Executor,
) -> dict[str, Any]:
    """Have the model read the windows that have no stored reading, and write the answers once all have one."""
    started = time.monotonic()
    root = readings_path or to.with_suffix(".readings")
    check_answer_file(to, output, own_json_files(model.name))
    check_outside_outputs("--readings", root)
    if root.is_file():
        raise ConfigError(f"{root} is a file, so it cannot hold the readings. Name a folder with --readings.")
    selection = Selection.open(output, overrides)
    source = selection.source
    reader = open_reader(model, selection)
    decoder = decoder_for(selection, reader.reading_type, options)
    ids = WindowIds(source, rows_to_read(selection, options.max_answer_tokens), executor)
    folder = ReadingFolder(root, reader.key, reader.reading_type, ids)

    # The lock is the file's, so that commands which write other files can share the readings.
    lock_folder = root / ".locks" / digests.of_bytes(os.fsencode(to.resolve()))
    with hold(lock_folder, shared=task is not None, guarded=to) as lock:
        folder.scan()
        unread = _unread_rows(source, folder, task)
        if len(unread):
            _read_into(folder, reader, model.name, Selection(source, chosen=unread), executor.reporter)
        with lock.leaving() as is_last:
            if is_last:
                folder.scan()
            complete = is_last and not folder.unread.any()
            counts = {"samples": count_distinct(selection.numbers("sample_index"))}
            if complete:
                with claim(to) as destination:
                    answers = decoder.answers(folder, ids.rows, executor, ids.is_first)
                    counts = write_answers(destination, answers, source) | decoder.flaws

    if not complete:
        _explain_unread(folder, to, task)
    if decoder.flaws["cut_off"]:
        warn(
            f"the limit of tokens cut off the reply to {count(decoder.flaws['cut_off'], 'window')}; one that was cut "
            "among its thoughts counts as not read. --max-answer-tokens raises the limit."
        )
    result = {"file": str(to), "complete": complete, **counts, "predicted_windows": len(unread), "readings": str(root)}
    if isinstance(decoder, SpanDecoder):
        result["null_threshold"] = decoder.null_threshold
    return result | _common_facts(selection, ids, started)


def _unread_rows(source: WindowSource, folder: ReadingFolder, task: Task | None) -> Array:
    """Return this task's unread windows, longest first."""
    ids = folder.ids
    numbers = longest_first(source, ids.rows)
    numbers = numbers[ids.is_first[numbers]]
    if task:  # the windows are shared out whether they are read or not, so that all tasks agree
        turns = np.arange(len(numbers)) // _WINDOWS_PER_TURN
        numbers = numbers[turns % task.total == task.number]
    rows: Array = ids.rows[numbers[folder.unread[numbers]]]
    return rows


def _read_into(folder: ReadingFolder, reader: Reader, model_name: str, windows: Selection, reporter: Reporter) -> None:
    how = reader.prepare()
    unread = len(windows.rows)
    if folder.damaged_lines:
        reporter.note(f"Passing over {count(folder.damaged_lines, 'damaged line')} in {folder.path}.")
    if models := folder.other_models():
        reporter.note(f"Not using the readings of another model or other settings: {comma_list(models)}.")
    roots = folder.other_roots() if unread == folder.ids.distinct else []
    if roots:
        reporter.note(f"This model also has readings in {comma_list(roots)}. To reuse some, name them with --readings.")
    reporter.note(f"Reading {unread:,} of {count(folder.ids.distinct, 'window')} {how}".rstrip() + ".")
    reporter.begin("predicting", unread, "window")
    for stored in folder.store(model_name, reader.read(windows)):
        reporter.advance(stored)


def _explain_unread(folder: ReadingFolder, to: Path, task: Task | None) -> None:
    root = folder.path.parent
    if not task:
        raise ChunkerError(
            f"{root} has no reading of {count(int(folder.unread.sum()), 'window')}: the model gave none, or readings "
            "were removed during the run. Run again."
        )
    if models := folder.other_models():
        warn(
            f"{root} also holds the readings of another model or other settings: {comma_list(models)}. If they are "
            f"another task's, {to} is not written until all tasks have the same"
        )


def merge_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    paths: Sequence[Path],
    to: Path,
    partial: bool,
    n_best: int,
    executor: Executor,
) -> dict[str, Any]:
    """Write the answers in files of replies. They are counted even if too few replies keep them from being written."""
    started = time.monotonic()
    check_answer_file(to, output, paths)
    selection = Selection.open(output, overrides)
    decoder = decoder_for(selection, ReplyFiles.reading_type, DecodingOptions(n_best))
    ids = WindowIds(selection.source, rows_to_read(selection), executor)
    with claim(to) as destination, open_reply_files(paths, ids, executor.reporter) as replies:
        complete = not replies.unread.any()
        reply_counts = replies.counts
        are_for_other_windows = reply_counts["unknown"] > 0 and reply_counts["missing"] == ids.distinct
        written = complete or (partial and not are_for_other_windows)
        answers = decoder.answers(replies, ids.rows, executor, ids.is_first)
        counts = write_answers(destination, answers, selection.source) if written else count_answers(answers)

    if are_for_other_windows:
        warn(f"no reply is to a window of {selection}. Give the output, --split and --set that export had.")
    if 2 * decoder.flaws["whole_passage"] > ids.distinct:
        warn("most replies are their whole passage, which is what export puts in `text`. Put the reply there instead.")
    if reply_counts["cut_off"]:
        warn(
            f"the limit of tokens cut off the reply to {count(reply_counts['cut_off'], 'window')}. To ask again, give "
            "export --missing, --cut-off and a higher --param max_completion_tokens=N."
        )
    if replies.only_some_have_scores:
        warn("only some replies have a score. Where one lacks it, a sample's answers are ranked by votes.")
    return {
        "file": str(to),
        "written": written,
        "complete": complete,
        **counts,
        **decoder.flaws,
        **reply_counts,
        "first_failure": replies.first_failure,
        **_common_facts(selection, ids, started),
    }


def _common_facts(selection: Selection, ids: WindowIds, started: float) -> dict[str, Any]:
    return {
        "rejected": int((~selection.source.good).sum()),
        "windows": ids.distinct,
        **lost_counts(selection),
        "seconds": round(time.monotonic() - started, 3),
    }
