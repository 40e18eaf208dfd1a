"""Chat windows as requests: to a server, or as the input of OpenAI's Batch API and of `vllm run-batch`."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic_core import to_json

from chunker.arrays import Array
from chunker.config.schema import Config
from chunker.errors import ConfigError
from chunker.files.disk import HashingFile
from chunker.readers.executor import Executor
from chunker.store.destination import Destination, numbered_files, numbered_names
from chunker.windows.passages import ModelInput, model_inputs, spans_of
from chunker.windows.source import WindowSource

ServerKind: TypeAlias = Literal["openai", "vllm", "llama.cpp", "ollama", "other"]

# OpenAI's limits for one file.
MOST_LINES = 50_000
MOST_BYTES = 200_000_000
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|chatgpt-|o\d(-|$))")
_REASONING_MODEL = re.compile(r"(ft:)?(gpt-[5-9]|o\d(-|$))")  # which takes no temperature
# A model may come with a penalty for repeating, which punishes a quote. Some servers refuse another's word for it.
_NO_PENALTY = {"vllm": {"repetition_penalty": 1}, "llama.cpp": {"repeat_penalty": 1}}
_BEGINNING = 64  # characters
_NESTED = """'chat_template_kwargs={"enable_thinking": false}'"""


def check_chat_windows(option: str, config: Config, output: object) -> None:
    if not config.is_chat:
        raise ConfigError(
            f"{option} needs chat windows, but {output} has {config.labels.target} targets. Run again with "
            "labels.target: chat and a chat model's tokenizer."
        )


def kind_by_name(model: str) -> ServerKind:
    """Guess from a model's name where exported requests will go."""
    if _OPENAI_MODEL.match(model):
        return "openai"
    return "ollama" if ":" in model else "other"


def body_of(config: Config, model: str, params: dict[str, Any], kind: ServerKind) -> dict[str, Any]:
    """Return what all requests share: the settings of `predict` in the server's own words, and then the `params`."""
    variables = config.tokenizer.chat_variables
    limit = params.get("max_completion_tokens") or config.max_target_tokens
    body: dict[str, Any] = {
        "model": model,
        "temperature": None if _REASONING_MODEL.match(model) else 0,
        "max_completion_tokens": None if params.get("max_tokens") else limit,
    }
    if kind != "openai" and not _OPENAI_MODEL.match(model):  # OpenAI refuses all of these
        body["max_tokens"] = limit  # the only limit that Ollama reads
        body["chat_template_kwargs"] = variables or None
        body |= _NO_PENALTY.get(kind, {"frequency_penalty": 0})
        # Ollama ignores the template's variables. Its models seldom have a slash in their names, and vLLM's do.
        may_be_ollama = kind == "other" and "/" not in model
        thinks = variables.get("enable_thinking")
        if (kind == "ollama" and not thinks) or (may_be_ollama and thinks is False):
            body["reasoning_effort"] = "none"
    return {key: value for key, value in (body | params).items() if value is not None}


def parse_params(params: Sequence[str]) -> dict[str, Any]:
    """Parse each `--param`. A null takes its key out of the body."""
    return dict(map(_parse_param, params))


def _parse_param(param: str) -> tuple[str, Any]:
    key, equals, value = param.partition("=")
    if not (equals and re.fullmatch(r"\w+", key)) or key in ("model", "messages", "stream"):
        raise ConfigError(
            f"--param {param}: write KEY=VALUE, such as seed=1, with a key of the body other than model, "
            f"messages and stream. Give a nested value as JSON: {_NESTED}"
        )
    try:
        return key, json.loads(value, parse_constant=str)
    except ValueError:
        if value.startswith(("[", "{")) or value in ("True", "False", "None"):
            raise ConfigError(f"--param {param}: write the value as JSON, such as true, null or {_NESTED}") from None
        return key, value


def by_beginning(source: WindowSource, rows: Array, executor: Executor) -> Array:
    """Return an order of the rows in which prompts that begin alike are neighbours, for a server's cache."""

    def keys(part: Array) -> Array:
        if source.spec.message[1] == "question":
            texts = source.samples.take("question", source.numbers("sample_index", part)).to_pylist()
        else:
            texts = [each.text for each in spans_of(source, part)]
        return np.array([(hash(text[:_BEGINNING]), len(text), hash(text)) for text in texts])

    if not len(rows):
        return np.arange(0)
    beginnings, lengths, wholes = np.concatenate(list(executor.map_rows("ordering", keys, source, rows))).T
    return np.lexsort([_first_equal(wholes), lengths, _first_equal(beginnings)])


def _first_equal(values: Array) -> Array:
    """Return for each value the position at which it first occurs."""
    _, firsts, kinds = np.unique(values, return_index=True, return_inverse=True)
    return firsts[kinds]


def request_lines(source: WindowSource, rows: Array, body: dict[str, Any], executor: Executor) -> Iterator[bytes]:
    def line(window: ModelInput) -> bytes:
        request = {"custom_id": window.digest().hex(), "method": "POST", "url": "/v1/chat/completions"}
        return to_json(request | {"body": body | {"messages": window.messages(source.prompter)}}) + b"\n"

    for lines in executor.map_rows("writing", lambda part: list(map(line, model_inputs(source, part))), source, rows):
        yield from lines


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
    names = numbered_names(to, len(drafts)) if len(drafts) > 1 else [to]
    destination.publish(dict(zip(names, drafts, strict=True)), outdated=[to, *numbered_files(to)])
    return names
