"""Chat windows as the input of OpenAI's Batch API and of `vllm run-batch`."""

import json
import re
from collections.abc import Iterator, Sequence
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from chunker.arrays import Array
from chunker.config.schema import Config
from chunker.errors import ConfigError, warn
from chunker.files.disk import HashingFile
from chunker.readers.executor import Executor
from chunker.store.destination import Destination
from chunker.text import comma_list, count
from chunker.windows.passages import ModelInput, model_inputs, spans_of
from chunker.windows.source import WindowSource

# OpenAI's limits for one file.
MOST_LINES = 50_000
MOST_BYTES = 200_000_000
_BEGINNING = 64  # characters
_NESTED = """'chat_template_kwargs={"enable_thinking": false}'"""


def body_of(config: Config, model: str, params: Sequence[str]) -> dict[str, Any]:
    """Return what all requests share: the settings of `predict`, and `--param`, whose null takes a key away."""
    given = dict(map(_parse_param, params))
    body = {
        "model": model,
        "temperature": 0,
        "max_completion_tokens": None if "max_tokens" in given else config.max_target_tokens,  # its older name
        "chat_template_kwargs": config.tokenizer.chat_variables or None,
    }
    return {key: value for key, value in (body | given).items() if value is not None}


def _parse_param(param: str) -> tuple[str, Any]:
    key, equals, value = param.partition("=")
    if not (equals and re.fullmatch(r"\w+", key)) or key == "messages":
        raise ConfigError(
            f"--param {param}: write KEY=VALUE, such as seed=1, with a key of the body other than messages. "
            f"Give a nested value as JSON: {_NESTED}"
        )
    try:
        return key, json.loads(value, parse_constant=str)
    except ValueError:
        if value.startswith(("[", "{")) or value in ("True", "False", "None"):
            raise ConfigError(f"--param {param}: write the value as JSON, such as true, null or {_NESTED}") from None
        return key, value


def by_beginning(source: WindowSource, rows: Array, executor: Executor) -> Array:
    """Make neighbours of rows whose prompts begin alike, since a server remembers beginnings. Keep all other order."""

    def keys(part: Array) -> Array:
        if source.spec.message[1] == "question":
            texts = source.samples.take("question", source.numbers("sample_index", part)).to_pylist()
        else:
            texts = [each.text for each in spans_of(source, part)]
        return np.array([(hash(text[:_BEGINNING]), len(text), hash(text)) for text in texts])

    if not len(rows):
        return rows
    beginnings, lengths, wholes = np.concatenate(list(executor.map_rows("ordering", keys, source, rows))).T
    return rows[np.lexsort([_first_equal(wholes), lengths, _first_equal(beginnings)])]


def _first_equal(values: Array) -> Array:
    """Return for each value the position at which it first occurs."""
    _, firsts, kinds = np.unique(values, return_index=True, return_inverse=True)
    return firsts[kinds]


def request_lines(source: WindowSource, rows: Array, body: dict[str, Any], executor: Executor) -> Iterator[bytes]:
    markers = _markers(source)
    marked = 0

    def line(window: ModelInput) -> tuple[bytes, bool]:
        request = {"custom_id": window.digest().hex(), "method": "POST", "url": "/v1/chat/completions"}
        data = to_json(request | {"body": body | {"messages": window.messages(source.prompter)}}) + b"\n"
        return data, any(marker in window.passage.text or marker in window.question for marker in markers)

    for lines in executor.map_rows("writing", lambda part: list(map(line, model_inputs(source, part))), source, rows):
        marked += sum(has_marker for _, has_marker in lines)
        yield from (data for data, _ in lines)
    if marked:
        warn(
            f"the question or passage of {count(marked, 'request')} holds a marker of the chat template "
            f"({comma_list(markers)}). A server may obey it, unlike chunker predict. Take such markers out of the data."
        )


def _markers(source: WindowSource) -> list[str]:
    """List the special tokens with which the chat template frames a turn."""
    framing = {*(slot.token_id for slot in source.spec.template), *source.spec.end_ids}
    return [each.content for each in source.tokenizer().backend.added_tokens() if each.special and each.id in framing]


def write_requests(lines: Iterator[bytes], destination: Destination) -> list[Path]:
    """Write one file, or else numbered ones. Those of an earlier export go, or they would be sent again."""
    to = destination.path
    drafts: list[HashingFile] = [destination.draft()]
    lines_in_file = 0
    bytes_in_file = 0
    for line in lines:
        if lines_in_file and (lines_in_file == MOST_LINES or bytes_in_file + len(line) > MOST_BYTES):
            drafts.append(destination.draft())
            lines_in_file = 0
            bytes_in_file = 0
        lines_in_file += 1
        bytes_in_file += drafts[-1].write(line)
    total = len(drafts)
    names = [to.with_stem(f"{to.stem}-{n + 1:05}-of-{total:05}") for n in range(total)] if total > 1 else [to]
    destination.publish(dict(zip(names, drafts, strict=True)), outdated=[to, *numbered_files(to)])
    return names


def numbered_files(to: Path) -> list[Path]:
    return sorted(to.parent.glob(f"{escape(to.stem)}-{'[0-9]' * 5}-of-{'[0-9]' * 5}{to.suffix}"))
