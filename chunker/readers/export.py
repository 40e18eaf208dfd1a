"""`chunker export`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker.errors import ConfigError
from chunker.readers import requests
from chunker.readers.executor import Passes
from chunker.readers.export_passage_files import write_passages
from chunker.readers.reply_files import Grade, open_reply_files
from chunker.readers.windows_to_read import rows_to_read
from chunker.readers.windows_to_read_window_ids import WindowIds
from chunker.store.destination import Destination, check_destination, claim
from chunker.store.output import Output
from chunker.training.selection import Selection


class ExportOptions(NamedTuple):
    model: str | None  # for requests; None for passages
    params: Sequence[str]
    replies: Sequence[Path]  # whose windows are left out
    redo_cut_off: bool


def export_to_file(
    output: Output, overrides: Mapping[str, Any], to: Path, options: ExportOptions, passes: Passes
) -> dict[str, Any]:
    started = time.monotonic()
    _check(output, to, options)
    with claim(to) as destination:
        result = _export(Selection.open(output, overrides), destination, options, passes)
    return result | {"seconds": round(time.monotonic() - started, 3)}


def _export(selection: Selection, destination: Destination, options: ExportOptions, passes: Passes) -> dict[str, Any]:
    source, rows, counts = selection.source, rows_to_read(selection), {}
    body = requests.body_of(source.config, options.model, options.params) if options.model else None
    if body or options.replies:
        ids = WindowIds(source, rows, passes)
        wanted = ids.is_first if body else np.ones(len(rows), bool)
        if options.replies:
            with open_reply_files(options.replies, ids, passes.reporter, options.model) as replies:
                wanted = wanted & (replies.grades < (Grade.WHOLE if options.redo_cut_off else Grade.CUT_OFF))
                counts = replies.counts
        rows = rows[wanted]
    if source.config.is_chat:
        source.tokenizer()  # now, so that the workers share it
    if body:
        lines = requests.request_lines(source, requests.by_beginning(source, rows, passes), body, passes)
        files = requests.write_requests(lines, destination)
    else:
        write_passages(source, rows, destination, passes)
        files = [destination.path]
    return {
        "files": list(map(str, files)),
        "holds": "requests" if body else "passages",
        "windows": len(rows),
        **counts,
    }


def _check(output: Output, to: Path, options: ExportOptions) -> None:
    endings = (".jsonl",) if options.model else (".jsonl", ".parquet")
    if to.suffix.lower() not in endings:
        raise ConfigError(f"--to {to} must end in {' or '.join(endings)}")
    if options.model == "" or (options.params and not options.model):
        raise ConfigError("name the model that is to be asked, with --requests MODEL")
    if options.redo_cut_off and not options.replies:
        raise ConfigError("--cut-off goes with --missing REPLIES")
    if options.model and not output.config.is_chat:
        raise ConfigError(
            f"--requests needs chat windows, but {output} has {output.config.labels.target} targets. Run again with "
            "labels.target: chat and a chat model's tokenizer, or leave out --requests to get plain passages."
        )
    for path in [to, *(requests.numbered_files(to) if options.model else ())]:
        check_destination(path, output, options.replies)
