"""What a server with OpenAI's interface sends back, live or in a batch: replies, or why there are none."""

import math
import re
from typing import Any

from chunker.readers.reader import Failure, Reply
from chunker.readers.thoughts import CUT_AMONG_THOUGHTS, ONLY_THOUGHTS
from chunker.text import quote

# Any other reason may mean that the reply is not whole. "none" stands for a server that gives no reason.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "none")
_FAILED = ("content_filter", "abort", "error")
_THOUGHT_KEYS = ("reasoning", "reasoning_content")
# Servers add these to the name that they were asked for.
_DEFAULT_TAG = re.compile(r"(@main|:latest)$")
_DATE = re.compile(r"[-@](\d{4}-?\d\d-?\d\d|(0[1-9]|1[0-2])[0-3]\d)$")


def replies_in(body: Any) -> list[Reply | Failure]:
    """Return a reply or a failure for each choice. Raise ValueError if the body is no chat completion."""
    try:
        return [_choice_reply(each) for each in body["choices"]] or [Failure("it has no choices")]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("the response is no chat completion, with choices that have a message") from None


def _choice_reply(choice: dict[str, Any]) -> Reply | Failure:
    message = choice["message"]
    reason = str(choice.get("finish_reason")).lower()
    content = message.get("content")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    text = "".join(part["text"] for part in parts if part["type"] in ("text", "output_text"))
    refusal = message.get("refusal") or "".join(part.get("refusal") or "" for part in parts)
    has_thoughts = any(map(message.get, _THOUGHT_KEYS)) or any(part["type"] == "thinking" for part in parts)
    is_empty = not text.strip()
    cut_off = reason not in _FINISHED
    if refusal and is_empty:
        return Failure(f"the model refused: {quote(refusal, 300)}")
    lacks_text = is_empty and not isinstance(content, str)  # unlike an empty text, which is "no answer"
    is_explained = has_thoughts or "length" in reason
    if reason in _FAILED or (lacks_text and not is_explained):
        return Failure(f"it has no usable text, with the finish_reason {quote(choice.get('finish_reason'))}")
    if is_empty and (cut_off or has_thoughts):
        return Failure(CUT_AMONG_THOUGHTS if cut_off else ONLY_THOUGHTS, cut_off)
    tokens = (choice.get("logprobs") or {}).get("content")
    text = text.encode(errors="replace").decode()  # a cut can leave half of an emoji
    return Reply(text, sum(each["logprob"] for each in tokens) if tokens else math.nan, cut_off)


def token_counts(body: Any) -> dict[str, int]:
    """Return the counts of tokens that the server gave. `cached_tokens` are among the `prompt_tokens`."""
    usage = _section(body, "usage")
    counts = usage | _section(usage, "prompt_tokens_details")
    names = ("prompt_tokens", "cached_tokens", "completion_tokens")
    return {name: counts[name] for name in names if type(counts.get(name)) is int and 0 <= counts[name] < 2**31}


def _section(fields: Any, name: str) -> dict[str, Any]:
    section = fields.get(name) if isinstance(fields, dict) else None
    return section if isinstance(section, dict) else {}


def are_one_model(first: str, second: str) -> bool:
    """Tell whether two names are one model's. m-2026-05-01 is the model m, but two dates are two models."""
    first = _DEFAULT_TAG.sub("", first)
    second = _DEFAULT_TAG.sub("", second)
    return first in (second, _DATE.sub("", second)) or second == _DATE.sub("", first)


def innermost(error: Any) -> Any:
    """Return an error's own message, since servers wrap it in one or two objects."""
    while isinstance(error, dict) and (inner := error.get("message") or error.get("error") or error.get("detail")):
        error = inner
    return error


def error_text(error: Any) -> str:
    return quote(innermost(error), 300)
