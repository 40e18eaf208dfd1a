"""PDF, Word and HTML files in a run: their ids, converting each once, and those that cannot be read."""

import gzip
import os
import shutil
import signal
from dataclasses import replace

import pytest

import chunker
from chunker.build import scanning
from chunker.inputs import conversion, text_folder
from chunker.inputs.formats import FORMATS
from tests.documents import docx_bytes, html_bytes, locked_pdf_bytes, pdf_bytes
from tests.processes import without_privileges
from tests.support import FERRY, SAILING, read_jsonl

PDF = pdf_bytes([FERRY, "", SAILING])


@pytest.fixture
def corpus(project):
    project.write("questions.txt", "Where to?\n")
    project.write("corpus/a.pdf", PDF)
    return project.configure(input={"path": "questions.txt", "documents": {"path": "corpus", "pairing": "all"}})


@pytest.fixture
def conversions(corpus, monkeypatch):
    """Lists the PDFs that were converted since it was last called, in whichever process."""
    log = corpus.write("converted.log", "")
    convert = FORMATS["pdf"].document

    def logged(file, *arguments):
        with log.open("a") as lines:
            print(file.name, file=lines)
        return convert(file, *arguments)

    def taken():
        names = sorted(log.read_text().split())
        log.write_text("")
        return names

    convert_with(monkeypatch, logged)
    return taken


def convert_with(monkeypatch, function):
    monkeypatch.setitem(FORMATS, "pdf", replace(FORMATS["pdf"], document=function))


def problems_of(summary):
    return {each["document"]: each["problem"] for each in summary["bad_documents"]}


def texts_of(project):
    samples = chunker.open(project.output).column("document_id")
    return {id: project.invoke_json("show", "out", f"{id}/0")["context"] for id in dict.fromkeys(samples)}


def test_every_command_takes_the_three_formats(corpus):
    corpus.write("corpus/b.DOCX", docx_bytes([SAILING]))
    corpus.write("corpus/c.htm", html_bytes([SAILING]))
    corpus.invoke(
        "init", "questions.txt", "--documents", "corpus", "--tokenizer", corpus.tokenizer, "--config", "n.yaml"
    )
    assert corpus.invoke_json("check", "n.yaml")["documents"] >= 2
    assert not corpus.invoke_json("status", corpus.config, code=1)["current"]
    summary = corpus.invoke("run", corpus.config).stdout
    assert "a.pdf (page 2)" in summary
    assert "OCR" in summary
    assert "a.pdf (page 2)" in corpus.invoke("run", corpus.config, "--quiet").stderr
    assert {id: SAILING in text for id, text in texts_of(corpus).items()} == {"a": True, "b": True, "c": True}
    assert corpus.invoke_json("verify", "out")["ok"]


def test_init_converts_few_files_but_all_that_questions_name(corpus, conversions):
    for number in range(9):
        corpus.write(f"corpus/b{number}.pdf", pdf_bytes([f"It is {number} to Bergen."]))
    corpus.write("asked.jsonl", [{"question": "Where to?", "file": "b8", "answer": "Bergen"}])
    corpus.invoke("init", "asked.jsonl", "--documents", "corpus", "--tokenizer", corpus.tokenizer, "--config", "n.yaml")
    assert conversions() == ["a.pdf", "b0.pdf", "b1.pdf", "b2.pdf", "b8.pdf"]
    assert "answers: answer" in (corpus.folder / "n.yaml").read_text()


def test_an_unchanged_file_is_converted_once(corpus, conversions):
    corpus.write("corpus/scan.pdf", pdf_bytes([""]))
    corpus.configure(input={"on_bad_row": "skip"})
    corpus.invoke("status", corpus.config, code=1)
    corpus.invoke("check", corpus.config)
    assert conversions() == ["a.pdf", "scan.pdf"]
    corpus.run()
    corpus.write("questions.txt", "Where to?\nWhen?\n")
    (corpus.folder / "corpus/a.pdf").rename(corpus.folder / "corpus/moved.pdf")
    corpus.write("corpus/b.pdf", pdf_bytes([SAILING]))
    corpus.run(windows={"max_length": 32})
    assert conversions() == ["b.pdf"]

    corpus.write("corpus/b.pdf", pdf_bytes([FERRY]))
    corpus.run()
    assert conversions() == ["b.pdf"]
    assert len(list((corpus.output / ".chunker.texts").iterdir())) == 3  # the text of the old b.pdf is gone


