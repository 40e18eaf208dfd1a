"""All that the page shows of one sample."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from chunker import digests
from chunker.answers.answer import other_spans, plain_json, unread_note
from chunker.inputs.placing import PlacedAnswer
from chunker.reports.excerpts import document_name, excerpt, line_at
from chunker.reports.verdicts import JudgedFile, Quote, comparison, gold_quotes, predicted_quote
from chunker.training.selection import Selection
from chunker.windows.passages import spans_of

# The text round some answers, cut into pieces at their edges.


_FAR = 600  # characters more on each side, which a click shows


class Mark(NamedTuple):
    start: int
    end: int
    kind: str


class Piece(NamedTuple):
    text: str
    kinds: list[str]  # of the marks that cover it


class MarkedPassage(NamedTuple):
    line: int  # of the mark that it is shown for
    before: list[Piece]
    near: list[Piece]
    after: list[Piece]


def marked_passages(context: str, wanted: Sequence[Mark], marks: Sequence[Mark]) -> list[MarkedPassage]:
    """A passage for each wanted mark, or one for several that are close. Each shows all `marks` that lie in it."""
    stretches: list[tuple[int, int]] = []
    for low, high in sorted(excerpt(context, mark.start, mark.end) for mark in wanted):
        if stretches and low <= stretches[-1][1]:
            stretches[-1] = stretches[-1][0], max(stretches[-1][1], high)
        else:
            stretches.append((low, high))
    firsts: dict[tuple[int, int], int] = {}  # where each stretch's first mark starts, in the order of the marks
    for mark in wanted:
        firsts.setdefault(next(each for each in stretches if mark.start <= each[1]), mark.start)
    passages = []
    for (low, high), first in firsts.items():
        far_low, far_high = excerpt(context, low, high, _FAR)
        parts = (_pieces(context, a, b, marks) for a, b in pairwise((far_low, low, high, far_high)))
        passages.append(MarkedPassage(line_at(context, first), *parts))
    return passages


def _pieces(context: str, low: int, high: int, marks: Sequence[Mark]) -> list[Piece]:
    edges = {low, high, *(edge for mark in marks for edge in (mark.start, mark.end) if low < edge < high)}
    return [
        Piece(context[a:b], sorted({mark.kind for mark in marks if mark.start <= a and b <= mark.end}))
        for a, b in pairwise(sorted(edges))
    ]


_MOST_GOLD, _MOST_OTHERS = 5, 3


class Row(NamedTuple):
    kind: str  # "a" or "b" for the answers of the two files, or "gold"
    quote: Quote
    line: int | None
    verdict: str | None = None
    f1: float | None = None
    note: str = ""  # of text that was not read


class Section(NamedTuple):
    rows: list[Row]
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
    source, owners = selection.source, selection.numbers("sample_index")
    for index in indices:
        (samples, row), context = source.samples.find(index), source.samples.context(index)
        given, gold = samples.answers(row), []
        if given:
            own_rows = selection.rows[slice(*owners.searchsorted([index, index + 1]))]
            gold = gold_quotes(given, list(spans_of(source, own_rows)) if len(own_rows) else [])
        answers, others = _predicted_rows(files, index, context, given)
        gold_rows = [_row("gold", quote, context) for quote in _distinct(gold, answers[0].quote)]
        if source.labelled and not gold:
            gold_rows = [Row("gold", Quote(""), None)]
        marks = [*_marks(answers), *_marks(Row("gold", quote, None) for quote in gold)]
        document_id = samples.value("document_id", row)
        yield Card(
            sample_index=index,
            example_id=samples.value("example_id", row),
            question=samples.value("question", row),
            document=document_name(document_id, context),
            document_key=digests.of_bytes((document_id or context).encode())[:12],
            kept=plain_json({name: samples.value(source.stored_name(name), row) for name in source.kept_schema.names}),
            tags=[*(file.verdicts[index] for file in files), *comparison(files, index)],
            answers=_section([*answers, *gold_rows], len(answers) + _MOST_GOLD, context, marks),
            others=_section(others, _MOST_OTHERS, context, [*marks, *_marks(others)]),
        )


def _predicted_rows(
    files: Sequence[JudgedFile], index: int, context: str, gold: list[PlacedAnswer]
) -> tuple[list[Row], list[Row]]:
    """Each file's answer, and the other spans of all files, likeliest first."""
    answers, others = [], []
    for kind, file in zip("ab", files, strict=False):
        answer = file.answers[index]
        quote = predicted_quote(answer, context, gold) if answer else Quote("")
        note = unread_note(answer) if answer else ""
        answers.append(
            _row(kind, quote, context)._replace(verdict=file.verdicts[index], f1=file.f1.get(index), note=note)
        )
        spans = other_spans(answer) if answer else []
        others += [_row(kind, predicted_quote(span, context, gold), context) for span in spans]
    return answers, sorted(others, key=lambda row: -row.quote.probability)


def _row(kind: str, quote: Quote, context: str) -> Row:
    return Row(kind, quote, None if quote.start is None else line_at(context, quote.start))


def _distinct(gold: list[Quote], predicted: Quote) -> list[Quote]:
    """Each text once. A place that the prediction touches comes first, and then those that a window held."""

    def touches(quote: Quote) -> bool:
        return (quote.start or 0) < (predicted.end or 0) and (predicted.start or 0) < (quote.end or 0)

    first: dict[str, Quote] = {}
    for quote in sorted(gold, key=lambda quote: (not touches(quote), bool(quote.remark))):
        first.setdefault(quote.text, quote)
    return list(first.values())


def _marks(rows: Iterable[Row]) -> list[Mark]:
    places = ((row.quote.start, row.quote.end, row.kind) for row in rows)
    return [Mark(start, end, kind) for start, end, kind in places if start is not None and end is not None]


def _section(rows: list[Row], most: int, context: str, marks: list[Mark]) -> Section:
    return Section(rows[:most], len(rows[most:]), marked_passages(context, _marks(rows[:most]), marks))
