"""`chunker init`: a first config, fitted to the data."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from chunker.config import paths
from chunker.config.schema import Config, Csv, Documents, Input, TokenizerSettings
from chunker.encoding.source import find_tokenizer
from chunker.encoding.tokenizer import Tokenizer
from chunker.errors import ChunkerError, ConfigError
from chunker.inputs.fields import Record, lookup
from chunker.inputs.files import InputFile
from chunker.inputs.finding import find_files
from chunker.inputs.remote_files import RemoteFile, downloaded
from chunker.jobs.reporter import Reporter
from chunker.jobs.summary import unknown_tokens_warning
from chunker.reports import trials as guessing
from chunker.reports.markers import EndMarkers
from chunker.reports.peeking import JOINED_TEXT, join_documents, peek
from chunker.store.output import split_names
from chunker.text import listing

_TEMPLATE = """\
# Relative paths start at this file's folder.
input:
{input}
  on_bad_row: fail  # or skip, which lists bad rows in rejected.jsonl
tokenizer:
  name: {tokenizer}  # a Hub id, a model folder or a tokenizer.json
windows:  # `chunker check` shows what other sizes would cost and lose
  max_length: 384  # question, context and special tokens together
  stride: 128  # context tokens that neighbouring windows share
output:
  path: {output}
  layout: {layout}
