"""With labels and a `top_k`, `ask` first learns which windows are worth reading."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chunker.answers.label_files import Label
from chunker.answers.labels import SampleLabels
from chunker.ask.work_folder import LEARNED, write_if_changed
from chunker.errors import warn
from chunker.inputs.labels import question_key
from chunker.learning.judging import describe_judging
from chunker.learning.learn import learn
from chunker.readers.executor import Executor
from chunker.store.opening import open_source
from chunker.store.output import Output
from chunker.text import count, quote, with_examples

_MUCH_SHORTER = 2  # times


def learn_from_labels(output: Output, labels: Sequence[Label], top_k: int, executor: Executor) -> dict[str, Any] | None:
    """Write a ranker beside an output with all windows. Return its figures, or None if no label teaches anything."""
    source = open_source(output)
    places = SampleLabels(labels, source).places()
    if not any(places.values()):
        warn(
            "no label in use has a quote, so --top-k goes by the questions' own words. To learn from labelled "
            "documents, name them beside the others, or give --set windows.ranker=FILE from `chunker learn`"
        )
        return None
    ranker, figures = learn(source, places, [top_k], executor.reporter, executor.workers)
    path = output.folder.parent / LEARNED
    write_if_changed(path, ranker.to_json())
    executor.reporter.note(_describe(figures, len(_asked(output))))
    windows = source.window_counts(np.flatnonzero(source.good))
    share_read = windows.clip(0, top_k).sum() / windows.sum()
    if figures["top_k"][0]["window_share"] > _MUCH_SHORTER * share_read:
        warn(
            "the labelled documents are much shorter than the others, in which --top-k will miss more answers than "
            "these suggest. Label some long ones too"
        )
    return {"file": str(path), **figures}


def warn_of_unknown_questions(output: Output) -> None:
    """Name the questions that a ranker from elsewhere lacks. If it lacks all, the run has said so."""
    if not output.ranker:
        return
    asked = _asked(output)
    lessons = output.ranker.lessons(asked)
    if any(lessons) and not all(lessons):
        unknown = [quote(question) for question, lesson in zip(asked, lessons, strict=True) if not lesson]
        heading = (
            f"windows.ranker does not know {count(len(unknown), 'question')}, for which --top-k may miss far more "
            "answers. If it learned one in other words, ask it in those:"
        )
        warn(with_examples(heading, unknown, len(unknown)))


def _asked(output: Output) -> list[str]:
    """List the distinct questions. Every unit has them all, since each is asked of each document."""
    questions = output.samples(output.manifest.units[0]).values("question")
    return list({question_key(question): question for question in questions if question}.values())


def _describe(figures: dict[str, Any], asked: int) -> str:
    row = figures["top_k"][0]
    taught = figures["questions"] - figures["questions_without_answers"]
    sentences = [f"Learned from {count(figures['documents'], 'labelled document')} which windows are worth reading."]
    if row["kept_with"] is not None:
        answers = "answers" if taught == asked else f"the answers to the {count(taught, 'question')} with quotes"
        sentences.append(
            f"With --top-k {row['top_k']}, about {row['kept_with']:.0%} of {answers} are likely to be in the windows "
            f"that are read, against {row['kept_without']:.0%} without labels."
        )
    sentences.append(describe_judging(figures))
    if taught < asked:
        sentences.append(
            f"No label has a quote for {count(asked - taught, 'other question')}, for which far more answers may be "
            "missed. Label those too."
        )
    return " ".join(sentences)
