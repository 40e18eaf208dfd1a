"""`chunker init`: finding the splits of the data, and writing a first config for it."""

import itertools
import json
import os
import re
import shlex
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from chunker.build.init.guess import Guess
from chunker.build.init.model import DEFAULT_MODELS, choose_model, model_sections
from chunker.build.init.records import columns_of, peek, rows_of
from chunker.build.init.roles import guess_input
from chunker.config.schema import Documents, Input
from chunker.config.syntax import absolute, escape_variables
from chunker.errors import ChunkerWarning, ConfigError, DataError, warn
from chunker.files import globbing, urls
from chunker.files.disk import bytes_if_there
from chunker.inputs.columns import guess_column, snake_case
from chunker.inputs.fields import has_column
from chunker.inputs.files import InputFile, RemoteFile, downloaded
from chunker.inputs.labels import is_saved_label
from chunker.inputs.listing import find_files
from chunker.store.folder import MANIFEST
from chunker.store.input_record import InputState
from chunker.store.output import split_names
from chunker.text import comma_list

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
_WINDOWS_LAYOUT = "windows  # or compact, which stores each document once"
_COMPACT_LAYOUT = "compact  # stores each document once; or windows, which `datasets` opens"
_HELD_OUT = ("validation", "valid", "val", "dev", "eval", "evaluation", "test", "testing", "holdout")
_SPLIT_WORDS = ("train", "training", *_HELD_OUT)


def write_config(
    data: str, documents: str | None, tokenizer: str | None, config: Path, target: str | None = None
) -> str:
    """Write the config, and return what to tell the user."""
    if target is not None and target not in DEFAULT_MODELS:
        raise ConfigError(f"--target {target}: choose one of {comma_list(list(DEFAULT_MODELS))}")
    if os.path.lexists(config):
        raise ConfigError(f"{config} exists, and is never overwritten. Remove it, or name another file with --config.")
    pattern = _pattern(data)
    documents_pattern = _pattern(documents) if documents else None
    model = choose_model(tokenizer, target)
    splits = _find_splits(pattern, has_documents=bool(documents))
    for patterns in splits.values() or [[pattern]]:
        guess = _guess(patterns, documents_pattern, model.target != "span")
        if guess.answers or "answers" in guess.alternatives:  # otherwise a later split may have answers
            break
    warn(*guess.warnings)

    output = _free_output(config, _data_name(documents_pattern or pattern), pattern)
    of_tokenizer, sections = model_sections(model, guess)
    text = _TEMPLATE.format(
        input="\n".join(f"  {line}" for line in _input_lines(guess, None if splits else data, documents, config)),
        tokenizer=_yaml_path(model.tokenizer, config) if model.is_local else _yaml(model.tokenizer),
        of_tokenizer=of_tokenizer,
        sections=sections,
        output=_yaml(output),
        layout=_COMPACT_LAYOUT if documents else _WINDOWS_LAYOUT,
    )
    if splits:
        is_relative = not (os.path.isabs(os.path.expanduser(data)) or urls.is_url(pattern))
        text += "splits:\n" + "".join(_split_lines(splits, guess, is_relative, config))
    config.parent.mkdir(parents=True, exist_ok=True)
    with config.open("x", encoding="utf-8") as file:
        file.write(text)
    return "\n".join(_message_lines(guess, list(splits), config, output))


def _pattern(text: str) -> str:
    pattern = absolute(text, Path.cwd())
    if not urls.is_url(pattern) and not globbing.matches(pattern):
        raise ConfigError(f"nothing matches {pattern}. Give a data file, a folder or a quoted glob.")
    return pattern


