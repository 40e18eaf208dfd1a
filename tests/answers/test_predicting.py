"""`predict`, as far as it needs no PyTorch."""

import math
from importlib.util import find_spec

import numpy as np
import pytest

import chunker
from tests.support import label_model, random_rows, row, snapshot


def test_predict_gives_what_decode_gives_and_does_so_as_it_goes(either):
    either.run(rows := random_rows(100, 40))
    calls = []
    answers = chunker.predict(either.output, lambda batch: calls.append(1) or label_model(batch), 4, null_threshold=0)
    first = next(answers)
    assert len(calls) < 40
    (batch,) = chunker.batches(either.output, 10**6, return_tensors="np")
    assert [first, *answers] == chunker.decode(either.output, *label_model(batch), null_threshold=0)
    assert first.text == rows[0]["answers"]["text"][0]


@pytest.mark.skipif(bool(find_spec("torch")), reason="PyTorch is installed")
def test_without_pytorch_predict_names_the_extra(project):
    project.run([row()])
    assert "qa-chunker[predict]" in project.invoke("predict", "out", "any", "--to", "a.json", code=1).stderr


@pytest.mark.parametrize(
    "target",
    ["in.jsonl", "model/config.json", "out/manifest.json", "out/rejected.jsonl", "out/tokenizer/tokenizer.json"],
)
def test_predict_writes_over_no_input_and_no_output(project, target):
    project.write("model/config.json", "{}")
    project.run([{"example_id": "a", "question": "Who?", "text": "a"}], input={"columns": {"context": "text"}})
    before = snapshot(project.folder)
    assert f"--to {target} is " in project.invoke("predict", "out", "model", "--to", target, code=2).stderr
    assert snapshot(project.folder) == before


def prefers_no_answer(batch):
    logits = np.zeros(batch["input_ids"].shape)
    logits[:, 0] = 5
    return logits, logits


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ([{"question": "Which law governs?", "context": "Oslo"}], ""),
        ([row("Oslo"), row("Oslo", ("Oslo", 0))], ""),
        ([row("Oslo", ("Oslo", 0))], "Oslo"),
    ],
    ids=["unlabelled", "some unanswerable", "all answerable"],
)
def test_no_answer_is_allowed_unless_every_row_has_one(project, rows, text):
    project.run(rows)
    assert next(chunker.predict(project.output, prefers_no_answer)).text == text
    for always in (None, math.inf):
        answer = next(chunker.predict(project.output, prefers_no_answer, null_threshold=always))
        assert (answer.text, answer.spans) == ("Oslo", [])
    assert chunker.Chunker.from_output(project.output).predict(prefers_no_answer, "Which?", "Oslo")[0].text == ""
