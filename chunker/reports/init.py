"""`chunker init`: a first config, fitted to the data."""

import json
import os
from pathlib import Path

import yaml

from chunker.config import paths
from chunker.config.schema import Columns, Input
from chunker.errors import ConfigError, DataError
from chunker.inputs.blocks import read_blocks
from chunker.inputs.files import find_files
from chunker.inputs.survey import USUAL_NAMES, Survey, guess_column
from chunker.jobs.reporter import Reporter
from chunker.store.output import split_names
from chunker.text import listing

_TEMPLATE = """\
# Relative paths start at this file's folder.
input:{path}
  columns:  # a.b reaches a nested field
{columns}
  on_bad_row: fail  # or skip, which lists bad rows in rejected.jsonl
tokenizer:
  name: {tokenizer}  # a Hub id, a model folder or a tokenizer.json
windows:  # `chunker check` shows what other sizes would cost and lose
  max_length: 384  # question, context and special tokens together
  stride: 128  # context tokens that neighbouring windows share
output:
  path: {output}
"""


def write_config(data: str, tokenizer: str, config: Path, reporter: Reporter) -> str:
    """Returns what to tell the user."""
    if os.path.lexists(config):
        raise ConfigError(f"{config} exists, and is never overwritten. Remove it, or name another file with --config.")
    pattern, folder = paths.absolute(data, Path.cwd()), config.absolute().parent
    if not (found := paths.matches(pattern)):
        raise ConfigError(f"nothing matches {pattern}. Give a data file, a folder or a quoted glob.")
    splits = split_names(Path(pattern)) or []
    kind, columns = _inspect(os.path.join(pattern, *splits[:1]), reporter)
    roles = {role: guess_column(role, columns) for role in USUAL_NAMES}
    if missing := [role for role in ("question", "context") if not roles[role]]:
        reporter.warn(f"no column looks like the {' or the '.join(missing)}. Choose from: {listing(columns, 30)}")
    if roles["answers"] and "answer_start" not in columns:
        roles["answer_start"] = next((name for name in columns if "." not in name and "start" in name.lower()), None)

    def written(path: str, *below: str) -> str:
        path = os.path.join(os.path.expanduser(path), *below)
        return _scalar(path if os.path.isabs(path) else os.path.relpath(os.path.realpath(path), folder.resolve()))

    name = (found[0] if len(found) == 1 else paths.fixed_part(pattern)).name.partition(".")[0] or "windows"
    text = _TEMPLATE.format(
        path="" if splits else f"\n  path: {written(data)}  # a file, folder or glob, or a list of them",
        columns="\n".join(
            f"    {role}: {_scalar(column) if column else f'{role}  # not found: name the right column'}"
            for role, column in roles.items()
            if column or role in missing
        ),
        tokenizer=written(tokenizer) if os.path.exists(os.path.expanduser(tokenizer)) else _scalar(tokenizer),
        output=_scalar(f"out/{name}"),
    )
    if splits:
        text += "splits:\n"
    for split in splits:
        unlabelled = roles["answers"] and roles["answers"] not in _inspect(os.path.join(pattern, split), reporter)[1]
        own = ", columns: {answers: null}" if unlabelled else ""
        text += f"  {split}: {{input: {{path: {written(data, split)}{own}}}}}\n"
    with config.open("x", encoding="utf-8") as file:
        file.write(text)
    labels = f"answers in {roles['answers']}" if roles["answers"] else "no answers"
    return f"Wrote {config} for {kind} input with {labels}.\nNext: chunker check {config}, then chunker run {config}"


def _inspect(pattern: str, reporter: Reporter) -> tuple[str, list[str]]:
    """The format and the columns, going by the first block."""
    # A required column that no data has keeps the survey reading.
    settings = Input(path=[pattern], columns=Columns(question="\0", context="\0", id=None, answers=None))
    survey = Survey(settings)
    for file in find_files(settings, None, reporter.warn):
        for block, payload in read_blocks(file, settings):
            survey.add(file, block, payload)
            if survey.columns:
                return file.format, list(survey.columns)
    raise DataError(f"no row of {pattern} can be read. Check that it holds QA pairs in the format that its name says.")


def _scalar(text: str) -> str:
    """Plain where YAML reads it back the same, also inside braces, and quoted otherwise."""
    text = paths.escape_variables(text)
    plain = yaml.safe_dump([text], default_flow_style=True, allow_unicode=True, width=1 << 20) == f"[{text}]\n"
    return text if plain else json.dumps(text, ensure_ascii=False)
