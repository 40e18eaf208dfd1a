"""Documents apart from their questions, splits by share, and rows from Python."""

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chunker
from tests.support import FERRY, NUMBERS, USUAL_WINDOWS, random_rows, read_jsonl, row, sample_rows, snapshot, windows_of

ASKING_ALL = {"path": "questions.txt", "documents": {"path": "corpus", "pairing": "all"}}
BY_ID = {"documents": {"path": "documents.jsonl"}}


def question(document_id, *answers, **more):
    return {name: value for name, value in row("", *answers, **more).items() if name != "context"} | {
        "document_id": document_id
    }


def test_two_tables_give_the_windows_of_the_flat_file(either):
    rows = sample_rows()[::-3] + sample_rows()[::3]
    rows = list({each["id"]: each for each in rows}.values())
    either.run(rows, input={"keep": ["title", "language"]}, windows={"max_length": 96})
    flat = windows_of(either.output)
    documents = {each["title"]: {"id": each["title"], "text": each["context"], "title": each["title"]} for each in rows}
    either.write("documents.jsonl", [{"id": "spare", "text": "x"}, *documents.values()])
    keys = ("id", "question", "answers", "language")
    summary = either.run(
        [{key: each[key] for key in keys} | {"document_id": each["title"]} for each in rows], input=BY_ID
    )
    assert windows_of(either.output, ["document_id"]) == flat
    assert list(chunker.open(either.output).column("document_id")) == [window["title"] for window in flat]
    assert summary["unasked_documents"] == 1


def test_a_folder_with_a_list_of_questions(either):
    texts = {"b/two.md": "\ufeffone\r\ntwo \r", "a.v1.txt": NUMBERS}
    for name, text in texts.items():
        either.write(f"corpus/{name}", text)
    either.write("questions.txt", "\ufeffWho?\r\n\r\nWhere?\r\n")
    either.run(input=ASKING_ALL)
    found = windows_of(either.output, ["document_id"])
    assert either.ask("show", "out", "b/two/1")["context"] == texts["b/two.md"]
    pairs = [(name, text, *asked) for name, text in sorted(texts.items()) for asked in enumerate(["Who?", "Where?"])]
    rows = [{"id": f"{name.rpartition('.')[0]}/{n}", "context": text, "question": q} for name, text, n, q in pairs]
    either.run(rows, input={"path": "in.jsonl", "documents": None})
    assert found == windows_of(either.output)


def test_a_new_file_rebuilds_only_the_units_near_it(project):
    for number, each in enumerate(random_rows(80, 20_000)):
        project.write(f"corpus/{number:02}.txt", each["context"])
    project.write("questions.txt", "Who?\nWhere?\n")
    assert project.run(input=ASKING_ALL, windows=USUAL_WINDOWS, output={"layout": "compact"})["units"] > 6
    project.write("corpus/05a.txt", FERRY)
    assert project.run()["built_units"] == 1
    assert project.ask("verify", "out")["ok"]


def test_an_unknown_id_is_a_bad_row_and_a_doubled_one_an_error(project):
    project.write("documents.jsonl", [{"id": 7, "text": FERRY}, {"id": "7", "text": FERRY}])
    with pytest.raises(chunker.DataError, match=r"in\.jsonl, line 2: no document has the id '8'"):
        project.run([question(7.0, ("Bergen", 47)), question(8)], input=BY_ID)
    assert project.run(input={"on_bad_row": "skip"})["samples"] == 1
    project.write("documents.jsonl", [{"id": 7, "text": FERRY}, {"id": 7, "text": NUMBERS}])
    with pytest.raises(chunker.DataError, match=r"line 1, and .*line 2, give the same id to different texts"):
        project.run()


def test_a_document_that_is_not_utf8_is_named(project):
    project.write("corpus/a.txt", "Tromsø".encode("latin-1"))
    project.write("questions.txt", "Where?")
    with pytest.raises(chunker.DataError, match=r"a\.txt is not UTF-8"):
        project.run(input=ASKING_ALL)


