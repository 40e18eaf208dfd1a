"""Which group each sample is in."""

import datetime
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chunker
from chunker.training.windows import selection_of
from tests.store.test_stored import FORMATS
from tests.support import FERRY, ROOT, SAILING, row


def names(output, by):
    groups = selection_of(output).groups(by)
    return [groups.name_of(index) for index in range(len(groups.numbers))]


def test_files_that_share_a_document_and_a_name(either):
    either.write("data/de/train.jsonl", [row(FERRY), row(SAILING)])
    either.write("data/en/train.jsonl", [row(SAILING), row("a b"), row(FERRY)])
    either.run(input={"path": "data/*/train.jsonl"})
    assert names(either.output, "file") == ["de/train.jsonl"] * 2 + ["en/train.jsonl"] * 3


def test_the_file_of_a_sample_is_that_of_its_question(either):
    either.write("papers/ferry.txt", FERRY)
    either.write("papers/sailing.txt", SAILING)
    either.write("when.txt", "When?\n")
    either.write("where.txt", "Where?\n")
    either.run(input={"path": ["when.txt", "where.txt"], "documents": {"path": "papers", "pairing": "all"}})
    found = zip(*(names(either.output, by) for by in ("file", "question", "document_id")), strict=True)
    assert sorted(found) == [
        ("when.txt", "When?", "ferry"),
        ("when.txt", "When?", "sailing"),
        ("where.txt", "Where?", "ferry"),
        ("where.txt", "Where?", "sailing"),
    ]


@pytest.mark.parametrize("version", FORMATS)
def test_the_groups_of_a_stored_output(version):
    output = ROOT / f"tests/stored/format-{version}/out/train"
    assert set(names(output, "file")) == {"train.jsonl"}
    assert names(output, "title")[0] == "Boat"


def test_a_partition_folder_makes_one_group_of_its_files(project):
    for name in ("source=a/1.jsonl", "source=a/2.jsonl", "source=b/1.jsonl"):
        project.write(f"data/{name}", [row()])
    project.run(input={"path": "data", "keep": "source"})
    assert names(project.output, "source") == ["a", "a", "b"]


def test_a_kept_column_may_be_called_file(project):
    project.run([row(file="a.pdf"), row(file="b.pdf")], input={"keep": "file"})
    assert names(project.output, "file") == ["a.pdf", "b.pdf"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([2**60 + 1, None, 0], [2**60 + 1, None, 0]),
        ([0.5, math.nan, None], [0.5, None, None]),
        ([["a"], [], None], ["['a']", "[]", None]),
        ([datetime.date(2020, 1, 2)], ["2020-01-02"]),
    ],
)
def test_values_that_are_not_text(project, values, expected):
    rows = [row(FERRY, ("ferry", 4), kind=value) for value in values]
    pq.write_table(pa.Table.from_pylist(rows), project.folder / "in.parquet")
    project.run(input={"path": "in.parquet", "keep": "kind"})
    assert names(project.output, "kind") == expected


def test_a_bad_row_shifts_no_group(either):
    rows = [row(question=" When? "), row(question=None), row(question="When?"), row(question="Where?")]
    either.run(rows, input={"on_bad_row": "skip"})
    first, _, *others = names(either.output, "question")
    assert [first, *others] == ["When?", "When?", "Where?"]


def test_a_wrong_name_gets_the_right_ones(project):
    project.run([row(part="x")], input={"keep": "part"})
    with pytest.raises(ValueError, match=r"cannot group by 'title'\. There are file, question, part;"):
        names(project.output, "title")


def test_a_chunkers_windows_have_no_file(numbers):
    windows = chunker.Chunker.from_output(numbers).chunk("When?", FERRY)
    with pytest.raises(ValueError, match="a Chunker's windows come from none"):
        names(windows, "file")


def test_the_files_are_right_after_one_was_added_between_two(either):
    either.write("data/a.jsonl", [row(FERRY)])
    either.write("data/c.jsonl", [row(FERRY, question="When?")])
    either.run(input={"path": "data"})
    either.write("data/b.jsonl", [row(SAILING)])
    either.run()
    assert names(either.output, "file") == ["a.jsonl", "b.jsonl", "c.jsonl"]
