"""What each target's labels should be, stated apart from the code that makes them."""

import re
import unicodedata
from typing import Any, NamedTuple

import pyarrow as pa

from chunker.encoding.spec import single_text_ids
from chunker.store.output import Output


class Gold(NamedTuple):
    first: int  # tokens of the context; -1 for an answer without a place
    last: int
    number: int  # among the answers of its row; the same for all places of a text target
    target: list[int]


class SpanRule:
    columns: tuple[str, ...] = ("start_positions", "end_positions")

    def __init__(self, output: Output) -> None:
        self._output = output

    def is_at(self, span: str, text: str) -> bool:
        return span == text

    def target(self, text: str) -> list[int]:
        return []

    def label(self, answer: Gold, shift: int) -> tuple[Any, ...]:
        """`shift` turns a place in the context into one in the window."""
        return answer.first + shift, answer.last + shift

    def no_label(self, cls: int) -> tuple[Any, ...]:
        return cls, cls

    def stored(self, table: pa.Table) -> list[list[Any]]:
        """The columns, in the form of `label`."""
        return [table[name].to_pylist() for name in self.columns]


class TextRule(SpanRule):
    columns = ("labels",)

    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._before, self._after = single_text_ids(output.tokenizer.backend)

    def is_at(self, span: str, text: str) -> bool:
        """It may differ from its place in case, white space and punctuation."""
        given, found = (re.sub(r"\W", "", unicodedata.normalize("NFC", each)) for each in (text, span))
        return bool(re.fullmatch(given, found, re.IGNORECASE))

    def target(self, text: str) -> list[int]:
        limit, (ids, _) = self._output.config.max_target_tokens, self._output.tokenizer.backend.encode(text)
        return [*self._before, *ids[: limit and limit - len(self._before + self._after)], *self._after]

    def label(self, answer: Gold, shift: int) -> tuple[Any, ...]:
        return (answer.target,)

    def no_label(self, cls: int) -> tuple[Any, ...]:
        return (list(self._output.manifest.tokenizer.no_answer_ids),)


class ChatRule(TextRule):
    def __init__(self, output: Output) -> None:
        super().__init__(output)
        self._before, self._after = [], list(output.manifest.tokenizer.end_ids)

    def target(self, text: str) -> list[int]:
        if self._output.manifest.format_version <= 5:  # which ended the turn also after a cut answer
            return super().target(text)
        spec, limit = self._output.manifest.tokenizer, self._output.config.max_target_tokens or 0
        ids = self._output.tokenizer.backend.encode(spec.answer_prefix + text)[0][spec.answer_prefix_tokens :]
        return ids + self._after if len(ids + self._after) <= limit else ids[:limit]

    def stored(self, table: pa.Table) -> list[list[Any]]:
        rows = zip(table["labels"], table["prompt_length"].to_pylist(), strict=True)
        return [[labels.values[prompt:].to_pylist() for labels, prompt in rows]]


RULES = {"span": SpanRule, "text": TextRule, "chat": ChatRule}
