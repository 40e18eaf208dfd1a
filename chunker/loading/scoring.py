"""Exact match and F1, as SQuAD's evaluation defines them."""

import re
import string
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from chunker.errors import ChunkerWarning, OutputError
from chunker.loading.answers import Answer
from chunker.loading.decoding import warn_if_windows_dropped
from chunker.store.output import OutputPath, open_output
from chunker.text import count

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def score(output: OutputPath, answers: Iterable[Answer], *, split: str | None = None) -> dict[str, Any]:
    """`exact_match` and `f1` from 0 to 100, over the `samples` that were chunked. `rejected` counts the other rows.

    An output with unanswerable rows is scored by SQuAD 2.0's rules, and each kind of row gets figures of its own.
    """
    opened = open_output(output, split)
    manifest = opened.manifest
    if not manifest.labelled:
        raise OutputError(f"{opened.folder} was made from input without answers, so there is nothing to score against.")
    warn_if_windows_dropped(opened)
    predicted: dict[tuple[int, str], str] = {}
    for answer in answers:
        if predicted.setdefault((answer.sample_index, answer.example_id), answer.text) != answer.text:
            raise ValueError(f"sample {answer.sample_index} has two different answers; decode all its windows at once")
    version_2 = manifest.counts.unanswerable > 0

    results, answerable, missing = [], [], 0
    for unit in manifest.units:
        samples = opened.samples(unit)
        columns = map(samples.values, ("sample_index", "example_id", "answers", "rejected"))
        for index, id, gold, rejected in zip(*columns, strict=True):
            if rejected is None:
                text = predicted.pop((index, id), None)
                missing += text is None
                results.append(
                    (0.0, 0.0) if text is None else _compare(text, [each["text"] for each in gold], version_2)
                )
                answerable.append(bool(gold))
    for index, id in predicted:
        raise ValueError(f"{opened.folder} has no sample {index} with id {id!r}; these answers are another output's")
    if missing:
        warnings.warn(f"no answer was given for {count(missing, 'sample')}; they count as wrong", ChunkerWarning, 2)

    table, has_answer = np.array(results), np.array(answerable)
    figures = _means(table) | {"rejected": manifest.counts.rejected}
    for name, chosen in (("answerable", has_answer), ("unanswerable", ~has_answer)) if version_2 else ():
        if chosen.any():
            figures |= {f"{name}_{key}": value for key, value in _means(table[chosen]).items()}
    return figures


def _means(results: Any) -> dict[str, Any]:
    exact_match, f1 = (100 * results.mean(axis=0)).tolist()
    return {"exact_match": exact_match, "f1": f1, "samples": len(results)}


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_PUNCTUATION)).split()


def _compare(text: str, gold: list[str], version_2: bool) -> tuple[float, float]:
    words, truths = _words(text), list(map(_words, gold))
    if version_2:
        truths = [truth for truth in truths if truth]
        if not truths:
            return float(not words), float(not words)
    shared = ((Counter(words) & Counter(truth)).total() for truth in truths)
    f1 = max(2 * both / (len(words) + len(truth)) if both else 0.0 for both, truth in zip(shared, truths, strict=True))
    return float(words in truths), f1
