"""The command `chunker init`, and the file that it writes."""

import json
import shutil

import datasets
import pytest

import chunker
from tests.support import NUMBERS, SAMPLE_DATA, SHORT_FLAN, SHORT_SMOLLM, row, snapshot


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


def test_a_config_for_other_data_never_names_an_earlier_output(project):
    for folder, output in (("2030", "in"), ("2031", "in-2")):
        init(project, project.write(f"{folder}/in.jsonl", [row(folder)]))
        assert chunker.run(project.config)["output"] == str(project.output / output)


@pytest.mark.parametrize(
    "files",
    [
        {"train": ["train.jsonl"], "validation": ["validation.jsonl"], "test": ["test.jsonl"]},
        {"train": ["trainset.jsonl"], "dev": ["devset.jsonl"], "test": ["testdata.jsonl"]},
        {"train": ["Train-v2.0.jsonl"], "dev": ["squad_dev.jsonl"]},
        {"train": ["train-00000-of-00002.jsonl", "train-00001-of-00002.jsonl"], "test": ["test-00000-of-00001.jsonl"]},
        {"train": ["de/train.jsonl", "en/train.jsonl"], "test": ["de/test.jsonl", "en/test.jsonl"]},
        {"train": ["train/a.jsonl", "train/b.jsonl"], "val": ["split=val/a.jsonl"]},
    ],
)
def test_a_folder_of_splits_gives_splits(project, files):
    for name in (name for names in files.values() for name in names):
        project.write(f"data/{name}", [row(name, id=name)])
    assert f"Its splits are {', '.join(files)}" in init(project, "data").stdout
    loaded = chunker.load(chunker.run(project.config)["output"])
    assert {split: list(windows["example_id"]) for split, windows in loaded.items()} == files


def test_the_configs_folder_is_made(project):
    project.invoke("init", project.write("in.jsonl", [row()]), "--config", "new/c.yaml")
    assert chunker.run(project.folder / "new/c.yaml")["samples"] == 1


def test_a_test_file_among_unnamed_ones_stops_init(project):
    for name in ("all", "contest"):
        project.write(f"data/{name}.jsonl", [row()])
    assert "splits" not in init(project, "data").stdout
    project.write("data/test.jsonl", [row()])
    assert "the split of all.jsonl, contest.jsonl is unclear" in init(project, "data", code=1).stderr


@pytest.mark.filterwarnings("ignore:passed over")
def test_the_questions_among_the_documents_are_no_document(project):
    project.write("questions.txt", "Who?")
    project.write("lease.txt", "Acme")
    init(project, "questions.txt", "--documents", ".")
    assert list(chunker.open(chunker.run(project.config)["output"]).column("document_id")) == ["lease"]


@pytest.mark.parametrize("has_own_tokenizer", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {"windows": {"max_length": 512, "stride": 64, "boundaries": "sentences"}},
        {
            "name": SHORT_FLAN,
            "windows": {"template": "{question}: {context}"},
            "labels": {"target": "text", "no_answer_text": "none"},
        },
    ],
)
def test_a_checkpoints_saved_chunker_gives_the_settings(project, settings, has_own_tokenizer):
    project.run([row(NUMBERS * 9)], **settings)
    if has_own_tokenizer:
        shutil.copytree(project.output / "tokenizer", project.folder / "model")
    chunker.Chunker.from_output(project.output).save(project.folder / "model")
    project.invoke("init", "in.jsonl", "--tokenizer", "model", "--config", "second.yaml", "--target", "chat")
    assert "max_length: 1024" in (project.folder / "second.yaml").read_text()
    expected = list(chunker.open(project.output))
    shutil.rmtree(project.output)
    project.config.unlink()
    project.invoke("init", "in.jsonl", "--tokenizer", "model")
    assert list(chunker.open(chunker.run(project.config)["output"])) == expected


def test_init_never_overwrites(project):
    before = snapshot(project.configure([row()]).folder)
    assert "never overwritten" in project.invoke("init", "in.jsonl", code=2).stderr
    assert snapshot(project.folder) == before


@pytest.mark.parametrize(
    ("target", "name", "column"), [("chat", SHORT_SMOLLM, "prompt_length"), ("text", SHORT_FLAN, "labels")]
)
def test_init_for_a_model_that_writes_takes_answers_that_are_no_spans(project, target, name, column):
    project.configure([{"question": "Is it?", "context": f"a {n}", "gold_answer": "Yes"} for n in range(9)], name)
    assert init(project, "in.jsonl", "--target", target).stderr == ""
    summary = chunker.run(project.config)
    assert summary["free_answers"] == 9
    assert column in chunker.open(summary["output"])[0]


def test_plain_init_mentions_chat_for_a_chat_models_tokenizer_alone(project):
    assert "--target chat" not in init(project.configure([row()]), "in.jsonl").stderr
    assert "--target chat" in init(project.configure(name=SHORT_SMOLLM), "in.jsonl").stderr


def test_init_says_what_does_not_fit_the_target(project):
    assert "no chat template" in init(project.configure([row()]), "in.jsonl", "--target", "chat").stderr
    assert "span, text" in init(project, "in.jsonl", "--target", "talk", code=2).stderr
