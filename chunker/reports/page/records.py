"""What the page knows of each document and its answers, as plain values for its script."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from chunker.answers.answer import Answer, cached_pages_without_text, other_spans, plain_json, unread_note
from chunker.inputs.labels import text_digest
from chunker.inputs.pages import page_at
from chunker.inputs.placing import PlacedAnswer
from chunker.reports.excerpts import document_name
from chunker.reports.metrics import Language, compare, language_by_script
from chunker.reports.shown_answers import NO_QUOTE, ShownAnswer, gold_quotes, shown_span
from chunker.reports.verdicts import JudgedFile, comparison
from chunker.text import text_or_json
from chunker.training.selection import Selection
from chunker.windows.passages import spans_of

_LONGEST_KEPT = 200  # characters of a kept column's value


class Document(NamedTuple):
    text: str
    record: dict[str, Any]  # with its `samples`


class Records:
    """Describes the samples in `order`, which is that of the list. Those that no model was asked may be among them."""

    def __init__(
        self, selection: Selection, files: Sequence[JudgedFile], order: Sequence[int], language: Language
    ) -> None:
        self._selection = selection
        self._source = selection.source
        self._samples = selection.source.samples
        self._files = files
        self._ranks = {index: rank for rank, index in enumerate(order)}
        self._language = language
        self._sample_of_window = selection.numbers("sample_index")

    def documents(self, all_indices: Iterable[int]) -> Iterator[Document]:
        """Yield each document that has a sample to show. `all_indices` also has the samples that are left out."""
        groups = defaultdict(list)
        for index in sorted(all_indices):
            id = self._samples.value("document_id", index)
            groups[id, text_digest(self._samples.context(index))].append(index)
        texts_of_id = Counter(id for id, _ in groups)
        for (id, digest), indices in groups.items():
            shown = [index for index in indices if index in self._ranks]
            if not shown:
                continue
            text = self._samples.context(shown[0])
            record = {
                "id": id,
                "name": document_name(id, text),
                "digest": digest,
                "is_known_by_id": bool(id) and texts_of_id[id] == 1,
                "has_scans": bool(cached_pages_without_text(text)),
                "language": self._language_of(text),
                "asked": len(indices),
                "samples": [self._sample(index, text) for index in shown],
            }
            yield Document(text, _without_nulls(record))

    def _language_of(self, text: str) -> str | None:
        """Name a text's language for the browser, since Chinese characters are drawn differently in each."""
        by_script = language_by_script(text)
        return by_script if by_script in ("ja", "ko") else self._language.code or by_script

    def _sample(self, index: int, context: str) -> dict[str, Any]:
        samples, row = self._samples.find(index)
        names = self._source.kept_schema.names
        kept = plain_json({name: samples.value(self._source.stored_name(name), row) for name in names})
        record = {
            "rank": self._ranks[index],
            "id": samples.value("example_id", row),
            "question": samples.value("question", row),
            "kept": [[name, _shortened(text_or_json(value))] for name, value in kept.items() if value is not None],
        }
        if not self._source.good[index]:
            unread = {"verdict": "unread"}
            return record | {"problem": self._source.rejection(index), "answers": [unread] * len(self._files)}
        gold = samples.answers(row)
        record["tags"] = comparison(self._files, index)
        record["answers"] = [self._answer(file, index, context, gold) for file in self._files]
        if self._source.labelled:
            record["gold"] = [_quote(each, context) for each in self._gold_quotes(index, gold)]
        for file in self._files:
            record |= _label(file, index, context)
        return record

    def _gold_quotes(self, index: int, gold: list[PlacedAnswer]) -> list[ShownAnswer]:
        """Put first the places that the answer touches, and then those that a window held."""
        rows = self._selection.rows[slice(*self._sample_of_window.searchsorted([index, index + 1]))]
        windows = list(spans_of(self._source, rows)) if gold and len(rows) else []
        answer = self._files[0].shown.get(index, ShownAnswer(""))
        return sorted(gold_quotes(gold, windows), key=lambda quote: (not quote.overlaps(answer), bool(quote.remark)))

    def _answer(self, file: JudgedFile, index: int, context: str, gold: list[PlacedAnswer]) -> dict[str, Any]:
        """Describe what one file's model said. `quotes` is empty for "none", and absent if it said nothing."""
        record: dict[str, Any] = {"verdict": file.verdicts[index]}
        if index in file.f1:
            record["f1"] = round(file.f1[index], 1)
        answer = file.answers[index]
        if answer is None:
            return record
        best = _model_answer(answer, file.shown[index], context, gold)
        if best and best.start is None and record["verdict"] == "right":  # a right "Yes" need not be in the document
            best = best._replace(remark=None)
        quotes = [best] if best and best.text else []
        others = [] if answer.checked else [shown_span(each, context, gold) for each in other_spans(answer)]
        if quotes and self._source.config.labels.quotes_all:  # the model was asked for all, so all are its answer
            quotes += others
        candidates = [
            ShownAnswer(each.text, probability=each.probability, remark=NO_QUOTE)
            if each.start is None
            else shown_span(each, context, gold)
            for each in answer.candidates
        ]
        others = _besides(quotes, others)
        candidates = _besides([*quotes, *others], candidates)
        record |= {
            "quotes": best and [_quote(each, context) for each in quotes],
            "probability": best and _rounded(best.probability),
            "others": [_bare_quote(each) for each in others],
            "candidates": [_bare_quote(each) for each in candidates],
            "note": unread_note(answer) or None,
        }
        if best and not best.text and answer.candidates and not answer.checked:
            record["nearest"] = self._nearest(answer, index, context)
        return _without_nulls(record)

    def _nearest(self, answer: Answer, index: int, context: str) -> dict[str, Any]:
        """Describe the candidate that lost to "no answer", and how near it came to that and to the gold answer."""
        best = answer.candidates[0]
        record = _bare_quote(shown_span(best, context, []))
        margin = answer.null_score - best.score
        if math.isfinite(margin):
            record["margin"] = math.ceil(10 * margin) / 10  # up, so that it serves as a threshold
        samples, row = self._samples.find(index)
        if gold := samples.right_texts(row):
            record["f1"] = round(100 * compare(best.text, gold, False, self._language)[1])
        return record


