"""`chunker predict`. Answers are saved in parts beside their file, which appears once all parts are there."""

import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from chunker import digests
from chunker.answering import checkpoints
from chunker.answering.answer_files import as_line, holds_texts, write_answers
from chunker.answering.predicting import Predictor
from chunker.errors import ChunkerError, ConfigError
from chunker.jobs.reporter import Reporter
from chunker.jobs.runner import Task
from chunker.loading.selection import Selection
from chunker.store.lock import hold
from chunker.store.opening import open_output
from chunker.store.writing import TempFile, write_file
from chunker.text import count
from chunker.version import __version__

_PART_WINDOWS = 512


def predict_to_file(
    path: str,
    split: str | None,
    overrides: Mapping[str, Any],
    model_name: str,
    target: Path,
    batch_size: int,
    device: str | None,
    task: Task | None,
    options: dict[str, Any],
    reporter: Reporter,
) -> dict[str, Any]:
    """`options` are those of `decode`."""
    started, as_texts, output = time.monotonic(), holds_texts(target), open_output(path, split)
    if as_texts and (repeated := output.manifest.repeated_ids):
        raise ConfigError(f"{target} could not tell apart {count(repeated, 'sample')} whose id repeats. Use .jsonl.")
    if target.is_dir():
        raise ConfigError(f"--to {target} is a folder. Name a file.")
    checkpoints.check_installed()
    selection = Selection.open(output, overrides)
    predictor = Predictor(selection, batch_size, **options)
    if (
        output.manifest.counts.unanswerable
        and options["null_threshold"] is None
        and output.config.labels.target == "span"
    ):
        reporter.warn('some rows are unanswerable, but every sample gets a span; --null-threshold 0 allows "no answer"')
    model = checkpoints.load_model(model_name, selection, device)

    work = [__version__, output.manifest.fingerprint, selection.source.config.model_dump(), options]
    key = digests.of_values(work, checkpoints.identity_of(model_name, model))
    folder, blocks = target.with_name(f".{target.name}.parts"), predictor.blocks(_PART_WINDOWS)
    parts = [folder / f"{key}-{number}.part" for number in range(len(blocks))]
    with hold(folder, shared=task is not None) as lock:
        own = range(len(parts))[task.number :: task.total] if task else range(len(parts))
        todo = [number for number in own if not parts[number].exists()]
        windows = sum(len(blocks[number]) for number in todo)
        reporter.note(f"{len(todo):,} of {count(len(parts), 'part')} on {model.device}")
        reporter.begin("predicting", windows, "window")
        for number in todo:
            try:
                lines = b"".join(map(as_line, predictor.answers(model, blocks[number], reporter.advance)))
            except (RuntimeError, IndexError, ValueError) as error:
                raise ChunkerError(
                    f"{model_name} failed on these windows: {error}. If memory ran out, lower --batch-size; "
                    "if they are too long for it, lower windows.max_length."
                ) from None
            write_file(parts[number], lines, folder)
        with lock.leaving() as alone:
            if complete := alone and all(part.exists() for part in parts):
                _join(parts, folder, target, as_texts)
    return {
        "file": str(target),
        "complete": complete,
        "samples": len(set(selection.source.numbers("sample_index")[selection.rows].tolist())),
        "predicted_windows": windows,
        "seconds": round(time.monotonic() - started, 3),
    }


def _join(parts: list[Path], folder: Path, target: Path, as_texts: bool) -> None:
    def lines() -> Iterator[bytes]:
        for part in parts:
            with part.open("rb") as file:
                yield from file

    whole = TempFile.inside(folder)
    with whole.open() as file:
        write_answers(file, lines(), as_texts)
    whole.publish(target)
    shutil.rmtree(folder, ignore_errors=True)
