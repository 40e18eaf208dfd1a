"""What the compact layout stores."""

import random

import pytest

import chunker
from tests.support import NUMBERS, USUAL_WINDOWS, random_rows, row, snapshot

COMPACT = {"layout": "compact"}


def asked_often(documents=60, questions=8):
    return [
        each | {"id": f"{each['id']}/{n}", "question": f"Is it {n}?"}
        for each in random_rows(documents, 9000)
        for n in range(questions)
    ]


@pytest.mark.slow
def test_a_document_is_stored_once_wherever_its_questions_lie(project):
    rows = asked_often()
    ordered = project.run(rows, windows=USUAL_WINDOWS, output=COMPACT)
    text = sum(len(context) for context in {each["context"] for each in rows})
    assert ordered["documents"] == 60
    assert ordered["units"] > 1
    assert ordered["bytes"] < text + 7 * ordered["document_tokens"] + 1_000_000

    random.Random(0).shuffle(rows)
    project.write("data/a.jsonl", rows[:200])
    project.write("data/b.jsonl", rows[200:])
    assert project.run(input={"path": "data"}, run={"workers": 2})["bytes"] < 1.01 * ordered["bytes"]
    assert list(dict.fromkeys(chunker.open(project.output).column("example_id"))) == [each["id"] for each in rows]
    assert project.invoke_json("verify", "out")["ok"]

    two_workers = snapshot(project.output)
    chunker.run(project.config, overrides={"run.workers": 1}, force=True)
    assert snapshot(project.output) == two_workers
    for task in (1, 0):
        project.invoke("run", project.config, f"--task={task}/2", "--set", "output.path=tasks")
    assert snapshot(project.folder / "tasks") == two_workers


def test_the_summary_and_check_tell_what_compact_would_save(project):
    stored = project.run(asked_often(6), windows=USUAL_WINDOWS)
    for command in ("run", "check"):
        assert "output.layout: compact would take about" in project.invoke(command, project.config).stdout
    estimates = [stored["compact_bytes"], project.invoke_json("check", project.config, "--sample", 12)["compact_bytes"]]
    assert estimates == pytest.approx([project.run(output=COMPACT)["bytes"]] * 2, rel=0.05)


def test_other_window_settings_rewrite_no_shard(project):
    project.run([row(NUMBERS, ("10", 18))], output=COMPACT)
    before = {path: path.stat().st_ino for path in project.output.rglob("*.arrow")}
    summary = project.run(windows={"max_length": 40, "question_first": False}, labels={"answers": "each"})
    assert (summary["built_units"], summary["windows"], len(chunker.load(project.output))) == (0, 2, 2)
    assert {path: path.stat().st_ino for path in project.output.rglob("*.arrow")} == before
