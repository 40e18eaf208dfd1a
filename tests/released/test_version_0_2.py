"""A program written against version 0.2.0. It uses every name, argument, flag and config key that was new there.

It must pass unchanged in every later release: add to it, but never edit what it does.
"""

import inspect
import json
import pickle
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest

import chunker
from tests.support import BERT, NUMBERS, label_logits, label_model, row, tokenizer_folder

pytestmark = pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")

DECODING = ["padding_side", "n_best", "max_answer_tokens", "null_threshold"]
ANSWER = ["sample_index", "example_id", "text", "start", "end", "score", "null_score", "candidates"]
# The arguments that may be given by position, in order, and then those that are given by name.
SIGNATURES = {
    "run": (["config"], ["overrides", "force", "data"]),
    "open": (["output"], ["split", "overrides"]),
    "batches": (["output", "batch_size"], ["epoch", "start_step", "rank"]),
    "predict": (["output", "model", "batch_size"], [*DECODING, "split"]),
    "score": (["output", "answers"], ["split", "spans", "by", "per_sample"]),
    "compute_metrics": (["output"], [*DECODING, "spans", "split"]),
    "Windows.column": (["self", "name"], []),
    "Windows.select": (["self", "rows"], []),
    "Windows.resample": (["self", "negatives_per_answer", "seed"], []),
    "Windows.set_epoch": (["self", "epoch"], []),
    "Windows.callback": (["self"], []),
    "Windows.to_dataset": (["self"], []),
    "Chunker.from_tokenizer": (["name"], ["overrides"]),
    "Chunker.predict": (["self", "model", "questions", "contexts"], ["options"]),
    "Candidate": (["text", "start", "end", "score", "probability"], []),
    "Answer": ([*ANSWER, "question", "document_id", "kept", "probability", "spans", "max_answer_tokens"], []),
}
COUNTS = {
    "rows": 2,
    "samples": 2,
    "unanswerable": 1,
    "documents": 2,
    "unasked_documents": 1,
    "document_tokens": 63,
    "context_tokens": 63,
    "unknown_tokens": 0,
    "answers": 2,
    "unused_answers": 0,
    "widened_answers": 0,
    "free_answers": 0,
    "cut_targets": 0,
    "windows": 13,
    "answer_windows": 4,
}


@pytest.fixture
def config(project):
    documents = [{"name": "long", "body": NUMBERS}, {"name": "short", "body": "a b NONE"}, {"name": "x", "body": "x"}]
    questions = "id,question,paper,answers,from,to,topic\n"
    questions += 'two,Which one?,long,,"[8, 9]","[9, 10]",n\nnone,Which \\"one\\"?,short,NONE,2,3,m\n'
    columns = {"document_id": "paper", "answer_start": "from", "answer_end": "to"}
    return {
        "input": {
            "path": str(project.write("questions.csv", questions)),
            "columns": columns,
            "documents": {
                "path": str(project.write("documents.jsonl", documents)),
                "columns": {"id": "name", "text": "body"},
                "pairing": "by_id",
            },
            "keep": "topic",
            "offset_unit": "words",
            "no_answer": ["NONE"],
            "csv": {"quote": '"', "escape": "\\"},
            "seed": 3,
        },
        "tokenizer": {"name": str(tokenizer_folder(BERT))},
        "windows": {"max_length": 16, "stride": 4, "max_windows": None, "template": None},
        "labels": {"answers": "each", "target": "span", "no_answer_text": "", "max_target_tokens": None},
        "output": {"path": str(project.output), "layout": "compact"},
        "splits": {"dev": {"share": 1}},
        "run": {"work_dir": None},
    }


def places(windows):
    return list(zip(windows.column("sample_index").tolist(), windows.column("window_index").tolist(), strict=True))


def ids(batches):
    return [batch["input_ids"].tolist() for batch in batches]


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_places(name):
    outer, _, inner = name.partition(".")
    function = getattr(getattr(chunker, outer), inner) if inner else getattr(chunker, outer)
    parameters, (positional, named) = inspect.signature(function).parameters, SIGNATURES[name]
    assert list(parameters)[: len(positional)] == positional
    assert all(parameters[each].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for each in positional)
    assert set(named) <= set(parameters)


def test_opening(project, config):
    summary = chunker.run(config)["splits"]["dev"]
    assert {name: summary[name] for name in COUNTS} == COUNTS
    assert summary["layout"] == "compact"
    windows = chunker.load(project.output)["dev"]
    assert isinstance(windows, chunker.Windows)
    assert windows[1] == {
        "input_ids": [101, 2029, 2028, 1029, 102, *range(1015, 1024), 2184, 102],
        "token_type_ids": [0] * 5 + [1] * 11,
        "start_positions": 14,
        "end_positions": 14,
        "has_answer": True,
        "sample_index": 0,
        "example_id": "two",
        "document_id": "long",
        "window_index": 0,
        "context_start": 5,
        "context_end": 15,
        "length": 16,
        "topic": "n",
    }
    types = {name: windows.column(name).dtype for name in ("sample_index", "window_index", "length", "has_answer")}
    assert types == {"sample_index": np.int64, "window_index": np.int32, "length": np.int32, "has_answer": bool}
    chosen = pickle.loads(pickle.dumps(windows.select(windows.column("topic") == "m")))
    assert list(chosen) == windows[-1:] == list(windows.select([12]))
    assert chosen.to_dataset()[0]["offset_mapping"][7:10] == [[0, 1], [2, 3], [4, 8]]

    overrides = {"windows.max_length": 40, "windows.template": "{context} ? {question}", "labels.answers": "first"}
    assert places(chunker.open(project.output, split="dev", overrides=overrides)) == [(0, 0), (0, 1), (1, 0)]
    thinned = chunker.open(project.output, overrides={"labels.negatives": 0.3, "labels.seed": 1})
    assert places(thinned)[4:] == [(0, 2), (0, 3), (0, 4), (0, 5)]