"""
_LAYOUTS = {
    False: "windows  # or compact, which stores each document once",
    True: "compact  # stores each document once; or windows, which `datasets` opens",
}
_SHORTEST_PROSE = 100  # characters that make a column the context, whatever its name
_TOKENIZED_CHARACTERS = 2000  # of each context


@dataclass
class _Guess:
    """The `input` section, less its paths."""

    format: str
    columns: dict[str, str | None]  # None for a role that is needed, but was not found
    options: dict[str, Any] = field(default_factory=dict)
    documents: dict[str, Any] = field(default_factory=dict)
    contexts: list[str] = field(default_factory=list)

    @property
    def answers(self) -> str | None:
        return self.columns.get("answers") or self.columns.get("answer_start")


def write_config(data: str, documents: str | None, tokenizer: str, config: Path, reporter: Reporter) -> str:
    """Returns what to tell the user."""
    if os.path.lexists(config):
        raise ConfigError(f"{config} exists, and is never overwritten. Remove it, or name another file with --config.")
    pattern, documents_pattern = _pattern(data), documents and _pattern(documents)
    splits = split_names(Path(pattern)) or []
    guess = _guess(os.path.join(pattern, *splits[:1]), documents_pattern, reporter)
    is_local = os.path.exists(os.path.expanduser(tokenizer))
    _try_tokenizer(paths.absolute(tokenizer, Path.cwd()) if is_local else tokenizer, guess.contexts, reporter)

    def written(path: str, *below: str) -> str:
        path = os.path.join(os.path.expanduser(path), *below)
        is_relative = not (os.path.isabs(path) or paths.is_url(path))
        return _scalar(
            os.path.relpath(os.path.realpath(path), config.absolute().parent.resolve()) if is_relative else path
        )

    lines = [] if splits else [f"path: {written(data)}  # a file, folder or glob, or a list of them"]
    lines.append("columns:  # a.b reaches a nested field, and a.*.b one in each item of a list")
    for role, column in guess.columns.items():
        lines.append(f"  {role}: {_scalar(column) if column else f'{role}  # not found: name the right column'}")
    if documents:
        lines += ["documents:", f"  path: {written(documents)}"]
        lines += [f"  {key}: {_scalar(value)}" for key, value in guess.documents.items()]
    lines += [f"{key}: {_scalar(value)}" for key, value in guess.options.items()]
    text = _TEMPLATE.format(
        input="\n".join(f"  {line}" for line in lines),
        tokenizer=written(tokenizer) if is_local else _scalar(tokenizer),
        output=_scalar(f"out/{_name(documents_pattern or pattern)}"),
        layout=_LAYOUTS[bool(documents)],
    )
    text += "splits:\n" if splits else ""
    for split in splits:
        settings = Input(path=[os.path.join(pattern, split)])
        columns = guessing.columns_of(peek(find_files(settings, None, reporter.warn), settings).records)
        own = ", columns: {answers: null}" if guess.answers and guess.answers not in columns else ""
        text += f"  {split}: {{input: {{path: {written(data, split)}{own}}}}}\n"
    with config.open("x", encoding="utf-8") as file:
        file.write(text)
    labels = f"answers in {guess.answers}" if guess.answers else "no answers"
    if documents:
        link = guess.columns.get("document_id")
        labels += (
            f". Questions name their document in {link}" if link else ". Every question is asked of every document"
        )
    steps = f"chunker check {config}, then chunker run {config}"
    return f"Wrote {config} for {guess.format} input with {labels}.\nNext: {steps}"


def _pattern(text: str) -> str:
    pattern = paths.absolute(text, Path.cwd())
    if not paths.is_url(pattern) and not paths.matches(pattern):
        raise ConfigError(f"nothing matches {pattern}. Give a data file, a folder or a quoted glob.")
    return pattern


def _name(pattern: str) -> str:
    if paths.is_url(pattern):
        return PurePath(paths.public_url(pattern).partition("*")[0]).name.partition(".")[0] or "windows"
    found = paths.matches(pattern)
    return (found[0] if len(found) == 1 else paths.fixed_part(pattern)).name.partition(".")[0] or "windows"


def _guess(pattern: str, documents: str | None, reporter: Reporter) -> _Guess:
    settings = Input(path=[pattern], documents=Documents(path=[documents], pairing="all") if documents else None)
    with TemporaryDirectory(prefix="chunker-") as downloads:
        files = find_files(settings, None, reporter.warn)
        # Of the questions, the first file tells enough, but any document may be asked for.
        files = [
            file for at, file in enumerate(files) if not at or file.holds_documents or not isinstance(file, RemoteFile)
        ]
        return _guess_from(downloaded(files, Path(downloads)), settings, reporter)


def _guess_from(files: list[InputFile], settings: Input, reporter: Reporter) -> _Guess:
    records, csv, _ = peek([file for file in files if not file.holds_documents], settings)
    columns, id = guessing.columns_of(records), guessing.id_column(records)
    question = next(iter(guessing.text_columns("question", records)), None)
    guess = _Guess(files[0].format, ({"id": id} if id else {}) | {"question": question})
    if csv != Csv():
        guess.options["csv"] = csv.model_dump(exclude_defaults=True)
    if settings.documents:
        own, link, guess.contexts = join_documents(records, [each for each in files if each.holds_documents], settings)
        guess.documents = {"columns": own, "pairing": "by_id" if link else "all"}
        guess.columns |= {"document_id": link} if link else {}
        if link and not any(record[JOINED_TEXT] for record in records):
            reporter.warn(
                f"{link} seems to name the documents, but holds none of their ids; `chunker check` shows some"
            )
        elif link and question:
            _guess_answers(guess, records, question, [JOINED_TEXT], reporter)
        guess.columns.pop("context", None)
    else:
        named = [column for column in guessing.text_columns("context", records) if column != question]
        longest = [column for column in guessing.longest_texts(records) if column != question][:1]
        is_prose = longest and max(len(str(lookup(record, longest[0]))) for record in records) >= _SHORTEST_PROSE
        guess.columns["context"] = next(iter(named), longest[0] if is_prose else None)
        if question:
            _guess_answers(guess, records, question, list(dict.fromkeys([*named[:2], *longest])), reporter)
        texts = (lookup(record, guess.columns["context"] or "") for record in records)
        guess.contexts = list(dict.fromkeys(text for text in texts if isinstance(text, str)))
    if missing := [role for role, column in guess.columns.items() if not column]:
        apart = "; if the contexts are in other files, name those with --documents" if "context" in missing else ""
        reporter.warn(
            f"no column looks like the {' or the '.join(missing)}. Choose from: {listing(columns, 30)}{apart}"
        )
    return guess


def _guess_answers(
    guess: _Guess, records: list[Record], question: str, contexts: list[str], reporter: Reporter
) -> None:
    if not (trials := guessing.answer_trials(records, question, contexts)):
        return
    best = trials[0]
    if best.share <= 0.5 and any(trial.evidence for trial in trials):
        shares = {
            t.columns.get("answers") or t.columns["answer_start"]: t.share for t in reversed(trials) if t.evidence
        }
        reporter.warn(
            "no column's answers lie in most of their contexts: "
            f"{listing([f'{name} in {share:.0%}' for name, share in reversed(shares.items())], 8)}. "
            "Name the right one in input.columns.answers; if its answers are not spans, also set labels.target: text"
        )
        return
    guess.columns |= best.columns
    if best.offset_unit != "characters":
        guess.options["offset_unit"] = best.offset_unit
    markers = EndMarkers()
    markers.add({context for context, _ in best.answers}, best.answers)
    if marker := markers.marker():
        guess.options["no_answer"] = [marker]
    if best.evidence and best.share < 1:
        reporter.warn(
            f"the answers of {1 - best.share:.0%} of the rows tried seem out of place; `chunker check` shows them"
        )


def _try_tokenizer(name: str, contexts: list[str], reporter: Reporter) -> None:
    config = Config(tokenizer=TokenizerSettings(name=name))
    try:
        tokenizer = Tokenizer.from_source(find_tokenizer(config.tokenizer), config)
    except ChunkerError as error:
        reporter.warn(str(error))
        return
    tokens = tokenizer.encode([text[:_TOKENIZED_CHARACTERS].encode(errors="ignore") for text in contexts])
    for message in unknown_tokens_warning(int((tokens.ids == tokenizer.unknown_id).sum()), len(tokens.ids)):
        reporter.warn(message)


def _scalar(value: Any) -> str:
    """On one line. Text is plain where YAML reads it back the same, also inside braces, and quoted otherwise."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_scalar(inner)}' for key, inner in value.items())}}}"
    if not isinstance(value, str):
        return "null" if value is None else f"[{', '.join(map(_scalar, value))}]"
    text = paths.escape_variables(value)
    plain = yaml.safe_dump([text], default_flow_style=True, allow_unicode=True, width=1 << 20) == f"[{text}]\n"
    return text if plain else json.dumps(text, ensure_ascii=False)
