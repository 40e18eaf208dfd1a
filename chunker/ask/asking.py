"""`chunker ask`: what `run` and `predict` do, one after the other."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker.answers.answer import Answer, unread_note
from chunker.answers.decoder import DecodingOptions
from chunker.answers.label_files import Label, read_labels
from chunker.answers.labels import SampleLabels
from chunker.ask.label_learning import learn_from_labels, warn_of_unknown_questions
from chunker.ask.model_settings import model_settings
from chunker.ask.work_folder import CONFIG, READINGS, TOP_K, Job, check_job, write_config
from chunker.build.run import run_config
from chunker.config.resolved import dotted, override
from chunker.config.schema import Config
from chunker.config.syntax import escape_variables
from chunker.errors import warn
from chunker.inputs.pages import pages_of
from chunker.readers import open_reader
from chunker.readers.executor import Executor
from chunker.readers.reader import ModelOptions
from chunker.readers.stored import ReadingFolder, has_readings_of
from chunker.readers.windows_to_read import WindowIds, rows_to_read
from chunker.reporter import Reporter
from chunker.reports.answer_files import as_line
from chunker.reports.predict_and_merge import PredictOptions, predict_to_file
from chunker.reports.writing import distinct_answer_files
from chunker.store.folder import REJECTED
from chunker.store.learned import RANKER_KEY
from chunker.store.opening import open_output
from chunker.store.output import Output
from chunker.text import comma_list, count, describe_skipped_lines
from chunker.training.selection import Selection

_OF_THE_INPUT = ("pages", "encodings", "skipped_lines", "documents_with_pages_without_text", "bad_documents")


class AskOptions(NamedTuple):
    to: Sequence[Path]
    tokenizer: str | None = None
    partial: bool = False
    dry_run: bool = False
    label_files: Sequence[Path] = ()


def ask(
    job: Job, model: ModelOptions, options: AskOptions, decoding: DecodingOptions, executor: Executor
) -> dict[str, Any]:
    """Return what `chunker ask --json` prints. Without a file to write, that holds the answers."""
    started = time.monotonic()
    check_job(job)
    distinct_answer_files(options.to)
    labels = read_labels(options.label_files)
    sections = model_settings(model, options.tokenizer, not options.dry_run)
    job, learned = _with_learned_ranker(job, sections, labels, executor)
    output, chunked = _run(job, sections, executor.reporter)
    folder = job.work / output.folder.parent.name
    result = {
        "config": str(folder / CONFIG),
        "output": str(folder / output.folder.name),
        **_size_of(output),
        **{key: chunked[key] for key in _OF_THE_INPUT},
        "learned": learned,
    }
    _warn_of_bad_rows(output)
    if not learned:
        warn_of_unknown_questions(output)
    _announce(result, executor.reporter)
    readings = job.work / READINGS
    if options.dry_run:
        selection = Selection.open(output, {})
        result |= SampleLabels(labels, selection.source).counts
        return result | _still_to_read(selection, model, readings, executor)

    answers: list[dict[str, Any]] = []
    statuses = Counter[str]()

    def keep(answer: Answer) -> None:
        statuses[answer.status] += 1
        if not options.to:
            answers.append(json.loads(as_line(answer)) | {"coverage": unread_note(answer)})

    predicting = PredictOptions(
        options.to, readings, partial=options.partial, label_files=options.label_files, labels=labels, on_answer=keep
    )
    result |= predict_to_file(output, {}, model, predicting, decoding, executor)
    result |= {"statuses": dict(statuses), "seconds": round(time.monotonic() - started, 3)}
    return result if options.to else result | {"answers": answers}


def _run(job: Job, model_sections: dict[str, Any], reporter: Reporter) -> tuple[Output, dict[str, Any]]:
    """Bring a job's windows up to date. Return them, and the summary of the run."""
    resolved = write_config(job, model_sections)
    summary = run_config(resolved, _OnlyProgress(reporter))
    return open_output(str(resolved.output), None), summary


