"""Documents apart from their questions."""

import pytest

import chunker
from tests.support import FERRY, NUMBERS, USUAL_WINDOWS, random_rows, read_jsonl, row, sample_rows, windows_of

ASKING_ALL = {"path": "questions.txt", "documents": {"path": "corpus", "pairing": "all"}}
BY_ID = {"documents": {"path": "documents.jsonl"}}


def question(document_id, *answers, **more):
    return {name: value for name, value in row("", *answers, **more).items() if name != "context"} | {
        "document_id": document_id
    }


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_two_tables_give_the_windows_of_the_flat_file(either):
    either.configure(run={"workers": 2})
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
    either.configure(run={"workers": 2})
    texts = {"b/two.md": "\ufeffone\r\ntwo \r", "a.v1.txt": NUMBERS}
    for name, text in texts.items():
        either.write(f"corpus/{name}", text)
    either.write("questions.txt", "\ufeffWho?\r\n\r\nWhere?\r\n")
    either.run(input=ASKING_ALL)
    found = windows_of(either.output, ["document_id"])
    assert either.invoke_json("show", "out", "b/two/1")["context"] == texts["b/two.md"]
    pairs = [(name, text, *asked) for name, text in sorted(texts.items()) for asked in enumerate(["Who?", "Where?"])]
    rows = [{"id": f"{name.rpartition('.')[0]}/{n}", "context": text, "question": q} for name, text, n, q in pairs]
    either.run(rows, input={"path": "in.jsonl", "documents": None})
    assert found == windows_of(either.output)


@pytest.mark.slow
def test_a_new_file_rebuilds_only_the_units_near_it(project):
    for number, each in enumerate(random_rows(80, 20_000)):
        project.write(f"corpus/{number:02}.txt", each["context"])
    project.write("questions.txt", "Who?\nWhere?\n")
    assert project.run(input=ASKING_ALL, windows=USUAL_WINDOWS, output={"layout": "compact"})["units"] > 6
    project.write("corpus/05a.txt", FERRY)
    assert project.run()["built_units"] == 1
    assert project.invoke_json("verify", "out")["ok"]


def test_an_unknown_id_is_a_bad_row_and_a_doubled_one_an_error(project):
    project.write("documents.jsonl", [{"id": 7, "text": FERRY}, {"id": "7", "text": FERRY}])
    with pytest.raises(chunker.DataError, match=r"in\.jsonl, line 2: no document has the id '8'"):
        project.run([question(7.0, ("Bergen", 47)), question(8)], input=BY_ID)
    assert project.run(input={"on_bad_row": "skip"})["samples"] == 1
    project.write("documents.jsonl", [{"id": 7, "text": FERRY}, {"id": 7, "text": NUMBERS}])
    with pytest.raises(chunker.DataError, match=r"line 1, and .*line 2, give the same id to different texts"):
        project.run()


def test_documents_that_get_other_ids_are_built_anew(project):
    project.write("corpus/2023/a.txt", FERRY)
    project.write("questions.txt", "Who?")
    project.run(input=ASKING_ALL)
    (project.folder / "corpus/2023").rename(project.folder / "corpus/2024")
    assert project.chunk()[0]["document_id"] == "2024/a"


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


@pytest.mark.parametrize("text", ["", "\u200b", "x" * (9 << 20)], ids=["empty", "no token", "overlong"])
def test_a_bad_document_is_blamed_itself(either, text):
    either.write("corpus/good.txt", "To Bergen.")
    either.write("corpus/odd.txt", text)
    with pytest.raises(chunker.DataError, match=r"corpus/odd\.txt( \(id 'odd/0'\)|: its .txt file is blank)"):
        ask_of_all(either).run(run={"workers": 2})
    (kind,) = either.invoke_json("check", either.config, code=1)["findings"]["bad_rows"]
    either.run(input={"on_bad_row": "skip"})
    assert kind["examples"][0]["file"] == read_jsonl(either.output / "rejected.jsonl")[0]["file"] == "odd.txt"


def test_a_blank_document_in_a_table_is_blamed_by_its_line(project):
    project.write("corpus.jsonl", [{"id": "a", "text": "One"}, {"id": "b", "text": " "}])
    with pytest.raises(chunker.DataError, match=r"corpus\.jsonl, line 2"):
        project.run([{"question": "Who?", "document_id": "b"}], input={"documents": {"path": "corpus.jsonl"}})