def _guess(patterns: list[str], documents: str | None, takes_free_answers: bool) -> Guess:
    settings = Input(path=patterns)
    one_per_file = documents is not None and _are_labels_of_files(patterns, documents)
    if documents:
        settings = Input(path=patterns, documents=Documents(path=[documents], pairing="all", one_per_file=one_per_file))
    first, *others = find_files(settings)
    # One file of questions tells enough, so no other is downloaded. But any document may be asked for.
    others = [file for file in others if file.holds_documents or not isinstance(file, RemoteFile)]
    with TemporaryDirectory(prefix="chunker-") as downloads:
        guess = guess_input(downloaded([first, *others], Path(downloads)), settings, takes_free_answers)
    if one_per_file:
        guess.documents["one_per_file"] = True
    return guess


def _are_labels_of_files(patterns: list[str], documents: str) -> bool:
    """Tell whether the rows are labels that the page saved, of documents that must be listed as `ask` lists them."""
    settings = Input(path=patterns, documents=Documents(pairing="all"))
    files = [file for file in find_files(settings) if file.format == "jsonl" and not isinstance(file, RemoteFile)]
    labels = list(filter(is_saved_label, peek(files, settings).loaded)) if files else []
    if not labels:
        return False
    as_asked = Input(path=patterns, documents=Documents(path=[documents], one_per_file=True))
    with warnings.catch_warnings(), suppress(ConfigError):  # the listing that is chosen will report for itself
        warnings.simplefilter("ignore", ChunkerWarning)
        ids = {file.document_id for file in find_files(as_asked) if file.is_document}
        return all(str(label.get("document_id")) in ids for label in labels)
    return False


def _find_splits(pattern: str, has_documents: bool) -> dict[str, list[str]]:
    """Return the paths of each split of a saved `DatasetDict`, or of each that the files' names tell, if any."""
    if saved := split_names(Path(pattern)):
        return {name: [os.path.join(pattern, name)] for name in saved}
    files = find_files(Input(path=[pattern], documents=Documents(pairing="all") if has_documents else None))
    groups: dict[str | None, list[InputFile]] = defaultdict(list)
    for file in files:
        stems = re.findall("([a-z]+?)(?:dataset|set|data)?(?![a-z])", snake_case(file.name))
        words = set(stems).intersection(_SPLIT_WORDS)
        groups[words.pop() if len(words) == 1 else None].append(file)
    held_out = [name for name in _HELD_OUT if name in groups]
    if len(groups) == 1 or not held_out:
        return {}
    if None in groups:
        raise DataError(
            f"{groups[held_out[0]][0].name} seems to be held out from training, but the split of "
            f"{comma_list([file.name for file in groups[None]])} is unclear. Give init only one split's files, and "
            "list more in the config, under input.path or splits. Or put a word such as train or test in each file's "
            "name."
        )
    return {name: _glob_or_paths(groups[name], files) for name in _SPLIT_WORDS if name in groups}


def _glob_or_paths(own: list[InputFile], files: list[InputFile]) -> list[str]:
    """Return one glob for several files if it matches no others, and otherwise their paths."""
    paths = list(map(_location, own))
    beginning = os.path.commonprefix(paths).rstrip("0123456789")  # noqa: RUF071
    ending = Path(paths[0]).suffix
    is_exact = [path for path in map(_location, files) if path.startswith(beginning)] == paths
    is_flat = all("/" not in path[len(beginning) :] and path.endswith(ending) for path in paths)
    return [f"{beginning}*{ending}"] if len(paths) > 1 and is_exact and is_flat else paths


def _location(file: InputFile) -> str:
    if isinstance(file, RemoteFile):
        return f"{file.origin.location.url.rstrip('/')}/{file.origin.key}"
    return str(file.path)


def _data_name(pattern: str) -> str:
    if urls.is_url(pattern):
        path = PurePath(urls.public_url(pattern).partition("*")[0])
    else:
        found = globbing.matches(pattern)
        path = found[0] if len(found) == 1 else globbing.fixed_part(pattern)
    return path.name.partition(".")[0] or "windows"


