"""Labels in the tables of `ask`, `predict` and `merge`, and as training data."""

import csv
import json
import shutil

import openpyxl
import pytest
from pyarrow import parquet

import chunker
from chunker.training.windows import selection_of
from tests.answers.test_labels import label
from tests.documents import docx_bytes, html_bytes, locked_pdf_bytes, pdf_bytes
from tests.readers.graphs import save_graph
from tests.readers.replies import plain
from tests.support import FERRY, SAILING, SHORT_SMOLLM, jsonl, read_jsonl, row, tokenizer_folder

ASK = ("ask", "docs", "--model", "model", "--question", "When?")
# A few words would fit other encodings too.
FRENCH = (
    "“Café” à Genève, déjà payé. Le bateau était arrivé près du théâtre, où la fête a commencé. "
    "Après le dîner, les élèves français ont reçu leur première leçon à côté de l’hôtel."
)
LABELS = ("--labels", "labels.jsonl")
PAGES = f"{SAILING}\f\f{FERRY}"


@pytest.fixture
def office(project):
    """Its model answers "at noon"."""
    shutil.copytree(project.tokenizer, project.folder / "model")
    save_graph(project)
    return project


@pytest.fixture
def corrected(office):
    for name in "abcd":
        office.write(f"docs/{name}.txt", PAGES)
    lines = [
        label("at night", "Monday", "Bergen", ("Bergen", 53), "ferry", context=PAGES, question="When?", id="b"),
        label(context=PAGES, question="When?", id="c"),
        label("=at dawn", context="=at dawn", question="When?", id="d"),
        label(context=PAGES, question="Why?", id="a"),
    ]
    office.write("labels.jsonl", lines)
    return office


def test_labels_show_in_every_table(corrected):
    files = [f"--to=a.{ending}" for ending in ("xlsx", "csv", "parquet", "json")]
    result = corrected.invoke_json(*ASK, *LABELS, *files)
    assert (result["checked"], result["outdated_labels"], result["unmatched_labels"]) == (2, 1, 1)
    book = openpyxl.load_workbook(corrected.folder / "a.xlsx")
    assert [cell.value for cell in book["Grid"]["B"][2:]] == [
        "at night (page 3)\nalso: Monday (page 1)\nalso: Bergen (page 1)\nalso: Bergen (page 3)\nalso: ferry (page 1)"
        "\npartly read: no text on page 2\nchecked by a person",
        "partly read: nothing found; no text on page 2\nchecked by a person",
        "at noon (page 3)\npartly read: no text on page 2\noutdated label: “=at dawn”",
    ]
    columns = {name: values for name, *values in zip(*book["Answers"].values, strict=True)}
    assert columns["checked"] == [False, True, True, False]
    with (corrected.folder / "a.csv").open(encoding="utf-8-sig") as file:
        rows = [(each["checked"], each["coverage"], each["outdated_label"]) for each in csv.DictReader(file)]
    assert rows[1:] == [*[("True", "no text on page 2", "")] * 2, ("False", "no text on page 2", "“=at dawn”")]
    table = parquet.read_table(corrected.folder / "a.parquet").to_pydict()
    assert table["other_answers"][1] == ["Monday", "Bergen", "ferry"]
    assert table["outdated_label"] == [None, None, None, ["=at dawn"]]
    texts = json.loads((corrected.folder / "a.json").read_bytes())
    assert list(texts.values()) == ["at noon", "at night", "", "at noon"]


def test_labels_show_in_printed_answers(corrected):
    done = corrected.invoke(*ASK, *LABELS, "--quiet")
    lines = done.stdout.strip().splitlines()
    assert lines[1:3] == [
        "        b (page 3; no text on page 2; checked by a person): at night",
        "        also: Monday",
    ]
    assert lines[-2].endswith("d (page 3; no text on page 2; outdated label: “=at dawn”): at noon")
    assert lines[-1] == "  none  c (no text on page 2; checked by a person)"
    assert "labels.jsonl, line 3: 'When?' on 'd'" in done.stderr
    assert "labels.jsonl, line 4: 'Why?' on 'a'" in done.stderr


def test_a_dry_run_counts_the_labels(corrected):
    printed = corrected.invoke(*ASK, *LABELS, "--dry-run").stdout
    assert "2 answers from a person's labels" in printed
    assert "1 label not used, since the document has changed" in printed


