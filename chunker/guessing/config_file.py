"""`chunker init`: a first config, fitted to the data."""

import json
import os
import shlex
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from chunker import globbing
from chunker.config import paths
from chunker.config.schema import Csv, Documents, Input
from chunker.errors import ConfigError, warn
from chunker.freshness import bytes_if_there
from chunker.guessing import roles
from chunker.guessing.guess import Guess
from chunker.guessing.peeking import JOINED_TEXT, join_documents, peek
from chunker.guessing.targets import STARTS, try_tokenizer
from chunker.guessing.text_columns import TextColumn, columns_of, lists_beside, rows_of
from chunker.inputs.fields import Record, has_column
from chunker.inputs.files import InputFile
from chunker.inputs.finding import find_files
from chunker.inputs.names import guess_column
from chunker.inputs.remote_files import RemoteFile, downloaded
from chunker.remote import urls
from chunker.store.folder import MANIFEST
from chunker.store.output import split_names
from chunker.text import listing

_TEMPLATE = """\
# Relative paths start at this file's folder.
input:
{input}
  on_bad_row: fail  # or skip, which lists bad rows in rejected.jsonl
tokenizer:
  name: {tokenizer}  # a Hub id, a model folder or a tokenizer.json{of_tokenizer}
{sections}
output:
  path: {output}
  layout: {layout}
"""
_LAYOUTS = {
    False: "windows  # or compact, which stores each document once",
    True: "compact  # stores each document once; or windows, which `datasets` opens",
}


def write_config(data: str, documents: str | None, tokenizer: str | None, config: Path, target: str = "span") -> str:
    """Returns what to tell the user."""
    if target not in STARTS:
        raise ConfigError(f"--target {target}: choose one of {listing(list(STARTS))}")
    if os.path.lexists(config):
        raise ConfigError(f"{config} exists, and is never overwritten. Remove it, or name another file with --config.")
    pattern, documents_pattern = _pattern(data), documents and _pattern(documents)
    splits = split_names(Path(pattern)) or []
    for place in [os.path.join(pattern, split) for split in splits] or [pattern]:
        format, guess, of_documents = _guess(place, documents_pattern, target != "span")
        if guess.answers or "answers" in guess.seconds:  # a split without answers shows only half
            break
    warn(*guess.warnings)
    tokenizer = tokenizer or STARTS[target].tokenizer
    is_local = os.path.exists(os.path.expanduser(tokenizer))
    name = paths.absolute(tokenizer, Path.cwd()) if is_local else tokenizer
    of_tokenizer = try_tokenizer(name, target, guess.contexts)

    def written(path: str, *below: str) -> str:
        path = os.path.join(os.path.expanduser(path), *below)
        if os.path.isabs(path) or urls.is_url(path):
            return _scalar(path)
        return _scalar(os.path.relpath(os.path.realpath(path), config.absolute().parent.resolve()))

    lines = [] if splits else [f"path: {written(data)}  # a file, folder or glob, or a list of them"]
    lines.append("columns:  # a.b reaches a nested field, and a.*.b one in each item of a list")
    for role, column in guess.columns.items():
        lines.append(f"  {role}: {_scalar(column) if column else f'{role}  # not found: name the right column'}")
    lines += [f"  {line}" for key in ("question", "context", "answers") for line in _seconds(guess, key)]
    if documents:
        lines += ["documents:", f"  path: {written(documents)}"]
        lines += [f"  {key}: {_scalar(value)}" for key, value in of_documents.items()]
    lines += [f"{key}: {_scalar(value)}" for key, value in guess.options.items()]
    lines += _seconds(guess, "offset_unit")
    output = f"out/{_name(documents_pattern or pattern)}"
    if bytes_if_there(config.parent / output / MANIFEST):
        warn(f"{config.parent / output} holds an output, which a run replaces. To keep it, change output.path")
    text = _TEMPLATE.format(
        input="\n".join(f"  {line}" for line in lines),
        tokenizer=written(tokenizer) if is_local else _scalar(tokenizer),
        of_tokenizer=of_tokenizer,
        sections=STARTS[target].sections,
        output=_scalar(output),
        layout=_LAYOUTS[bool(documents)],
    )
    text += "splits:\n" if splits else ""
    for split in splits:
        settings = Input(path=[os.path.join(pattern, split)])
        records = peek(find_files(settings), settings).records
        rows = rows_of(records, guess.options.get("explode", []))
        lacks_answers = guess.answers and not any(has_column(row, guess.answers) for row in rows)
        if lacks_answers and (other := guess_column("answers", columns_of(rows))):
            warn(f"{split} has no {guess.answers}, so it gets no labels. If {other} holds its answers, name it")
        own = ", columns: {answers: null}" if lacks_answers else ""
        text += f"  {split}: {{input: {{path: {written(data, split)}{own}}}}}\n"
    with config.open("x", encoding="utf-8") as file:
        file.write(text)
    found = [f"{role}s in {column}" for role in ("question", "context") if (column := guess.columns.get(role))]
    found = ["a question on each line"] if format == "text" else found
    labels = ", ".join([*found, f"answers in {guess.answers}" if guess.answers else "no answers"])
    if exploded := guess.options.get("explode"):
        labels += f". Each item of {' and '.join(exploded)} is a row"
    if documents:
        link = guess.columns.get("document_id")
        pairing = f"Questions name their document in {link}" if link else "Every question is asked of every document"
        labels += f". {pairing}"
    if guess.skipped_lines:
        labels += f".\nLeft out, as headings or comments: {listing(guess.skipped_lines)}"
    file_name, folder = shlex.quote(str(config)), shlex.quote(str(config.parent / output))
    steps = f"chunker check {file_name}, then chunker run {file_name}, which writes {folder}"
    if not all(guess.columns.values()):
        steps = f"name the missing columns in it, then {steps}"
    return f"Wrote {config} for {format} input with {labels}.\nNext: {steps}"