def test_shares_keep_documents_together_and_in_their_place(either):
    def split_ids(documents):
        rows = [each | {"id": f"{each['id']}/{n}"} for n in range(2) for each in random_rows(documents, 8)]
        either.run(rows, splits={"train": {"share": 0.7}, "test": {"share": 0.3}})
        opened = {name: chunker.open(either.output, split=name) for name in ("train", "test")}
        assert all(
            set(w.column("sample_index")) == set(range(len(set(w.column("example_id"))))) for w in opened.values()
        )
        return [{id.partition("/")[0] for id in windows.column("example_id")} for windows in opened.values()]

    train, test = split_ids(200)
    assert (len(train | test), train & test, 120 < len(train) < 160) == (200, set(), True)
    more_train, more_test = split_ids(300)
    assert (train < more_train, test < more_test) == (True, True)
    either.configure(input={"seed": 1})
    assert split_ids(200) != [train, test]


def test_shares_above_one_are_refused(project):
    with pytest.raises(chunker.ConfigError, match=r"add up to 1\.2"):
        project.run([row()], splits={"a": {"share": 0.6}, "b": {"share": 0.6}})


@pytest.mark.parametrize("command", ["run", "check"])
def test_what_two_splits_have_in_common_is_a_warning(project, command):
    project.write("test.jsonl", [row(id="y"), row("b", id="x")])
    project.configure([row(id="w"), row("a", id="x")], splits={"train": {}, "test": {"input": {"path": "test.jsonl"}}})
    first, second = project.ask(command, project.config)["warnings"]
    assert ("share 1 document" in first, "'y'" in first, "share 1 id, such as 'x'" in second) == (True, True, True)


@pytest.mark.parametrize(
    "make", [iter, pa.Table.from_pylist, pd.DataFrame, datasets.Dataset.from_list], ids=lambda make: make.__qualname__
)
def test_rows_from_python(either, make):
    either.run(sample_rows(), input={"keep": "title"}, windows={"max_length": 96})
    expected = windows_of(either.output)
    (either.folder / "in.jsonl").unlink()
    chunker.run(either.config, data=make(sample_rows()))
    assert windows_of(either.output) == expected
    assert chunker.run(either.config, data=make(sample_rows()))["built_units"] == 0


def test_a_generator_is_read_once_for_all_shares_and_its_failure_changes_nothing(project):
    def failing():
        yield row()
        raise KeyError("mine")

    project.configure(splits={"a": {"share": 0.5}, "b": {"share": 0.5}})
    assert chunker.run(project.config, data=iter(random_rows(40, 5)))["samples"] == 40
    before = {name: data for name, data in snapshot(project.output).items() if ".chunker" not in name}
    with pytest.raises(KeyError, match="mine"):
        chunker.run(project.config, data=failing())
    assert snapshot(project.output).items() >= before.items()


def test_partition_columns_can_be_kept(project):
    table = pa.Table.from_pylist([row("a", split="train"), row("b", split="a b")])
    pq.write_to_dataset(table, project.folder / "data", partition_cols=["split"])
    assert [window["split"] for window in project.chunk(input={"path": "data", "keep": "split"})] == ["a b", "train"]


def test_a_class_label_keeps_its_names(either):
    rows = datasets.Dataset.from_list([row("a", kind=1)]).cast_column("kind", datasets.ClassLabel(names=["x", "y"]))
    rows.to_parquet(either.folder / "in.parquet")
    either.run(input={"path": "in.parquet", "keep": "kind"})
    assert chunker.open(either.output).to_dataset().features["kind"].names == ["x", "y"]


def test_documents_that_get_other_ids_are_built_anew(project):
    project.write("corpus/2023/a.txt", FERRY)
    project.write("questions.txt", "Who?")
    project.run(input=ASKING_ALL)
    (project.folder / "corpus/2023").rename(project.folder / "corpus/2024")
    assert project.chunk()[0]["document_id"] == "2024/a"


def test_an_iterator_cannot_be_read_in_two_ways(project):
    project.configure(splits={"a": {"share": 0.5}, "b": {"share": 0.5, "input": {"keep": "id"}}})
    with pytest.raises(chunker.ConfigError, match="can be read once"):
        chunker.run(project.config, data=iter(random_rows(40, 5)))