def _with_learned_ranker(
    job: Job, model_sections: dict[str, Any], labels: Sequence[Label], executor: Executor
) -> tuple[Job, dict[str, Any] | None]:
    """Give a job with a `top_k` the ranker that its labels teach, unless it names one itself."""
    overrides = dotted(job.overrides)
    top_k = override(Config(), {TOP_K: overrides.pop(TOP_K, None)}).windows.top_k
    if not (labels and top_k) or RANKER_KEY in overrides:
        return job, None
    all_windows, _ = _run(job._replace(overrides=overrides), model_sections, executor.reporter)
    learned = learn_from_labels(all_windows, labels, top_k, executor)
    if not learned:
        return job, None
    return job._replace(overrides={**job.overrides, RANKER_KEY: escape_variables(learned["file"])}), learned


class _OnlyProgress(Reporter):
    """Leaves out a run's notes, which speak of units and workers."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def begin(self, stage: str, total: int | None = None, noun: str = "byte") -> None:
        self._reporter.begin(stage, total, noun)

    def advance(self, amount: int) -> None:
        self._reporter.advance(amount)


def _size_of(output: Output) -> dict[str, int]:
    counts = output.manifest.counts
    units = list(output.units())
    return {
        "documents": len({id for unit in units for id in unit.values("document_id")}),
        "questions": len({question for question in units[0].values("question") if question}),
        "windows": counts.windows,
        "tokens": counts.tokens,
        "rejected": counts.rejected,
    }


def _warn_of_bad_rows(output: Output) -> None:
    """Name each bad document and each bad question once, before the model spends hours on the others."""
    if REJECTED not in output.manifest.files:
        return
    question_files = {facts.name for facts in output.manifest.inputs if facts.role == "questions"}
    (lines,) = output.contents([REJECTED])
    reasons = {(row["file"], row["line"]): row["reason"] for row in map(json.loads, lines.to_pybytes().splitlines())}
    for (file, line), reason in reasons.items():
        fault = f"{file}, line {line}, cannot be asked" if file in question_files else f"{file} cannot be read"
        warn(f"{fault}: {reason}.")


def _announce(job: dict[str, Any], reporter: Reporter) -> None:
    """Tell the size of the job, and what was noticed in its input."""
    if job["skipped_lines"]:
        warn(describe_skipped_lines(job["skipped_lines"]))
    if job["encodings"]:
        reporter.note(f"Not UTF-8: {comma_list([f'{name} ({own})' for name, own in job['encodings'].items()])}.")
    pages = f" ({count(job['pages'], 'page')})" if job["pages"] else ""
    reporter.note(
        f"{count(job['questions'], 'question')} on {count(job['documents'], 'document')}{pages}: "
        f"{count(job['windows'], 'window')} with {count(job['tokens'], 'token')}."
    )


def _still_to_read(selection: Selection, model: ModelOptions, readings: Path, executor: Executor) -> dict[str, Any]:
    source = selection.source
    ids = WindowIds(source, rows_to_read(selection), executor)
    is_unread = ids.is_first
    if has_readings_of(readings, model.name):  # or else its weights would be downloaded, only to tell which it is
        reader = open_reader(model, selection)
        folder = ReadingFolder(readings, reader.key, reader.reading_type, ids)
        folder.scan()
        is_unread = folder.unread
    rows = ids.rows[is_unread]
    samples = source.samples
    indices = np.unique(source.numbers("sample_index", rows)).tolist()
    documents = {samples.value("document_id", index): index for index in indices}  # one sample of each
    return {
        "dry_run": True,
        "documents_to_read": len(documents),
        "pages_to_read": sum(len(pages_of(samples.context(index))) for index in documents.values()),
        "windows_to_read": len(rows),
        "tokens_to_read": int(source.numbers(source.input_length, rows).sum()),
    }
