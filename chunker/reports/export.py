"""`chunker export`: windows as passages, in JSON lines or Parquet, or as requests."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from chunker.answers.answer import plain_json
from chunker.arrays import Array
from chunker.errors import ConfigError
from chunker.inputs.columns import names_beside
from chunker.readers import requests
from chunker.readers.executor import Executor
from chunker.readers.reply_files import Grade, ReplyFiles
from chunker.readers.windows_to_read import WindowIds, rows_to_read
from chunker.store.destination import Destination, check_destination, claim, numbered_files
from chunker.store.output import Output
from chunker.training.selection import Selection
from chunker.windows.passages import Passage, passages_of
from chunker.windows.source import WindowSource

_SCHEMA = pa.schema(
    {
        "window_id": pa.string(),
        "sample_index": pa.int64(),
        "window_index": pa.int32(),
        "example_id": pa.string(),
        "document_id": pa.string(),
        "question": pa.string(),
        "text": pa.string(),
        "start": pa.int64(),
        "end": pa.int64(),
        "answers": pa.list_(pa.struct({"text": pa.string(), "start": pa.int64(), "end": pa.int64()})),
        "messages": pa.list_(pa.struct({"role": pa.string(), "content": pa.string()})),
    }
)
_COLUMNS = _SCHEMA.names
# A row may come back as a reply, where these would mean something else.
_COLUMNS_OF_REPLIES = ("score", "error", "cut_off", "custom_id")


class ExportOptions(NamedTuple):
    model: str | None  # for requests; None for passages
    params: Sequence[str]
    replies: Sequence[Path]  # whose windows are left out
    redo_cut_off: bool


def export_to_file(
    output: Output, overrides: Mapping[str, Any], to: Path, options: ExportOptions, executor: Executor
) -> dict[str, Any]:
    started = time.monotonic()
    _check(output, to, options)
    params = requests.parse_params(options.params)
    with claim(to) as destination:
        selection = Selection.open(output, overrides)
        source = selection.source
        rows, counts = _wanted_rows(selection, options, executor)
        if source.config.is_chat:
            source.tokenizer()  # now, so that the workers share it
        if options.model:
            body = requests.body_of(source.config, options.model, params, requests.kind_by_name(options.model))
            lines = requests.request_lines(source, rows[requests.by_beginning(source, rows, executor)], body, executor)
            files = requests.write_requests(lines, destination)
        else:
            _write_passages(source, rows, destination, executor)
            files = [to]
    return {
        "files": list(map(str, files)),
        "holds": "requests" if options.model else "passages",
        "windows": len(rows),
        **counts,
        "seconds": round(time.monotonic() - started, 3),
    }


def _wanted_rows(selection: Selection, options: ExportOptions, executor: Executor) -> tuple[Array, dict[str, int]]:
    """Return the rows to export, and the counts of the replies that were given."""
    rows = rows_to_read(selection)
    if not (options.model or options.replies):
        return rows, {}
    ids = WindowIds(selection.source, rows, executor)
    # Equal windows need only one request, but each is a passage.
    is_wanted = ids.is_first if options.model else np.ones(len(rows), bool)
    if not options.replies:
        return rows[is_wanted], {}
    good_enough = Grade.WHOLE if options.redo_cut_off else Grade.CUT_OFF
    replies = ReplyFiles(ids, model=options.model)
    replies.add_files(options.replies, executor.reporter)
    return rows[is_wanted & (replies.grades < good_enough)], replies.counts


def _check(output: Output, to: Path, options: ExportOptions) -> None:
    endings = (".jsonl",) if options.model else (".jsonl", ".parquet")
    if to.suffix.lower() not in endings:
        raise ConfigError(f"--to {to} must end in {' or '.join(endings)}")
    if options.model == "" or (options.params and not options.model):
        raise ConfigError("name the model that is to be asked, with --requests MODEL")
    if options.redo_cut_off and not options.replies:
        raise ConfigError("--cut-off goes with --missing REPLIES")
    if options.model:
        requests.check_chat_windows("--requests", output.config, output)
    for path in [to, *(numbered_files(to) if options.model else ())]:
        check_destination(path, output, options.replies)


def _write_passages(source: WindowSource, rows: Array, destination: Destination, executor: Executor) -> None:
    from pyarrow import parquet

    with destination.open() as file:
        if destination.path.suffix.lower() == ".parquet":
            # Passages seldom repeat, so looking for those that do would only take time.
            with parquet.ParquetWriter(file, _table(source, rows[:0]).schema, use_dictionary=False) as writer:
                for table in executor.map_rows("writing", partial(_table, source), source, rows):
                    writer.write_table(table)
        else:
            for lines in executor.map_rows("writing", partial(_lines, source), source, rows):
                file.write(lines)


def _kept_names(source: WindowSource) -> list[str]:
    return names_beside((*_COLUMNS, *_COLUMNS_OF_REPLIES), source.kept_schema.names)


def _row(passage: Passage) -> dict[str, Any]:
    row = {name: getattr(passage, name) for name in _COLUMNS}
    row["answers"] = [each._asdict() for each in passage.answers]
    return row


def _lines(source: WindowSource, rows: Array) -> bytes:
    names = _kept_names(source)
    lines = []
    for _, of_sample in groupby(passages_of(source, rows), lambda each: each.sample_index):
        passages = list(of_sample)
        kept = dict(zip(names, plain_json(passages[0].kept).values(), strict=True))
        lines += [to_json(_row(each) | kept) + b"\n" for each in passages]
    return b"".join(lines)


def _table(source: WindowSource, rows: Array) -> pa.Table:
    table = pa.Table.from_pylist(list(map(_row, passages_of(source, rows))), _SCHEMA)
    indices = source.numbers("sample_index", rows)
    for name, own_name in zip(_kept_names(source), source.kept_schema.names, strict=True):
        table = table.append_column(name, source.of_samples(own_name, indices))
    return table
