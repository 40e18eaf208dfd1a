"""`input.explode`, and lists that are read only in part."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chunker
from tests.support import BERGEN, MONDAY, SAILING, spans

ASKED = [
    {"question": "Where to?", "answers": [BERGEN], "turn": 1},
    {"question": "When?", "answers": [MONDAY], "turn": 2},
]
NESTED = {"id": "a", "context": SAILING, "questions": ASKED}
IN_ITEMS = {"explode": ["questions"], "columns": {"question": "questions.question", "answers": "questions.answers"}}
SIDE_BY_SIDE = {"explode": ["questions", "answers"], "columns": {"question": "questions"}}
BOTH = [(29, 35), (3, 9)]


@pytest.fixture
def wide(either):
    return either.configure(windows={"max_length": 64})


def save(project, name, rows):
    path = project.folder / name
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif name.endswith(".csv"):
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        project.write(name, json.dumps({"data": rows}) if name.endswith(".json") else rows)
    return project.configure(input={"path": name})


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet", "a.csv"])
def test_each_item_is_a_row(wide, name):
    save(wide, name, [NESTED]).run(input=IN_ITEMS | {"keep": ["id", "questions.turn"]})
    assert spans(wide.output) == BOTH
    windows = [(each["example_id"], each["id"], each["questions.turn"]) for each in chunker.open(wide.output)]
    assert windows == [("a/0", "a", 1), ("a/1", "a", 2)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
@pytest.mark.parametrize("answers", [[BERGEN, MONDAY], {"text": ["Bergen", "Monday"], "answer_start": [29, 3]}])
def test_lists_go_side_by_side(wide, name, answers):
    rows = [{"context": SAILING, "questions": ["Where to?", "When?"], "answers": answers}]
    save(wide, name, rows).run(input=SIDE_BY_SIDE | {"keep": "questions"})
    assert spans(wide.output) == BOTH
    assert list(chunker.open(wide.output).column("questions")) == ["Where to?", "When?"]


def test_rows_from_python(wide):
    for data in ([NESTED], pa.Table.from_pylist([NESTED]), pd.DataFrame([NESTED])):
        chunker.run(wide.configure(input=IN_ITEMS).config, data=data, force=True)
        assert spans(wide.output) == BOTH


def test_a_list_in_the_items_of_another(wide):
    asked = [each | {"id": each["question"]} for each in ASKED] + [ASKED[0] | {"id": "x", "is_impossible": True}]
    paragraphs = [{"context": SAILING, "qas": asked[:1]}, {"context": SAILING, "qas": asked[1:]}]
    columns = {role: f"paragraphs.qas.{role}" for role in ("id", "question", "answers")}
    settings = {"explode": ["paragraphs", "paragraphs.qas"], "columns": columns | {"context": "paragraphs.context"}}
    wide.run([{"paragraphs": paragraphs}], input=settings)
    assert spans(wide.output) == BOTH
    assert list(chunker.open(wide.output).column("example_id")) == ["Where to?", "When?", "x"]


def test_unequal_lengths_make_a_bad_row(wide):
    with pytest.raises(chunker.DataError, match=r"line 1: .*questions has 2 items, answers has 1 item"):
        wide.run([{"context": SAILING, "questions": ["Where to?", "When?"], "answers": [BERGEN]}], input=SIDE_BY_SIDE)


def test_an_empty_list_is_counted(wide):
    with pytest.warns(chunker.ChunkerWarning, match="1 record had nothing in questions"):
        assert wide.run([NESTED | {"questions": []}, NESTED], input=IN_ITEMS)["rows"] == 2


def test_a_list_that_is_misspelt_or_forgotten(wide):
    wide.configure([{"context": SAILING, "questions": ["Where to?", "When?"], "answers": [BERGEN, MONDAY]}])
    with pytest.raises(chunker.ConfigError, match=r"input\.explode: the input has no column answer\."):
        wide.run(input=SIDE_BY_SIDE | {"explode": ["questions", "answer"]})
    with pytest.warns(chunker.ChunkerWarning, match="answers has as many items as questions"):
        wide.run(input={"explode": ["questions"]})


def test_offsets_that_are_forgotten(wide):
    record = {"context": SAILING, "questions": ["Where to?", "When?"], "answer_start": [29, 3], "answer_end": [35, 9]}
    with pytest.warns(chunker.ChunkerWarning, match="answer_start has as many items as questions"):
        wide.run([record], input={"explode": ["questions"], "columns": {"question": "questions"}})


def test_without_it_the_message_proposes_it(wide):
    with pytest.raises(
        chunker.ConfigError, match=r"explode: \[questions\], and columns: \{question: questions.question"
    ):
        wide.run([NESTED])


def test_a_path_that_leaves_items_unread_is_a_warning(wide):
    first = {"columns": {"question": "questions.0.question", "answers": "questions.0.answers"}}
    wide.run([NESTED | {"questions": ASKED[:1]}], input=first)
    with pytest.warns(chunker.ChunkerWarning, match=r"in 1 record, questions has more items than questions\.0"):
        wide.run([NESTED])
    wide.run([{"pair": ["When?", SAILING]}], input={"columns": {"question": "pair.0", "context": "pair.1"}})


def test_an_empty_inner_list_beside_a_full_one_is_counted(project):
    sections = [{"context": SAILING, "qa": asked} for asked in ([], [{"question": "When?"}], [])]
    columns = {"question": "sections.qa.question", "context": "sections.context"}
    with pytest.warns(chunker.ChunkerWarning, match=r"2 records had nothing in sections\.qa"):
        project.run([{"sections": sections}], input={"explode": ["sections", "sections.qa"], "columns": columns})
