"""A model's chat template, rendered as `transformers` renders it. It is a stranger's code, so it runs in a sandbox."""

import json
from datetime import datetime
from functools import partial
from typing import Any, NoReturn, TypeAlias

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from chunker.errors import ConfigError

Messages: TypeAlias = list[dict[str, str]]

# Today's would make each day's output another. Llama 3's templates fall back on this one.
_DATE = datetime(2024, 7, 26)


class _GenerationTag(Extension):
    """`{% generation %}` marks the answer for other trainers, and adds nothing to the text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


class ChatTemplate:
    def __init__(self, source: str, variables: dict[str, Any]) -> None:
        extensions: list[Any] = [_GenerationTag, "jinja2.ext.loopcontrols"]
        sandbox = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        sandbox.filters["tojson"] = partial(json.dumps, ensure_ascii=False)
        sandbox.globals |= {"raise_exception": _refuse, "strftime_now": _DATE.strftime}
        try:
            self._template = sandbox.from_string(source, {"tools": None, "documents": None, **variables})
        except jinja2.TemplateSyntaxError as error:
            raise unfit(f"is not valid Jinja in line {error.lineno}: {error.message}") from None

    def render(self, messages: Messages) -> str:
        """With the generation prompt, unless the assistant has spoken last."""
        try:
            return self._template.render(messages=messages, add_generation_prompt=messages[-1]["role"] != "assistant")
        except Exception as error:  # a template can raise any
            has_system = messages[0]["role"] == "system"
            raise unfit(f"fails on a plain conversation ({error})", may_be_system=has_system) from None


def unfit(reason: str, may_be_system: bool = False) -> ConfigError:
    """The error for a template that cannot make windows."""
    first = "Move the text of windows.system into windows.template, or set" if may_be_system else "Set"
    return ConfigError(f"the chat template {reason}. {first} tokenizer.chat_template to a Jinja file that suits.")
