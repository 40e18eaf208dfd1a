"""The tokenizer, window and label settings of a first config, which depend on the model."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from chunker.build.init.chat import ChatSettings, chat_settings
from chunker.build.init.guess import Guess
from chunker.config.schema import Config, TokenizerSettings, WindowSettings
from chunker.config.syntax import absolute, escape_variables
from chunker.errors import ChunkerError, warn
from chunker.store.saved import SETTINGS_FILE, TOKENIZER_FILE, SavedSettings, window_shape
from chunker.store.summary import unknown_tokens_warning
from chunker.tokens.backend import Backend
from chunker.tokens.files import find_tokenizer
from chunker.tokens.hub import file_finder
from chunker.tokens.tokenizer import Tokenizer
from chunker.windows.targets import load_tokenizer

_TOKENIZED_CHARACTERS = 2000  # of each context
_BYTES_PER_TOKEN = 4  # a guess, if the tokenizer cannot be loaded
_WINDOWS = "windows:  # `chunker check` shows what other sizes would cost and lose"
_TOP_K = "  # top_k: 5  # only the windows that match each question best"
_NO_THOUGHTS = "\n  chat_variables: {enable_thinking: false}  # the labels hold answers, and no thoughts"


class Model(NamedTuple):
    """What a config says of the model that it is for."""

    tokenizer: str  # as the user would write it
    sections: str | None  # the YAML of `windows` and `labels`; None if they depend on the data
    target: str = "span"

    @property
    def is_local(self) -> bool:
        return os.path.exists(os.path.expanduser(self.tokenizer))

    @property
    def location(self) -> str:
        return absolute(self.tokenizer, Path.cwd()) if self.is_local else self.tokenizer


DEFAULT_MODELS = {
    "span": Model(
        "google-bert/bert-base-uncased",
        f"""{_WINDOWS}
  max_length: 384  # question, context and special tokens together
  stride: 128  # context tokens that neighbouring windows share
  # boundaries: sentences  # windows of whole sentences
{_TOP_K}""",
    ),
    "text": Model(
        "google/flan-t5-small",
        f"""{_WINDOWS}
  template: "question: {{question}} context: {{context}}"
  max_length: 512  # the whole template, with question and context
  stride: 128  # context tokens that neighbouring windows share
  # boundaries: sentences  # windows of whole sentences
{_TOP_K}
labels:
  target: text
  no_answer_text: unanswerable  # the label of a window without the answer""",
        "text",
    ),
    "chat": Model("HuggingFaceTB/SmolLM2-135M-Instruct", None, "chat"),
}


def choose_model(tokenizer: str | None, target: str | None) -> Model:
    """Take the settings of a Chunker that was saved with the tokenizer, unless another target is asked for."""
    model = DEFAULT_MODELS[target or "span"]
    if not tokenizer:
        return model
    model = model._replace(tokenizer=tokenizer)
    found = _find_saved_chunker(model.location)
    if not found:
        return model
    saved, definition = found
    if target not in (None, saved.config.labels.target):
        return model
    if Path(model.location).is_dir() and not (definition.parent / "tokenizer.json").exists():
        tokenizer = os.path.join(tokenizer, TOKENIZER_FILE)
    return Model(tokenizer, _saved_sections(saved, definition), saved.config.labels.target)


def _find_saved_chunker(tokenizer: str) -> tuple[SavedSettings, Path] | None:
    """Return the settings and the tokenizer file of the Chunker that was saved with a checkpoint."""
    try:
        find = file_finder(str(Path(tokenizer).parent) if Path(tokenizer).is_file() else tokenizer, "--tokenizer")
        settings = find(SETTINGS_FILE)
        definition = find(TOKENIZER_FILE)
    except ChunkerError:  # `_try_tokenizer` says why
        return None
    return (SavedSettings.read(settings), definition) if settings and definition else None


def _saved_sections(saved: SavedSettings, definition: Path) -> str:
    """Write the sections that give the windows which a checkpoint was trained on."""
    defaults = WindowSettings().model_dump() | {"max_length": None, "stride": None}  # the sizes are always written
    sections = {"windows": {key: value for key, value in window_shape(saved.config).items() if value != defaults[key]}}
    if saved.writes_answers:
        no_answer = Backend(definition.read_bytes(), False).decode(list(saved.tokenizer.no_answer_ids)).strip()
        sections["labels"] = saved.config.labels.model_dump(include={"target", "max_target_tokens"})
        sections["labels"]["no_answer_text"] = no_answer
    if saved.quotes_all:
        sections["labels"]["answers"] = "all"
    lines = []
    for name, values in sections.items():
        lines.append(f"{name}:  # as saved with the model")
        for key, value in values.items():
            lines.append(f"  {key}: {escape_variables(json.dumps(value, ensure_ascii=False))}")
    return "\n".join(lines)


def model_sections(model: Model, guess: Guess) -> tuple[str, str]:
    """Return any further lines for the tokenizer's section, and the sections `windows` and `labels`."""
    tokenizer = _try_tokenizer(model, guess.contexts)

    def count_tokens(text: str) -> int:
        data = text.encode(errors="ignore")
        return len(tokenizer.backend.encode(data.decode())[0]) if tokenizer else len(data) // _BYTES_PER_TOKEN

    may_think = tokenizer and model.target == "chat" and "enable_thinking" in (tokenizer.spec.chat_template or "")
    sections = model.sections or "\n".join(_chat_lines(chat_settings(guess, count_tokens)))
    return _NO_THOUGHTS if may_think else "", sections


def _chat_lines(settings: ChatSettings) -> Iterator[str]:
    yield _WINDOWS
    yield f"  max_length: {settings.max_length}  # prompt and answer together"
    yield "  stride: 128  # neighbouring windows share whole sentences, up to this many tokens"
    if settings.question_room:
        yield f"  question_room: {settings.question_room}  # questions of up to this many tokens get the same passages"
    yield _TOP_K
    yield "  # system: You read contracts.  # a system message"
    yield "labels:"
    yield "  target: chat"
    if settings.quotes_all:
        yield "  answers: all  # every answer in the window, one on each line; or first"
    yield f"  max_target_tokens: {settings.max_target_tokens}  # set aside for the answer; a longer one is cut"


def _try_tokenizer(model: Model, contexts: list[str]) -> Tokenizer | None:
    """Load the tokenizer, and warn if it does not suit the data or the target."""
    target = model.target
    settings = TokenizerSettings(name=model.location, chat_variables={"enable_thinking": False})
    config = Config.model_validate({"tokenizer": settings, "labels": {"target": target}})
    try:
        tokenizer = load_tokenizer(find_tokenizer(settings), config)
    except ChunkerError as error:
        warn(str(error))
        return None
    tokens = tokenizer.encode([text[:_TOKENIZED_CHARACTERS].encode(errors="ignore") for text in contexts])
    warn(*unknown_tokens_warning(int((tokens.ids == tokenizer.unknown_id).sum()), len(tokens.ids)))
    if target != "chat" and tokenizer.spec.chat_template:
        warn("this is the tokenizer of a chat model. To prompt or fine-tune that model, run init with --target chat")
    return tokenizer
