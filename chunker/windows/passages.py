"""Windows as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from chunker import digests
from chunker.arrays import Array, in_parts
from chunker.tokens.messages import Prompter
from chunker.windows.cutting import cut_contexts
from chunker.windows.sentences import Document
from chunker.windows.source import WindowSource, edges_of

_WINDOWS_AT_ONCE = 512


class Span(NamedTuple):
    """Characters of a context: `text == context[start:end]`."""

    text: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Passage:
    """One window as text: `text == context[start:end]`."""

    window_id: str  # a digest of what a model is shown, so equal windows share one
    sample_index: int
    window_index: int
    example_id: str
    document_id: str | None
    question: str
    text: str
    start: int
    end: int
    answers: list[Span]  # the gold ones that are wholly inside
    messages: list[dict[str, str]] | None  # a chat window's prompt
    kept: dict[str, Any]


def passages_of(source: WindowSource, rows: Array) -> Iterator[Passage]:
    gold_of = lru_cache(1)(partial(_gold_spans, source))
    for part in in_parts(rows, _WINDOWS_AT_ONCE):
        indices, window_indices = source.read(part, ["sample_index", "window_index"]).values()
        shown = zip(model_inputs(source, part), indices.tolist(), source.about_samples(indices), strict=True)
        for (each, index, about), window_index in zip(shown, window_indices.tolist(), strict=True):
            text, start, end = each.passage
            yield Passage(
                window_id=each.digest().hex(),
                sample_index=index,
                window_index=window_index,
                text=text,
                start=start,
                end=end,
                answers=[span for span in gold_of(index) if start <= span.start and span.end <= end],
                messages=each.messages(source.prompter) if source.config.is_chat else None,
                **about,
            )


class ModelInput(NamedTuple):
    """What a model is shown of a window."""

    question: str
    passage: Span
    context_start: int
    inputs: tuple[Array, ...]  # `input_ids` first

    def digest(self) -> bytes:
        """Of the texts too, since other texts can have the same ids, and some readers are given the texts."""
        texts = f"{len(self.question)} {len(self.passage.text)} {self.question}{self.passage.text}".encode()
        return digests.raw(b"".join([texts, *[values.astype("<i4").data for values in self.inputs]]))

    def messages(self, prompter: Prompter) -> list[dict[str, str]]:
        return prompter.messages(self.question, self.passage.text, int(self.inputs[0][self.context_start]))


def model_inputs(source: WindowSource, rows: Array) -> Iterator[ModelInput]:
    for part in in_parts(rows, _WINDOWS_AT_ONCE):
        indices, starts = source.read(part, ["sample_index", "context_start"]).values()
        questions, inputs = source.samples.take("question", indices).to_pylist(), source.inputs(part).values()
        yield from map(ModelInput, questions, spans_of(source, part), starts.tolist(), zip(*inputs, strict=True))


def _gold_spans(source: WindowSource, index: int) -> list[Span]:
    (samples, row), context = source.samples.find(index), source.samples.context(index)
    places = dict.fromkeys((answer.start, answer.end) for answer in samples.answers(row))
    return [Span(context[start:end], start, end) for start, end in places if start is not None and end is not None]


def spans_of(source: WindowSource, rows: Array) -> Iterator[Span]:
    """What each window holds of its context."""
    edges = source.context_edges(rows) if source.config.output.offsets else edges_of(offsets_of(source, rows))
    contexts = source.samples.contexts(source.numbers("sample_index", rows))
    return (Span(text[start:end], start, end) for text, (start, end) in zip(contexts, edges.tolist(), strict=True))


def offsets_of(source: WindowSource, rows: Array) -> list[Array]:
    """Those of each window's context tokens. If the output has none, its contexts are tokenized and cut once more."""
    if source.config.output.offsets or not len(rows):
        return source.context_offsets(rows)
    read = source.read(rows, ["sample_index", "window_index", "context_start", "context_end", source.input_length])
    indices, numbers, begin, stop, length = read.values()
    # Format 1 has no other record of a question's length.
    rooms = source.target.room(source.spec) - (length - (stop - begin) - source.spec.fixed_tokens)
    of_sample = cache(partial(_fresh_offsets, source))
    return [of_sample(index, room)[number] for index, room, number in zip(indices, rooms, numbers, strict=True)]


def _fresh_offsets(source: WindowSource, index: int, room: int) -> list[Array]:
    """For each window of a sample."""
    context = source.samples.context(index)
    offsets = source.setup.encode_context(context).offsets
    length, context_at = np.array([len(offsets)]), np.array([0])
    document = Document(context, offsets, source.setup.format_version)
    cuts = cut_contexts(length, np.array([room]), source.config, context_at, lambda _: document)
    return [offsets[first : first + size] for first, size in zip(cuts.first, cuts.size, strict=True)]