def _model_answer(answer: Answer, shown: ShownAnswer, context: str, gold: list[PlacedAnswer]) -> ShownAnswer | None:
    if answer.checked:
        return shown_span(answer.model_answer, context, gold) if answer.model_answer else None
    return None if answer.status == "unread" else shown


def _label(file: JudgedFile, index: int, context: str) -> dict[str, Any]:
    """Return the person's label that a file has for a sample, or its outdated one."""
    answer = file.answers[index]
    if answer and answer.checked:
        quotes = [file.shown[index], *(shown_span(each, context, []) for each in other_spans(answer))]
        quotes = quotes if quotes[0].text else []
        if all(each.start is not None for each in quotes):
            return {"label": [_quote(ShownAnswer(each.text, each.start, each.end), context) for each in quotes]}
        return {"outdated": [each.text for each in quotes]}
    return {} if not answer or answer.outdated_label is None else {"outdated": answer.outdated_label}


def _besides(shown: list[ShownAnswer], more: list[ShownAnswer]) -> list[ShownAnswer]:
    """Keep those of `more` that are not shown yet."""
    present = {(each.text, each.start) for each in shown}
    return [each for each in more if (each.text, each.start) not in present]


def _quote(shown: ShownAnswer, context: str) -> dict[str, Any]:
    """Describe a quote so that the grid can show it without unpacking its document."""
    if shown.start is None:
        return _bare_quote(shown)
    text = context[shown.start : shown.end]
    return _without_nulls(_bare_quote(shown) | {"text": text, "page": page_at(context, shown.start)})


def _bare_quote(shown: ShownAnswer) -> dict[str, Any]:
    """Describe a quote without the text that its document has."""
    text = shown.text if shown.start is None else None
    return _without_nulls(shown._asdict() | {"text": text, "probability": _rounded(shown.probability)})


def _rounded(probability: float | None) -> float | None:
    return float(f"{probability:.3g}") if probability is not None and math.isfinite(probability) else None


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_KEPT else f"{text[:_LONGEST_KEPT]}…"


def _without_nulls(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None}
