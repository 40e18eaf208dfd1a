"""`chunker.score`, its command, and `chunker.compute_metrics`."""

import math
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chunker.answers.answer import Answer
from chunker.answers.decoder import DecodingOptions, NullThreshold
from chunker.answers.predict import decode_predictions, decoder_for
from chunker.arrays import Array
from chunker.errors import ChunkerError, DataError, OutputError, warn
from chunker.readers.local_model import reading_type_of
from chunker.readers.windows_to_read import lost_counts, warn_if_answers_are_longer, warn_if_windows_are_missing
from chunker.reports import metrics
from chunker.reports.answer_files import read_answers
from chunker.reports.matching import paired
from chunker.reports.metrics import Language
from chunker.store.learned import describe_learned_from
from chunker.text import count, quote, text_or_json
from chunker.training.collator import Side
from chunker.training.groups import GroupName, Groups
from chunker.training.selection import Selection
from chunker.training.windows import OutputOrWindows, open, selection_of

MANY_UNSPACED = 0.05  # of the answerable samples


class _Result(NamedTuple):
    """The scores of one sample, from 0 to 1."""

    answerable: bool
    exact_match: float
    f1: float
    margin: float  # of the null over the best candidate; NaN if unknown
    exact_match_if_answered: float
    f1_if_answered: float
    if_unanswered: float
    baseline: float  # of an empty text


class _Totals:
    """The results of a set of samples."""

    def __init__(self) -> None:
        self._results = array("d")
        self._spans = metrics.Curve()
        self._candidates = metrics.Curve()

    def add(self, result: _Result, matches: tuple[metrics.Matches, metrics.Matches] | None) -> None:
        self._results.extend(result)
        if matches:
            self._spans.add(matches[0])
            self._candidates.add(matches[1])

    def figures(self, squad_2: bool, with_spans: bool) -> dict[str, Any]:
        results = np.frombuffer(self._results, [(name, float) for name in _Result._fields])
        figures = _means(results)
        if squad_2:
            figures |= _squad_2_figures(results)
        if with_spans:
            precision, recall = (float(values[-1]) for values in self._spans.points())
            figures["span_precision"] = precision
            figures["span_recall"] = recall
            figures["span_f1"] = 2 * precision * recall / (precision + recall) if recall else 0.0
            figures["aupr"] = self._candidates.area()
        return figures


def _squad_2_figures(results: Array) -> dict[str, Any]:
    figures = {"baseline_f1": 100 * float(results["baseline"].mean())}
    is_answerable = results["answerable"] > 0
    for name, chosen in (("answerable", is_answerable), ("unanswerable", ~is_answerable)):
        if chosen.any():
            figures |= {f"{name}_{key}": value for key, value in _means(results[chosen]).items()}
    margins = results["margin"]
    if np.isfinite(margins).any() and not np.isnan(margins).any():
        best_match, _ = metrics.best_threshold(margins, results["exact_match_if_answered"], results["if_unanswered"])
        best_f1, threshold = metrics.best_threshold(margins, results["f1_if_answered"], results["if_unanswered"])
        figures |= {"best_exact_match": best_match, "best_f1": best_f1, "best_null_threshold": threshold}
    return figures


def score(
    output: OutputOrWindows,
    answers: Iterable[Answer | Mapping[str, Any]] | Mapping[str, str] | str | os.PathLike[str],
    *,
    split: str | None = None,
    spans: bool = False,
    by: str | None = None,
    per_sample: bool = False,
    language: str | None = None,
) -> dict[str, Any]:
    """Return `exact_match` and `f1` from 0 to 100, over the `samples` that were chunked. `rejected` counts the rest.

    With unanswerable rows, SQuAD 2.0's rules hold. `spans` adds CUAD's figures, `by` those of each file, question,
    document or value of a kept column, and `per_sample` those of each sample. `answers` may also be
    `{example_id: text}`, a file of answers, or its parsed lines. With a `language`, such as "zh", words are counted as
    MLQA's script counts them.
    """
    selection = selection_of(output, split)
    rules = Language.named(language)
    check_scorable(selection)
    groups = None if by is None else selection.groups(by)
    judged = selection.source.good
    if not selection.is_whole:
        judged = np.isin(np.arange(len(judged)), selection.numbers("sample_index"))
    if not judged.any():
        raise ValueError("there is no window, and so no sample to score")
    return score_pairs(selection, paired(selection, answers, judged), rules, spans, groups, per_sample)