def test_training(project, config):
    chunker.run(config)
    drawn = chunker.open(project.output).resample(negatives_per_answer=0.5, seed=1)
    collator = chunker.Collator.from_output(drawn, return_tensors="np")
    following = chunker.batches(drawn, 6, return_tensors="np")
    for epoch, negatives in enumerate([[(0, 5), (0, 6)], [(0, 4), (0, 6)]]):
        drawn.set_epoch(epoch)
        assert places(drawn) == [(0, 0), (0, 0), (0, 1), (0, 1), *negatives]
        assert ids(following) == ids([collator(drawn[:])])

    options = {"shuffle": True, "seed": 2, "rank": "auto", "return_tensors": "np"}
    loader = chunker.batches(drawn, 2, with_rows=True, **options)
    loader.set_epoch(0)
    assert [rows.tolist() for _, rows in loader] == [[3, 5], [2, 4], [0, 1]]
    assert ids(batch for batch, _ in loader) == ids(collator([drawn[at] for at in rows]) for _, rows in loader)
    resumed = chunker.batches(drawn, 2, epoch=0, start_step=1, **options)
    assert ids(resumed) == ids([loader[1][0], loader[2][0]])


def test_answering(project, config):
    chunker.run(config, overrides={"labels.answers": "first"})
    windows = chunker.open(project.output)
    answers = list(chunker.predict(windows, label_model, 4, n_best=1, max_answer_tokens=5, null_threshold=0))
    best = {"text": "9", "start": 16, "end": 17, "score": 20, "probability": pytest.approx(1, abs=0.01)}
    about = {"sample_index": 0, "example_id": "two", "question": "Which one?", "document_id": "long"}
    more = {"kept": {"topic": "n"}, "null_score": 0, "candidates": [best], "spans": [best], "max_answer_tokens": 5}
    expected = best | about | more
    assert {name: asdict(answers[0])[name] for name in expected} == expected

    figures = chunker.score(windows, answers, spans=True, by="topic", per_sample=True)
    names = ["f1", "best_f1", "span_precision", "span_recall", "samples"]
    assert [figures[name] for name in names] == [100, 100, 100, 50, 2]
    assert {"span_f1", "aupr", "best_exact_match", "best_null_threshold"} <= set(figures)
    assert list(figures["groups"]) == ["n", "m"]
    assert [each["gold"] for each in figures["per_sample"]] == [["9", "10"], []]
    assert chunker.score(project.output, {"two": "10", "none": "b"})["exact_match"] == 50
    (batch,) = chunker.batches(windows, 100, return_tensors="np")
    labels = batch["start_positions"], batch["end_positions"]
    predictions = SimpleNamespace(predictions=tuple(label_logits(batch)), label_ids=labels)
    assert chunker.compute_metrics(windows, spans=True)(predictions)["f1"] == 100

    def sixth_token(batch):
        logits = np.zeros(batch["input_ids"].shape) + (np.arange(batch["input_ids"].shape[1]) == 6)
        return logits, logits

    live = chunker.Chunker.from_tokenizer(tokenizer_folder(BERT), overrides={"windows.stride": 4})
    assert [each.text for each in live.predict(sixth_token, "Which one?", ["a b", "c d"], n_best=2)] == ["b", "d"]


def test_text_targets_on_rows_from_python(project):
    labels = {"target": "text", "no_answer_text": "no", "max_target_tokens": 3}
    project.configure(windows={"max_windows": 2, "template": "q {question} c {context}"}, labels=labels)
    summary = chunker.run(project.config, data=iter([row(NUMBERS, ("2 3", 2)), row("a", ("yes", None))]))
    assert [summary[name] for name in ("windows", "cut_targets", "free_answers")] == [3, 1, 1]
    (batch,) = chunker.batches(project.output, return_tensors="np")
    assert batch["labels"].tolist() == [[101, 1016, 102], [101, 2053, 102], [101, 2748, 102]]


def test_the_shell_program(project, config):
    project.write("all.yaml", json.dumps(config))
    project.write("papers/a.txt", "a b")
    project.write("ask.txt", "Which one?\nAnd which?\n")
    project.cli("init", "ask.txt", "--documents", "papers", "--tokenizer", tokenizer_folder(BERT), "--config", "a.yaml")
    assert project.ask("run", "a.yaml", "--set", "output.path=all")["samples"] == 2
    project.cli("run", "all.yaml")
    wider = ["--set", "windows.max_length=100"]
    assert project.ask("stats", "out", *wider)["splits"]["dev"]["windows"] == 3
    assert len(project.ask("show", "out", "two", *wider)["windows"][0]["labels"]) == 2

    found = {"text": "9", "start": 16, "end": 17, "score": 2.0, "probability": 0.5}
    answer = {"sample_index": 0, "example_id": "two", "null_score": 0.0, "candidates": [found], "spans": [found]}
    project.write("answers.jsonl", [found | answer | {"question": "Which one?", "document_id": "long", "kept": {}}])
    project.write("answers.json", json.dumps({"two": "9", "none": ""}))
    options = ["--split", "dev", *wider, "--spans", "--by", "question", "--per-sample"]
    assert [project.ask("score", "out", name, *options)["f1"] for name in ("answers.jsonl", "answers.json")] == [
        50,
        100,
    ]
    flags = "--to --split --set --batch-size --device --task --n-best --max-answer-tokens --null-threshold"
    assert {*flags.split(), "--padding-side", "--json", "--quiet"} <= set(project.cli("predict", "-h").stdout.split())
