"""`chunker init`: a first config, fitted to the data."""

import itertools
import json
import os
import re
import shlex
from collections import defaultdict
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from chunker.build.init import roles
from chunker.build.init.model import STARTS, choose_model, try_tokenizer
from chunker.build.init.records import Guess, TextColumn, columns_of, lists_beside, rows_of
from chunker.build.init.roles import JOINED_TEXT, join_documents, peek
from chunker.config.schema import Csv, Documents, Input
from chunker.config.syntax import absolute, escape_variables
from chunker.errors import ConfigError, DataError, warn
from chunker.files import globbing, urls
from chunker.files.disk import bytes_if_there
from chunker.inputs.columns import guess_column, snake_case
from chunker.inputs.fields import Record, has_column
from chunker.inputs.files import InputFile, RemoteFile, downloaded
from chunker.inputs.listing import find_files
from chunker.store.folder import MANIFEST
from chunker.store.input_record import InputRecord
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


def write_config(
    data: str, documents: str | None, tokenizer: str | None, config: Path, target: str | None = None
) -> str:
    """Returns what to tell the user."""
    if target is not None and target not in STARTS:
        raise ConfigError(f"--target {target}: choose one of {listing(list(STARTS))}")
    if os.path.lexists(config):
        raise ConfigError(f"{config} exists, and is never overwritten. Remove it, or name another file with --config.")
    pattern, documents_pattern = _pattern(data), documents and _pattern(documents)
    model = choose_model(tokenizer, target)
    splits = {name: [os.path.join(pattern, name)] for name in split_names(Path(pattern)) or []}
    settings = Input(path=[pattern], documents=Documents(pairing="all") if documents else None)
    splits = splits or named_splits(find_files(settings))
    for patterns in splits.values() or [[pattern]]:
        format, guess, of_documents = _guess(patterns, documents_pattern, model.target != "span")
        if guess.answers or "answers" in guess.seconds:  # a split without answers shows only half
            break
    warn(*guess.warnings)

    lines = [] if splits else [f"path: {_written(data, config)}  # a file, folder or glob, or a list of them"]
    lines.append("columns:  # a.b reaches a nested field, and a.*.b one in each item of a list")
    for role, column in guess.columns.items():
        lines.append(f"  {role}: {_scalar(column) if column else f'{role}  # not found: name the right column'}")
    lines += [f"  {line}" for key in ("question", "context", "answers") for line in _seconds(guess, key)]
    if documents:
        lines += ["documents:", f"  path: {_written(documents, config)}"]
        lines += [f"  {key}: {_scalar(value)}" for key, value in of_documents.items()]
    lines += [f"{key}: {_scalar(value)}" for key, value in guess.options.items()]
    lines += _seconds(guess, "offset_unit")
    output = _free_output(config, _name(documents_pattern or pattern), pattern)
    text = _TEMPLATE.format(
        input="\n".join(f"  {line}" for line in lines),
        tokenizer=_written(model.tokenizer, config) if model.is_local else _scalar(model.tokenizer),
        of_tokenizer=try_tokenizer(model, guess.contexts),
        sections=model.sections,
        output=_scalar(output),
        layout=_LAYOUTS[bool(documents)],
    )
    text += "splits:\n" if splits else ""
    is_relative = not (os.path.isabs(os.path.expanduser(data)) or urls.is_url(pattern))
    for split, patterns in splits.items():
        places = [_written(os.path.relpath(each) if is_relative else each, config) for each in patterns]
        path = places[0] if len(places) == 1 else f"[{', '.join(places)}]"
        own = ", columns: {answers: null}" if _lacks_answers(split, patterns, guess) else ""
        text += f"  {split}: {{input: {{path: {path}{own}}}}}\n"
    config.parent.mkdir(parents=True, exist_ok=True)
    with config.open("x", encoding="utf-8") as file:
        file.write(text)

    said = [f"Wrote {config} for {format} input with {_described(format, guess, bool(documents))}."]
    if splits:
        said.append(f"Its splits are {listing(list(splits))}.")
    if guess.skipped_lines:
        said.append(f"Left out, as headings or comments: {listing(guess.skipped_lines)}.")
    file_name, folder = shlex.quote(str(config)), shlex.quote(str(config.parent / output))
    first = "" if all(guess.columns.values()) else "name the missing columns in it, then "
    said.append(f"Next: {first}chunker check {file_name}, then chunker run {file_name}, which writes {folder}")
    return "\n".join(said)


def _written(path: str, config: Path) -> str:
    """Write a path for the config. A relative one starts at the config's folder there."""
    path = os.path.expanduser(path)
    if os.path.isabs(path) or urls.is_url(path):
        return _scalar(path)
    return _scalar(os.path.relpath(os.path.realpath(path), config.absolute().parent.resolve()))