def score_pairs(
    selection: Selection,
    pairs: Iterable[tuple[int, Answer | None]],
    rules: Language,
    spans: bool = False,
    groups: Groups | None = None,
    per_sample: bool = False,
) -> dict[str, Any]:
    """Score answers that are paired with their `sample_index`."""
    warn_if_windows_are_missing(selection)
    source = selection.source
    squad_2 = source.has_unanswerable
    total = _Totals()
    group_totals = defaultdict[GroupName, _Totals](_Totals)
    listed = []
    token_limits = set()
    unsplit = Counter[bool]()  # the answerable samples, by whether the rules fail to split their answer into words
    unread = 0
    checked = 0
    learned_from = Counter[bool]()
    for index, answer in pairs:
        learned_from[bool(source.learned_from[index] or (answer and answer.learned_from))] += 1
        if answer and answer.status == "unread":  # which must not count as a right "no answer"
            answer = None
            unread += 1
        if answer and answer.checked:
            checked += 1
        if answer and answer.max_answer_tokens:
            token_limits.add(answer.max_answer_tokens)
        samples, row = source.samples.find(index)
        gold = samples.gold_texts(row)
        if gold:
            unsplit[rules.cannot_split(gold[0])] += 1
        result = _score_sample(answer, samples.right_texts(row), squad_2, rules)
        matches = _span_matches(answer, gold, rules) if spans else None
        total.add(result, matches)
        if groups:
            group_totals[groups.name_of(index)].add(result, matches)
        if per_sample:
            own = {"sample_index": index, "example_id": samples.value("example_id", row)}
            scores = {"exact_match": 100.0 * result.exact_match, "f1": 100.0 * result.f1}
            listed.append(own | {"text": answer.text if answer else None, "gold": gold} | scores)

    if unread:
        warn(f"a reply is missing for {count(unread, 'sample')} without an answer; a score counts them as wrong")
    if checked:
        warn(
            f"the scores include {count(checked, 'answer')} that a person gave, and not the model. To score the model "
            "alone, write its answers without --labels"
        )
    if learned_from[True]:
        warn(describe_learned_from(learned_from[True], learned_from.total()))
    warn_if_answers_are_longer(selection, min(token_limits, default=None))
    if unsplit[True] > MANY_UNSPACED * unsplit.total():
        warn(
            f"{unsplit[True] / unsplit.total():.0%} of the gold answers are in a script without spaces, where each "
            "counts as one word, so F1 means little. Name their language as zh, ja or th, with --language or language=",
        )
    report = total.figures(squad_2, spans)
    report["rejected"] = int((~source.good).sum()) if selection.is_whole else 0
    report |= lost_counts(selection)
    if groups:
        report["groups"] = {name: group.figures(squad_2, spans) for name, group in group_totals.items()}
    if per_sample:
        report["per_sample"] = sorted(listed, key=lambda each: each["sample_index"])
    return report


def check_scorable(selection: Selection) -> None:
    if not selection.source.labelled:
        raise OutputError(f"{selection} was made from input without answers, so there is nothing to score against.")


