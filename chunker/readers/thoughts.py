"""The thoughts that a model writes before its answer, which are no part of its reply."""

import re
from functools import cached_property

import numpy as np

from chunker.readers.reader import Failure, Reply
from chunker.windows.passages import spans_of
from chunker.windows.source import WindowSource

# Tags, Mistral's brackets, Gemma's channel, and harmony's channels with and without their special tokens.
_MARKER = re.compile(
    r"""(?x)
      (?P<opening> <(?:\w{1,8}:)?think(?:ing)?> | \[THINK\] | ◁think▷ | <\|channel>
        | <\|channel\|>(?:analysis|commentary)<\|message\|> | \Aanalysis(?=[A-Z][a-z]) )
    | </(?:\w{1,8}:)?think(?:ing)?> | \[/THINK\] | ◁/think▷ | <channel\|>
    | <\|channel\|>final<\|message\|> | assistantfinal"""
)
_IN_ANY_MARKER = ("think", "THINK", "channel", "analysis", "assistantfinal")  # far quicker to look for
_END_OF_TURN = re.compile(r"<\|(return|end)\|>\s*\Z")
_NEARBY = 40  # characters
_WORD = re.compile(r"\w+")
_PROMPT_END = 8  # tokens

CUT_AMONG_THOUGHTS = "it reached the limit of tokens before any answer"
ONLY_THOUGHTS = "it has thoughts, but no answer. To turn those off, set tokenizer.chat_variables.enable_thinking: false"


class Thoughts:
    """Takes the thoughts out of the replies to a source's windows."""

    def __init__(self, source: WindowSource) -> None:
        self._source = source

    @cached_property
    def _are_opened_by_prompt(self) -> bool:
        if not self._source.config.is_chat:
            return False
        ids = [slot.token_id for slot in self._source.spec.template[-_PROMPT_END:] if slot.token_id is not None]
        markers = list(_MARKER.finditer(self._source.tokenizer().backend.decode(ids, with_special=True)))
        return bool(markers and markers[-1]["opening"])

    def remove(self, reply: Reply, passage: str) -> str | None:
        """Return what a reply says besides its thoughts, or None if it never got beyond them."""
        text = reply.text.strip()
        markers = _own_markers(text, passage)
        if not markers:
            # A server that takes out the thoughts leaves no marker either. Then a cut reply is a quote.
            is_cut_thought = reply.cut_off and self._are_opened_by_prompt and _squeezed(text) not in _squeezed(passage)
            return None if is_cut_thought or (reply.cut_off and not text) else text
        kept: list[str] = []
        at: int | None = 0  # where the text that is no thought began
        for marker in markers:
            if marker["opening"]:
                kept.append("" if at is None else text[at : marker.start()])
                at = None
            else:
                kept = kept if at is None else []  # the prompt opened these thoughts
                at = marker.end()
        if at is None:
            return None
        return _END_OF_TURN.sub("", "".join(kept) + text[at:]).strip() or None

    def checked(self, reply: Reply | Failure, row: int) -> Reply | Failure:
        """Make a failure of a reply that is nothing but thoughts."""
        if isinstance(reply, Failure) or self.remove(reply, "") is not None:
            return reply
        if self.remove(reply, next(spans_of(self._source, np.array([row]))).text) is not None:
            return reply
        return Failure(CUT_AMONG_THOUGHTS if reply.cut_off else ONLY_THOUGHTS, reply.cut_off)


def _own_markers(text: str, passage: str) -> list[re.Match[str]]:
    """Find a reply's markers, but for those that the passage has too, with the same word before or after them."""
    if not any(map(text.__contains__, _IN_ANY_MARKER)):
        return []
    markers = list(_MARKER.finditer(text))
    if not any(name in passage for name in {marker[0] for marker in markers}):
        return markers
    quotable = {pair for marker in _MARKER.finditer(passage) for pair in _with_words(marker)}
    return [marker for marker in markers if quotable.isdisjoint(_with_words(marker))]


def _with_words(marker: re.Match[str]) -> list[str]:
    """Join a marker with the word before it, and with the word after it."""
    start, end = marker.span()
    before = _WORD.search(marker.string[max(start - _NEARBY, 0) : start][::-1])
    after = _WORD.search(marker.string, end, end + _NEARBY)
    pairs = [before and before[0] + marker[0], after and marker[0] + after[0]]
    return list(filter(None, pairs))


def _squeezed(text: str) -> str:
    return "".join(text.split())
