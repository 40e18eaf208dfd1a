"""The tokens that a chat template puts round a question, a passage and an answer.

The template is rendered with stand-ins for those three, and what lies between them is tokenized.
"""

import json
import re
from datetime import datetime
from functools import partial
from typing import Any, NoReturn, TypeAlias

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from chunker.config.schema import PLACEHOLDER, Config
from chunker.errors import ConfigError, warn
from chunker.text import quote
from chunker.tokens.backend import Backend
from chunker.tokens.messages import Prompter, conversation, filled, starts_with_space
from chunker.tokens.spec import Slot, TokenizerSpec, worded_slots

_Messages: TypeAlias = list[dict[str, str]]

# The real date would change the output from day to day. Llama 3's templates fall back on this one.
_DATE = datetime(2024, 7, 26)
# The white space is chosen so that no token can join the message's words with a text. See docs/chat.md.
_DEFAULT_TEXTS = "Passage:\n{context} \n\nQuestion:\n{question} \n\n"
_ONE_QUOTE = "an exact quote from the passage"
_ALL_QUOTES = "every exact quote from the passage that answers the question, one on each line"
# A template that escapes these characters or changes their case would do so to the data too.
_STAND_INS = {name: f"Stand-in <\"é\\&'\n{name}>x" for name in ("question", "context", "answer", "system", "next")}
_ANSWER = {"role": "assistant", "content": _STAND_INS["answer"]}
_ENDS_OF_THOUGHTS = ("</think>", "<channel|>")  # a prompt may close them, though earlier answers show none
# Splits a prompt into words, a text's name, words, the other name, and words.
_TEXTS = re.compile(re.escape(_STAND_INS["next"]).replace("next", "(question|context)"))


class _GenerationTag(Extension):
    """`{% generation %}` marks the answer for other trainers, and adds nothing to the text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class ChatTemplate:
    """A chat template, rendered as `transformers` does it. It is a stranger's code, so it runs in a sandbox."""

    def __init__(self, source: str, variables: dict[str, Any]) -> None:
        extensions: list[Any] = [_GenerationTag, "jinja2.ext.loopcontrols"]
        sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
        sandbox.globals |= {"raise_exception": _refuse, "strftime_now": _DATE.strftime}
        try:
            self._template = sandbox.from_string(source, {"tools": None, "documents": None, **variables})
        except jinja2.TemplateSyntaxError as error:
            raise _template_error(f"is not valid Jinja in line {error.lineno}: {error.message}") from None

    def render(self, messages: _Messages) -> str:
        """Render messages, with the generation prompt unless the assistant has spoken last."""
        try:
            return self._template.render(messages=messages, add_generation_prompt=messages[-1]["role"] != "assistant")
        except Exception as error:  # a template can raise any
            has_system = messages[0]["role"] == "system"
            raise _template_error(f"fails on a plain conversation ({error})", may_be_system=has_system) from None


def _template_error(reason: str, may_be_system: bool = False) -> ConfigError:
    first = "Move the text of windows.system into windows.template, or set" if may_be_system else "Set"
    return ConfigError(f"the chat template {reason}. {first} tokenizer.chat_template to a Jinja file that suits.")


def template_of(spec: TokenizerSpec, config: Config) -> ChatTemplate:
    if spec.chat_template is None:
        raise ConfigError(
            "labels.target is chat, but this tokenizer has no chat template. Choose that of an instruction-tuned "
            "model, or set tokenizer.chat_template to a Jinja file."
        )
    return ChatTemplate(spec.chat_template, spec.roles | config.tokenizer.chat_variables)


def with_chat_frame(spec: TokenizerSpec, backend: Backend, config: Config) -> TokenizerSpec:
    """Fill in the spec from the chat template, and make the backend split the template's markers in the data."""
    template = template_of(spec, config)
    message = _user_message(config, backend)
    prompt = template.render(conversation(config.windows.system, filled(message, _STAND_INS)))
    if sorted(_TEXTS.findall(prompt)) != ["context", "question"]:
        raise _template_error("does not show a user's message once and unchanged")
    end_ids = _find_markers(template, spec, backend, config)
    prefix, prefix_tokens = _answer_prefix(template, backend)
    frame = {
        "template": _slots(prompt, backend),
        "message": message,
        "end_ids": end_ids,
        "answer_prefix": prefix,
        "answer_prefix_tokens": prefix_tokens,
    }
    spec = spec.model_copy(update=frame)
    if config.windows.template:
        _warn_if_a_server_would_differ(template, spec, backend, config)
    return spec


def _user_message(config: Config, backend: Backend) -> tuple[str, ...]:
    """Return words, the name of a text, words, the other name, and words."""
    items = PLACEHOLDER.split(config.windows.template or _DEFAULT_TEXTS)
    if not config.windows.template:
        quotes = _ALL_QUOTES if config.labels.quotes_all else _ONE_QUOTE
        items[-1] += f"Answer with {quotes}, and nothing else. If it has no answer, write {config.no_answer_text}"
    ids, _ = backend.encode("a")
    if starts_with_space(backend, ids[0]):  # the tokenizer's own space stands for the message's
        items[0] = items[0].removesuffix(" ")
        items[2] = items[2].removesuffix(" ")
    return tuple(items)


