"""`windows.top_k`."""

import re

import pytest

import chunker
from chunker.windows import bm25
from tests.support import (
    NUMBERS,
    SHORT_BERT,
    SHORT_ROBERTA,
    SHORT_SMOLLM,
    decode_labels,
    label_model,
    random_rows,
    row,
    sample_rows,
    windows_of,
)


def kept(output):
    return chunker.open(output).column("window_index").tolist()


@pytest.mark.parametrize(
    ("question", "top_k", "expected"),
    [
        ("35 and 53", 2, [5, 8]),
        ("55 and 35", 3, [0, 5, 9]),  # the first window is third at worst
        ("55 and 35", 4, [0, 5, 8, 9]),
        ("x y z", 3, [0, 1, 2]),  # all tie
        ("x y 41", 3, [0, 1, 6]),
        ("x 37 53", 1, [8]),  # 37 is in two windows, so it says less
        ("x y 57", 1, [9]),  # of two windows that hold it, the shorter
        ("x y z", 10, list(range(10))),
    ],
)
def test_the_best_windows_stay_in_their_order(either, question, top_k, expected):
    summary = either.run([row(question=question)], windows={"top_k": top_k})
    assert kept(either.output) == expected
    assert (summary["windows"], summary["outranked_windows"]) == (top_k, 10 - top_k)


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token", "ignore:this tokenizer puts nothing")
@pytest.mark.parametrize("name", [SHORT_BERT, SHORT_ROBERTA, SHORT_SMOLLM])
@pytest.mark.parametrize(
    ("question", "written"),
    [
        ("What is the deposit?", " DEPOSIT "),
        ("What is the deposit?", "\ndeposit "),
        ("Deposit?", " (deposits) "),
        ("What is the deposit?", " de\xadposit "),
        ("What is the fine?", " \ufb01ne "),
        ("Which cafe?", " Cafe\u0301 "),
        ("Welche Straße?", " STRASSE "),
        ("押金是多少？", "房客应付押金三千元"),
        ("보증금은 얼마입니까?", " 보증금을 "),
        ("เงินมัดจำเท่าไร", "ผู้เช่าจ่ายเงินมัดจำแล้ว"),
    ],
)
def test_a_word_is_found_however_it_is_written_and_tokenized(project, name, question, written):
    context = f"{NUMBERS} {NUMBERS}{written}{NUMBERS}"
    project.run([row(context, question=question)], name, windows={"max_length": 120, "stride": 0, "top_k": 1})
    (passage,) = chunker.open(project.output).passages()
    assert passage.start > 0
    assert passage.start < context.index(written) + len(written)
    assert passage.start + len(passage.text) > context.index(written)


@pytest.mark.parametrize("layout", ["windows", "compact"])
def test_an_output_without_offsets_ranks_alike(project, layout):
    project.run([row(question="x y 41")], windows={"top_k": 1}, output={"layout": layout, "offsets": False})
    assert kept(project.output) == [6]


def test_a_row_is_ranked_by_itself_and_labels_play_no_part(either):
    rows = [row(NUMBERS, ("5", 8), question="x y 41"), row(NUMBERS, ("41", 111), ("5", 8), question="x y 41")]
    summary = either.run([*rows, row("41 " * 9, question="x y 41")], windows={"top_k": 1})
    assert kept(either.output) == [6, 6, 0]
    assert (summary["lost_answers"], summary["lost_samples"], summary["answer_windows"]) == (2, 1, 1)


def test_only_the_windows_that_max_windows_allows_are_ranked(either):
    either.run([row(question="17 53 54")], windows={"top_k": 1, "max_windows": 4})
    assert kept(either.output) == [2]


def test_the_whole_question_counts_even_if_the_window_holds_a_part(either):
    either.run([row(question="x y z 41")], windows={"top_k": 1, "max_question_tokens": 3})
    assert kept(either.output) == [6]


def test_the_work_may_be_done_in_any_portions(project, monkeypatch):
    rows = [each | {"question": each["context"][60:90]} for each in random_rows(20, 80)]
    project.run(rows, windows={"max_length": 40, "top_k": 2}, output={"layout": "compact"})
    expected = kept(project.output)
    monkeypatch.setattr(bm25, "_COUNTS_AT_ONCE", 3)
    assert kept(project.output) == expected
    assert len(set(expected)) > 2


