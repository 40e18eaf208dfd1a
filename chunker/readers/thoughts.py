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
_END_OF_TURN = re.compile(r"<\|(return|end)\|>\s*\Z")
_NEARBY = 40  # characters
_WORD_BEFORE = re.compile(r"\w+\W*\Z")
_WORD_AFTER = re.compile(r"\W*\w+")
_PROMPT_END = 8  # tokens

CUT_AMONG_THOUGHTS = "it reached the limit of tokens before any answer"
ONLY_THOUGHTS = "it has thoughts, but no answer"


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
        markers = [each for each in _MARKER.finditer(text) if not _is_quoted(each, passage)]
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


def _is_quoted(marker: re.Match[str], passage: str) -> bool:
    """Tell whether the passage has this marker too, with the same word before or after it."""
    if marker[0] not in passage:
        return False
    before = _WORD_BEFORE.search(marker.string, max(marker.start() - _NEARBY, 0), marker.start())
    after = _WORD_AFTER.match(marker.string, marker.end(), marker.end() + _NEARBY)
    with_word = [before and before[0] + marker[0], after and marker[0] + after[0]]
    return any(_squeezed(each) in _squeezed(passage) for each in with_word if each)


def _squeezed(text: str) -> str:
    return "".join(text.split())