def _seconds(guess: Guess, key: str) -> list[str]:
    """Comments with the other settings that would fit."""
    return [f"# unsure of the {key}; it may also be {_scalar(other)[1:-1]}" for other in guess.seconds.get(key, ())]


def _pattern(text: str) -> str:
    pattern = paths.absolute(text, Path.cwd())
    if not urls.is_url(pattern) and not globbing.matches(pattern):
        raise ConfigError(f"nothing matches {pattern}. Give a data file, a folder or a quoted glob.")
    return pattern


def _name(pattern: str) -> str:
    if urls.is_url(pattern):
        return PurePath(urls.public_url(pattern).partition("*")[0]).name.partition(".")[0] or "windows"
    found = globbing.matches(pattern)
    return (found[0] if len(found) == 1 else globbing.fixed_part(pattern)).name.partition(".")[0] or "windows"


def _guess(pattern: str, documents: str | None, takes_free_answers: bool) -> tuple[str, Guess, dict[str, Any]]:
    """The format, the guess, and the `documents` section."""
    settings = Input(path=[pattern], documents=Documents(path=[documents], pairing="all") if documents else None)
    with TemporaryDirectory(prefix="chunker-") as downloads:
        files = find_files(settings)
        # Of the questions, the first file tells enough, but any document may be asked for.
        files[1:] = [file for file in files[1:] if file.holds_documents or not isinstance(file, RemoteFile)]
        guess = Guess(takes_free_answers=takes_free_answers)
        of_documents = _guess_from(downloaded(files, Path(downloads)), settings, guess)
    return files[0].format, guess, of_documents


def _guess_from(files: list[InputFile], settings: Input, guess: Guess) -> dict[str, Any]:
    records, csv, _, notes = peek([file for file in files if not file.holds_documents], settings)
    guess.skipped_lines = [line for each in notes.values() for line in each.skipped_lines]
    guess.options, of_documents = {} if csv == Csv() else {"csv": csv.model_dump(exclude_defaults=True)}, {}
    question = roles.find_question(records, guess)
    if documents := [file for file in files if file.holds_documents]:
        of_documents = _guess_with_documents(records, question, documents, settings, guess)
    else:
        roles.find_context_and_answers(records, question, guess)
    if missing := [role for role, column in guess.columns.items() if not column]:
        apart = "; if the contexts are in other files, name those with --documents" if "context" in missing else ""
        columns = listing(columns_of(records), 30)
        guess.warnings.append(f"no column looks like the {' or the '.join(missing)}. Choose from: {columns}{apart}")
    return of_documents


def _guess_with_documents(
    records: list[Record], question: TextColumn | None, files: list[InputFile], settings: Input, guess: Guess
) -> dict[str, Any]:
    lists = question.lists if question else []
    beside = lists_beside(records, lists)
    rows = roles.some_rows(records, [*lists, *beside])
    columns, link, guess.contexts = join_documents(rows, files, settings)
    is_joined = bool(link) and any(row[JOINED_TEXT] for row in rows)
    guess.columns |= {"document_id": link} if link else {}
    if link and not is_joined:
        guess.warnings.append(
            f"{link} seems to name the documents, but holds none of their ids; `chunker check` shows some"
        )
    if question:
        roles.find_answers(rows, question, JOINED_TEXT if is_joined else "", beside, guess)
    return {"columns": columns, "pairing": "by_id" if link else "all"}


def _scalar(value: Any) -> str:
    """On one line. Text is plain where YAML reads it back the same, also inside braces, and quoted otherwise."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_scalar(inner)}' for key, inner in value.items())}}}"
    if not isinstance(value, str):
        return "null" if value is None else f"[{', '.join(map(_scalar, value))}]"
    text = paths.escape_variables(value)
    plain = yaml.safe_dump([text], default_flow_style=True, allow_unicode=True, width=1 << 20) == f"[{text}]\n"
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
