"""`init`, `check`, `stats` and `show`."""

import json
import re

import datasets
import pytest

import chunker
from tests.support import (
    BERT,
    MULTILINGUAL_BERT,
    NUMBERS,
    SAMPLE_DATA,
    Project,
    random_rows,
    row,
    sample_rows,
    snapshot,
    tokenizer_folder,
)

HOSTILE = "[bold red]x[/] \x1b[31my\x1b]0;z\x07 :smile: \u202e"
WIDE = {"max_length": 64}


def init(project, data, *options, code=0):
    project.config.unlink(missing_ok=True)
    return project.cli("init", data, "--tokenizer", tokenizer_folder(BERT), *options, code=code)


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
    assert list(chunker.run(project.config)["splits"]) == ["train", "test"]


def test_init_never_overwrites(project):
    before = snapshot(project.configure([row()]).folder)
    assert "never overwritten" in project.cli("init", "in.jsonl", code=2).stderr
    assert snapshot(project.folder) == before


def test_the_grid_equals_real_runs_and_marks_the_cheapest_that_loses_least(project):
    long_answers = [row(NUMBERS, (NUMBERS[18 : 20 + 3 * n], 18), question="a " * n) for n in range(1, 20)]
    project.configure(
        [*sample_rows(), *long_answers],
        input={"on_bad_row": "skip"},
        windows={"max_length": 36, "stride": 12},
        labels={"negatives": 0.5},
    )
    grid, reached = project.ask("check", project.config)["grid"], []
    for cell in grid:
        real = project.run(windows={name: cell[name] for name in ("max_length", "stride")})
        figures = ("windows", "tokens", "lost_answers", "rejected")
        assert [cell[name] for name in figures] == [real[name] for name in figures]
        reached.append((real["lost_answers"] - real["answers"], real["rejected"], real["tokens"]))
    assert len({cell["lost_answers"] for cell in grid}) > 3
    assert [cell["best"] for cell in grid] == [each == min(reached) for each in reached]
    assert [(cell["max_length"], cell["stride"]) for cell in grid if cell["configured"]] == [(36, 12)]


def test_check_lists_each_kind_and_writes_nothing(project):
    rows = [row(" "), row(" "), row("a", ("z", 0)), row("a b", ("b", 1), ("q", 0)), row(NUMBERS, ("1 2", 0))]
    before = snapshot(project.configure(rows).folder)
    result = project.ask("check", project.config, code=1)
    assert {group: [(k["kind"], k["count"]) for k in kinds] for group, kinds in result["findings"].items()} == {
        "bad_rows": [("no context", 2), ("answer cannot be placed", 1)],
        "repairs": [("nearest occurrence", 1)],
        "dropped_answers": [("not in the context", 1)],
        "widened_answers": [],
        "unknown_tokens": [],
    }
    assert {name: each["max"] for name, each in result["lengths"].items()} == {
        "question": 3,
        "context": 60,
        "answer": 2,
    }
    text = project.cli("check", project.config, code=1).stdout
    assert "in.jsonl, line 4, id '3': 'b' at 1, found at 2" in text
    assert "A run would stop" in text
    assert snapshot(project.folder) == before


def test_check_estimates_the_size_also_from_a_sample(project):
    real = project.run(random_rows(600, 600), windows={"max_length": 128})
    whole, part = (project.ask("check", project.config, *options) for options in ([], ["--sample", 100]))
    assert (whole["estimated_windows"], part["rows"], part["input_rows"]) == (real["windows"], 100, 600)
    assert whole["estimated_bytes"] == pytest.approx(real["bytes"], rel=0.03)
    assert part["estimated_bytes"] == pytest.approx(real["bytes"], rel=0.1)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"))
    contract = "word " * 1000 + "here " + "word " * 803
    rows = [row(NUMBERS, ("10", 18), id="ten"), row(contract, ("here", 5000), id="contract"), row(" ", id="bad")]
    project.run(rows, input={"on_bad_row": "skip"})
    return project


def test_stats(built):
    stats = built.ask("stats", "out")
    assert (stats["windows"], stats["answer_share"]) == (310, 3 / 310)
    assert (stats["windows_per_sample"]["min"], stats["windows_per_sample"]["max"]) == (10, 300)
    assert sum(each["count"] for each in stats["lengths"]["bins"]) == 310


