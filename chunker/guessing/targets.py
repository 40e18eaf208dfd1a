"""The part of a first config that depends on the kind of model."""

from typing import NamedTuple

from chunker.config.schema import Config, TokenizerSettings
from chunker.encoding.files import find_tokenizer
from chunker.errors import ChunkerError, warn
from chunker.jobs.summary import unknown_tokens_warning
from chunker.windows.targets import load_tokenizer

_TOKENIZED_CHARACTERS = 2000  # of each context
_WINDOWS = "windows:  # `chunker check` shows what other sizes would cost and lose"
_TOP_K = "  # top_k: 5  # only the windows that match each question best"


class Start(NamedTuple):
    tokenizer: str  # unless another is named
    sections: str


STARTS: dict[str, Start] = {
    "span": Start(
        "google-bert/bert-base-uncased",
        f"""{_WINDOWS}
  max_length: 384  # question, context and special tokens together
  stride: 128  # context tokens that neighbouring windows share
  # boundaries: sentences  # windows of whole sentences
{_TOP_K}""",
    ),
    "text": Start(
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
    ),
    "chat": Start(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        f"""{_WINDOWS}
  max_length: 1024  # prompt and answer together
  stride: 128  # neighbouring windows share whole sentences, up to this many tokens
{_TOP_K}
  # system: You read contracts.  # a system message
labels:
  target: chat
  max_target_tokens: 128  # set aside for the answer; a longer one is cut""",
    ),
}
_NO_THOUGHTS = "\n  chat_variables: {enable_thinking: false}  # the labels hold answers, and no thoughts"


def try_tokenizer(name: str, target: str, contexts: list[str]) -> str:
    """Warns of what does not suit the data or the target. Returns any further lines for the tokenizer's section."""
    settings = TokenizerSettings(name=name, chat_variables={"enable_thinking": False})
    config = Config.model_validate({"tokenizer": settings, "labels": {"target": target}})
    try:
        tokenizer = load_tokenizer(find_tokenizer(settings), config)
    except ChunkerError as error:
        warn(str(error))
        return ""
    tokens = tokenizer.encode([text[:_TOKENIZED_CHARACTERS].encode(errors="ignore") for text in contexts])
    warn(*unknown_tokens_warning(int((tokens.ids == tokenizer.unknown_id).sum()), len(tokens.ids)))
    if target != "chat" and tokenizer.spec.chat_template:
        warn("this is the tokenizer of a chat model. To prompt or fine-tune that model, run init with --target chat")
    return _NO_THOUGHTS if target == "chat" and "enable_thinking" in (tokenizer.spec.chat_template or "") else ""
