"""`chunker predict`: find the windows that have no reading, have the model read them, and make answers of all."""

import os
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker import digests
from chunker.answering.answer_files import check_target, write_answers
from chunker.answering.answerers import answerer_for
from chunker.answering.decoder import Answerer
from chunker.answering.predicting import in_batches, longest_first, rows_to_read
from chunker.answering.reach import out_of_reach
from chunker.answering.readings import Readings
from chunker.arrays import Array, count_distinct
from chunker.errors import ChunkerError, ConfigError, warn
from chunker.jobs.passes import Passes
from chunker.jobs.runner import Task
from chunker.loading.selection import Selection
from chunker.readers import checkpoint as checkpoints
from chunker.readers.model_files import OWN_JSON_FILES, ModelFiles
from chunker.readers.stored import ReadingFolder
from chunker.readers.window_ids import WindowIds
from chunker.reporter import Reporter
from chunker.store.destination import check_outside_outputs, claim
from chunker.store.lock import hold
from chunker.store.output import Output
from chunker.text import count, listing

# Tasks take turns of this many windows. The usual batch sizes divide it, so tasks have the batches of a single run.
_TURN = 64


class ModelOptions(NamedTuple):
    name: str
    device: str | None
    dtype: str | None
    batch_size: int | None


def predict_to_file(
    output: Output,
    overrides: dict[str, Any],
    model: ModelOptions,
    to: Path,
    readings_path: Path | None,
    task: Task | None,
    options: dict[str, Any],
    passes: Passes,
) -> dict[str, Any]:
    """`options` are those of `decode`."""
    started, root = time.monotonic(), readings_path or to.with_suffix(".readings")
    check_target(to, output, (path for pattern in OWN_JSON_FILES for path in Path(model.name).glob(pattern)))
    check_outside_outputs("--readings", root)
    if root.is_file():
        raise ConfigError(f"{root} is a file, so it cannot hold the readings. Name a folder with --readings.")
    checkpoints.check_installed()
    selection = Selection.open(output, overrides)
    answerer = answerer_for(selection, **options)
    rows = rows_to_read(selection, answerer.max_answer_tokens)
    files = ModelFiles(model.name)
    checkpoints.warn_if_chunked_otherwise(files, selection)
    model = model._replace(dtype=checkpoints.dtype_for(files, model.dtype, model.device))
    flaws = Counter(dict.fromkeys(answerer.flaws, 0))
    readings = Readings(WindowIds(selection.source, rows, passes))
    folder = ReadingFolder(root, files.digest, {"dtype": model.dtype, **answerer.reading_settings}, readings)

    # The lock is the file's, so that commands which write other files can share the readings.
    with hold(root / ".locks" / digests.of_bytes(os.fsencode(to.resolve())), task is not None, to) as lock:
        written: dict[str, int] = {}
        folder.scan()
        if len(todo := _own_unread(answerer, readings, task)):
            _read(answerer, files, model, readings.ids, todo, folder, passes.reporter)
        with lock.leaving() as alone:
            if alone:
                folder.scan()
            if complete := alone and not readings.unread.any():
                with claim(to) as destination:
                    written = write_answers(destination, readings.answers(answerer, flaws, passes), selection.source)
    if not (complete or task):
        raise ChunkerError(f"readings were removed from {root} during the run. Run again.")
    if not complete and (others := folder.other_models()):
        warn(
            f"{root} also holds the readings of another model or other settings: {listing(others)}. If they are "
            f"another task's, {to} is not written until all tasks have the same"
        )
    if flaws["cut_off"]:
        warn(
            f"the limit of tokens cut off the reply to {count(flaws['cut_off'], 'window')}; one that was cut among its "
            "thoughts counts as not read. --max-answer-tokens raises the limit."
        )
    return {
        "file": str(to),
        "complete": complete,
        "samples": count_distinct(selection.numbers("sample_index")),
        **written,
        "rejected": int((~selection.source.good).sum()),
        "windows": readings.ids.distinct,
        "predicted_windows": len(todo),
        "readings": str(root),
        **({"null_threshold": answerer.null_threshold} if answerer.needs_null_threshold else {}),
        **(flaws if complete else {}),
        **out_of_reach(selection),
        "seconds": round(time.monotonic() - started, 3),
    }


def _own_unread(answerer: Answerer, readings: Readings, task: Task | None) -> Array:
    """Their numbers, in the order to read them. Which task a window belongs to does not depend on what is read."""
    order = longest_first(answerer.selection.source, readings.ids.rows)
    order = order[readings.ids.is_first[order]]
    if task:
        order = order[np.arange(len(order)) // _TURN % task.total == task.number]
    return np.extract(readings.unread[order], order)


def _read(
    answerer: Answerer,
    files: ModelFiles,
    options: ModelOptions,
    ids: WindowIds,
    todo: Array,
    folder: ReadingFolder,
    reporter: Reporter,
) -> None:
    source = answerer.selection.source
    model = checkpoints.load_model(files, answerer, options.device, str(options.dtype))
    size = options.batch_size or checkpoints.batch_size_for(model, source.config.windows.max_length)
    if folder.damaged:
        reporter.note(f"Passing over {count(folder.damaged, 'damaged line')} in {folder.path}.")
    if others := folder.other_models():
        reporter.note(f"Not using the readings of another model or other settings: {listing(others)}.")
    if len(todo) == ids.distinct and (earlier := folder.namesakes()):
        reporter.note(f"This model also has readings in {listing(earlier)}. To reuse some, name them with --readings.")
    where = f"on {model.device} in {options.dtype}, {size} at a time"
    reporter.note(f"Reading {len(todo):,} of {count(ids.distinct, 'window')} {where}.")
    reporter.begin("predicting", len(todo), "window")
    with folder.appending(files.name) as append:
        for batch in in_batches(source, ids.rows, todo, model, size):
            try:
                read = list(map(answerer.to_json, answerer.read(model, ids.rows[batch])))
            except (RuntimeError, IndexError, ValueError) as error:
                raise ChunkerError(
                    f"{files.name} failed on these windows: {error}. If memory ran out, lower --batch-size; "
                    "if they are too long for it, lower windows.max_length."
                ) from None
            append([{"window_id": ids[number], **each} for number, each in zip(batch, read, strict=True)])
            reporter.advance(len(batch))
