"""Which tokens an answer covers, how offsets are repaired, and which windows are kept."""

import pytest

import chunker
from tests.support import FERRY, NUMBERS, ROBERTA, labels, read_jsonl, read_table, row, spans

BOAT = "The boat is in Oslo"
FAR = "." * 40
WIDE = {"max_length": 64}
THREE = row(NUMBERS, ("2", 2), ("4 5", 6), ("2", 2), ("40", 108), id="three")


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        pytest.param([("10", 18)], [(0, 14, 14), (1, 8, 8)], id="last token"),
        pytest.param([("1", 0)], [(0, 5, 5)], id="first token"),
        pytest.param([("3", 4), ("58", 162)], [(0, 7, 7), (8, 14, 14), (9, 8, 8)], id="every answer"),
        pytest.param([("4 5", 6), ("2", 2)], [(0, 8, 9)], id="input order"),
        pytest.param([("6 7 8 9 10 11", 10), ("2", 2)], [(0, 6, 6)], id="first that fits"),
    ],
)
def test_labels(project, answers, expected):
    assert labels(project.chunk([row(NUMBERS, *answers)])) == expected


def test_part_of_a_token_is_labelled_as_all_of_it(project):
    with pytest.warns(chunker.ChunkerWarning, match="most answers start or end inside a token"):
        assert labels(project.chunk([row(NUMBERS, ("0", 19))])) == [(0, 14, 14), (1, 8, 8)]


def test_an_answer_in_no_window_is_counted(project):
    summary = project.run([row(NUMBERS, ("6 7 8 9 10 11", 10))])
    assert (summary["lost_answers"], summary["partial_windows"], summary["answer_windows"]) == (1, 2, 0)
    assert {(w["start_positions"], w["end_positions"], w["has_answer"]) for w in project.windows()} == {(0, 0, False)}


def test_one_character_in_several_tokens(project):
    assert labels(project.chunk([row("Sign: 鱻 ok", ("鱻", 6))], ROBERTA)) == [(0, 8, 10)]


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(("answer", "repairs"), [(("Oslo", 16), 1), ((" Oslo", 14), 0), (("Oslo \n", 15), 0)])
def test_offset_slips_and_white_space(project, answer, repairs):
    summary = project.run([row(BOAT, answer)])
    assert (labels(project.windows()), summary["repaired"]) == ([(0, 9, 9)], repairs)


@pytest.mark.filterwarnings("ignore:.*most answers needed repair", "ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize(
    ("context", "offset", "start", "reason"),
    [
        ("\U0001f6a2" * 20 + " Oslo Oslo", 41, 21, "offset in UTF-16 units"),
        ("é" * 20 + " Oslo Oslo", 41, 21, "offset in UTF-8 bytes"),
        ("x\r\n" * 20 + "Oslo Oslo", 40, 60, "offset with CRLF as one"),
        (f"Oslo {FAR} Oslo", 30, 46, "nearest occurrence"),
        (f"{FAR} Oslo", 2, 41, "only occurrence"),
        (f"{FAR} Oslo", 9000, 41, "only occurrence"),
        (f"{FAR} Oslo", -1, 41, "only occurrence"),
        (f"{FAR} Oslo", None, 41, "only occurrence"),
    ],
)
def test_repairs_are_made_and_listed(project, context, offset, start, reason):
    (window,) = project.chunk([row(context, ("Oslo", offset), id="a")], windows={"max_length": 128})
    assert window["offset_mapping"][window["start_positions"]] == [start, start + 4]
    (entry,) = read_jsonl(project.output / "repaired.jsonl")
    assert (entry["id"], entry["line"], entry["start"], entry["reason"]) == ("a", 1, start, reason)


@pytest.mark.parametrize(
    ("context", "answer", "cause"),
    [
        ("ab x ab", ("ab", -1), "ambiguous"),
        ("ab xx ab", ("ab", 3), "ambiguous"),
        (f"Oslo {FAR} Oslo", ("Oslo", 29), "ambiguous"),
        (BOAT, ("Bergen", 15), "not in the context"),
        ("a \u200b b", ("\u200b", 2), "gives no token"),
    ],
)
def test_a_row_whose_only_answer_cannot_be_placed_is_bad(project, context, answer, cause):
    with pytest.raises(chunker.DataError, match=f"line 1.*{cause}"):
        project.run([row(context, answer)])


