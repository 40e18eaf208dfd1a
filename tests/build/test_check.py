"""`chunker check`."""

import pytest

import chunker
from tests.support import MULTILINGUAL_BERT, NUMBERS, random_rows, row, sample_rows, snapshot

WIDE = {"max_length": 64}


@pytest.mark.filterwarnings(
    "ignore:.*tokens are the tokenizer's unknown token",
    "ignore:most rows are bad",
    "ignore:the windows hold .* times the tokens",
)
def test_the_grid_equals_real_runs_and_marks_the_cheapest_that_loses_least(project):
    long_answers = [row(NUMBERS, (NUMBERS[18 : 20 + 3 * n], 18), question="a " * n) for n in range(1, 20)]
    project.configure(
        [*sample_rows(), *long_answers],
        input={"on_bad_row": "skip"},
        windows={"max_length": 36, "stride": 12},
        labels={"negatives": 0.5},
    )
    grid = [cell for cell in project.invoke_json("check", project.config)["grid"] if cell["boundaries"] == "tokens"]
    reached = []
    for cell in grid:
        real = project.run(windows={name: cell[name] for name in ("max_length", "stride")})
        figures = ("windows", "tokens", "lost_answers", "rejected")
        assert [cell[name] for name in figures] == [real[name] for name in figures]
        reached.append((real["lost_answers"] - real["answers"], real["rejected"], real["tokens"]))
    assert len({cell["lost_answers"] for cell in grid}) > 3
    assert [cell["best"] for cell in grid] == [each == min(reached) for each in reached]
    assert [(cell["max_length"], cell["stride"]) for cell in grid if cell["configured"]] == [(36, 12)]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize("windows", [{}, {"boundaries": "sentences", "top_k": 2}])
def test_the_other_boundaries_and_the_table_of_top_k_equal_real_runs(project, windows):
    windows = {"max_length": 48, "stride": 4, "boundaries": "tokens", "top_k": None} | windows
    project.configure(sample_rows(), windows=windows, output={"layout": "compact"}, input={"on_bad_row": "skip"})
    result = project.invoke_json("check", project.config)
    others = [cell for cell in result["grid"] if cell["boundaries"] != windows["boundaries"]]
    assert not any(cell["configured"] or cell["best"] for cell in others)
    assert {cell["boundaries"] for cell in others} == {"tokens", "sentences"} - {windows["boundaries"]}
    assert [cell["top_k"] for cell in result["top_k"] if cell["configured"]] == [windows["top_k"]]
    assert len(result["top_k"]) > 4
    for cell in (*others, *result["top_k"]):
        real = project.run(windows={name: cell.get(name, value) for name, value in windows.items()})
        real["samples_with_answer"] = real["samples"] - real["unanswerable"] - real["lost_samples"]
        assert {name: cell[name] for name in cell.keys() & real} == {name: real[name] for name in cell.keys() & real}


def test_sentences_are_marked_if_they_do_better_than_any_size(project):
    sentence = "a b c d e f g h i j k"
    context = "x! " * 9 + f"{sentence}! " * 20
    project.configure([row(context, *((sentence, 27 + 23 * n) for n in range(20)))], windows={"stride": 2})
    lines = project.invoke("check", project.config).stdout.splitlines()
    (better,) = (line.split() for line in lines if "< better" in line)
    assert (better[0], better[3]) == ("sentences", "0")


@pytest.mark.parametrize(
    ("question", "answers", "advice"),
    [
        ("x y 53", [("53", 147)], "top_k: 1 reads 10% of the windows, and 100% of questions keep an answer."),
        ("x y z", [("53", 147)], "top_k does not suit this data"),
        ("x y 53", [(NUMBERS[:50], 0)], "Even without top_k, no window holds an answer"),
        ("x y 53", [], "loss is unknown"),
    ],
)
def test_check_says_whether_top_k_suits_the_data(project, question, answers, advice):
    project.configure([row(NUMBERS, *answers, question=question)], labels={"negatives": 0.1})
    assert advice in project.invoke("check", project.config).stdout.partition("Best windows")[2]


def test_short_contexts_get_no_table_of_top_k(project):
    assert "top_k" not in project.invoke("check", project.configure([row("a b")]).config).stdout
    printed = project.invoke("check", project.configure(windows={"top_k": 2}).config).stdout
    assert "All lines are with your windows.top_k of 2." in printed
    assert "Best windows" not in printed


def test_check_lists_each_kind_and_writes_nothing(project):
    rows = [row(" "), row(" "), row("a", ("z", 0)), row("a b", ("b", 1), ("q", 0)), row(NUMBERS, ("1 2", 0))]
    before = snapshot(project.configure(rows).folder)
    result = project.invoke_json("check", project.config, code=1)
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
    text = project.invoke("check", project.config, code=1).stdout
    assert "in.jsonl, line 4, id '3': 'b' at 1, found at 2" in text
    assert "A run would stop" in text
    assert snapshot(project.folder) == before


def test_check_estimates_the_size_also_from_a_sample(project):
    real = project.run(random_rows(600, 600), windows={"max_length": 128})
    whole, part = (project.invoke_json("check", project.config, *options) for options in ([], ["--sample", 100]))
    assert (whole["estimated_windows"], part["rows"], part["input_rows"]) == (real["windows"], 100, 600)
    assert whole["estimated_bytes"] == pytest.approx(real["bytes"], rel=0.03)
    assert part["estimated_bytes"] == pytest.approx(real["bytes"], rel=0.1)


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
    assert str(caught[0].message) in project.invoke_json("check", project.config)["warnings"]


def test_unknown_tokens_and_widened_answers_are_counted_and_shown(project):
    rows = [row("배에는 3명의 선원이 있다.", ("3명", 4)), row("a \U0001f6a2"), row("a \U0001f6a2", question="Why?")]
    project.configure(rows, MULTILINGUAL_BERT, windows=WIDE)
    summary = project.invoke_json("run", project.config)
    assert (summary["documents"], summary["unknown_tokens"], summary["widened_answers"]) == (2, 1, 1)
    text = project.invoke("check", project.config).stdout
    assert "'3명' at 4 becomes '3명의'" in text
    assert "id '1': '\U0001f6a2'" in text
    project.write("zh.jsonl", [row("鱻魑魅")])
    assert "unknown token" in project.invoke("init", "zh.jsonl", "--config", "zh.yaml").stderr