@pytest.mark.parametrize("more", [[], ["--dry-run"]])
def test_a_damaged_file_stops_ask_before_any_work(corrected, more):
    corrected.write("labels.jsonl", jsonl([label(), label()])[:-9])
    assert "labels.jsonl, line 2: not a label" in corrected.invoke(*ASK, *LABELS, *more, code=1).stderr
    assert not (corrected.folder / ".chunker-ask").exists()


def test_labels_among_the_documents_are_no_document(corrected):
    shutil.move(corrected.folder / "labels.jsonl", corrected.folder / "docs")
    result = corrected.invoke_json(*ASK, "--labels", "docs/labels.jsonl")
    assert (result["documents"], result["checked"]) == (4, 2)


@pytest.mark.parametrize("command", [("predict", "out", "model"), ("merge", "out", "replies.jsonl")])
def test_predict_and_merge_take_labels_and_never_write_to_them(office, command):
    office.run([row(FERRY, ("at noon", 22)), row(SAILING)], windows={"max_length": 64})
    office.write("replies.jsonl", [plain(each.window_id, "") for each in chunker.open(office.output).passages()])
    office.write("first.jsonl", [row(SAILING, ("Bergen", 29))])
    labels = office.write("labels.jsonl", [row(SAILING, ("Monday", 3))])
    before = labels.read_bytes()
    printed = office.invoke(*command, "--labels", "first.jsonl", *LABELS, "--to", "a.jsonl", "--to", "a.json").stdout
    assert "1 answer from a person's labels" in printed
    first, second = read_jsonl(office.folder / "a.jsonl")
    assert (first["checked"], second["checked"], second["text"]) == (False, True, "Monday")
    for file in ("a.jsonl", "a.json"):
        assert "1 answer that a person gave" in office.invoke("score", "out", file).stderr
    assert "is an input" in office.invoke(*command, *LABELS, "--to", "labels.jsonl", code=2).stderr
    assert labels.read_bytes() == before


DOCUMENTS = {
    "2020/lease.pdf": pdf_bytes([SAILING, "", FERRY]),
    "2020/lease.docx": docx_bytes(["😀 Word", FERRY]),
    "notice.html": html_bytes(["Café", FERRY]),
    "western.txt": f"{FRENCH}\r\n{FERRY}".encode("cp1252"),
    "marked.txt": f"\ufeff  😀😀\r\n\r\nيستحق الإيجار\r\n{FERRY}",
    "scan.pdf": pdf_bytes([""]),
    "scan.txt": FERRY,
    "twice.txt": f"One. {FERRY}",
    "twice.md": f"Another. {FERRY}",
    "007.txt": f"A number. {FERRY}",
}
UNNAMED = {
    "0 locked.pdf": locked_pdf_bytes(),
    "0 blank.txt": "",
    "0 binary.txt": b"\x00\xff\x00\x01" * 50,
    "0 old.doc": "x",
    "0 index.csv": "name,party\nlease,Acme\n",
    "0 logo.png": b"\x89PNG",
}


def asked_texts(office):
    """Each document's text as `ask` reads it, by its id."""
    for name, content in (DOCUMENTS | UNNAMED).items():
        office.write(f"docs/{name}", content)
    output = office.folder / office.invoke_json(*ASK, "--dry-run", code=1)["output"]
    return texts_of(output)


def texts_of(output):
    source = selection_of(output, None).source
    good = source.good.nonzero()[0].tolist()
    return {source.samples.value("document_id", index): source.samples.context(index) for index in good}


def trained(office, *arguments):
    """The texts and the answers' places in what `init` and `run` make, with no repair and no rejected row."""
    office.invoke("init", *arguments, "--tokenizer", "model", "--config", "train.yaml")
    result = office.invoke_json("run", "train.yaml")
    assert (result["rejected"], result["repaired"], result["dropped_answers"]) == (0, 0, 0)
    source = selection_of(office.folder / result["output"], None).source
    assert source.labelled
    samples = map(source.samples.find, range(len(source.samples)))
    return [(unit.value("context", at), [(each.text, each.start) for each in unit.answers(at)]) for unit, at in samples]


def expected(lines, texts):
    return [(texts[line["document_id"]], list(zip(*line["answers"].values(), strict=True))) for line in lines]


