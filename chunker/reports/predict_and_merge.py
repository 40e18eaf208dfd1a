"""`chunker predict` and `chunker merge`: get a reading for each window, and write files of answers."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chunker import digests
from chunker.answers.answer import Answer
from chunker.answers.decoder import DecodingOptions
from chunker.answers.label_files import Label, read_labels
from chunker.answers.labels import SampleLabels
from chunker.answers.predict import decoder_for
from chunker.answers.span_decoder import SpanDecoder
from chunker.arrays import count_distinct
from chunker.errors import ChunkerError, ConfigError, warn
from chunker.readers import open_reader
from chunker.readers.executor import Executor
from chunker.readers.model_files import own_json_files
from chunker.readers.reader import ModelOptions
from chunker.readers.reading_run import read_unread
from chunker.readers.reply_files import ReplyFiles, open_reply_files
from chunker.readers.stored import ReadingFolder
from chunker.readers.windows_to_read import WindowIds, lost_counts, rows_to_read
from chunker.reports.writing import check_answer_files, distinct_answer_files, write_answers
from chunker.store.destination import check_outside_outputs, claim_all
from chunker.store.lock import hold
from chunker.store.output import Output
from chunker.text import comma_list, count
from chunker.training.selection import Selection
from chunker.workers import Task


class PredictOptions(NamedTuple):
    to: Sequence[Path]  # which may be empty if `readings` is given
    readings: Path | None = None
    task: Task | None = None
    partial: bool = False  # whether to write answers although some windows have no reading
    label_files: Sequence[Path] = ()
    labels: Sequence[Label] = ()  # which were read from those files
    on_answer: Callable[[Answer], object] | None = None  # is called with each answer that a file gets


def predict_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    model: ModelOptions,
    options: PredictOptions,
    decoding: DecodingOptions,
    executor: Executor,
) -> dict[str, Any]:
    """Have the model read the windows that have no stored reading, and write the answers once all have one."""
    started = time.monotonic()
    files = distinct_answer_files(options.to)
    root = options.readings or files[0].with_suffix(".readings")
    check_answer_files(files, output, [*own_json_files(model.name), *options.label_files])
    check_outside_outputs("--readings", root)
    if root.is_file():
        raise ConfigError(f"{root} is a file, so it cannot hold the readings. Name a folder with --readings.")
    selection = Selection.open(output, overrides)
    source = selection.source
    labels = SampleLabels(options.labels, source)
    reader = open_reader(model, selection)
    decoder = decoder_for(selection, reader.reading_type, decoding)
    ids = WindowIds(source, rows_to_read(selection, decoding.max_answer_tokens), executor)
    folder = ReadingFolder(root, reader.key, reader.reading_type, ids)

    # The lock is the first file's, so that commands which write other files can share the readings.
    to = files[0] if files else output.folder
    lock_folder = root / ".locks" / digests.of_bytes(os.fsencode(to.resolve()))
    with hold(lock_folder, shared=options.task is not None, guarded=to) as lock:
        folder.scan()
        tally = read_unread(folder, reader, model.name, options.task, executor)
        with lock.leaving() as is_last:
            if is_last:
                folder.scan()
            complete = is_last and not folder.unread.any()
            written = complete or (is_last and options.partial)
            counts: dict[str, Any] = {"samples": count_distinct(selection.numbers("sample_index"))}
            if written:
                with claim_all(files) as destinations:
                    answers = decoder.answers(folder, ids.rows, executor, ids.is_first)
                    counts = write_answers(destinations, answers, selection, labels, options.on_answer) | decoder.flaws

    if not (written or tally.failed):
        _explain_unread(folder, to, options.task)
    if cut_off := decoder.flaws["cut_off"] + tally.cut_off:
        counts["cut_off"] = cut_off
        warn(f"the reply to {count(cut_off, 'window')} was cut off. --max-answer-tokens raises the limit of tokens.")
    result: dict[str, Any] = {
        **_file_names(files),
        "written": written,
        "complete": complete,
        **counts,
        **labels.counts,
        "predicted_windows": tally.stored,
        "failed": tally.failed,
        "missing": max(int(folder.unread.sum()) - tally.failed, 0) if written else 0,
        "first_failure": tally.first_failure,
        "readings": str(root),
        **reader.facts,
    }
    if isinstance(decoder, SpanDecoder):
        result["null_threshold"] = decoder.null_threshold
    return result | _common_facts(selection, ids, started)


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
    to: Sequence[Path],
    partial: bool,
    n_best: int,
    executor: Executor,
    label_files: Sequence[Path] = (),
) -> dict[str, Any]:
    """Write the answers in files of replies. They are counted even if too few replies keep them from being written."""
    started = time.monotonic()
    files = distinct_answer_files(to)
    check_answer_files(files, output, [*paths, *label_files])
    selection = Selection.open(output, overrides)
    labels = SampleLabels(read_labels(label_files), selection.source)
    decoder = decoder_for(selection, ReplyFiles.reading_type, DecodingOptions(n_best))
    ids = WindowIds(selection.source, rows_to_read(selection), executor)
    with claim_all(files) as destinations, open_reply_files(paths, ids, executor.reporter) as replies:
        complete = not replies.unread.any()
        reply_counts = replies.counts
        are_for_other_windows = reply_counts["unknown"] > 0 and reply_counts["missing"] == ids.distinct
        written = complete or (partial and not are_for_other_windows)
        answers = decoder.answers(replies, ids.rows, executor, ids.is_first)
        counts = write_answers(destinations if written else [], answers, selection, labels)

    if are_for_other_windows:
        warn(f"no reply is to a window of {selection}. Give the output, --split and --set that export had.")
    if 2 * decoder.flaws["whole_passage"] > ids.distinct:
        warn("most replies are their whole passage, which is what export puts in `text`. Put the reply there instead.")
    if reply_counts["cut_off"]:
        warn(
            f"the reply to {count(reply_counts['cut_off'], 'window')} was cut off. To ask again, give "
            "export --missing, --cut-off and a higher --param max_completion_tokens=N."
        )
    if replies.only_some_have_scores:
        warn("only some replies have a score. Where one lacks it, a sample's answers are ranked by votes.")
    return {
        **_file_names(files),
        "written": written,
        "complete": complete,
        **counts,
        **labels.counts,
        **decoder.flaws,
        **reply_counts,
        "first_failure": replies.first_failure,
        **_common_facts(selection, ids, started),
    }


def _file_names(files: Sequence[Path]) -> dict[str, Any]:
    return {"file": str(files[0]) if files else None, "files": list(map(str, files))}


def _common_facts(selection: Selection, ids: WindowIds, started: float) -> dict[str, Any]:
    return {
        "rejected": int((~selection.source.good).sum()),
        "windows": ids.distinct,
        **lost_counts(selection),
        "seconds": round(time.monotonic() - started, 3),
    }