def test_configs_can_share_their_texts(corpus, conversions):
    corpus.run(run={"texts_dir": "texts"})
    corpus.run(output={"path": "other"})
    assert conversions() == ["a.pdf"]


def test_a_text_stays_as_it_is_under_another_converter_until_a_run_is_forced(corpus, monkeypatch):
    corpus.run()
    before = texts_of(corpus)
    convert_with(monkeypatch, lambda *_: "Other words")
    corpus.write("questions.txt", "Where to?\nWhen?\n")
    corpus.run()
    assert texts_of(corpus) == before
    chunker.run(corpus.config, force=True)
    assert texts_of(corpus) == {"a": "Other words"}


def test_a_new_version_tries_a_bad_file_again_and_keeps_the_texts(corpus, conversions, monkeypatch):
    corpus.write("corpus/scan.pdf", pdf_bytes([""]))
    corpus.run(input={"on_bad_row": "skip"})
    conversions()
    monkeypatch.setattr(text_folder, "__version__", "99")
    corpus.run(windows={"max_length": 32})
    assert conversions() == ["scan.pdf"]


def test_a_file_is_read_once_its_name_is_mended(corpus):
    packed = corpus.write("corpus/b.pdf", gzip.compress(PDF))
    assert "Add .gz" in problems_of(corpus.run(input={"on_bad_row": "skip"}))["b.pdf"]
    packed.rename(packed.with_suffix(".pdf.gz"))
    assert corpus.run()["samples"] == 2


def test_a_text_that_is_deleted_during_a_run_is_still_read(corpus, monkeypatch):
    def converted_and_deleted(*arguments):
        files = conversion.converted(*arguments)
        shutil.rmtree(corpus.output / ".chunker.texts")
        return files

    monkeypatch.setattr(scanning, "converted", converted_and_deleted)
    assert corpus.run()["pages"] == 3


def test_a_damaged_text_is_converted_again(corpus):
    corpus.run()
    before = texts_of(corpus)
    (stored,) = (corpus.output / ".chunker.texts").iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    corpus.run(windows={"max_length": 32})
    assert texts_of(corpus) == before


def test_a_file_that_changes_while_it_is_converted_leaves_no_text(corpus, monkeypatch):
    convert_with(monkeypatch, lambda file, *_: str(file.path.write_bytes(b"other")))
    with pytest.raises(chunker.DataError, match=r"a\.pdf changed during the run"):
        corpus.run()
    assert not list(corpus.output.glob(".chunker.texts/*"))


