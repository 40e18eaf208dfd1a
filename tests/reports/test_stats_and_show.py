"""`chunker stats` and `chunker show`."""

import json
import re

import pytest

import chunker
from chunker.cli.check_view import print_check
from chunker.reports.answer_files import as_line
from tests.support import NUMBERS, SHORT_BERT, Project, jsonl, row


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("built"), SHORT_BERT)
    contract = "word " * 1000 + "here " + "word " * 803
    rows = [row(NUMBERS, ("10", 18), id="ten"), row(contract, ("here", 5000), id="contract"), row(" ", id="bad")]
    project.run(rows, input={"on_bad_row": "skip"})
    return project


def test_stats(built):
    stats = built.invoke_json("stats", "out")
    assert (stats["windows"], stats["answer_share"]) == (310, 3 / 310)
    assert (stats["windows_per_sample"]["min"], stats["windows_per_sample"]["max"]) == (10, 300)
    assert sum(each["count"] for each in stats["lengths"]["bins"]) == 310


def test_show_marks_overlap_and_answer_without_colour(built):
    text = built.invoke("show", "out", "ten").stdout
    assert "1 2 3 4 5 6 ‹7 8 9 ⟦10⟧›" in text
    assert "‹7 8 9 ⟦10⟧› 11 12 ‹13 14 15 16›" in text
    assert "<<7 8 9 [[10]]>>" in built.cli("show", "out", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_show_fits_300_windows_on_a_screen(built):
    text = built.invoke("show", "out", "contract").stdout
    assert "300 windows" in text
    assert "⟦here⟧" in text
    assert len(text.splitlines()) < 30
    assert built.invoke("show", "out", "contract", "--all").stdout.count("\nWindow ") == 300


def test_show_lists_tokens_with_or_without_stored_offsets(built, project):
    project.run([row(NUMBERS, ("10", 18), id="ten")], output={"offsets": False})
    stored, computed = (
        each.invoke_json("show", "out", "ten", "--window", 1, "--tokens")["windows"] for each in (built, project)
    )
    assert stored[1]["tokens"][8] == {"id": 2184, "token": "10", "offset": [18, 20]}
    assert stored == computed
    assert re.search(r"8 +2184 +10 +18-20 +'10' +answer", built.invoke("show", "out", "--window", 1, "--tokens").stdout)


def test_show_explains_a_rejected_or_unknown_id(built):
    assert "its context is blank" in built.invoke("show", "out", "bad").stdout
    assert "no sample in out has the id 'nope'" in built.invoke("show", "out", "nope", code=1).stderr
    assert "such as 'contract'" in built.invoke("show", "out", "con", code=1).stderr


@pytest.mark.parametrize("command", ["check", "stats", "show"])
def test_reports_fit_80_columns(built, command):
    text = built.invoke(command, built.config if command == "check" else "out").stdout
    assert max(map(len, text.splitlines())) <= 80


def test_the_numbers_of_a_large_input_stay_whole_in_80_columns(built, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = built.invoke_json("check", built.config)
    for line in result["grid"]:
        line |= {"windows": 22_040_831, "tokens": 5_642_361_536, "rejected": 6109, "best": True}
    print_check(result)
    assert capsys.readouterr().out.count("5,642,361,536") == len(result["grid"])


def test_a_long_window_is_shown_shortened(project):
    context = "word " * 4000 + "here" + " word" * 4000
    with pytest.warns(chunker.ChunkerWarning, match="the model states a limit"):
        project.run([row(context, ("here", 20_000), ("word", 0))], windows={"max_length": 8192})
    text = project.invoke("show", "out").stdout
    assert "⟦here⟧" in text
    assert "⟦word⟧" in text
    assert len(text.splitlines()) < 40


def test_stats_of_one_split(project):
    with pytest.warns(chunker.ChunkerWarning, match="x and y share 1 document"):
        project.run([row()], splits={"x": {}, "y": {"windows": {"stride": 2}}})
    assert project.invoke_json("stats", "out", "--split", "y")["windows"] == 8
    assert "has the splits x, y" in project.invoke("stats", "out", "--split", "z", code=1).stderr


def test_show_marks_a_predicted_answer_beside_the_gold_one(built):
    whole = chunker.Answer(1, "contract", "word word", 8000, 8009, 0.0, 0.0, [], probability=0.25)
    built.write("a.jsonl", jsonl([{"example_id": "ten", "text": "9 10 11"}]) + as_line(whole))
    text = built.invoke("show", "out", "ten", "--answers", "a.jsonl").stdout
    assert "‹7 8 ⟪9 ⟦10⟧› 11⟫ 12" in text
    assert re.search(r"answer +'10' at 18 *\n +predicted +'9 10 11' at 16", text)
    far = built.invoke("show", "out", "contract", "--answers", "a.jsonl").stdout
    for part in ("⟦here⟧", "⟪word word⟫", "probability 0.25", "▲"):
        assert part in far
    assert max(map(len, far.splitlines())) <= 80
    assert built.invoke_json("show", "out", "contract", "--answers", "a.jsonl")["predicted"]["end"] == 8009


@pytest.mark.parametrize(
    ("answers", "shown"),
    [
        ({"ten": ""}, "no answer"),
        ({"contract": "here"}, "not in the file"),
        ({"ten": "ten"}, "not in the document"),
        ({"ten": NUMBERS}, "no window holds all of it"),
    ],
)
def test_show_tells_why_no_predicted_answer_is_marked(built, answers, shown):
    assert shown in built.invoke("show", "out", "ten", "--answers", built.write("a.json", json.dumps(answers))).stdout


def test_show_asks_which_split_the_answers_are_for(project):
    with pytest.warns(chunker.ChunkerWarning, match="share 1 document"):
        project.run([row()], splits={"train": {}, "dev": {}})
    options = "show", "out", "--answers", project.write("a.json", '{"0": "7"}')
    assert "with --split: " in project.invoke(*options, code=2).stderr
    assert "⟪7⟫" in project.invoke(*options, "--split", "dev").stdout