def test_kept_values_stay_exact(project):
    for moment in (1, 2):
        table = pa.Table.from_pylist([row("a", n=2**60 + 1), row("b", n=None)])
        pq.write_table(
            table.append_column("at", pa.array([moment] * 2, pa.timestamp("ns"))), project.folder / "in.parquet"
        )
        project.run(input={"path": "in.parquet", "keep": ["n", "at"]})
        windows = chunker.open(project.output)
        assert (windows.column("n").tolist(), windows.column("at").tolist()) == ([2**60 + 1, None], [moment] * 2)


@pytest.mark.parametrize("header", ["id,document_id,question", "id, document_id, question"])
def test_a_table_that_was_typed_with_spaces(project, header):
    project.write("corpus/a.txt", "To Bergen.")
    project.write("asked.csv", f"{header}\n1, a, Where to?\n")
    (window,) = project.chunk(input={"path": "asked.csv", "documents": {"path": "corpus"}})
    assert (window["example_id"], window["document_id"]) == ("1", "a")


def test_a_documents_name_may_end_in_a_space(project):
    project.write("corpus/a .txt", "To Bergen.")
    project.write("asked.csv", "document_id,question\na ,Where to?\n")
    (window,) = project.chunk(input={"path": "asked.csv", "documents": {"path": "corpus"}})
    assert window["document_id"] == "a "


def ask_of_all(project, path="corpus"):
    project.write("questions.txt", "Where to?\n")
    return project.configure(input={"path": "questions.txt", "documents": {"path": path, "pairing": "all"}})


@pytest.mark.filterwarnings("error::chunker.ChunkerWarning")
@pytest.mark.parametrize("path", ["corpus", "corpus/**/*.txt", "corpus/**", ["corpus", "corpus/v1/z.txt"]])
def test_a_documents_name_is_its_identity(project, path):
    for name in ("lease", "_x", "_drafts/y", "v1/z"):
        project.write(f"corpus/{name}.txt", name)
    blob = project.write("blobs/123", "Equal")
    links = {"current.txt": "lease.txt", "a.txt": blob, "b.txt": blob, "latest": "v1", "v1/up": ".."}
    for name, target in links.items():
        (project.folder / "corpus" / name).symlink_to(target)
    ask_of_all(project, path).run()
    found = sorted(chunker.open(project.output).column("document_id"))
    assert found == ["_drafts/y", "_x", "a", "b", "current", "latest/z", "lease", "v1/z"]


def test_what_is_left_out_is_listed(project):
    for name in ("a.jsonl", "_b.jsonl", ".c.jsonl", "_temporary/d.jsonl", "_SUCCESS", ".git/e.json", "f.pdf"):
        project.write(f"data/{name}", [row()])
    (project.folder / "data/g.jsonl").symlink_to("a.jsonl")
    summary = project.configure(input={"path": "data"}).ask("run", project.config)
    listed = {name for warning in summary["warnings"] for name in warning.rpartition(": ")[2].split(", ")}
    assert (summary["rows"], listed) == (1, {"_b.jsonl", ".c.jsonl", "_temporary/", "f.pdf", "g.jsonl"})


@pytest.mark.parametrize("text", ["", "\u200b", "x" * (9 << 20)], ids=["empty", "no token", "overlong"])
def test_a_bad_document_is_blamed_itself(either, text):
    either.write("corpus/good.txt", "To Bergen.")
    either.write("corpus/odd.txt", text)
    with pytest.raises(chunker.DataError, match=r"corpus/odd\.txt \(id 'odd/0'\)"):
        ask_of_all(either).run()
    (kind,) = either.ask("check", either.config, code=1)["findings"]["bad_rows"]
    either.run(input={"on_bad_row": "skip"})
    assert kind["examples"][0]["file"] == read_jsonl(either.output / "rejected.jsonl")[0]["file"] == "odd.txt"


def test_a_blank_document_in_a_table_is_blamed_by_its_line(project):
    project.write("corpus.jsonl", [{"id": "a", "text": "One"}, {"id": "b", "text": " "}])
    with pytest.raises(chunker.DataError, match=r"corpus\.jsonl, line 2"):
        project.run([{"question": "Who?", "document_id": "b"}], input={"documents": {"path": "corpus.jsonl"}})