def _find_markers(template: ChatTemplate, spec: TokenizerSpec, backend: Backend, config: Config) -> tuple[int, ...]:
    """Make the template's own added tokens special, and return the ids of those that end an answer."""
    # The config's words are left out, since a token in them is no marker.
    system = _STAND_INS["system"] if config.windows.system else None
    asking = conversation(system, _STAND_INS["question"])
    prompt = template.render(asking)
    if system and system not in prompt:
        raise _template_error("leaves out a system message, or changes it", may_be_system=True)
    before, answer, after = template.render([*asking, _ANSWER]).partition(_STAND_INS["answer"])
    if not answer:
        raise _template_error("does not show the assistant's message unchanged")
    _warn_if_answers_start_otherwise(prompt, before, config, spec)

    markers = {token.content: token.id for token in backend.added_tokens() if token.content.strip()}
    if not _markers_in(after, markers):  # as in GLM's, where the next turn's start is the end of this one
        longer = template.render([*asking, _ANSWER, {"role": "user", "content": _STAND_INS["next"]}])
        after = longer.partition(_STAND_INS["answer"])[2].partition(_STAND_INS["next"])[0]
    of_other_turns = [each for each in _markers_in(spec.chat_template or "", markers) if each.startswith(("<", "["))]
    backend.make_special([*_markers_in(prompt + before + after, markers), *of_other_turns])
    return _end_of_turn(after, _TEXTS.split(prompt)[-1], markers) or _end_of_text(after, spec, backend)


def _answer_prefix(template: ChatTemplate, backend: Backend) -> tuple[str, int]:
    """Find what to tokenize in front of an answer, and how many tokens to drop from that.

    A template may put a space before the answer, as in `[/INST] at noon`. A tokenizer may put one before every text,
    although the template has none; a line break in front takes that space on itself.
    """
    asking = conversation(None, _STAND_INS["question"])
    prompt = template.render(asking)
    before = template.render([*asking, _ANSWER]).partition(_STAND_INS["answer"])[0]
    gap = before[len(prompt) :]
    if not (before.startswith(prompt) and gap.isspace()):
        gap = ""
    prompt_ids = backend.encode_with_specials(prompt)
    whole_ids = backend.encode_with_specials(f"{prompt}{gap}a")
    for dropped, kept in (("", ""), ("", gap), ("\n", gap)):
        dropped_ids, _ = backend.encode(dropped)
        answer_ids, _ = backend.encode(f"{dropped}{kept}a")
        if prompt_ids + answer_ids[len(dropped_ids) :] == whole_ids:
            return dropped + kept, len(dropped_ids)
    return "", 0


def _slots(prompt: str, backend: Backend) -> tuple[Slot, ...]:
    start, first_text, between, second_text, end = _TEXTS.split(prompt)
    words = [backend.encode_with_specials(start), _ids_after_text(between, backend), _ids_after_text(end, backend)]
    return tuple(worded_slots(words, [first_text, second_text], type_id=0))


def _ids_after_text(words: str, backend: Backend) -> list[int]:
    """Encode words without the space that some tokenizers put before a text."""
    digit, _ = backend.encode("1")  # few tokens join a digit with what follows
    both = backend.encode_with_specials(f"1{words}")
    return both[len(digit) :] if both[: len(digit)] == digit else backend.encode_with_specials(words)


def _markers_in(text: str, markers: dict[str, int]) -> list[str]:
    """Return the markers that a text has, in its order."""
    return sorted((each for each in markers if each in text), key=lambda each: (text.index(each), -len(each)))


def _end_of_turn(after_answer: str, after_question: str, markers: dict[str, int]) -> tuple[int, ...]:
    """Return the first marker after an answer, and any further ones up to that which also ends the user's turn."""
    found = _markers_in(after_answer, markers)
    of_user = _markers_in(after_question, markers)
    last = found.index(of_user[0]) if of_user and of_user[0] in found else 0
    return tuple(markers[marker] for marker in found[: last + 1])


def _end_of_text(after_answer: str, spec: TokenizerSpec, backend: Backend) -> tuple[int, ...]:
    reason = f"follows an answer with {quote(after_answer.strip(), 40)}, in which this tokenizer has no special token"
    eos = spec.roles.get("eos_token")
    if not eos:
        raise _template_error(f"{reason}, and there is no eos_token, so a model could not learn to stop")
    warn(
        f"the chat template {reason}, so answers end with {eos}. If the template is another model's, use that "
        "model's tokenizer, or list its markers in tokenizer.special_tokens.additional_special_tokens"
    )
    return (backend.id_of(eos) or 0,)


def _warn_if_answers_start_otherwise(prompt: str, before_answer: str, config: Config, spec: TokenizerSpec) -> None:
    ours = _TEXTS.split(prompt)[-1].rstrip()
    theirs = _TEXTS.split(before_answer)[-1].rstrip()
    if ours == theirs:
        return
    if "enable_thinking" in (spec.chat_template or "") and "enable_thinking" not in config.tokenizer.chat_variables:
        warn(
            "this model may think before it answers, which uses up labels.max_target_tokens, and the labels hold no "
            "thoughts. To turn that off, set tokenizer.chat_variables: {enable_thinking: false}"
        )
    elif not ours.endswith(_ENDS_OF_THOUGHTS):
        warn(
            f"the chat template's prompt ends in {quote(ours[-40:])}, but its answers follow {quote(theirs[-40:])}. "
            "Ours follow the prompt, so the model needs fine-tuning, or another tokenizer.chat_template"
        )


def _warn_if_a_server_would_differ(
    template: ChatTemplate, spec: TokenizerSpec, backend: Backend, config: Config
) -> None:
    question = "Why?"
    passage = "It is so."
    ids = {"question": backend.encode(question)[0], "context": backend.encode(passage)[0]}
    ours = [id for slot in spec.template for id in ids.get(slot.holds, [slot.token_id])]
    messages = Prompter(spec, backend, config.windows).messages(question, passage, ids["context"][0])
    if ours != backend.encode_with_specials(template.render(messages)):
        warn(
            "with this windows.template, prompts have other ids than a server would make of the same messages. Space "
            r'it like "Passage:\n{context} \n\nQuestion:\n{question}"; `chunker check` counts those that still differ'
        )
