"""`chunker predict`. Answers are saved in parts beside their file, which appears once all parts are there."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.answering import checkpoints
from chunker.answering.answer_files import as_line, holds_other_json, holds_texts, write_answers
from chunker.answering.answerers import answerer_for
from chunker.answering.predicting import blocks_to_read, read_block
from chunker.answering.reach import out_of_reach
from chunker.arrays import count_distinct
from chunker.errors import ChunkerError, ConfigError, warn
from chunker.freshness import is_there, size_if_there
from chunker.jobs.runner import Task
from chunker.loading.selection import Selection
from chunker.reporter import Reporter
from chunker.store.folder import FIXED_NAMES, MANIFEST, SPLITS
from chunker.store.lock import hold
from chunker.store.manifest import read_manifest
from chunker.store.opening import open_output
from chunker.store.output import Output
from chunker.store.writing import TempFile, write_file
from chunker.text import count, listing
from chunker.version import __version__

_PART_WINDOWS = 512


def predict_to_file(
    path: str,
    split: str | None,
    overrides: Mapping[str, Any],
    model_name: str,
    to: Path,
    batch_size: int,
    device: str | None,
    task: Task | None,
    options: dict[str, Any],
    reporter: Reporter,
) -> dict[str, Any]:
    """`options` are those of `decode`."""
    started, as_texts, output = time.monotonic(), holds_texts(to), open_output(path, split)
    if as_texts and (repeated := output.manifest.repeated_ids):
        raise ConfigError(f"{to} could not tell apart {count(repeated, 'sample')} whose id repeats. Use .jsonl.")
    _check_replaceable(to, output)
    checkpoints.check_installed()
    selection = Selection.open(output, overrides)
    answerer = answerer_for(selection, **options)
    blocks = blocks_to_read(answerer, _PART_WINDOWS)
    if output.manifest.counts.unanswerable and answerer.needs_null_threshold and answerer.null_threshold is None:
        warn('some rows are unanswerable, but every sample gets a span; --null-threshold 0 allows "no answer"')
    model = checkpoints.load_model(model_name, answerer, device)

    work = [__version__, output.manifest.fingerprint, selection.source.config.model_dump(), options]
    key = digests.of_values(work, checkpoints.identity_of(model))
    folder = to.with_name(f".{to.name}.parts")
    parts = [folder / f"{key}-{number}.part" for number in range(len(blocks))]
    with hold(folder, shared=task is not None) as lock:
        write_file(folder / f"{key}.model", os.fsencode(model_name), folder)
        _warn_of_other_work(folder, key)
        own = range(len(parts))[task.number :: task.total] if task else range(len(parts))
        todo = [number for number in own if not is_there(parts[number])]
        windows = sum(len(blocks[number]) for number in todo)
        reporter.note(f"{len(todo):,} of {count(len(parts), 'part')} on {model.device}")
        reporter.begin("predicting", windows, "window")
        for number in todo:
            try:
                answers = list(read_block(answerer, model, blocks[number], batch_size, reporter.advance))
            except (RuntimeError, IndexError, ValueError) as error:
                raise ChunkerError(
                    f"{model_name} failed on these windows: {error}. If memory ran out, lower --batch-size; "
                    "if they are too long for it, lower windows.max_length."
                ) from None
            write_file(parts[number], b"".join(map(as_line, answers)), folder)
        with lock.leaving() as alone:
            if complete := alone and all(map(is_there, parts)):
                _join(parts, folder, to, as_texts)
            else:  # other tasks may have begun later
                _warn_of_other_work(folder, key)
    return {
        "file": str(to),
        "complete": complete,
        "samples": count_distinct(selection.numbers("sample_index")),
        "predicted_windows": windows,
        **out_of_reach(selection),
        "seconds": round(time.monotonic() - started, 3),
    }


def _check_replaceable(to: Path, output: Output) -> None:
    """Only earlier answers are written over."""
    if to.is_dir():
        raise ConfigError(f"--to {to} is a folder. Name a file.")
    place, size = to.resolve(), size_if_there(to)
    is_of_output = place.name in (*FIXED_NAMES, SPLITS) and read_manifest(place.with_name(MANIFEST))
    inputs = [facts.checksum for facts in output.manifest.inputs if facts.size == size]
    if is_of_output or (inputs and digests.of_file(to) in inputs) or (size and holds_other_json(to)):
        raise ConfigError(f"--to {to} would replace a file that does not hold answers. Name another file.")


def _warn_of_other_work(folder: Path, key: str) -> None:
    """Each key has a file with the name that its model was given by."""
    others = {part.name.partition("-")[0] for part in folder.glob("*.part")} - {key}
    if names := sorted({os.fsdecode(note.read_bytes()) for note in folder.glob("*.model") if note.stem in others}):
        warn(
            f"{folder} holds work of another model, or of other windows or options: that of {listing(names)}. It is "
            "not used. If it is another task's, the file is not written until all have the same model and options"
        )


def _join(parts: list[Path], folder: Path, to: Path, as_texts: bool) -> None:
    def lines() -> Iterator[bytes]:
        for part in parts:
            with part.open("rb") as file:
                yield from file

    whole = TempFile.inside(folder)
    with whole.open() as file:
        write_answers(file, lines(), as_texts)
    whole.publish(to)
    shutil.rmtree(folder, ignore_errors=True)
