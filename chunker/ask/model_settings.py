"""The tokenizer, the target and the window size that follow from a model."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from chunker.build.init.model import DEFAULT_MODELS, choose_model
from chunker.config.syntax import escape_variables
from chunker.errors import ChunkerError, ConfigError, not_installed
from chunker.readers import checkpoint
from chunker.readers.connection import Connection, RequestError
from chunker.readers.model_files import ADAPTER_CONFIG, CONFIG, read_json
from chunker.readers.onnx_files import find_graph
from chunker.readers.reader import ModelOptions, ServerOptions
from chunker.readers.served_model import find_served_model
from chunker.tokens.files import TokenizerFiles, find_named_tokenizer
from chunker.tokens.hub import file_finder

# The room for a question is fixed, so that one more question moves no other's passages.
_CHAT_SECTIONS = """
windows: {max_length: 1024, stride: 128, question_room: 64}
labels: {target: chat, max_target_tokens: 128}
"""
_SIZES = {"windows": ("max_length", "stride", "question_room"), "labels": ("max_target_tokens",)}
_STAND_IN = DEFAULT_MODELS["chat"].tokenizer
_STAND_IN_SHARE = 0.75  # of a server's context, since its model may need more tokens for the same text
_HUB_ID = re.compile(r"[\w.-]+/[\w.-]+")
_ADAPTER_TARGETS = {"QUESTION_ANS": "span", "SEQ_2_SEQ_LM": "text", "CAUSAL_LM": "chat"}


def model_settings(model: ModelOptions, tokenizer_name: str | None, will_run: bool) -> dict[str, Any]:
    """Return the sections `tokenizer`, `windows` and `labels` of a config for this model."""
    if model.server:
        target = "chat"
        own = _find(tokenizer_name) if tokenizer_name else _tokenizer_of_served(model.name)
        tokenizer = own or _find(_STAND_IN)
        context = _server_context(model.name, model.server)
        limit = context if own or not context else int(context * _STAND_IN_SHARE)
    else:
        graph = find_graph(model.name)
        target, home = ("span", graph.model) if graph else _target_and_tokenizer(model.name)
        if will_run and not (graph or checkpoint.is_installed()):
            raise not_installed(f"{model.name} needs PyTorch and transformers", "ask")
        tokenizer = _find(tokenizer_name or home)
        limit = tokenizer.length_limit

    chosen = choose_model(tokenizer.name, target)  # which prefers the windows that the model was trained on
    sections: dict[str, Any] = yaml.safe_load(chosen.sections or _CHAT_SECTIONS)
    if limit and limit < sections["windows"]["max_length"]:
        _shrink(sections, limit)
    of_tokenizer: dict[str, Any] = {"name": escape_variables(chosen.location)}
    if target == "chat" and "enable_thinking" in str(tokenizer.hints.get("chat_template")):
        of_tokenizer["chat_variables"] = {"enable_thinking": False}
    return {"tokenizer": of_tokenizer, **sections}


def _find(name: str) -> TokenizerFiles:
    try:
        return find_named_tokenizer(name)
    except ConfigError as error:
        cause = str(error).removeprefix("tokenizer.name: ")
        raise ConfigError(f"{cause} Name the model's tokenizer with --tokenizer.") from None


def _tokenizer_of_served(name: str) -> TokenizerFiles | None:
    """Return a served model's own tokenizer, if its name leads to one with a chat template."""
    if Path(name).is_dir() or (_HUB_ID.fullmatch(name) and not Path(name).exists()):
        with suppress(ChunkerError):
            tokenizer = _find(name)
            return tokenizer if tokenizer.hints.get("chat_template") else None
    return None


def _server_context(name: str, server: ServerOptions) -> int | None:
    connection = Connection(server.url, server.key_variable, server.timeout)
    try:
        return find_served_model(connection, name).context
    except RequestError:  # a first dry run needs no server, and the reader says what is wrong
        return None
    finally:
        connection.close()


def _target_and_tokenizer(name: str) -> tuple[str, str]:
    """Tell what a `transformers` model gives, and where its tokenizer is."""
    find = file_finder(name, "--model")
    if path := find(ADAPTER_CONFIG):
        adapter = read_json(path)
        base = str(adapter.get("base_model_name_or_path"))
        target = _ADAPTER_TARGETS.get(adapter.get("task_type", "")) or _target_and_tokenizer(base)[0]
        return target, name if find("tokenizer_config.json") else base
    path = find(CONFIG)
    if not path:
        raise ConfigError(
            f"--model: {name} has no {CONFIG}. Give a Hub id, a folder that save_pretrained wrote, or a .onnx file. "
            "A .gguf file needs a server, such as llama.cpp, and --server."
        )
    config = read_json(path)
    architectures = " ".join(config.get("architectures") or ())
    if "QuestionAnswering" in architectures:
        return "span", name
    if config.get("is_encoder_decoder"):
        return "text", name
    return "chat" if re.search("CausalLM|LMHead|ConditionalGeneration", architectures) else "span", name


def _shrink(sections: dict[str, Any], max_length: int) -> None:
    """Make all sizes smaller in step, for a model that takes only so many tokens."""
    usual = sections["windows"]["max_length"]
    for name, keys in _SIZES.items():
        section = sections.get(name, {})
        section |= {key: max(section[key] * max_length // usual, 1) for key in keys if section.get(key)}
