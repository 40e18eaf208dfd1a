"""With labels and a `top_k`, `ask` first learns which windows are worth reading."""

from collections.abc import Sequence
from typing import Any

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
from chunker.text import count


def learn_from_labels(output: Output, labels: Sequence[Label], top_k: int, executor: Executor) -> dict[str, Any] | None:
    """Write a ranker beside an output with all windows. Return its figures, or None if no label teaches anything."""
    source = open_source(output)
    places = SampleLabels(labels, source).places()
    if not any(places.values()):
        warn("no label in use has a quote, so there is nothing to learn from. --top-k goes by the questions' words")
        return None
    ranker, figures = learn(source, places, [top_k], executor.reporter, executor.workers)
    path = output.folder.parent / LEARNED
    write_if_changed(path, ranker.to_json())
    asked = {question_key(question) for question in source.samples.units[0].values("question") if question}
    executor.reporter.note(_describe(figures, len(asked)))
    return {"file": str(path), **figures}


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