def test_an_answer_is_dropped_and_listed_if_the_row_keeps_another(project):
    summary = project.run([row(BOAT, ("Bergen", 15), ("boat", 4))])
    (entry,) = read_jsonl(project.output / "repaired.jsonl")
    assert (summary["dropped_answers"], entry["text"], entry["action"]) == (1, "Bergen", "dropped")
    assert labels(project.windows()) == [(0, 6, 6)]


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize("target", ["span", "text"])
@pytest.mark.parametrize(
    ("context", "answer", "start"),
    [
        ("Signed in 2030 by both, with notice of 30 days.", ("30", 20), 39),
        ("It takes 130 days, or else, with notice, 30 days.", ("30 days", 12), 41),
        ("The northern pier has, so far as we know, no crane.", ("no", 6), 42),
        ("The northern pier.", ("no", 6), None),
        ("It grew by 2.5 percent.", ("5", 12), None),
        ("It grew by 2,5 percent.", ("5", None), None),
        ("The fee is $1,500,000 a year.", ("500", 13), None),
        ("The fee is $1,500,000 a year.", ("500,000 a year", 13), None),
        ("éé in 2030", ("30", 10), None),  # as bytes, the offset would fit
        ("It was the ferry to Bergen.", ("he ferry to Bergen", 6), 8),
    ],
)
def test_no_repair_ends_up_inside_a_word_or_a_number(project, target, context, answer, start):
    settings = {"input": {"on_bad_row": "skip"}, "labels": {"target": target}, "windows": {"max_length": 64}}
    project.run([row(context, answer), row(BOAT, ("Oslo", 15))], **settings)
    assert project.invoke_json("show", "out", "--index=0")["answers"][0]["start"] == start


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(
    ("context", "answer", "start"),
    [
        ("At 10:30 sharp, for 30 days.", ("30", 7), 20),
        ("On 2020-05-30 for 30 days", ("30", 12), 18),
        ("It can't, but he can.", ("can", 2), 17),
        ("An Oslo-based firm.", ("Oslo", 2), 3),
        ("In 2019 500 came.", ("500", 7), 8),
        *((f"It was {figure} then.", ("5", 6), None) for figure in (".5", "-5", "1/5")),
        *((f"Pay {figure} kr.", ("500", 3), None) for figure in ("1 500 000", "1'500", "500\xa0000")),
    ],
)
def test_a_repair_prefers_a_place_that_stands_free(project, context, answer, start):
    project.run([row(context, answer), row(BOAT, ("Oslo", 15))], input={"on_bad_row": "skip"})
    assert project.invoke_json("show", "out", "--index=0")["answers"][0]["start"] == start


def test_reject_repairs_nothing(project):
    with pytest.raises(chunker.DataError, match="not at its offset"):
        project.run([row(BOAT, ("Oslo", 16))], labels={"misaligned": "reject"})


@pytest.mark.parametrize(
    "answers",
    [{"is_impossible": True}, {"answers": None}, {"answers": []}, {"answers": ""}, {"answers": {"text": [" "]}}],
)
def test_null_empty_and_blank_answers_are_unanswerable(project, answers):
    summary = project.run([{"question": "Where?", "context": BOAT, **answers}, row(BOAT, ("Oslo", 15))])
    assert (summary["labelled"], summary["unanswerable"]) == (True, 1)
    assert [window["has_answer"] for window in project.windows()] == [False, True]


@pytest.mark.filterwarnings("ignore:most rows are bad")
@pytest.mark.parametrize("name", ["a.jsonl", "b.jsonl"])
def test_rows_without_the_column_of_answers_are_not_taken_for_unanswerable(project, name):
    labelled, unlabelled = [row(BOAT, ("Oslo", 15))] * 5, [{"question": "Where?", "context": BOAT}] * 118
    project.write("data/a.jsonl", labelled)
    project.write(f"data/{name}", (labelled if name == "a.jsonl" else []) + unlabelled)
    with pytest.raises(chunker.DataError, match=r"lacks the column of answers.*input\.missing_answers: unanswerable"):
        project.run(input={"path": "data"})
    summary = project.run(input={"on_bad_row": "skip"})
    assert (summary["samples"], summary["rejected"], summary["unanswerable"]) == (5, 118, 0)
    assert project.run(input={"missing_answers": "unanswerable"})["unanswerable"] == 118


