"""A program that follows the manual of the last release, 0.5, apart from the breaks that the changelog lists."""

import csv
import json
import pickle
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest

import chunker
from tests.reports.pages import read_page
from tests.support import ROOT, SMALL_TOKENIZER, Project, label_logits, label_model, read_jsonl, row

pytestmark = pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")

CONTEXT = "The boat is in Oslo and not at sea"
COLUMNS = {
    *("input_ids", "token_type_ids", "global_attention_mask", "offset_mapping", "start_positions", "end_positions"),
    *("has_answer", "sample_index", "example_id", "document_id", "window_index", "context_start", "context_end"),
    *("length", "topic"),
}
COUNTS = {
    *("rows", "samples", "rejected", "documents", "document_tokens", "unknown_tokens", "context_tokens"),
    *("unasked_documents", "unanswerable", "cut_questions", "answers", "repaired", "lost_answers", "lost_samples"),
    *("dropped_answers", "unused_answers", "widened_answers", "word_cutting_spans", "free_answers", "cut_targets"),
    *("unknown_targets", "windows", "answer_windows", "tokens", "partial_windows", "dropped_windows"),
    *("outranked_windows", "special_text_rows", "offset_drift_rows", "repeated_ids"),
}
PADDING = {"padding": "max_length", "max_length": 10, "pad_to_multiple_of": 4, "padding_side": "left"}
DECODING = {"n_best": 1, "max_answer_tokens": 5, "null_threshold": 0}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A compact output with the split `dev`: three windows of a question with an answer, and one of one without."""
    project = Project(tmp_path_factory.mktemp("manual"))
    project.write("documents.jsonl", [{"name": "long", "body": CONTEXT}, {"name": "short", "body": "at sea"}])
    project.write("ask.txt", "key,q,paper,a,at,topic\nboat,Where?,long,Oslo,4,ports\nnone,Where?,short,NONE,,seas\n")
    config = {
        "input": {
            "path": ["ask.txt"],
            "format": "csv",
            "csv": {"quote": '"', "escape": "\\"},
            "columns": {"id": "key", "question": "q", "document_id": "paper", "answers": "a", "answer_start": "at"},
            "documents": {"path": "documents.jsonl", "columns": {"id": "name", "text": "body"}, "pairing": "by_id"},
            "keep": ["topic"],
            "on_bad_row": "skip",
            "offset_unit": "words",
            "no_answer": ["NONE"],
            "seed": 1,
        },
        "tokenizer": {
            "name": SMALL_TOKENIZER,
            "revision": None,
            "special_tokens": {"pad_token": "[PAD]", "additional_special_tokens": ["[ROW]"]},
            "match_special_text": False,
        },
        "windows": {
            "max_length": 10,
            "stride": 2,
            "question_first": True,
            "max_question_tokens": 4,
            "max_windows": 9,
            "boundaries": "tokens",
            "top_k": None,
            "global_attention": "cls",
        },
        "labels": {"misaligned": "repair", "negatives": 1.0, "partial": "negative", "seed": 1, "answers": "first"},
        "output": {"path": "out", "layout": "compact", "offsets": True, "token_type_ids": True},
        "splits": {"dev": {"share": 1}},
        "run": {"workers": 1, "work_dir": None},
        "slurm": {"tasks": 2, "max_parallel": 1, "partition": "short"},
    }
    project.write("chunker.yaml", json.dumps(config))
    chunker.run(project.config)
    return project


def test_running_and_loading(built, tmp_path):
    overrides = {"output.path": str(tmp_path), "output.layout": "windows"}
    counts = chunker.run(built.config, overrides=overrides, force=True)["splits"]["dev"]
    assert set(counts) >= COUNTS
    assert (counts["samples"], counts["windows"], counts["answer_windows"]) == (2, 4, 2)
    dataset = chunker.load(tmp_path, split="dev")
    assert set(dataset.column_names) == COLUMNS
    assert dataset.to_list() == chunker.load(built.output)["dev"].to_dataset().to_list()


def test_text_targets_of_exploded_rows_from_python(tmp_path):
    config = chunker.Config(
        input={"explode": "qas", "columns": {"question": "qas.question", "answers": "qas.answer"}},
        tokenizer={"name": SMALL_TOKENIZER},
        windows={"template": "{question} in {context}"},
        labels={"target": "text", "no_answer_text": "not", "max_target_tokens": 3},
        output={"path": str(tmp_path)},
    )
    questions = [{"question": "Where?", "answer": "in Oslo"}, {"question": "Where?", "answer": None}]
    assert chunker.run(config, data=[{"context": CONTEXT, "qas": questions}])["cut_targets"] == 1
    assert [window["labels"] for window in chunker.open(tmp_path)] == [[2, 9, 3], [2, 12, 3]]


def test_errors_and_the_version(built):
    errors = chunker.ConfigError, chunker.DataError, chunker.OutputError, chunker.BusyError
    assert all(issubclass(error, chunker.ChunkerError) for error in errors)
    assert issubclass(chunker.ChunkerWarning, Warning)
    assert built.invoke("--version").stdout.split() == ["chunker", chunker.__version__]


def test_windows(built):
    windows = chunker.open(built.output, split="dev")
    assert isinstance(windows, chunker.Windows)
    assert set(windows[0]) == COLUMNS - {"offset_mapping"}
    assert list(pickle.loads(pickle.dumps(windows.select(windows.column("topic") == "seas")))) == [windows[3]]
    (passage,) = chunker.open(built.output, overrides={"windows.max_length": 20}).select([0]).passages()
    assert isinstance(passage, chunker.Passage)
    assert (passage.sample_index, passage.window_index) == (0, 0)
    assert (passage.example_id, passage.document_id, passage.kept) == ("boat", "long", {"topic": "ports"})
    assert (passage.question, passage.text, passage.start, passage.end) == ("Where?", CONTEXT, 0, 34)
    assert [(answer.text, answer.start, answer.end) for answer in passage.answers] == [("Oslo", 15, 19)]
    assert passage.messages is None


def test_training(built):
    drawn = chunker.open(built.output).resample(negatives_per_answer=0.5, seed=1)
    drawn.set_epoch(1)
    assert sorted(drawn.column("has_answer")) == [False, True, True]
    assert callable(drawn.callback)  # calling it imports Trainer's callbacks
    collator = chunker.Collator.from_output(drawn, return_tensors="np", **PADDING)
    assert collator == chunker.Collator(pad_token_id=0, pad_token_type_id=0, return_tensors="np", **PADDING)
    order = {"shuffle": True, "seed": 1, "group_by_length": True, "rank": 0, "world_size": 1, "drop_last": True}
    loader = chunker.batches(drawn, 2, epoch=1, start_step=1, with_rows=True, return_tensors="np", **order, **PADDING)
    assert len(loader) == 0
    loader.set_epoch(2)
    ((batch, rows),) = loader
    np.testing.assert_equal(batch, collator([drawn[at] for at in rows]))


def test_answering_and_scoring(built):
    windows = chunker.open(built.output)
    answers = list(chunker.predict(windows, label_model, batch_size=2, padding_side="right", **DECODING))
    assert isinstance(answers[0], chunker.Answer)
    assert isinstance(answers[0].candidates[0], chunker.Candidate)
    best = {"text": "Oslo", "start": 15, "end": 19, "score": 20, "probability": pytest.approx(1, abs=0.01)}
    about = {"sample_index": 0, "example_id": "boat", "question": "Where?", "document_id": "long"}
    expected = best | about | {"kept": {"topic": "ports"}, "null_score": 0, "candidates": [best], "spans": [best]}
    assert {name: asdict(answers[0])[name] for name in expected} == expected

    ((batch, rows),) = chunker.batches(windows, 4, with_rows=True, return_tensors="np")
    assert chunker.decode(windows, *label_logits(batch), rows=rows, **DECODING) == answers
    figures = chunker.score(windows, answers, spans=True, by="topic", per_sample=True)
    assert [figures[name] for name in ("exact_match", "f1", "best_f1", "span_f1", "samples")] == [100] * 4 + [2]
    assert (list(figures["groups"]), len(figures["per_sample"])) == (["ports", "seas"], 2)
    labels = batch["start_positions"], batch["end_positions"]
    predictions = SimpleNamespace(predictions=tuple(label_logits(batch)), label_ids=labels)
    assert chunker.compute_metrics(windows, spans=True)(predictions)["f1"] == 100

    replies = {passage.window_id: "Oslo" if passage.answers else "" for passage in windows.passages()}
    assert [answer.text for answer in chunker.merge(windows, replies, n_best=1)] == ["Oslo", ""]


def test_serving(built, tmp_path):
    def oslo_model(batch):
        logits = np.asarray(batch["input_ids"] == 10) * 10.0
        return logits, logits

    chunker.Chunker.from_output(built.output, split="dev").save(tmp_path)
    (answer,) = chunker.Chunker.load(tmp_path).predict(oslo_model, ["Where?"], [CONTEXT])
    assert answer.text == "Oslo"
    live = chunker.Chunker.from_tokenizer(SMALL_TOKENIZER, overrides={"windows.stride": 4})
    pieces = live.chunk("Where?", CONTEXT)
    (answer,) = live.decode(pieces, *oslo_model(live.collator(return_tensors="np")(pieces)))
    assert answer.text == "Oslo"


def test_the_commands_that_make_an_output(project):
    project.write("papers/a.txt", CONTEXT)
    project.write("questions.txt", "Where?\n")
    project.invoke(
        "init", "questions.txt", "--documents", "papers", "--tokenizer", SMALL_TOKENIZER, "--config", "a.yaml"
    )
    config = "a.yaml", "--set", "output.path=out"
    checked = project.invoke_json("check", *config, "--sample", 1)
    assert [line["windows"] for line in checked["grid"] if line["configured"]] == [1]
    assert "#SBATCH" in project.invoke("submit", *config, "--dry-run").stdout
    project.invoke("status", *config, code=1)
    assert project.invoke_json("run", *config, "--workers", 1, "--task", "0/1", "--force", "--quiet")["windows"] == 1
    project.invoke("status", *config)
    assert project.invoke_json("submit", *config, "--wait")["complete"]


def test_the_commands_that_look_at_an_output(built):
    assert built.invoke_json("verify", "out")["ok"]
    stats = built.invoke_json("stats", "out", "--batch-size", 2, "--set", "windows.max_length=20")
    assert stats["splits"]["dev"]["windows"] == 2
    assert "Oslo" in built.invoke("show", "out", "boat", "--split", "dev", "--window", 1, "--tokens").stdout
    assert built.invoke_json("show", "out", "--index", 1, "--all")["example_id"] == "none"


def test_the_commands_that_get_and_check_answers(built):
    built.invoke("export", "out", "--split", "dev", "--to", "passages.jsonl")
    passages = read_jsonl(built.folder / "passages.jsonl")
    replies = [
        {"window_id": each["window_id"], "text": "Oslo" * bool(each["answers"]), "score": -1} for each in passages
    ]
    built.write("replies.jsonl", replies)
    for name in ("answers.jsonl", "answers.json", "answers.csv"):
        built.invoke("merge", "out", "replies.jsonl", "--to", name, "--n-best", 1, "--partial", "--workers", 1)
    assert json.loads((built.folder / "answers.json").read_bytes()) == {"boat": "Oslo", "none": ""}
    table = csv.DictReader((built.folder / "answers.csv").read_text("utf-8-sig").splitlines())
    assert [(line["document"], line["text"]) for line in table] == [("long", "Oslo"), ("short", "")]
    options = "--spans", "--by", "question", "--per-sample", "--language", "en"
    assert built.invoke_json("score", "out", "answers.jsonl", *options)["f1"] == 100
    assert "⟪" in built.invoke("show", "out", "boat", "--answers", "answers.jsonl").stdout
    built.invoke("review", "out", "answers.jsonl", "answers.json", "--to", "page.html", "--samples", 2)
    assert "Oslo" in "".join(read_page(built.folder / "page.html").texts)


def test_predict_has_its_flags(built):
    """Running it needs PyTorch."""
    flags = {"--to", "--split", "--set", "--readings", "--device", "--dtype", "--batch-size", "--task", "--n-best"}
    flags |= {"--max-answer-tokens", "--null-threshold", "--padding-side"}
    assert flags <= set(built.invoke("predict", "--help").stdout.split())


def test_chat_windows_and_their_requests(project):
    config = ROOT / "tests/stored/source/chat.yaml"
    overrides = {
        "output.path": str(project.output),
        "tokenizer.chat_variables": {"enable_thinking": False},
        "windows.system": "at sea",
    }
    chunker.run(config, overrides=overrides, data=[row("in Oslo", ("Oslo", 3), question="Where?")])
    (window,) = chunker.open(project.output)
    assert window["labels"] == [-100] * window["prompt_length"] + [10, 3]
    assert set(window["attention_mask"]) == {1}
    project.write("replies.jsonl", [{"window_id": "0" * 32, "text": ""}])
    options = "--requests", "model", "--param", "temperature=null", "--missing", "replies.jsonl", "--cut-off"
    project.invoke("export", "out", *options, "--to", "requests.jsonl")
    (request,) = read_jsonl(project.folder / "requests.jsonl")
    (passage,) = chunker.open(project.output).passages()
    assert (request["custom_id"], request["body"]["messages"]) == (passage.window_id, passage.messages)