@pytest.mark.parametrize("quotes", [[], ["at night"], ["at night", "ferry left"]])
@pytest.mark.parametrize("path", ["labels.jsonl", "docs/labels.jsonl"])
def test_labels_are_training_data_for_the_documents_that_were_asked(office, path, quotes):
    texts = asked_texts(office)
    assert len(texts) == 9
    lines = [label(*quotes, context=text, id=id) for id, text in texts.items()]
    office.write(path, lines)
    assert trained(office, path, "--documents", "docs") == expected(lines, texts)


@pytest.mark.parametrize("id", ["007", "2020/lease.pdf", "marked", "twice.md"])
def test_one_label_is_training_data(office, id):
    texts = asked_texts(office)
    lines = [label("at night", context=texts[id], id=id, question="Term")]
    office.write("labels.jsonl", lines)
    assert trained(office, "labels.jsonl", "--documents", "docs") == expected(lines, texts)


def test_several_files_of_labels_are_training_data(office):
    texts = asked_texts(office)
    lines = [label(context=texts["notice"], id="notice"), label("Genève", context=texts["western"], id="western")]
    office.write("docs/labels.jsonl", lines[:1])
    office.write("docs/labels2.jsonl", lines[1:])
    assert trained(office, "docs/labels*.jsonl", "--documents", "docs") == expected(lines, texts)


@pytest.mark.parametrize("quotes", [[], ["b"], ["b", "😀"]])
@pytest.mark.parametrize("has_id", [True, False])
def test_labels_with_their_context_are_training_data(office, quotes, has_id):
    text = "😀\r\na b"
    line = label(*quotes, context=text, question="Term") | {"context": text}
    places = expected([line], {"lease": text})
    if not has_id:
        del line["document_id"]
    office.write("labels.jsonl", [line])
    assert trained(office, "labels.jsonl") == places
    assert "digest" not in (office.folder / "train.yaml").read_text()


@pytest.mark.parametrize("target", ["span", "chat"])
def test_init_lets_a_run_notice_changed_documents(office, target):
    office.write("docs/lease.txt", f"😀😀 {FERRY}")
    quotes = {"When?": ["at night"], "Where?": [("Bergen", 47)], "What?": [("the boat", 0)], "Why?": []}
    office.write("labels.jsonl", [label(*own, context=FERRY, question=question) for question, own in quotes.items()])
    tokenizer = "model" if target == "span" else tokenizer_folder(SHORT_SMOLLM)
    arguments = "labels.jsonl", "--documents", "docs", "--tokenizer", tokenizer, "--target", target
    office.invoke("init", *arguments, "--config", "train.yaml")
    assert "offset_unit" not in (office.folder / "train.yaml").read_text()
    assert "has changed since the label was made" in office.invoke("run", "train.yaml", code=1, columns=400).stderr
    result = office.invoke_json("run", "train.yaml", "--set", "input.on_bad_row=skip")
    assert (result["followed_labels"], result["rejected"], result["repaired"]) == (1, 3, 0)


def test_init_leaves_another_kind_of_digest_alone(office):
    office.write("docs/lease.txt", FERRY)
    office.write("rows.jsonl", [label(("Bergen", 47), context=FERRY, digest="A trip by boat.")])
    assert trained(office, "rows.jsonl", "--documents", "docs") == [(FERRY, [("Bergen", 47)])]
    assert "digest" not in (office.folder / "train.yaml").read_text()


@pytest.mark.parametrize("is_there_at_init", [False, True])
def test_a_run_names_the_labels_that_lie_among_its_documents(office, is_there_at_init):
    office.write("docs/lease.txt", FERRY)
    office.write("questions.txt", "When?")
    lines = [label("at night", context=FERRY)]
    if is_there_at_init:
        office.write("docs/labels.jsonl", lines)
    office.invoke("init", "questions.txt", "--documents", "docs", "--tokenizer", "model", "--config", "train.yaml")
    office.write("docs/labels.jsonl", lines)
    message = office.invoke("run", "train.yaml", code=1, columns=400).stderr
    assert "labels.jsonl holds labels, but lies among the documents" in message
    assert office.invoke_json("run", "train.yaml", "--set", "input.documents.one_per_file=true")["samples"] == 1
