"""All that the page shows of one sample."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from chunker import digests
from chunker.answers.answer import other_spans, plain_json, unread_note
from chunker.inputs.placing import PlacedAnswer
from chunker.reports.excerpts import document_name, excerpt, line_at
from chunker.reports.verdicts import JudgedFile, ShownAnswer, comparison, gold_quotes, predicted_quote
from chunker.training.selection import Selection
from chunker.windows.passages import spans_of

_FAR = 600  # characters more on each side, which a click shows
_MOST_GOLD = 5
_MOST_OTHERS = 3


class Mark(NamedTuple):
    start: int
    end: int
    kind: str


class MarkedText(NamedTuple):
    text: str
    kinds: list[str]  # of the marks that cover it


class MarkedPassage(NamedTuple):
    line: int  # of the mark that it is shown for
    before: list[MarkedText]
    near: list[MarkedText]
    after: list[MarkedText]


class Entry(NamedTuple):
    kind: str  # "a" or "b" for the answers of the two files, or "gold"
    quote: ShownAnswer
    line: int | None
    verdict: str | None = None
    f1: float | None = None
    note: str = ""  # of text that was not read


class Section(NamedTuple):
    entries: list[Entry]
    left_out: int
    passages: list[MarkedPassage]


class Card(NamedTuple):
    sample_index: int
    example_id: str
    question: str
    document: str
    document_key: str  # the names of two documents may be equal
    kept: dict[str, Any]
    tags: list[str]  # to filter by
    answers: Section
    others: Section  # further spans that the model takes for answers


def cards_of(selection: Selection, files: Sequence[JudgedFile], indices: Iterable[int]) -> Iterator[Card]:
    source = selection.source
    sample_of_window = selection.numbers("sample_index")
    for index in indices:
        samples, row = source.samples.find(index)
        context = source.samples.context(index)
        given = samples.answers(row)
        gold = []
        if given:
            own_rows = selection.rows[slice(*sample_of_window.searchsorted([index, index + 1]))]
            gold = gold_quotes(given, list(spans_of(source, own_rows)) if len(own_rows) else [])
        answers, others = _predicted_entries(files, index, context, given)
        gold_entries = [_entry("gold", quote, context) for quote in _distinct(gold, answers[0].quote)]
        if source.labelled and not gold:
            gold_entries = [Entry("gold", ShownAnswer(""), None)]
        marks = [*_marks(answers), *_marks(Entry("gold", quote, None) for quote in gold)]
        document_id = samples.value("document_id", row)
        yield Card(
            sample_index=index,
            example_id=samples.value("example_id", row),
            question=samples.value("question", row),
            document=document_name(document_id, context),
            document_key=digests.of_bytes((document_id or context).encode())[:12],
            kept=plain_json({name: samples.value(source.stored_name(name), row) for name in source.kept_schema.names}),
            tags=[*(file.verdicts[index] for file in files), *comparison(files, index)],
            answers=_section([*answers, *gold_entries], len(answers) + _MOST_GOLD, context, marks),
            others=_section(others, _MOST_OTHERS, context, [*marks, *_marks(others)]),
        )


def _predicted_entries(
    files: Sequence[JudgedFile], index: int, context: str, gold: list[PlacedAnswer]
) -> tuple[list[Entry], list[Entry]]:
    """Return each file's answer, and the other spans of all files, likeliest first."""
    answers = []
    others = []
    for kind, file in zip("ab", files, strict=False):
        entry = Entry(kind, ShownAnswer(""), None)
        if answer := file.answers[index]:
            entry = _entry(kind, predicted_quote(answer, context, gold), context)._replace(note=unread_note(answer))
            others += [_entry(kind, predicted_quote(span, context, gold), context) for span in other_spans(answer)]
        answers.append(entry._replace(verdict=file.verdicts[index], f1=file.f1.get(index)))
    return answers, sorted(others, key=lambda entry: -entry.quote.probability)


def _entry(kind: str, quote: ShownAnswer, context: str) -> Entry:
    return Entry(kind, quote, None if quote.start is None else line_at(context, quote.start))


def _distinct(gold: list[ShownAnswer], predicted: ShownAnswer) -> list[ShownAnswer]:
    """Keep each text once. Prefer a place that the prediction touches, and then one that a window held."""

    def touches(quote: ShownAnswer) -> bool:
        return (quote.start or 0) < (predicted.end or 0) and (predicted.start or 0) < (quote.end or 0)

    first: dict[str, ShownAnswer] = {}
    for quote in sorted(gold, key=lambda quote: (not touches(quote), bool(quote.remark))):
        first.setdefault(quote.text, quote)
    return list(first.values())


def _marks(entries: Iterable[Entry]) -> list[Mark]:
    places = ((entry.quote.start, entry.quote.end, entry.kind) for entry in entries)
    return [Mark(start, end, kind) for start, end, kind in places if start is not None and end is not None]


def _section(entries: list[Entry], most: int, context: str, marks: list[Mark]) -> Section:
    shown = entries[:most]
    return Section(shown, len(entries) - len(shown), _marked_passages(context, _marks(shown), marks))


def _marked_passages(context: str, wanted: Sequence[Mark], marks: Sequence[Mark]) -> list[MarkedPassage]:
    """Make a passage for each wanted mark, or one for several that are close. Each shows all `marks` that lie in it."""
    stretches: list[tuple[int, int]] = []
    for low, high in sorted(excerpt(context, mark.start, mark.end) for mark in wanted):
        if stretches and low <= stretches[-1][1]:
            low, earlier_high = stretches.pop()
            high = max(high, earlier_high)
        stretches.append((low, high))
    first_starts: dict[tuple[int, int], int] = {}  # of each stretch's first mark, in the order of the marks
    for mark in wanted:
        stretch = next((low, high) for low, high in stretches if mark.start <= high)
        first_starts.setdefault(stretch, mark.start)
    passages = []
    for (low, high), start in first_starts.items():
        far_low, far_high = excerpt(context, low, high, _FAR)
        before, near, after = (_marked_texts(context, a, b, marks) for a, b in pairwise((far_low, low, high, far_high)))
        passages.append(MarkedPassage(line_at(context, start), before, near, after))
    return passages


def _marked_texts(context: str, low: int, high: int, marks: Sequence[Mark]) -> list[MarkedText]:
    """Split a stretch of the context at the edges of the marks."""
    inner_edges = {edge for mark in marks for edge in (mark.start, mark.end) if low < edge < high}
    return [
        MarkedText(context[a:b], sorted({mark.kind for mark in marks if mark.start <= a and b <= mark.end}))
        for a, b in pairwise(sorted({low, high, *inner_edges}))
    ]
