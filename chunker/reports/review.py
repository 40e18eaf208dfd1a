"""`chunker review` and `--to page.html`, which make a card of each sample, and fill those into `page.html`."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import resources
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from chunker import digests
from chunker.answers.answer import Answer, other_spans, plain_json, unread_note
from chunker.answers.rejected import has_bad_document, rejected_answers
from chunker.errors import ConfigError, warn
from chunker.inputs.pages import name_pages, page_at
from chunker.inputs.placing import PlacedAnswer
from chunker.reports.answer_files import as_answer, as_line, read_answers
from chunker.reports.excerpts import document_name, excerpt, is_right_to_left, line_at
from chunker.reports.metrics import Language
from chunker.reports.verdicts import VERDICTS, JudgedFile, ShownAnswer, comparison, gold_quotes, predicted_quote, ranked
from chunker.reports.writer import Writer
from chunker.store.destination import check_destination, claim
from chunker.store.output import Output
from chunker.text import count, text_or_json
from chunker.training.selection import Selection
from chunker.windows.passages import spans_of
from chunker.windows.source import WindowSource

_FAR = 600  # characters more on each side, which a click shows
_MOST_GOLD = 5
_MOST_OTHERS = 3
# Unless a number of samples is asked for. Mail servers take a file of this size, and a browser opens it at once.
_USUAL_SAMPLES = 1000
_USUAL_BYTES = 8_000_000
_PART_READ = "only a part of the document was read"
# These languages draw the same Chinese characters differently, so a browser must be told which it is.
_SCRIPTS = {"ja": "[\u3040-\u30fa]", "ko": "[\uac00-\ud7a3]", "zh": "[\u4e00-\u9fff]"}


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
    page: int | None = None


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


def _cards_of(selection: Selection, files: Sequence[JudgedFile], indices: Iterable[int]) -> Iterator[Card]:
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
    if quote.start is None:
        return Entry(kind, quote, None)
    return Entry(kind, quote, line_at(context, quote.start), page=page_at(context, quote.start))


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


def review_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    paths: Sequence[Path],
    to: Path,
    samples: int | None,
    language: str | None,
) -> dict[str, Any]:
    started = time.monotonic()
    rules = Language.named(language)
    if len(paths) > 2:
        raise ConfigError(f"review shows one file of answers or compares two, but got {len(paths)}")
    if to.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--to {to} must end in .html. For a table, give predict or merge --to answers.csv.")
    check_destination(to, output, paths)
    selection = Selection.open(output, overrides)
    files = [JudgedFile(selection, path, read_answers([path]), rules) for path in paths]
    data, facts = _make_page(selection, files, _short_names(paths), samples, language)
    with claim(to) as destination, destination.open() as file:
        file.write(data)
    return {"file": str(to), **facts, "bytes": len(data), "seconds": round(time.monotonic() - started, 3)}


class PageWriter(Writer):
    purpose = "a page with the answers in their passages"

    def begin(self) -> None:
        self._lines: list[bytes] = []

    def add(self, answer: Answer) -> None:
        # As lines, answers take little memory, and give the very page that `review` makes of their file.
        self._lines.append(as_line(replace(answer, candidates=answer.candidates[:1])))

    def finish(self) -> None:
        answers = (as_answer(json.loads(line)) for line in self._lines)
        judged = JudgedFile(self.selection, self.path, answers, Language.named(None))
        data, facts = _make_page(self.selection, [judged], names=[], samples=None, language=None)
        self.file.write(data)
        if facts["shown"] < facts["samples"]:
            warn(
                f"{self.path} shows only {facts['shown']:,} of {count(facts['samples'], 'question')}. For all, write "
                f"a .jsonl file too, and give it to `chunker review --samples {facts['samples']}`."
            )


def _make_page(
    selection: Selection, files: Sequence[JudgedFile], names: list[str], samples: int | None, language: str | None
) -> tuple[bytes, dict[str, Any]]:
    """Return the page and its figures. `names` are those of the files, if the answers come from any."""
    order = ranked(files)
    page = _Page(language)
    cards = []
    size = 0
    for card in _cards_of(selection, files, order[: samples or _USUAL_SAMPLES]):
        cards.append(page.card(card, len(files) == 2))
        size += len(cards[-1].encode(errors="replace"))
        if size > _USUAL_BYTES and not samples:
            break
    result: dict[str, Any] = {
        "samples": len(order),
        "shown": len(cards),
        "rejected": int((~selection.source.good).sum()),
        "labelled": selection.source.labelled,
        "answers": [{"file": str(file.path), **file.figures, "verdicts": file.counts()} for file in files],
    }
    if len(files) == 2:
        tags = Counter(tag for index in order for tag in comparison(files, index))
        result |= {name: tags[name] for name in ("differ", "a_better", "b_better")}
    limit = _window_limit(selection, files)
    gaps = _gaps(selection.source, files[0])
    html = page.whole(cards, result=result, names=names, meanings=VERDICTS, limit=limit, gaps=gaps)
    return html.encode(errors="replace"), result


def _gaps(source: WindowSource, file: JudgedFile) -> list[tuple[str, str]]:
    """Name each document or question that was not read, or not whole, with the reason. Its cards may not be shown."""
    gaps = []
    for answer in rejected_answers(source):
        if has_bad_document(source, answer.sample_index):
            gaps.append((answer.document_id or answer.example_id, f"could not be read: {answer.problem}"))
        else:
            gaps.append((answer.question, f"was not asked: {answer.problem}"))
    for index, given in file.answers.items():
        if given and given.pages_without_text:
            name = document_name(source.samples.value("document_id", index), source.samples.context(index))
            gaps.append((name, f"has no text on {name_pages(given.pages_without_text)}; a scan needs OCR to be read"))
    return list(dict.fromkeys(gaps))


def _window_limit(selection: Selection, files: Sequence[JudgedFile]) -> str:
    """Say if text was left unread. Whoever is sent the page would take "no answer" for the document's."""
    answers = [answer for file in files for answer in file.answers.values() if answer]
    if all(answer.windows is not None for answer in answers):
        partly_read = len({answer.sample_index for answer in answers if unread_note(answer)})
        return f"For {count(partly_read, 'question')}, {_PART_READ}." if partly_read else ""
    # Answers from elsewhere do not tell, so this goes by the settings.
    settings = selection.source.config.windows
    if settings.top_k and selection.counts.outranked_windows:
        return f"For each question, {_PART_READ}: the {count(settings.top_k, 'window')} that matched it best."
    if settings.max_windows and any(unit.count_unfinished() for unit in selection.source.unit_windows()):
        return f"For each question, {_PART_READ}: the first {count(settings.max_windows, 'window')}."
    return ""


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Name the files for a page that may be sent on: with their folders only if that tells them apart."""
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    shared = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    return [os.path.relpath(path, shared) for path in paths]


class _Page:
    """The template of the page. `language` is that of the data, if it was named."""

    def __init__(self, language: str | None) -> None:
        from jinja2 import Environment, StrictUndefined  # late, since most files of answers are no page

        self._language = language
        # Every value is escaped, so the data stays text.
        jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        jinja.filters |= {"script": self._script_attributes, "lines": _without_blank_lines, "as_text": text_or_json}
        jinja.globals["count"] = count
        template = resources.files(__package__) / "page.html"
        self._template = jinja.from_string(template.read_text(encoding="utf-8"))

    def card(self, card: Card, has_two_files: bool) -> str:
        return str(self._template.module.article(card, has_two_files))  # type: ignore[attr-defined]

    def whole(self, cards: Iterable[str], **facts: Any) -> str:
        return str(self._template.module.page(Markup("".join(cards)), **facts))  # type: ignore[attr-defined]

    def _script_attributes(self, text: str) -> Markup:
        """Give a text its direction and language."""
        language = self._language or next((code for code, script in _SCRIPTS.items() if re.search(script, text)), "")
        return Markup('dir="{}" lang="{}"').format("rtl" if is_right_to_left(text) else "ltr", language)


def _without_blank_lines(text: str) -> str:
    """Shrink each run of white space, since documents made from PDFs are mostly blank lines and padding."""
    return re.sub(r"[\s\x00]+", lambda gap: "\n" if {*gap[0]} & {*"\n\r\u2029"} else " ", text)
