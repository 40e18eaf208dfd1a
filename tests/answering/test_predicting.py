"""`predict`, as far as it needs no PyTorch."""

from importlib.util import find_spec

import pytest

import chunker
from tests.support import label_model, random_rows, row, snapshot


def test_predict_gives_what_decode_gives_and_does_so_as_it_goes(either):
    either.run(rows := random_rows(200, 40))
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
    "target", ["in.jsonl", "other.jsonl", "out/manifest.json", "out/rejected.jsonl", "out/tokenizer/tokenizer.json"]
)
def test_predict_writes_over_nothing_but_answers(project, target):
    project.write("other.jsonl", [row(id="a")])
    project.run([{"example_id": "a", "question": "Who?", "text": "a"}], input={"columns": {"context": "text"}})
    before = snapshot(project.folder)
    assert "does not hold answers" in project.invoke("predict", "out", "any", "--to", target, code=2).stderr
    assert snapshot(project.folder) == before
