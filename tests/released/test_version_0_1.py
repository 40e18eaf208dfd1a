"""A program written against version 0.1.0. It uses every name, argument, flag and config key of that release.

It must pass unchanged in every later one: add to it, but never edit what it does.
"""

import inspect
import json
from dataclasses import fields

import datasets
import numpy as np
import pytest

import chunker
from tests.support import BERT, NUMBERS, row, tokenizer_folder

PADDING = ["padding", "max_length", "pad_to_multiple_of", "padding_side", "return_tensors"]
DECODING = ["start_logits", "end_logits", "rows", "padding_side", "n_best", "max_answer_tokens", "null_threshold"]
ORDER = ["shuffle", "seed", "epoch", "group_by_length", "rank", "world_size", "drop_last", "with_rows"]
# The arguments that may be given by position, in order, and then those that are given by name.
SIGNATURES = {
    "run": (["config"], ["overrides", "force"]),
    "load": (["output"], ["split"]),
    "batches": (["output", "batch_size"], [*ORDER, "split", *PADDING]),
    "decode": (["output", *DECODING], ["split"]),
    "score": (["output", "answers"], ["split"]),
    "Collator": ([], ["pad_token_id", "pad_token_type_id", *PADDING]),
    "Collator.from_output": (["output", *PADDING], ["split"]),
    "Chunker.from_output": (["output"], ["split"]),
    "Chunker.load": (["folder"], []),
    "Chunker.save": (["self", "folder"], []),
    "Chunker.collator": (["self", *PADDING], []),
    "Chunker.chunk": (["self", "questions", "contexts"], []),
    "Chunker.decode": (["self", "windows", *DECODING], []),
    "Candidate": (["text", "start", "end", "score"], []),
    "Answer": (["sample_index", "example_id", "text", "start", "end", "score", "null_score", "candidates"], []),
}
COLUMNS = [
    *("input_ids", "token_type_ids", "global_attention_mask", "offset_mapping", "start_positions", "end_positions"),
    *("has_answer", "sample_index", "example_id", "window_index", "context_start", "context_end", "length"),
]
COUNTS = {
    "rows": 3,
    "samples": 2,
    "rejected": 1,
    "unanswerable": 1,
    "cut_questions": 0,
    "answers": 1,
    "repaired": 1,
    "lost_answers": 0,
    "dropped_answers": 0,
    "windows": 11,
    "answer_windows": 2,
    "tokens": 164,
    "partial_windows": 0,
    "dropped_windows": 0,
    "special_text_rows": 0,
    "offset_drift_rows": 0,
    "repeated_ids": 0,
}


@pytest.fixture
def config(project):
    pair = {"q": "Which one?", "document_id": 7}
    rows = [
        pair | {"key": "ten", "c": NUMBERS, "a": "10", "at": 19},
        pair | {"key": "none", "c": "a b", "a": None, "at": None},
        pair | {"key": "bad", "c": " ", "a": None, "at": None},
    ]
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "cls", "sep", "unk", "mask")}
    return {
        "input": {
            "path": [str(project.write("rows.txt", rows))],
            "format": "jsonl",
            "columns": {"id": "key", "question": "q", "context": "c", "answers": "a", "answer_start": "at"},
            "keep": ["document_id"],
            "on_bad_row": "skip",
        },
        "tokenizer": {
            "name": str(tokenizer_folder(BERT)),
            "revision": None,
            "special_tokens": roles | {"bos_token": "<b>", "eos_token": "<e>", "additional_special_tokens": ["[ROW]"]},
            "match_special_text": False,
        },
        "windows": {
            "max_length": 16,
            "stride": 2,
            "question_first": True,
            "max_question_tokens": 8,
            "global_attention": "cls",
        },
        "labels": {"misaligned": "repair", "negatives": 1.0, "partial": "negative", "seed": 1},
        "output": {"path": str(project.output), "offsets": True, "token_type_ids": "auto"},
        "splits": {"dev": {"windows": {"question_first": True}}},
        "run": {"workers": "auto"},
        "slurm": {"tasks": 2, "max_parallel": 1, "time": "5"},
    }


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_places(name):
    outer, _, inner = name.partition(".")
    function = getattr(getattr(chunker, outer), inner) if inner else getattr(chunker, outer)
    parameters, (positional, named) = inspect.signature(function).parameters, SIGNATURES[name]
    assert list(parameters)[: len(positional)] == positional
    assert all(parameters[each].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for each in positional)
    assert set(named) <= set(parameters)
    assert all(each.default is not each.empty for each in parameters.values() if each.name not in positional + named)


