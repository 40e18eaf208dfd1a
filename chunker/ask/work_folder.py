"""The folder in which `ask` works.

Each job, which is some documents, questions and settings, has a subfolder for its config and its windows. So no job
disturbs another. All share the converted texts and the readings.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from chunker import digests
from chunker.config.resolved import ResolvedConfig, dotted, resolve_config
from chunker.config.syntax import absolute, escape_variables
from chunker.errors import ConfigError
from chunker.files import globbing, urls
from chunker.files.disk import bytes_if_there, fresh_entries, write_file
from chunker.inputs.files import uncompressed_name
from chunker.inputs.formats import FORMATS

CONFIG = "chunker.yaml"
LEARNED = "learned.json"
READINGS = "readings"
TOP_K = "windows.top_k"
_QUESTION_ENDINGS = {ending for format in FORMATS.values() if format.records for ending in format.endings}
_HEADING = "# `chunker ask` writes this file, and would undo an edit. To change a key, give it --set KEY=VALUE.\n"


class Job(NamedTuple):
    documents: Sequence[str]
    question_files: Sequence[str]
    questions: Sequence[str]
    overrides: Mapping[str, Any]
    work: Path


def check_job(job: Job) -> None:
    """Refuse a job whose files are missing, before anything is downloaded or written."""
    if not (job.questions or job.question_files):
        raise ConfigError('there is nothing to ask. Give --question "Which law governs?", or --questions FILE.')
    if any(not question.strip() for question in job.questions):
        raise ConfigError("a --question is empty. Write it, or leave it out.")
    for path in (*job.documents, *job.question_files):
        if not (urls.is_url(path) or globbing.matches(absolute(path, Path.cwd()))):
            hint = "Check the spelling" if path in job.documents else "For a question in words, write --question"
            raise ConfigError(f"nothing matches {path}. {hint}.")
    if path := next(filter(os.path.isfile, job.questions), ""):
        raise ConfigError(f"--question {path} names a file. To ask the questions in it, write --questions.")
    for path in filter(os.path.isfile, job.question_files):
        if uncompressed_name(Path(path)).suffix.lower() not in _QUESTION_ENDINGS:
            raise ConfigError(f"--questions {path}: save the questions as a .txt file, with one on each line.")
    if job.work.exists() and not job.work.is_dir():
        raise ConfigError(f"--work {job.work} is a file. Name a folder.")
    work = job.work.resolve()
    for folder in (Path(path).resolve() for path in job.documents):
        if work.is_relative_to(folder) and not any(name[0] == "." for name in work.relative_to(folder).parts):
            raise ConfigError(f"--work {job.work} lies among the documents. Name another folder, or a hidden one.")


def write_config(job: Job, model_sections: dict[str, Any]) -> ResolvedConfig:
    """Write the job's config into its subfolder, whose `windows` is the output."""
    work = job.work.resolve()
    documents = [absolute(path, Path.cwd()) for path in job.documents]
    question_files = [absolute(path, Path.cwd()) for path in job.question_files]
    # People try several values of top_k, and each would otherwise store all documents again.
    settings = {key: bool(value) if key == TOP_K else value for key, value in dotted(job.overrides).items()}
    identity = digests.of_values(documents, question_files, job.questions, model_sections, settings)
    name = re.sub(r"\W+", "-", Path(urls.public_url(documents[0])).stem, flags=re.ASCII).strip("-")[:40]
    folder = work / f"{name or 'documents'}-{identity[:8]}"
    if not fresh_entries(work):
        write_file(work / ".gitignore", b"*\n", work)  # the folder holds the documents' full text
    if job.questions:
        question_files.append(str(folder / "questions.jsonl"))
        lines = (json.dumps({"question": question}) + "\n" for question in dict.fromkeys(job.questions))
        write_if_changed(Path(question_files[-1]), "".join(lines).encode())

    config = {
        "input": {
            "path": list(map(escape_variables, question_files)),
            "columns": {"answers": None},
            "documents": {"path": list(map(escape_variables, documents)), "pairing": "all", "one_per_file": True},
            "on_bad_row": "skip",
        },
        **model_sections,
        "output": {"path": escape_variables(str(folder / "windows")), "layout": "compact"},
        "run": {"texts_dir": escape_variables(str(work / "texts"))},
    }
    resolved = resolve_config(config, job.overrides)
    if resolved.output != folder / "windows" or resolved.has_splits:
        raise ConfigError("--set: ask keeps its windows in one output of its own. Name its folder with --work.")
    text = yaml.safe_dump(_for_a_file(resolved.settings), allow_unicode=True, sort_keys=False, width=1 << 20)
    write_if_changed(folder / CONFIG, os.fsencode(_HEADING + text))
    return resolved


def _for_a_file(value: Any) -> Any:
    """Escape what a config would take for variables, and leave out a URL's password or signature."""
    if isinstance(value, dict):
        return {key: _for_a_file(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_for_a_file, value))
    return escape_variables(urls.public_url(value)) if isinstance(value, str) else value


def write_if_changed(path: Path, data: bytes) -> None:
    """Leave an equal file alone, since a run that is under way would see it as changed."""
    if bytes_if_there(path) != data:
        write_file(path, data, path.parent)
