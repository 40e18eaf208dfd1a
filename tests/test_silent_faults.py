"""Small inputs that could go wrong without a word."""

import gzip
import multiprocessing

import numpy as np
import pandas as pd
import pytest

import chunker
from tests.processes import without_privileges
from tests.support import (
    FERRY,
    MULTILINGUAL_BERT,
    NUMBERS,
    Project,
    decode_labels,
    jsonl,
    label_logits,
    row,
    spans,
)

WIDE = {"max_length": 64}


@pytest.mark.parametrize("path", ["data/**/*.jsonl", "data/*/x.jsonl", "data"])
@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_folder_that_cannot_be_entered(project, path, mode):
    for name in "ab":
        project.write(f"data/{name}/x.jsonl", [row()])
    project.run(input={"path": path})
    (project.folder / "data/b").chmod(mode)
    done = without_privileges(project, "run", project.config)
    (project.folder / "data/b").chmod(0o755)
    assert (done.returncode, "data/b may hold input" in done.stderr, len(project.windows())) == (1, True, 20)


def test_another_users_work_folder_does_not_matter(project):
    project.run([row()])
    (project.output / ".chunker.work").mkdir(0o000)
    assert without_privileges(project, "stats", "out").returncode == 0


@pytest.mark.parametrize("path", ["data", "data/**/*.jsonl"])
def test_links_and_other_outputs_in_an_input_folder(project, path):
    project.write("data/v1/a.jsonl", [row(), row(" ")])
    (project.folder / "data/latest").symlink_to("v1")
    (project.folder / "data/current").symlink_to(".")
    project.run(input={"path": path, "on_bad_row": "skip"}, output={"path": "data/other"})
    assert project.run(output={"path": "out"})["rows"] == 2


def test_a_csv_row_that_breaks_off_is_bad(project):
    frame = pd.DataFrame({"question": "Who?", "context": ["a\rb c", "d"], "answer_text": ["c", "d"], "answer_start": 0})
    project.write("in.csv", frame.to_csv(index=False).replace('"', ""))
    summary = project.run(input={"path": "in.csv", "on_bad_row": "skip"})
    assert (summary["samples"], summary["unanswerable"]) == (1, 0)


def test_raw_tsv_needs_its_setting(project):
    project.write("in.tsv", 'question\tcontext\nWho?\t"a b\nWhy?\tc d"\n')
    with pytest.raises(chunker.DataError, match=r"input\.csv\.quote: null"):
        project.run(input={"path": "in.tsv"})
    assert project.run(input={"csv": {"quote": None}})["samples"] == 2


@pytest.mark.filterwarnings("ignore:most answers needed repair")
@pytest.mark.parametrize(
    ("each", "settings", "expected"),
    [
        (row(FERRY, ("Bergen", 47), is_impossible=True), {}, []),
        (row(FERRY) | {"answers": {"text": "", "answer_start": 47, "answer_end": 53}}, {}, [(47, 53)]),
        (row("Head north, or no?", ("no", None)), {}, [(15, 17)]),
        (row("Oslo is north of Rome and the capital is Oslo", ("Oslo", 9)), {"offset_unit": "words"}, [(41, 45)]),
    ],
)
def test_the_right_characters_are_labelled(project, each, settings, expected):
    project.run([each], input=settings, windows=WIDE)
    assert spans(project.output) == expected


def test_a_word_inside_another_is_no_answer(project):
    with pytest.raises(chunker.DataError, match="only part of a word"):
        project.run([row("The ferry sailed north all day.", ("no", None))])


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


def test_mrqa_scores_against_all_its_answers(project):
    question = {"qid": "a", "question": "Where?", "answers": ["New York City", "NYC"]}
    detected = {"detected_answers": [{"text": "NYC", "char_spans": [[3, 5]]}]}
    project.run([{"header": {}}, {"context": "In NYC.", "qas": [question | detected]}])
    assert chunker.score(project.output, {"a": "New York City"})["exact_match"] == 100


def test_nan_at_the_cls_token_and_bare_texts_are_refused(project):
    project.run([row("a b")])
    start, end = label_logits(next(iter(chunker.batches(project.output, return_tensors="np"))))
    start[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        chunker.decode(project.output, start, end)
    with pytest.raises(ValueError, match="must be Answers"):
        chunker.score(project.output, ["Bergen"])


def test_a_name_with_two_colons_is_a_folder(project, monkeypatch):
    project.run([row()], output={"path": "o"})
    project.run([row("a")], output={"path": "o::x"})
    monkeypatch.chdir(project.folder)
    assert len(chunker.load("o::x")) == 1


def test_gzip_with_trailing_zeros(project):
    project.write("in.jsonl.gz", gzip.compress(jsonl([row()])) + bytes(512))
    assert project.run(input={"path": "in.jsonl.gz"})["samples"] == 1


def test_the_summary_describes_what_is_stored(project):
    summary = project.run([row(NUMBERS, ("10 11", 18))], labels={"negatives": 0})
    assert (summary["windows"], summary["partial_windows"]) == (1, 0)


def rebuild_often(folder, layout):
    for turn in range(30):
        Project(folder).run(windows={"stride": 2 + 2 * (turn % 2)}, output={"layout": layout})


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_opening_during_commits_gives_the_old_output_or_the_new(either):
    layout = either.run([row(NUMBERS, ("10", 18))])["layout"]
    writer, seen = (
        multiprocessing.get_context("fork").Process(target=rebuild_often, args=(either.folder, layout)),
        set(),
    )
    writer.start()
    while writer.is_alive():
        windows = chunker.open(either.output)
        seen |= {len(windows), len(chunker.load(either.output))}
        assert decode_labels(windows)[0].text == "10"
    assert (seen, writer.exitcode) == ({8, 10}, 0)
