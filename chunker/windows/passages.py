"""Windows as text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from chunker import digests
from chunker.arrays import Array
from chunker.encoding.messages import Prompter
from chunker.windows.cutting import cut_contexts
from chunker.windows.sentences import Document
from chunker.windows.source import WindowSource

WINDOW_ID = np.dtype("S16")  # the bytes that a `window_id` has in hex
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
    prompter = source.config.is_chat and Prompter(source.spec, source.tokenizer().backend, source.config.windows)
    gold_of = lru_cache(1)(partial(_gold_spans, source))
    for part in _in_parts(rows):
        inputs, numbers = source.inputs(part), source.read(part, ["sample_index", "window_index", "context_start"])
        indices, window_indices, context_starts = (values.tolist() for values in numbers.values())
        described = zip(indices, source.about_samples(numbers["sample_index"]), spans_of(source, part), strict=True)
        for row, (index, about, (text, start, end)) in enumerate(described):
            first_id = int(inputs["input_ids"][row][context_starts[row]])
            yield Passage(
                window_id=_digest(about["question"], text, [column[row] for column in inputs.values()]).hex(),
                sample_index=index,
                window_index=window_indices[row],
                text=text,
                start=start,
                end=end,
                answers=[span for span in gold_of(index) if start <= span.start and span.end <= end],
                messages=prompter.messages(about["question"], text, first_id) if prompter else None,
                **about,
            )


def texts_of(source: WindowSource, rows: Array) -> Iterator[tuple[str, str]]:
    """Each window's question and passage."""
    for part in _in_parts(rows):
        questions = source.samples.take("question", source.numbers("sample_index", part)).to_pylist()
        yield from zip(questions, (span.text for span in spans_of(source, part)), strict=True)


def window_ids(source: WindowSource, rows: Array) -> Array:
    """As `WINDOW_ID`."""
    ids = bytearray()
    for part in _in_parts(rows):
        for (question, text), *inputs in zip(texts_of(source, part), *source.inputs(part).values(), strict=True):
            ids += _digest(question, text, inputs)
    return np.frombuffer(ids, WINDOW_ID)


def _in_parts(rows: Array) -> Iterator[Array]:
    return (rows[at : at + _WINDOWS_AT_ONCE] for at in range(0, len(rows), _WINDOWS_AT_ONCE))


def _digest(question: str, text: str, inputs: list[Array]) -> bytes:
    """Of the texts too, since other texts can have the same ids, and some readers are given the texts."""
    texts = f"{len(question)} {len(text)} {question}{text}".encode()
    return digests.raw(b"".join([texts, *(values.astype("<i4").tobytes() for values in inputs)]))


def _gold_spans(source: WindowSource, index: int) -> list[Span]:
    (samples, row), context = source.samples.find(index), source.samples.context(index)
    places = dict.fromkeys((answer.start, answer.end) for answer in samples.answers(row))
    return [Span(context[start:end], start, end) for start, end in places if start is not None and end is not None]


def spans_of(source: WindowSource, rows: Array) -> Iterator[Span]:
    """What each window holds of its context."""
    for index, offsets in zip(source.numbers("sample_index", rows).tolist(), offsets_of(source, rows), strict=True):
        start, end = int(offsets[0, 0]), int(offsets[-1, 1])
        yield Span(source.samples.context(index)[start:end], start, end)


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
    cuts = cut_contexts(length, np.array([room]), source.config, context_at, lambda _: Document(context, offsets))
    return [offsets[first : first + size] for first, size in zip(cuts.first, cuts.size, strict=True)]