def _free_output(config: Path, name: str, pattern: str) -> str:
    """Name a folder in which a run replaces no output of other data."""
    for number in itertools.count(1):
        output = f"out/{name}" if number == 1 else f"out/{name}-{number}"
        folder = config.parent / output
        if not bytes_if_there(folder / MANIFEST):
            break
        splits = split_names(folder)
        record = InputState.read(os.path.abspath(folder / splits[0] if splits else folder))
        if record and any(Path(each).is_relative_to(pattern) for each in record.questions):
            warn(f"{folder} holds an output of the same data, which a run replaces. To keep it, change output.path")
            break
    return output


def _input_lines(guess: Guess, data: str | None, documents: str | None, config: Path) -> Iterator[str]:
    if data is not None:
        yield f"path: {_yaml_path(data, config)}  # a file, folder or glob, or a list of them"
    yield "columns:  # a.b reaches a nested field, and a.*.b one in each item of a list"
    for role, column in guess.columns.items():
        yield f"  {role}: {_yaml(column)}" if column else f"  {role}: {role}  # not found: name the right column"
    for key in ("question", "context", "answers"):
        yield from (f"  {line}" for line in _alternative_comments(guess, key))
    if documents:
        yield "documents:"
        yield f"  path: {_yaml_path(documents, config)}"
        yield from (f"  {key}: {_yaml(value)}" for key, value in guess.documents.items())
    yield from (f"{key}: {_yaml(value)}" for key, value in guess.options.items())
    yield from _alternative_comments(guess, "offset_unit")


def _alternative_comments(guess: Guess, key: str) -> list[str]:
    return [f"# unsure of the {key}; it may also be {_yaml(other)[1:-1]}" for other in guess.alternatives.get(key, ())]


def _split_lines(splits: dict[str, list[str]], guess: Guess, is_relative: bool, config: Path) -> Iterator[str]:
    for split, patterns in splits.items():
        paths = [_yaml_path(os.path.relpath(each) if is_relative else each, config) for each in patterns]
        path = paths[0] if len(paths) == 1 else f"[{', '.join(paths)}]"
        columns = ", columns: {answers: null}" if _lacks_answers(split, patterns, guess) else ""
        yield f"  {split}: {{input: {{path: {path}{columns}}}}}\n"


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


def _message_lines(guess: Guess, splits: list[str], config: Path, output: str) -> Iterator[str]:
    found = [f"{role}s in {guess.columns[role]}" for role in ("question", "context") if guess.columns.get(role)]
    if guess.format == "text":
        found = ["a question on each line"]
    found.append(f"answers in {guess.answers}" if guess.answers else "no answers")
    sentences = [f"Wrote {config} for {guess.format} input with {', '.join(found)}."]
    if exploded := guess.options.get("explode"):
        sentences.append(f"Each item of {' and '.join(exploded)} is a row.")
    if link := guess.columns.get("document_id"):
        sentences.append(f"Questions name their document in {link}.")
    elif guess.documents:
        sentences.append("Every question is asked of every document.")
    yield " ".join(sentences)
    if splits:
        yield f"Its splits are {comma_list(splits)}."
    if guess.skipped_lines:
        yield f"Left out, as headings or comments: {comma_list(guess.skipped_lines)}."
    file_name = shlex.quote(str(config))
    folder = shlex.quote(str(config.parent / output))
    first = "" if all(guess.columns.values()) else "name the missing columns in it, then "
    yield f"Next: {first}chunker check {file_name}, then chunker run {file_name}, which writes {folder}"


def _yaml_path(path: str, config: Path) -> str:
    """Write a path as YAML. A relative one is made relative to the config's folder."""
    path = os.path.expanduser(path)
    if os.path.isabs(path) or urls.is_url(path):
        return _yaml(path)
    return _yaml(os.path.relpath(os.path.realpath(path), config.absolute().parent.resolve()))


def _yaml(value: Any) -> str:
    """Write a value as YAML on one line. Text is quoted only if YAML needs that inside braces."""
    if value is None:
        return "null"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, bool):
        return json.dumps(value)
    if not isinstance(value, str):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    text = escape_variables(value)
    is_plain = yaml.safe_dump([text], default_flow_style=True, allow_unicode=True, width=1 << 20) == f"[{text}]\n"
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
