"""The command `chunker init`, and the file that it writes."""

import json

import datasets
import pytest

import chunker
from tests.support import FLAN, SAMPLE_DATA, SMOLLM, row, snapshot


def init(project, data, *options, code=0):
    project.config.unlink(missing_ok=True)
    return project.invoke("init", data, "--tokenizer", project.tokenizer, *options, code=code)


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.jsonl", [row("a b", ("b", 2), id="x")]),
        ("no: [${name}] #1.jsonl", [{"qid": "x", "Query": "Which?", "doc": {"text": "a b"}, "answer": "b"}]),
        ("sheet.csv", " ID;Question Text;Passage;Answer;Start\r\nx;Which?;b b;b;2\r\n"),
        (
            "squad.json",
            json.dumps({"data": [{"paragraphs": [{"context": "a b", "qas": [row("a b", ("b", 2), id="x")]}]}]}),
        ),
    ],
)
def test_init_writes_a_config_that_runs_as_it_is(project, name, content):
    project.write(name, content)
    init(project, name)
    (window,) = chunker.load(chunker.run(project.config)["output"])
    assert (window["example_id"], window["offset_mapping"][window["start_positions"]]) == ("x", [2, 3])


def test_init_on_parquet_and_on_saved_splits(project):
    init(project, SAMPLE_DATA / "validation.parquet")
    assert chunker.run(project.config)["answers"] > 0
    rows = datasets.Dataset.from_list([row()])
    datasets.DatasetDict(train=rows, test=rows.remove_columns("answers")).save_to_disk(str(project.folder / "saved"))
    init(project, "saved")
    with pytest.warns(chunker.ChunkerWarning, match="train and test share 1 document"):
        assert list(chunker.run(project.config)["splits"]) == ["train", "test"]


def test_a_second_config_for_the_same_data_warns_of_the_first_output(project):
    project.write("in.jsonl", [row()])
    assert "holds an output" not in init(project, "in.jsonl").stderr
    project.invoke("run", project.config)
    assert "out/in holds an output" in init(project, "in.jsonl", "--config", "second.yaml").stderr


def test_init_never_overwrites(project):
    before = snapshot(project.configure([row()]).folder)
    assert "never overwritten" in project.invoke("init", "in.jsonl", code=2).stderr
    assert snapshot(project.folder) == before


@pytest.mark.parametrize(("target", "name", "column"), [("chat", SMOLLM, "prompt_length"), ("text", FLAN, "labels")])
def test_init_for_a_model_that_writes_takes_answers_that_are_no_spans(project, target, name, column):
    project.configure([{"question": "Is it?", "context": f"a {n}", "gold_answer": "Yes"} for n in range(9)], name)
    assert init(project, "in.jsonl", "--target", target).stderr == ""
    summary = chunker.run(project.config)
    assert summary["free_answers"] == 9
    assert column in chunker.open(summary["output"])[0]


def test_plain_init_mentions_chat_for_a_chat_models_tokenizer_alone(project):
    assert "--target chat" not in init(project.configure([row()]), "in.jsonl").stderr
    assert "--target chat" in init(project.configure(name=SMOLLM), "in.jsonl").stderr


def test_init_says_what_does_not_fit_the_target(project):
    assert "no chat template" in init(project.configure([row()]), "in.jsonl", "--target", "chat").stderr
    assert "span, text" in init(project, "in.jsonl", "--target", "talk", code=2).stderr