def test_negatives_are_drawn_from_the_best_windows(either):
    either.run([row(NUMBERS, ("41", 111), question="1 41 53")], windows={"top_k": 3})
    drawn, seen = chunker.open(either.output).resample(1), set()
    for epoch in range(8):
        drawn.set_epoch(epoch)
        seen.add(tuple(drawn.column("window_index")))
    assert seen == {(0, 6), (6, 8)}


def test_stats_counts_again_what_an_override_leaves(either):
    summary = either.run([row(NUMBERS, ("41", 111), question="17 41 53")], windows={"top_k": 3})
    stats = either.invoke_json("stats", "out", "--set", "labels.negatives=0")
    assert (stats["windows"], stats["dropped_windows"], stats["outranked_windows"]) == (1, 2, 7)
    assert summary["outranked_windows"] == 7
    assert "7 more windows left out" in either.invoke("stats", "out").stdout


def test_show_draws_the_gaps_between_the_best_windows(either):
    context = "a " * 200 + "b " * 200 + "a " * 200
    either.run([row(context, ("b", 600), question="x y a")], windows={"top_k": 60})
    shown = either.invoke("show", "out").stdout
    (bar,) = (line for line in shown.splitlines() if line.endswith("58 windows"))
    assert re.search("━·+━", bar)
    assert "█" not in bar
    assert "no window holds a whole answer" in shown
    assert "60: windows that match the question less are left out" in shown
    either.run([row(question="41 and 53")], windows={"top_k": 3})
    assert "those of the sample are: 0, 6, 8" in either.invoke("show", "out", "--window", 3, code=2).stderr


def test_answers_come_from_the_best_windows_and_lost_ones_are_named(either):
    rows = [row(NUMBERS, ("41", 111), question="x y 41"), row(NUMBERS, ("5", 8), ("6", 10), question="x y 41")]
    either.run(rows, windows={"top_k": 1, "stride": 0, "max_length": 10})
    message = "top_k is 1, so .* leaves out 28 windows.* no window holds 2 gold answers, which leaves 1 question"
    with pytest.warns(chunker.ChunkerWarning, match=message):
        answers = list(chunker.predict(either.output, label_model, null_threshold=0))
    assert [(answer.text, answer.start) for answer in answers] == [("41", 111), ("", None)]
    with pytest.warns(chunker.ChunkerWarning, match=message):
        figures = chunker.score(either.output, answers)
    assert (figures["f1"], figures["lost_answers"], figures["lost_samples"]) == (50, 2, 1)


def test_nothing_is_said_if_no_answer_is_lost(either):
    either.run([row(NUMBERS, ("41", 111), question="x y 41")], windows={"top_k": 1})
    assert "lost_answers" not in chunker.score(either.output, decode_labels(either.output))


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_a_chunker_gives_the_windows_of_a_run(project, tmp_path):
    rows = sample_rows()
    project.run(rows, windows={"max_length": 64, "stride": 16, "boundaries": "sentences", "top_k": 2})
    chunker.Chunker.from_output(project.output).save(tmp_path / "live")
    live = chunker.Chunker.load(tmp_path / "live").chunk(
        *([each[key] for each in rows] for key in ("question", "context"))
    )
    for name in ("input_ids", "offset_mapping", "window_index"):
        assert [window[name] for window in live] == [window[name] for window in windows_of(project.output)]


@pytest.mark.filterwarnings("ignore:most rows are bad")
def test_a_unit_of_bad_rows_and_no_rows_at_all_give_no_windows(either):
    either.write("bad.jsonl", [row(" "), row(question="a " * 20), row(question="\u200b")])
    either.write("worse.jsonl", [row(" "), row("\u200b")])
    either.configure([row("a")], input={"path": ["worse.jsonl", "in.jsonl", "bad.jsonl"], "on_bad_row": "skip"})
    either.run(windows={"boundaries": "sentences", "top_k": 1})
    assert chunker.open(either.output).column("sample_index").tolist() == [2, 5]
    assert len(chunker.Chunker.from_output(either.output).chunk([], [])) == 0