def test_errors_and_the_version():
    codes = {chunker.ConfigError: 2, chunker.DataError: 1, chunker.OutputError: 1, chunker.BusyError: 3}
    assert all(issubclass(error, chunker.ChunkerError) and error.exit_code == code for error, code in codes.items())
    assert issubclass(chunker.ChunkerWarning, UserWarning)
    assert isinstance(chunker.__version__, str)


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
def test_the_python_program(project, config):
    output = project.output
    summary = chunker.run(chunker.Config(**config), overrides={"windows.stride": 4}, force=True)
    assert {name: summary["splits"]["dev"][name] for name in COUNTS} == COUNTS
    assert {"output", "complete", "bytes", "units", "built_units", "seconds"} <= set(summary)
    assert isinstance(chunker.load(output), datasets.DatasetDict)
    dataset = chunker.load(output, split="dev")
    assert (dataset.column_names, dataset[0]["document_id"]) == ([*COLUMNS, "document_id"], 7)

    collator = chunker.Collator.from_output(output, "max_length", 20, 8, "left", "np", split="dev")
    padding = dict(zip(PADDING, ("max_length", 20, 8, "left", "np"), strict=True))
    assert collator == chunker.Collator(pad_token_id=0, pad_token_type_id=0, **padding)
    order = dict(zip(ORDER, (True, 1, 2, True, 0, 1, False, True), strict=True))
    epoch = chunker.batches(output, 11, split="dev", **order, **padding)
    ((batch, rows),) = epoch
    assert (len(epoch), batch["input_ids"].tolist()) == (1, collator(dataset[rows.tolist()])["input_ids"].tolist())

    start, end = ((np.arange(24) == batch[f"{edge}_positions"][:, None]) * 5.0 for edge in ("start", "end"))
    answers = chunker.decode(output, start, end, rows, "left", 1, 30, 0.0, split="dev")
    assert [getattr(answers[0], field.name) for field in fields(chunker.Answer)[:7]] == [0, "ten", "10", 18, 20, 10, 0]
    assert [(each.text, each.start, each.end, each.score) for each in answers[0].candidates] == [("10", 18, 20, 10)]
    answers[1] = chunker.Answer(1, "none", "", None, None, 0.0, 0.0, [chunker.Candidate("a", 0, 1, -1.0)])
    figures = chunker.score(output, answers, split="dev")
    names = ["exact_match", "f1", "samples", "rejected", "answerable_f1", "unanswerable_samples"]
    assert [figures[name] for name in names] == [100, 100, 2, 1, 100, 1]

    chunker.Chunker.from_output(output, split="dev").save(project.folder / "model")
    live = chunker.Chunker.load(project.folder / "model")
    pieces = live.chunk(["Which one?", "Which one?"], [NUMBERS, "a b"])
    assert [piece["offset_mapping"] for piece in pieces] == dataset[:]["offset_mapping"]
    assert (pieces[-1]["length"], len(pieces[:2])) == (8, 2)
    assert live.collator(**padding)(pieces)["input_ids"][rows].tolist() == batch["input_ids"].tolist()
    assert [answer.text for answer in live.decode(pieces, start, end, rows, "left", 1, 30, 0.0)] == ["10", ""]


def test_a_config_that_was_dumped_whole(project):
    project.configure([row(id="a", answer_start=None)], input={"path": str(project.folder / "in.jsonl")})
    whole = chunker.Config(**project.configure(output={"path": str(project.output)}).settings).model_dump()
    assert chunker.run(whole)["windows"] == 10


def test_the_shell_program(project, config):
    project.write("all.yaml", json.dumps(config))
    project.write("plain.jsonl", [row()])
    common = ["all.yaml", "--set", "windows.stride=4"]
    assert project.cli("--version").stdout.startswith("chunker ")
    project.cli("init", "plain.jsonl", "--tokenizer", tokenizer_folder(BERT), "--config", "first.yaml")
    assert project.ask("check", *common, "--sample", 2, "--workers", 1)["splits"]["dev"]["rows"] == 2
    assert "#SBATCH" in project.cli("submit", *common, "--dry-run").stdout
    assert project.ask("run", *common, "--workers", 1, "--task", "0/1", "--force", "--quiet")["windows"] == 11
    assert project.ask("submit", *common, "--wait", "-q")["complete"]
    assert project.ask("status", *common, "--quiet")["current"]
    assert project.ask("verify", "out", "--workers", 1, "--quiet")["ok"]
    assert project.ask("stats", "out", "--batch-size", 4)["splits"]["dev"]["batch_size"] == 4
    shown = project.ask("show", "out", "ten", "--split", "dev", "--window", 1, "--tokens")
    assert shown["windows"][1]["tokens"][8] == {"id": 2184, "token": "10", "offset": [18, 20]}
    assert project.ask("show", "out", "--index", 1, "--all")["example_id"] == "none"
