"""Ids, answers and kept columns, as data sets write them."""

import json

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chunker
from tests.support import BERT, NUMBERS, labels, read_table, row

TEN = [(0, 14, 14), (1, 8, 8)]
PAIR = {"question": "Which one?", "context": NUMBERS}
SHAPES = [
    {"answers": {"text": ["10"], "answer_start": [18]}},
    {"answers": [{"text": "10", "answer_start": 18}]},
    {"answers": {"text": "10", "answer_start": 18}},
    {"answers": {"text": [10], "answer_start": ["18"]}},
    {"answers": {"text": 10.0, "answer_start": 18.0}},
    {"answers": {"text": ["10"]}},
    {"answers": ["10"]},
    {"answers": "10"},
    {"answer_text": "10", "answer_start": 18},
    {"answer_text": ["10"], "answer_start": [18]},
    {"answer_text": 10, "answer_start": "18.0"},
    {"answer_text": "10"},
    {"answer_text": "10.0", "answer_start": "18,0"},
]


def run_on(project, kind, rows, **settings):
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), project.folder / "in.parquet")
    else:
        project.write("in.jsonl", rows)
    return project.chunk(input={"path": f"in.{kind}", **settings})


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
@pytest.mark.parametrize("shape", SHAPES, ids=json.dumps)
def test_each_shape_of_answers_also_as_a_json_string(project, kind, shape):
    assert labels(run_on(project, kind, [PAIR | shape])) == TEN
    assert labels(run_on(project, kind, [PAIR | {name: json.dumps(value) for name, value in shape.items()}])) == TEN


@pytest.mark.parametrize("text", ["[1]", '"so"', "{x}", "null"])
def test_an_answer_that_looks_like_json_stays_text(project, text):
    (window,) = project.chunk(
        [{"question": "Which?", "context": f"see {text} here", "answer_text": text, "answer_start": 4}]
    )
    offsets = window["offset_mapping"]
    assert (offsets[window["start_positions"]][0], offsets[window["end_positions"]][1]) == (4, 4 + len(text))


@pytest.mark.parametrize(
    ("answers", "reason"),
    [
        ({"text": ["1", "2"], "answer_start": [0]}, "differ in number"),
        ({"text": "1", "answer_start": 0.5}, "not an offset"),
        ({"text": "1", "answer_start": "first"}, "not an offset"),
        ({"value": "1"}, "need the keys text and answer_start"),
        ('{"text": ["1"', "not valid JSON"),
    ],
)
def test_unreadable_answers_make_a_bad_row(project, answers, reason):
    with pytest.raises(chunker.DataError, match=reason):
        project.run([PAIR | {"answers": answers}])


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("given", "stored"), [(2**63 - 1, "9223372036854775807"), (7.0, "7"), ("007", "007"), (0, "0")]
)
def test_ids_stay_exact(project, kind, given, stored):
    windows = run_on(project, kind, [row("x", id=given), row("x", id=None)])
    assert [window["example_id"] for window in windows] == [stored, "1"]


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_nested_columns(project, kind):
    nested = {"q": {"text": "Which one?"}, "doc": {"body": {"text": NUMBERS}}, "meta": {"n": 5, "gold": "10"}}
    columns = {"id": "meta.n", "question": "q.text", "context": "doc.body.text", "answers": "meta.gold"}
    windows = run_on(project, kind, [nested], columns=columns, keep=["meta.n"])
    assert (labels(windows), windows[0]["example_id"], windows[9]["meta.n"]) == (TEN, "5", 5)


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_missing_column_lists_the_others_and_the_line_to_write(project, kind):
    with pytest.raises(chunker.ConfigError) as caught:
        run_on(project, kind, [{"query": "Which?", "passage": "this", "year": 1}])
    for part in ("Its columns are query, passage, year", "columns: {question: query}", "columns: {context: passage}"):
        assert part in str(caught.value)


def test_a_column_that_looks_like_answers_is_a_warning(project):
    with pytest.warns(chunker.ChunkerWarning, match=r"columns: \{answers: gold_answer\}"):
        assert not project.run([PAIR | {"gold_answer": "10"}])["labelled"]


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_kept_columns_follow_their_rows(project, kind):
    kept = [
        {"title": "a", "tags": ["x", None], "meta": {"year": 1, "ok": True}, "weight": 0.5},
        {"title": "bad", "tags": [], "meta": None, "weight": 1.0},
        {"title": None, "tags": None, "meta": {"year": None, "ok": False}, "weight": None},
    ]
    rows = [row(context, **each) for context, each in zip([NUMBERS, " ", "1"], kept, strict=True)]
    windows = run_on(project, kind, rows, keep=list(kept[0]), on_bad_row="skip")
    assert [{name: window[name] for name in kept[0]} for window in windows] == [kept[0]] * 10 + [kept[2]]
    assert chunker.load(project.output)[0]["meta"] == kept[0]["meta"]