def _free_output(config: Path, name: str, pattern: str) -> str:
    """Name a folder in which a run replaces no output of other data."""
    for number in itertools.count(1):
        output = f"out/{name}" if number == 1 else f"out/{name}-{number}"
        folder = config.parent / output
        if not bytes_if_there(folder / MANIFEST):
            break
        record = InputRecord.read(os.path.abspath(folder / (split_names(folder) or [""])[0]))
        if record and any(Path(each).is_relative_to(pattern) for each in record.questions):
            warn(f"{folder} holds an output of the same data, which a run replaces. To keep it, change output.path")
            break
    return output


def _lacks_answers(split: str, patterns: list[str], guess: Guess) -> bool:
    if not guess.answers:
        return False
    settings = Input(path=patterns)
    with TemporaryDirectory(prefix="chunker-") as downloads:
        records = peek(downloaded(find_files(settings)[:1], Path(downloads)), settings).records
    rows = rows_of(records, guess.options.get("explode", []))
    if any(has_column(row, guess.answers) for row in rows):
        return False
    if other := guess_column("answers", columns_of(rows)):
        warn(f"{split} has no {guess.answers}, so it gets no labels. If {other} holds its answers, name it")
    return True


def _described(format: str, guess: Guess, has_documents: bool) -> str:
    found = [f"{role}s in {column}" for role in ("question", "context") if (column := guess.columns.get(role))]
    found = ["a question on each line"] if format == "text" else found
    sentences = [", ".join([*found, f"answers in {guess.answers}" if guess.answers else "no answers"])]
    if exploded := guess.options.get("explode"):
        sentences.append(f"Each item of {' and '.join(exploded)} is a row")
    if link := has_documents and guess.columns.get("document_id"):
        sentences.append(f"Questions name their document in {link}")
    elif has_documents:
        sentences.append("Every question is asked of every document")
    return ". ".join(sentences)


def _seconds(guess: Guess, key: str) -> list[str]:
    """Comments with the other settings that would fit."""
    return [f"# unsure of the {key}; it may also be {_scalar(other)[1:-1]}" for other in guess.seconds.get(key, ())]


def _pattern(text: str) -> str:
    pattern = absolute(text, Path.cwd())
    if not urls.is_url(pattern) and not globbing.matches(pattern):
        raise ConfigError(f"nothing matches {pattern}. Give a data file, a folder or a quoted glob.")
    return pattern


def _name(pattern: str) -> str:
    if urls.is_url(pattern):
        return PurePath(urls.public_url(pattern).partition("*")[0]).name.partition(".")[0] or "windows"
    found = globbing.matches(pattern)
    return (found[0] if len(found) == 1 else globbing.fixed_part(pattern)).name.partition(".")[0] or "windows"


def _guess(patterns: list[str], documents: str | None, takes_free_answers: bool) -> tuple[str, Guess, dict[str, Any]]:
    """The format, the guess, and the `documents` section."""
    settings = Input(path=patterns, documents=Documents(path=[documents], pairing="all") if documents else None)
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
    text = escape_variables(value)
    plain = yaml.safe_dump([text], default_flow_style=True, allow_unicode=True, width=1 << 20) == f"[{text}]\n"
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


# The splits that a folder of data holds, so that nobody trains on a test file.


_TRAINING = ("train", "training")
_HELD_OUT = ("validation", "valid", "val", "dev", "eval", "evaluation", "test", "testing", "holdout")


def named_splits(files: list[InputFile]) -> dict[str, list[str]]:
    """Give the paths of each split that the files' names tell. Empty if they are all of one."""
    groups: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in files:
        stems = re.findall("([a-z]+?)(?:dataset|set|data)?(?![a-z])", snake_case(file.name))
        words = set(stems) & {*_TRAINING, *_HELD_OUT}
        groups[words.pop() if len(words) == 1 else None].append(file)
    held_out = [name for name in _HELD_OUT if name in groups]
    if len(groups) == 1 or not held_out:
        return {}
    if None in groups:
        raise DataError(
            f"{groups[held_out[0]][0].name} seems to be held out from training, but the split of "
            f"{listing([file.name for file in groups[None]])} is unclear. Give init only one split's files, and list "
            "more in the config, under input.path or splits. Or put a word such as train or test in each file's name."
        )
    return {name: _patterns(groups[name], files) for name in (*_TRAINING, *_HELD_OUT) if name in groups}


def _patterns(own: list[InputFile], files: list[InputFile]) -> list[str]:
    """Give one glob for several files, if it takes no others."""
    paths = list(map(_path, own))
    beginning = os.path.commonprefix(paths).rstrip("0123456789")  # noqa: RUF071
    ending = Path(paths[0]).suffix
    is_exact = [_path(file) for file in files if _path(file).startswith(beginning)] == paths
    is_flat = all("/" not in path[len(beginning) :] and path.endswith(ending) for path in paths)
    return [f"{beginning}*{ending}"] if len(paths) > 1 and is_exact and is_flat else paths


def _path(file: InputFile) -> str:
    if isinstance(file, RemoteFile):
        return f"{file.origin.location.url.rstrip('/')}/{file.origin.key}"
    return str(file.path)