def _score_sample(answer: Answer | None, gold: list[str], squad_2: bool, language: Language) -> _Result:
    baseline = metrics.compare("", gold, squad_2, language)[1] if squad_2 else 0
    if answer is None:
        return _Result(bool(gold), 0, 0, math.inf, 0, 0, 0, baseline)
    scores = metrics.compare(answer.text, gold, squad_2, language)
    best = answer.candidates[0] if answer.candidates else answer
    is_written = best.start is None or answer.null_score == -math.inf  # and so not weighed against a null score
    margin = math.nan if is_written else answer.null_score - best.score
    if_answered = scores
    if not gold:
        if_answered = (float(not best.text), float(not best.text))
    elif best.text != answer.text:
        if_answered = metrics.compare(best.text, gold, squad_2, language)
    return _Result(bool(gold), *scores, margin, *if_answered, not gold, baseline)


def _span_matches(
    answer: Answer | None, gold: list[str], language: Language
) -> tuple[metrics.Matches, metrics.Matches]:
    """Match the spans, all of which count, and the candidates, which count by their probability."""
    spans: dict[str, float] = {}
    candidates: dict[str, float] = {}
    if answer:
        spans = {each.text: 1.0 for each in answer.spans}
        for each in answer.candidates:
            probability = 1.0 if each.probability is None else each.probability
            candidates[each.text] = max(probability, candidates.get(each.text, 0))
    return metrics.match(spans, gold, language), metrics.match(candidates, gold, language)


def _means(results: Array) -> dict[str, Any]:
    return {name: 100 * float(results[name].mean()) for name in ("exact_match", "f1")} | {"samples": len(results)}


def compute_metrics(
    output: OutputOrWindows,
    *,
    padding_side: Side = "right",
    n_best: int = 20,
    max_answer_tokens: int | None = None,
    null_threshold: NullThreshold = "auto",
    spans: bool = False,
    by: str | None = None,
    language: str | None = None,
    split: str | None = None,
) -> Callable[[Any], dict[str, Any]]:
    """Make Trainer's `compute_metrics`, for an `eval_dataset` of these same windows. It gives `score`'s figures.

    `by` adds those of each group, under keys such as "cuad.parquet/f1".
    """
    windows = open(output, split=split)
    selection = selection_of(windows)
    Language.named(language)  # a wrong one should not wait for the first evaluation
    check_scorable(selection)
    prefixes = {} if by is None else _key_prefixes(selection.groups(by))
    if selection.source.config.is_chat:
        raise ValueError(
            f"{selection} has chat windows, whose answers Trainer shows to the model, so it can give only their "
            "loss. For scores, call chunker.score(windows, chunker.predict(windows, model))."
        )
    options = DecodingOptions(n_best, max_answer_tokens, null_threshold)
    decoder = decoder_for(selection, reading_type_of(selection.source), options)

    def score_predictions(predictions: Any) -> dict[str, Any]:
        answers = decode_predictions(decoder, predictions, padding_side)
        report = score(windows, answers, spans=spans, by=by, language=language)
        for group, figures in report.pop("groups", {}).items():  # Trainer logs only plain numbers
            report |= {prefixes[group] + name: value for name, value in figures.items()}
        return report

    return score_predictions


def _key_prefixes(groups: Groups) -> dict[GroupName, str]:
    """Begin each group's keys with its name. The slash keeps a group "answerable" from replacing `answerable_f1`."""
    prefixes = {name: f"{text_or_json(name)}/" for name in groups.names}
    if None in prefixes and "null" in prefixes:
        raise ValueError(
            f'the column {quote(groups.by)} has both nulls and the text "null", whose figures would have the same '
            "keys. Rename one of them in the input."
        )
    return prefixes


def score_files(
    path: str, split: str | None, overrides: Mapping[str, Any], files: list[Path], options: dict[str, Any]
) -> dict[str, Any]:
    """Score files of answers, with the `options` of `chunker.score`."""
    with as_data_errors():
        return score(open(path, split=split, overrides=overrides), read_answers(files), **options)


@contextmanager
def as_data_errors(place: str = "") -> Iterator[None]:
    """Turn a ValueError, which in Python means a wrong argument, into a fault in the file that a command reads."""
    try:
        yield
    except ValueError as error:
        raise error if isinstance(error, ChunkerError) else DataError(f"{place}{error}") from None
