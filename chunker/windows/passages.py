"""Windows as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from chunker import digests
from chunker.arrays import Array, in_groups
from chunker.tokens.messages import Prompter
from chunker.windows.cutting import context_room, cut_contexts
from chunker.windows.sentences import Document
from chunker.windows.source import WindowSource, edges_of

_WINDOWS_AT_ONCE = 512


class Span(NamedTuple):
    """A stretch of a context: `text == context[start:end]`."""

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
    gold_of = lru_cache(1)(partial(_gold_spans, source))  # neighbours are often of one sample
    for batch in in_groups(rows, _WINDOWS_AT_ONCE):
        indices, window_indices = source.read(batch, ["sample_index", "window_index"]).values()
        columns = model_inputs(source, batch), indices.tolist(), window_indices.tolist(), source.about_samples(indices)
        for shown, index, window_index, about in zip(*columns, strict=True):
            text, start, end = shown.passage
            yield Passage(
                window_id=shown.digest().hex(),
                sample_index=index,
                window_index=window_index,
                text=text,
                start=start,
                end=end,
                answers=[span for span in gold_of(index) if start <= span.start and span.end <= end],
                messages=shown.messages(source.prompter) if source.config.is_chat else None,
                **about,
            )


class ModelInput(NamedTuple):
    """What a model is shown of a window."""

    question: str
    passage: Span
    context_start: int
    inputs: tuple[Array, ...]  # `input_ids` first

    def digest(self) -> bytes:
        """Hash the ids and the texts, since other texts can have the same ids, and some readers get the texts."""
        texts = f"{len(self.question)} {len(self.passage.text)} {self.question}{self.passage.text}".encode()
        numbers = [values.astype("<i4").data for values in self.inputs]
        return digests.raw(b"".join([texts, *numbers]))

    def messages(self, prompter: Prompter) -> list[dict[str, str]]:
        return prompter.messages(self.question, self.passage.text, int(self.inputs[0][self.context_start]))


def model_inputs(source: WindowSource, rows: Array) -> Iterator[ModelInput]:
    for batch in in_groups(rows, _WINDOWS_AT_ONCE):
        indices, starts = source.read(batch, ["sample_index", "context_start"]).values()
        questions = source.samples.take("question", indices).to_pylist()
        inputs = zip(*source.inputs(batch).values(), strict=True)
        yield from map(ModelInput, questions, spans_of(source, batch), starts.tolist(), inputs)


def _gold_spans(source: WindowSource, index: int) -> list[Span]:
    samples, row = source.samples.find(index)
    context = source.samples.context(index)
    places = dict.fromkeys((answer.start, answer.end) for answer in samples.answers(row))
    return [Span(context[start:end], start, end) for start, end in places if start is not None and end is not None]


def spans_of(source: WindowSource, rows: Array) -> Iterator[Span]:
    """Yield the stretch of its context that each window holds."""
    edges = source.context_edges(rows) if source.config.output.offsets else edges_of(offsets_of(source, rows))
    contexts = source.samples.contexts(source.numbers("sample_index", rows))
    return (Span(text[start:end], start, end) for text, (start, end) in zip(contexts, edges.tolist(), strict=True))


def offsets_of(source: WindowSource, rows: Array) -> list[Array]:
    """Return the offsets of each window's context tokens. An output that has none is tokenized and cut again."""
    if source.config.output.offsets or not len(rows):
        return source.context_offsets(rows)
    names = ["sample_index", "window_index", "context_start", "context_end", source.input_length]
    indices, numbers, start, end, length = source.read(rows, names).values()
    question_length = length - (end - start) - source.spec.fixed_tokens  # which format 1 does not store
    rooms = context_room(question_length, source.setup)
    of_sample = cache(partial(_fresh_offsets, source))
    return [of_sample(index, room)[number] for index, room, number in zip(indices, rooms, numbers, strict=True)]


def _fresh_offsets(source: WindowSource, index: int, room: int) -> list[Array]:
    """Tokenize and cut a sample's context, and return the offsets of each of its windows."""
    context = source.samples.context(index)
    offsets = source.setup.encode_context(context).offsets
    document = Document(context, offsets, source.setup.format_version)
    cuts = cut_contexts(np.array([len(offsets)]), np.array([room]), source.config, np.array([0]), lambda _: document)
    return [offsets[first : first + size] for first, size in zip(cuts.first, cuts.size, strict=True)]