def test_kept_types_are_settled_over_all_files(project):
    for name, value in {"a": None, "b": 1, "c": 2.5}.items():
        project.write(f"data/{name}.jsonl", [row("x", weight=value)])
    project.run(input={"path": "data", "keep": "weight"})
    assert read_table(project.output)["weight"].to_pylist() == [None, 1.0, 2.5]
    project.write("data/d.jsonl", [row("x", weight="heavy")])
    with pytest.raises(chunker.DataError, match=r"d\.jsonl: the column weight cannot be kept"):
        project.run()


def test_a_cell_of_null_is_no_answer_unless_it_might_be_the_word(project):
    assert project.run([PAIR | {"answers": "null"}])["unanswerable"] == 1
    with pytest.raises(chunker.DataError, match="may be that word or no answer"):
        project.run([PAIR | {"context": "It is null and void.", "answers": "null"}])


@pytest.mark.parametrize(
    ("value", "kind", "loads"),
    [
        (None, pa.null(), True),
        (0, pa.timestamp("ms", "UTC"), True),
        (0, pa.date32(), True),
        (1, pa.decimal128(5, 2), True),
        (b"ab", pa.binary(), True),
        ([1, 2], pa.list_(pa.uint8(), 2), True),
        (b"ab", pa.binary(2), False),
        ([[("a", 1)]], pa.list_(pa.map_(pa.string(), pa.int32())), False),
    ],
    ids=str,
)
def test_a_column_is_kept_only_if_the_output_will_open(project, value, kind, loads):
    table = pa.Table.from_pylist([row("x")]).append_column("extra", pa.array([value], kind))
    pq.write_table(table, project.folder / "in.parquet")
    project.configure(input={"path": "in.parquet", "keep": "extra"})
    if loads:
        assert chunker.load(project.run()["output"])[0]["extra"] == table["extra"][0].as_py()
    else:
        with pytest.raises(chunker.DataError, match="cannot load its type"):
            project.run()


def test_a_kept_integer_is_never_rounded(project):
    with pytest.raises(chunker.DataError, match="would be rounded"):
        project.run([row("x", n=2**53 + 1), row("x", n=0.5)], input={"keep": "n"})


@pytest.mark.parametrize(
    "cell",
    [
        {"answers": "['19' \"20's\"]", "answer_start": "[ 5\n 11]"},
        {"answers": "{'text': array(['19', \"20's\"], dtype='<U4'), 'answer_start': array([ 5, 11],\n dtype=int32)}"},
        {"answers": "[{'text': '19', 'answer_start': np.int64(5)}\n {'text': \"20's\", 'start': 11}]"},
    ],
)
def test_numpys_way_to_print_a_list_keeps_its_items_apart(project, cell):
    summary = project.run([{"question": "When?", "context": "1920 19 or 20's 20's", **cell}], BERT)
    assert (summary["answers"], summary["repaired"], labels(project.windows())) == (2, 0, [(0, 5, 5)])


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_file_without_the_answers_column_among_others_has_bad_rows(project, kind):
    for name, rows in {"a": [row()], "b": [PAIR | {"gold": "10"}], "c": [PAIR | {"answers": None}]}.items():
        run_on(project, kind, [each | {"id": name} for each in rows], columns={"answers": None})
        (project.folder / f"in.{kind}").rename(project.folder / f"part-{name}.{kind}")
    with pytest.raises(chunker.DataError, match=rf"part-b\.{kind}, \w+ 1 .*lacks the column of answers"):
        project.run(input={"path": "part-*", "columns": {}})


def test_partition_columns_can_be_kept(project):
    table = pa.Table.from_pylist([row("a", split="train"), row("b", split="a b")])
    pq.write_to_dataset(table, project.folder / "data", partition_cols=["split"])
    assert [window["split"] for window in project.chunk(input={"path": "data", "keep": "split"})] == ["a b", "train"]


def test_a_class_label_keeps_its_names(either):
    rows = datasets.Dataset.from_list([row("a", kind=1)]).cast_column("kind", datasets.ClassLabel(names=["x", "y"]))
    rows.to_parquet(either.folder / "in.parquet")
    either.run(input={"path": "in.parquet", "keep": "kind"})
    assert chunker.open(either.output).to_dataset().features["kind"].names == ["x", "y"]


def test_kept_values_stay_exact(project):
    for moment in (1, 2):
        table = pa.Table.from_pylist([row("a", n=2**60 + 1), row("b", n=None)])
        pq.write_table(
            table.append_column("at", pa.array([moment] * 2, pa.timestamp("ns"))), project.folder / "in.parquet"
        )
        project.run(input={"path": "in.parquet", "keep": ["n", "at"]})
        windows = chunker.open(project.output)
        assert (windows.column("n").tolist(), windows.column("at").tolist()) == ([2**60 + 1, None], [moment] * 2)