def test_all_bad_documents_are_listed_at_once(corpus):
    causes = {
        "cut.pdf": (PDF[: len(PDF) // 2], "Copy"),
        "empty.txt": ("", "Replace|Copy"),
        "locked.pdf": (locked_pdf_bytes(), "password"),
        "named.docx": (PDF, "PDF"),
        "packed.txt.gz": (b"\x1f\x8b\x08", "damaged"),
        "scan.pdf": (pdf_bytes(["", ""]), "OCR"),
    }
    for name, (content, _) in causes.items():
        corpus.write(f"corpus/{name}", content)
    listing = "".join(rf"\n  \S*/{name}: .*({cause}).*" for name, (_, cause) in causes.items())
    with pytest.raises(chunker.DataError, match=f"6 documents cannot be read:{listing}\n.*on_bad_row: skip"):
        corpus.run()
    checked = corpus.invoke("check", corpus.config, code=1).stdout
    assert all(name in checked for name in causes)

    summary = corpus.run(input={"on_bad_row": "skip"})
    assert list(problems_of(summary)) == list(causes)
    assert [each["file"] for each in read_jsonl(corpus.output / "rejected.jsonl")] == list(causes)
    assert "locked.pdf" in corpus.invoke("run", corpus.config, "--quiet").stderr

    (corpus.folder / "corpus/a.pdf").unlink()
    with pytest.raises(chunker.DataError, match=f"6 documents cannot be read:{listing}$"):
        corpus.run()


def test_a_bad_document_that_no_question_names_stops_nothing(corpus):
    corpus.write("corpus/locked.pdf", locked_pdf_bytes())
    summary = corpus.run(
        [{"question": "Where to?", "document_id": "a"}], input={"path": "in.jsonl", "documents": {"path": "corpus"}}
    )
    assert (summary["samples"], summary["unasked_documents"]) == (1, 1)


def spin():
    while True:
        pass


@pytest.mark.parametrize(
    ("fault", "cause", "is_tried_again"),
    [
        (lambda: os._exit(1), "it crashed pypdfium2", True),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "more memory", True),
        (lambda: bytearray(5 << 30), "more memory", True),
        (spin, "more than the limit", False),
        (lambda: [][0], "pypdfium2 cannot read it (IndexError", True),
    ],
)
def test_a_file_that_defeats_its_library_does_not_end_the_run(corpus, monkeypatch, fault, cause, is_tried_again):
    monkeypatch.setattr(conversion, "_MOST_CPU_SECONDS", 0.3)
    convert_with(monkeypatch, lambda file, *_: fault() if file.name < "c" else SAILING)
    corpus.write("corpus/b.pdf", PDF + b"\n")
    for name in "cde":
        corpus.write(f"corpus/{name}.pdf", name)
    bad = problems_of(corpus.run(input={"on_bad_row": "skip"}))
    assert [cause in bad[name] for name in ("a.pdf", "b.pdf")] == [True, True]
    assert list(texts_of(corpus)) == ["c", "d", "e"]
    convert_with(monkeypatch, lambda *_: SAILING)
    assert bool(corpus.run()["bad_documents"]) != is_tried_again
    assert bool(corpus.run(windows={"max_length": 32})["bad_documents"]) != is_tried_again


def test_a_document_that_may_not_be_read_is_a_bad_one_until_it_may(corpus):
    closed = [corpus.write("corpus/b.pdf", PDF), corpus.write("corpus/c.txt", FERRY)]
    for path in closed:
        path.chmod(0)
    corpus.configure(input={"on_bad_row": "skip"})
    assert without_privileges(corpus, "run", "chunker.yaml").stdout.count("Check its permissions") == 2
    for path in closed:
        path.chmod(0o600)
    assert corpus.run()["samples"] == 3


def test_a_missing_library_names_its_extra(corpus, monkeypatch):
    monkeypatch.setitem(FORMATS, "pdf", replace(FORMATS["pdf"], library="not_installed"))
    with pytest.raises(chunker.ChunkerError, match=r"a\.pdf needs .*\[documents\]"):
        corpus.run(input={"on_bad_row": "skip"})


def test_files_that_differ_only_in_their_endings(corpus):
    corpus.write("corpus/a.txt", "Corrected")
    corpus.write("corpus/b.pdf", PDF)
    corpus.write("corpus/b.docx", docx_bytes([SAILING]))
    for name in ("other/a.pdf", "c.pdf", "questions.pdf"):
        corpus.write(f"corpus/{name}", PDF)
    corpus.write("corpus/c.md", "Notes")
    corpus.configure(input={"path": str(corpus.write("corpus/questions.txt", "Who?"))})
    with pytest.warns(chunker.ChunkerWarning, match=r"1 file for a .txt file .* is read instead: a\.pdf"):
        corpus.run()
    texts = texts_of(corpus)
    assert list(texts) == ["a", "b.docx", "b.pdf", "c", "c.pdf", "other/a", "questions"]
    assert texts["a"] == "Corrected"


def test_other_kinds_are_named_with_what_to_do(corpus):
    for name in ("old.doc", "a.doc", "photo.jpg", "~$a.docx"):
        corpus.write(f"corpus/{name}", "x")
    warnings = corpus.invoke("run", corpus.config).stderr
    assert "a.doc, old.doc, photo.jpg. A document ends in .pdf, .docx" in warnings
    assert "starts with ~$: ~$a.docx" in warnings

    corpus.write("corpus/index.csv", "name,size\na,1\n")
    corpus.configure(
        input={"on_bad_row": "skip", "documents": {"path": "corpus", "pairing": "all", "one_per_file": True}}
    )
    summary = corpus.invoke_json("run", corpus.config)
    assert problems_of(summary) == {"old.doc": "chunker reads no .doc files. Save it as .docx or .pdf"}
    assert any("for being a table: index.csv" in warning for warning in summary["warnings"])
    corpus.invoke("export", "out", "--to", "passages.jsonl")  # which finds the same input, and so no change


def test_a_text_file_may_hold_the_source_of_a_web_page(corpus):
    corpus.write("corpus/b.txt", html_bytes([FERRY]))
    corpus.run()
    assert texts_of(corpus)["b"] == html_bytes([FERRY]).decode()