@pytest.mark.filterwarnings("ignore:most answers needed repair")
@pytest.mark.parametrize(
    ("column", "answered", "unanswerable", "unlabelled"),
    [
        ("gold.text", {"gold": {"text": "Oslo"}}, {"gold": None}, {"gold": {"by": "nobody"}}),
        ("gold.0", {"gold": ["Oslo"]}, {"gold": []}, {}),
        ("spans", {"spans": [{"start": 15, "end": 19}]}, {"answer": "accept"}, {}),
        (
            "annotations.*.result.*.value",
            {"annotations": [{"result": [{"value": {"start": 15, "end": 19}}]}]},
            {"annotations": [{"result": []}]},
            {"annotations": []},
        ),
    ],
)
def test_saying_none_differs_from_saying_nothing(project, column, answered, unanswerable, unlabelled):
    rows = [{"question": "Where?", "context": BOAT} | each for each in (answered, unanswerable, unlabelled)]
    summary = project.run(rows, input={"columns": {"answers": column}, "on_bad_row": "skip"})
    assert (summary["answers"], summary["unanswerable"]) == (1, 1)
    assert [each["line"] for each in read_jsonl(project.output / "rejected.jsonl")] == [3]


@pytest.mark.parametrize("first", [row(BOAT), {"question": "Where?", "context": BOAT}])
def test_all_shards_have_one_schema(project, first):
    project.write("data/a.jsonl", [first])
    project.write("data/b.jsonl", [row(BOAT, ("Oslo", 15))])
    project.run(input={"path": "data", "missing_answers": "unanswerable"})
    assert len(project.shards()) == 2
    assert chunker.load(project.output)["start_positions"][:] == [0, 9]


def test_answers_can_be_ignored(project):
    summary = project.run([row(BOAT, ("Bergen", 1))], input={"columns": {"answers": None}})
    assert not summary["labelled"]
    assert "has_answer" not in read_table(project.output).column_names


def test_negatives_depend_on_seed_and_position_alone(project):
    def kept(rows, **settings):
        return {(w["sample_index"], w["window_index"]) for w in project.chunk(rows, labels=settings)}

    rows = [row(NUMBERS, ("1", 0))] * 200
    positives = {(index, 0) for index in range(200)}
    quarter = kept(rows, negatives=0.25)
    assert quarter > positives
    assert len(quarter - positives) / 1800 == pytest.approx(0.25, abs=0.04)
    assert kept([row(NUMBERS, ("2", 2), question="Who else?")] * 200) == quarter
    assert kept(rows, seed=1) != quarter
    assert kept(rows, negatives=0) == positives


def test_partial_windows_can_be_dropped(project):
    summary = project.run([row(NUMBERS, ("10 11", 18))], labels={"partial": "drop"})
    assert [window["window_index"] for window in project.windows()] == list(range(1, 10))
    assert (summary["partial_windows"], summary["dropped_windows"]) == (0, 1)


def test_an_output_opens_although_a_shard_is_empty(project):
    project.write("data/a.jsonl", [row()])
    project.write("data/b.jsonl", [row(BOAT, ("Oslo", 15))])
    project.run(input={"path": "data"}, labels={"negatives": 0})
    assert len(chunker.load(project.output)) == 1
    assert len(list(chunker.batches(project.output, return_tensors="np"))) == 1
    assert project.invoke_json("verify", "out")["ok"]


def test_dropping_every_window_is_a_warning(project):
    with pytest.warns(chunker.ChunkerWarning, match="every window was dropped"):
        project.run([row()], labels={"negatives": 0})
    assert len(chunker.load(project.output)) == 0
    assert project.invoke_json("stats", "out")["windows"] == 0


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


def test_the_summary_describes_what_is_stored(project):
    summary = project.run([row(NUMBERS, ("10 11", 18))], labels={"negatives": 0})
    assert (summary["windows"], summary["partial_windows"]) == (1, 0)


def test_each_gives_a_window_once_for_each_distinct_span(either):
    first = either.run([THREE])
    assert (first["unused_answers"], spans(either.output)) == (1, [(2, 3), (108, 110), (108, 110)])
    assert "1 answer behind another" in either.invoke("check", either.config).stdout
    each = either.run(labels={"answers": "each"})
    assert (each["unused_answers"], each["windows"]) == (0, first["windows"] + 1)
    assert labels(chunker.open(either.output))[:2] == [(0, 6, 6), (0, 8, 9)]
    assert "1 ⟦2⟧ 3 ⟦4 5⟧ 6" in either.invoke("show", "out").stdout


def test_answers_beyond_the_last_window_are_lost(either):
    summary = either.run([row(NUMBERS, ("2", 2), ("40", 108))], windows={"max_windows": 2})
    assert (summary["windows"], summary["lost_answers"], labels(chunker.open(either.output))) == (2, 1, [(0, 6, 6)])
    assert [
        cell["lost_answers"] for cell in either.invoke_json("check", either.config)["grid"] if cell["configured"]
    ] == [1]
