"""What a unit's samples should give, from their texts tokenized afresh.

The rules are written out a second time here, plainly, so that a fault in the fast code cannot hide.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import accumulate, groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa

from chunker.arrays import Array, to_numpy
from chunker.store.manifest import UnitFacts
from chunker.store.output import Output
from chunker.verifying.cuts import are_best, by_sentences, by_tokens
from chunker.verifying.labels import RULES, Gold
from chunker.verifying.whole_texts import encode_whole
from chunker.windows.sentences import Document
from chunker.windows.targets import target_of


class Expected:
    """`context` and `question` are each row's texts among `tokens`."""

    def __init__(self, output: Output, unit: UnitFacts) -> None:
        self.samples, self.config, self.spec = output.samples(unit), output.config, output.manifest.tokenizer
        self.rule = RULES[self.config.labels.target](output)
        contexts, questions = self.samples.batch["context"], self.samples.batch["question"]
        if not pa.types.is_dictionary(questions.type):  # as in format 1
            questions = questions.dictionary_encode(null_encoding="encode")
        texts = [text or "" for text in (*contexts.dictionary.to_pylist(), *questions.dictionary.to_pylist())]
        self.tokens = encode_whole(output.tokenizer, target_of(self.config).to_encode(list(map(str.encode, texts))))
        self.context, self.question = to_numpy(contexts.indices), to_numpy(questions.indices) + len(contexts.dictionary)
        self._edges, self._target = lru_cache(1)(self._token_edges), cache(self.rule.target)
        version = output.manifest.format_version
        self._document = lru_cache(1)(
            lambda text: Document(texts[text], self.tokens.offsets[self._span(text)], version)
        )
        self._sorted_gold = lru_cache(1)(lambda row: sorted(self.gold[row]))
        self.misplaced: int | None = None  # a row with an answer that is not at its place
        self.gold = [
            list(self._gold(row, answers, texts[self.context[row]])) if self.samples.readable[row] else []
            for row, answers in enumerate(self.samples.values("answers"))
        ]

    def _span(self, text: int) -> slice:
        return slice(self.tokens.bounds[text], self.tokens.bounds[text + 1])

    def _token_edges(self, text: int) -> tuple[Array, Array]:
        """Sorted, whatever the offsets: the latest end up to each token, and the earliest start from it on."""
        starts, ends = self.tokens.offsets[self._span(text)].T
        return np.maximum.accumulate(ends, dtype=int), np.minimum.accumulate(starts[::-1], dtype=int)[::-1].copy()

    def _gold(self, row: int, answers: list[dict[str, Any]], context: str) -> Iterator[Gold]:
        for number, answer in numbered(answers):
            text, start, end = answer["text"].strip(), answer["start"], answer["end"]
            if start is not None:
                self.misplaced = self.misplaced if self.rule.is_at(context[start:end], text) else row
                ends, starts = self._edges(self.context[row])
                first, last = int(ends.searchsorted(start, "right")), int(starts.searchsorted(end)) - 1
                yield Gold(first, last, number, self._target(text))
            elif not answer["note"]:
                yield Gold(-1, -1, number, self._target(text))

    def lengths(self, texts: Array) -> Array:
        lengths: Array = self.tokens.bounds[texts + 1] - self.tokens.bounds[texts]
        return lengths

    def cuts(self) -> tuple[Array, Array, Array, Array]:
        """Where each row's windows begin among all; and of each, its first token, its size, and if `top_k` keeps it."""
        settings = self.config.windows
        asked = self.lengths(self.question).clip(0, settings.max_question_tokens)
        set_aside = (self.config.max_target_tokens or 0) * self.config.is_chat
        rooms = (settings.max_length - set_aside - self.spec.fixed_tokens - asked).tolist()
        bounds, windows, is_kept = [0], list[range](), list[bool]()
        for row, room in enumerate(rooms):
            if self.samples.readable[row]:
                context, question = (self.tokens.ids[self._span(text[row])] for text in (self.context, self.question))
                if self.config.boundaries == "tokens":
                    found = by_tokens(len(context), room, settings.overlap)
                else:
                    found = by_sentences(self._document(self.context[row]), room, settings.overlap)
                windows += (own := list(islice(found, settings.max_windows)))
                is_kept += are_best(own, context, question, settings.top_k)
            bounds.append(len(windows))
        firsts, sizes = np.array([each.start for each in windows], int), np.array(list(map(len, windows)), int)
        return np.array(bounds), firsts, sizes, np.array(is_kept, bool)

    def labels(self, row: int, low: int, high: int) -> list[Gold]:
        """The distinct answers that label a window of these tokens, in the input's order."""
        gold = self._sorted_gold(row)
        free, starting = gold[: bisect_left(gold, (0,))], gold[bisect_left(gold, (low,)) : bisect_left(gold, (high,))]
        distinct: dict[object, Gold] = {}
        for each in sorted((*free, *starting), key=lambda each: each.number):
            if each.last < high:
                distinct.setdefault((each.first, each.last) if each.first >= 0 else tuple(each.target), each)
        whole = [next(places) for _, places in groupby(distinct.values(), lambda each: each.number)]
        return whole if self.config.labels.answers == "each" else whole[:1]


def numbered(answers: list[dict[str, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    return zip(accumulate(int(not answer["again"]) for answer in answers), answers, strict=True)