def test_show_marks_overlap_and_answer_without_colour(built):
    text = built.cli("show", "out", "ten").stdout
    assert "1 2 3 4 5 6 ‹7 8 9 ⟦10⟧›" in text
    assert "‹7 8 9 ⟦10⟧› 11 12 ‹13 14 15 16›" in text
    assert "<<7 8 9 [[10]]>>" in built.cli("show", "out", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_show_fits_300_windows_on_a_screen(built):
    text = built.cli("show", "out", "contract").stdout
    assert ("300 windows" in text, "⟦here⟧" in text, len(text.splitlines()) < 30) == (True, True, True)
    assert built.cli("show", "out", "contract", "--all").stdout.count("\nWindow ") == 300


def test_show_lists_tokens_with_or_without_stored_offsets(built, project):
    project.run([row(NUMBERS, ("10", 18), id="ten")], output={"offsets": False})
    stored, computed = (
        each.ask("show", "out", "ten", "--window", 1, "--tokens")["windows"] for each in (built, project)
    )
    assert stored[1]["tokens"][8] == {"id": 2184, "token": "10", "offset": [18, 20]}
    assert stored == computed
    assert re.search(r"8 +2184 +10 +18-20 +'10' +answer", built.cli("show", "out", "--window", 1, "--tokens").stdout)


def test_show_explains_a_rejected_or_unknown_id(built):
    assert "its context is blank" in built.cli("show", "out", "bad").stdout
    assert "no sample in out has the id 'nope'" in built.cli("show", "out", "nope", code=1).stderr


@pytest.mark.parametrize("command", ["check", "stats", "show"])
def test_reports_fit_80_columns(built, command):
    text = built.cli(command, built.config if command == "check" else "out").stdout
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["check", "chunker.yaml"], 0),
        (["show", HOSTILE], 0),
        (["show", HOSTILE, "--tokens"], 0),
        (["stats", HOSTILE], 0),
        (["verify", HOSTILE], 0),
        (["run", "chunker.yaml"], 0),
        (["run", "chunker.yaml", "--set", "input.on_bad_row=fail"], 1),
    ],
)
def test_users_text_is_shown_and_not_obeyed(project, arguments, code):
    project.write(f"{HOSTILE}.jsonl", [row(HOSTILE, ("x", 9), question=HOSTILE, id=HOSTILE), row(" ", id=HOSTILE)])
    settings = {"input": {"path": f"{HOSTILE}.jsonl", "on_bad_row": "skip"}, "output": {"path": HOSTILE}}
    project.run(windows={"max_length": 128}, **settings)
    done = project.cli(*arguments, code=code, env={"COLUMNS": "300"})
    text = done.stdout + done.stderr
    assert r"\x1b[31my\x1b]0;z\x07 :smile: \u202e" in text
    assert not set(text) & set("\x1b\x07\u202e")
    assert arguments[0] == "check" or "[bold red]" in text


@pytest.mark.parametrize(
    ("rows", "windows", "message"),
    [
        ([row("Oslo is north of Rome", ("Oslo", 9))], {}, r"most answers needed repair.*input\.offset_unit"),
        ([row("鱻魑魅 a")], {}, "75% of the contexts' tokens are the tokenizer's unknown token"),
        ([row("a " * 2000)], {"max_length": 384, "stride": 370}, "stride is the overlap, not the step"),
    ],
)
def test_run_and_check_warn(project, rows, windows, message):
    with pytest.warns(chunker.ChunkerWarning, match=message) as caught:
        project.run(rows, windows=windows)
    assert str(caught[0].message) in project.ask("check", project.config)["warnings"]


def test_unknown_tokens_and_widened_answers_are_counted_and_shown(project):
    rows = [row("배에는 3명의 선원이 있다.", ("3명", 4)), row("a \U0001f6a2"), row("a \U0001f6a2", question="Why?")]
    project.configure(rows, MULTILINGUAL_BERT, windows=WIDE)
    summary = project.ask("run", project.config)
    assert (summary["documents"], summary["unknown_tokens"], summary["widened_answers"]) == (2, 1, 1)
    text = project.cli("check", project.config).stdout
    assert ("'3명' at 4 becomes '3명의'" in text, "id '1': '\U0001f6a2'" in text) == (True, True)
    project.write("zh.jsonl", [row("鱻魑魅")])
    assert "unknown token" in project.cli("init", "zh.jsonl", "--config", "zh.yaml").stderr
