"""`chunker ask` with an ONNX span model, which answers "at noon", and with a server."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import chunker
from chunker.ask import model_settings
from chunker.readers import checkpoint
from tests.documents import docx_bytes, html_bytes, locked_pdf_bytes, pdf_bytes
from tests.readers.chat_server import chat_server
from tests.readers.graphs import save_graph
from tests.support import FERRY, NUMBERS, SAILING, SHORT_SMOLLM, read_jsonl, snapshot, tokenizer_folder

GRID = ("--questions", "questions.txt", "--to", "a.jsonl")


@pytest.fixture
def office(project):
    shutil.copytree(project.tokenizer, project.folder / "model")
    save_graph(project)
    project.write("questions.txt", "1. When?\n2. Which one?\n")
    project.write("docs/ferry.pdf", pdf_bytes([SAILING, "", FERRY]))
    project.write("docs/more/numbers.docx", docx_bytes([NUMBERS] * 9 + ["It sails at noon."]))
    project.write("docs/notice.html", html_bytes(["Closed at noon."]))
    return project


def ask(project, *arguments, documents="docs", code=0):
    return project.invoke_json("ask", documents, "--model", "model", *arguments, code=code)


def config_of(project, result):
    return yaml.safe_load((project.folder / result["config"]).read_text())


def test_a_folder_becomes_answers_with_pages(office):
    done = office.invoke("ask", "docs", "--model", "model", *GRID, "--to", "a.csv")
    assert done.stderr.startswith("2 questions on 3 documents (3 pages): 8 windows with ")
    assert "Wrote 6 answers to a.jsonl, a.csv: 6 quotes." in done.stdout
    assert "ferry (page 2)" in done.stdout
    answers = read_jsonl(office.folder / "a.jsonl")
    assert [(each["document_id"], each["text"], each["page"]) for each in answers[::2]] == [
        ("ferry", "at noon", 3),
        ("more/numbers", "at noon", None),
        ("notice", "at noon", None),
    ]


def test_only_what_is_new_is_read(office):
    first = ask(office, *GRID)
    written = (office.folder / "a.jsonl").read_bytes()
    assert (first["predicted_windows"], ask(office, *GRID)["predicted_windows"]) == (8, 0)
    assert (office.folder / "a.jsonl").read_bytes() == written
    office.write("docs/added.txt", FERRY)
    assert ask(office, *GRID)["predicted_windows"] == 2
    office.write("questions.txt", "Who?\nWhen?\nWhich one?\n")
    assert ask(office, *GRID)["predicted_windows"] == 5


def test_another_question_leaves_an_earlier_job_as_it_was(office):
    grid = ask(office, *GRID)
    before = snapshot((office.folder / grid["output"]).parent)
    texts = {path: path.stat().st_mtime_ns for path in office.folder.glob(".chunker-ask/texts/*")}
    assert ask(office, "--question", "Who?", "--question", "When?")["predicted_windows"] == 4
    assert snapshot((office.folder / grid["output"]).parent) == before
    assert [path.stat().st_mtime_ns for path in texts] == list(texts.values())
    assert len(texts) == 3


def test_the_other_commands_take_its_config_windows_and_readings(office):
    office.write("docs/${HOME} [1].txt", FERRY)
    result = ask(office, *GRID, "--work", "the ${work}", "--set", "windows.max_length=200")
    assert office.invoke_json("status", result["config"])["current"]
    assert chunker.open(office.folder / result["output"]).column("length").max() == 200
    office.invoke("review", result["output"], "a.jsonl", "--to", "page.html")
    again = office.invoke_json(
        "predict", result["output"], "model", "--readings", result["readings"], "--to", "b.jsonl"
    )
    assert again["predicted_windows"] == 0
    assert (office.folder / "b.jsonl").read_bytes() == (office.folder / "a.jsonl").read_bytes()


def test_without_a_file_the_answers_are_printed_best_first(office):
    office.write("docs/an echo.txt", "at noon, at noon, at noon")
    printed = office.invoke("ask", "docs", "--model", "model", "--question", "1. When\x9b2J?", "--quiet").stdout
    question, *lines = printed.strip().splitlines()
    assert question == "1. When\\x9b2J?"
    shares = [int(line.split("%")[0]) for line in lines]
    assert shares == sorted(shares, reverse=True)
    assert "an echo: " in lines[-1]
    assert "ferry (page 3; no text on page 2): at noon" in printed


def test_one_file_or_a_few_will_do(office):
    (answer,) = ask(office, "--question", "When?", documents="docs/ferry.pdf")["answers"]
    assert (answer["document_id"], answer["page"]) == ("ferry", 3)
    assert ask(office, "docs/notice.html", "--question", "When?", documents="docs/ferry.pdf")["documents"] == 2


def test_a_bad_document_keeps_its_row_and_the_others_are_read(office):
    bad = {"locked.pdf": locked_pdf_bytes(), "old.doc": "x", "page.tiff": "x", "scan.pdf": pdf_bytes([""])}
    others = {"index.csv": "name\na\n", "x.txt": "at noon", "x.md": "at noon!", "notice_files/frame.html": ""}
    for name, content in (bad | others).items():
        office.write(f"docs/{name}", content)
    (office.folder / "docs/gone.pdf").symlink_to("nowhere")
    done = office.invoke("ask", "docs", "--model", "model", *GRID, "--quiet", code=1)
    assert "bad row" not in done.stderr
    assert all(f"{name} cannot be read" in done.stderr for name in bad)
    answers = {each["document_id"]: each for each in read_jsonl(office.folder / "a.jsonl")}
    unread = [id for id, each in answers.items() if each["status"] == "unread"]
    assert unread == ["gone", "locked", "old", "page", "scan"]
    assert "password" in answers["locked"]["problem"]
    assert answers["x.txt"]["text"] == answers["x.md"]["text"] == "at noon"
    assert "OCR" in ask(office, "--question", "When?", documents="docs/scan.pdf", code=1)["error"]


def test_a_question_that_cannot_be_asked_is_named_before_the_model_reads(office):
    office.write("questions.txt", f"When?\n{'Which one ' * 200}?\n")
    errors = office.invoke("ask", "docs", "--model", "model", *GRID, code=1).stderr
    assert errors.index("questions.txt, line 2, cannot be asked") < errors.index("Reading")
    assert [each["status"] for each in read_jsonl(office.folder / "a.jsonl")] == ["found", "unread"] * 3


def test_a_missing_extra_is_named_before_any_work(office, monkeypatch):
    monkeypatch.setattr(checkpoint, "find_spec", lambda _: None)
    assert "qa-chunker[ask]" in ask(office, *GRID, "--model", office.tokenizer, code=1)["error"]


def test_a_dry_run_counts_what_is_left_and_needs_no_weights(office):
    weights = office.folder / "model/model.onnx"
    content = weights.read_bytes()
    weights.write_bytes(b"")
    result = ask(office, *GRID, "--dry-run")
    assert [result[key] for key in ("documents_to_read", "pages_to_read", "windows_to_read")] == [3, 3, 8]
    assert result["tokens_to_read"] == result["tokens"]
    assert not (office.folder / "a.jsonl").exists()
    weights.write_bytes(content)
    ask(office, *GRID)
    assert (
        "Still to read: 0 of 8 windows" in office.invoke("ask", "docs", "--model", "model", *GRID, "--dry-run").stdout
    )
    office.write("docs/added.txt", FERRY)
    assert [ask(office, *GRID, "--dry-run")[f"{key}_to_read"] for key in ("documents", "pages", "windows")] == [1, 0, 2]


def test_top_k_reads_fewer_windows_and_says_so(office):
    done = office.invoke("ask", "docs/more", "--model", "model", "--question", "When does it sail?", "--top-k", 1)
    assert "1 of 2 windows read" in done.stdout


def test_its_own_files_are_no_documents(office):
    office.write("docs/questions.txt", "When?")
    arguments = ("--questions", "docs/questions.txt", "--to", "docs/a.html", "--work", "docs/.work")
    assert ask(office, *arguments)["documents"] == 3
    shutil.copy(office.folder / "docs/a.html", office.folder / "docs/sent.html")
    assert ask(office, *arguments)["documents"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["docs"], "nothing to ask"),
        (["docs", "--question", "questions.txt"], "write --questions"),
        (["docs", "--question", " "], "is empty"),
        (["dogs", "--question", "Who?"], "nothing matches dogs"),
        (["docs", "--questions", "Who is it?"], "write --question"),
        (["docs", "--questions", "docs/ferry.pdf"], "as a .txt file"),
        (["docs", "--question", "Who?", "--to", "a.xls"], "must end"),
        (["docs", "--question", "Who?", "--work", "docs/work"], "among the documents"),
        (["docs", "--question", "Who?", "--model", "docs"], "has no config.json"),
        (["docs", "--question", "Who?", "--server", "http://127.0.0.1:1"], "needs --model"),
    ],
)
def test_a_mistake_is_named_before_any_work(office, arguments, message):
    assert message in office.invoke_json("ask", *arguments, code=2)["error"]
    assert not (office.folder / ".chunker-ask").exists()


@pytest.mark.parametrize(
    ("config", "target", "max_length"),
    [
        ({"architectures": ["BertForQuestionAnswering"]}, "span", 384),
        ({"architectures": ["LEDForQuestionAnswering"], "is_encoder_decoder": True}, "span", 384),
        ({"architectures": ["BertForQuestionAnswering"], "model_max_length": 96}, "span", 96),
        ({"architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": True}, "text", 512),
        ({"architectures": ["LlamaForCausalLM"]}, "chat", 1024),
        ({"architectures": ["Gemma3ForConditionalGeneration"], "model_max_length": 512}, "chat", 512),
    ],
)
def test_the_target_and_the_window_size_follow_from_the_model(office, config, target, max_length):
    source = tokenizer_folder(SHORT_SMOLLM)
    office.write("other/tokenizer.json", (source / "tokenizer.json").read_bytes())
    settings = json.loads((source / "tokenizer_config.json").read_bytes())
    office.write("other/tokenizer_config.json", json.dumps(settings | config))
    office.write("other/config.json", json.dumps(config))
    office.write("adapter/adapter_config.json", json.dumps({"base_model_name_or_path": "other"}))
    for model in ("other", "adapter"):
        written = config_of(office, ask(office, *GRID, "--model", model, "--dry-run"))
        assert (written.get("labels", {"target": "span"})["target"], written["windows"]["max_length"]) == (
            target,
            max_length,
        )


def test_a_model_gets_the_windows_that_it_was_saved_with(office):
    office.run([{"question": "Who?", "context": FERRY}], windows={"max_length": 48, "stride": 8})
    chunker.Chunker.from_output(office.output).save(office.folder / "model")
    assert config_of(office, ask(office, *GRID))["windows"] == {"max_length": 48, "stride": 8, "boundaries": "tokens"}


def test_a_server_needs_no_tokenizer_and_its_context_sizes_the_windows(office, monkeypatch):
    monkeypatch.setattr(model_settings, "_STAND_IN", str(tokenizer_folder(SHORT_SMOLLM)))
    with chat_server() as server:
        server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": 800}]}
        arguments = ("--model", "m", "--server", server.url)
        result = ask(office, *GRID, *arguments)
        assert config_of(office, result)["windows"]["max_length"] == 600
        assert read_jsonl(office.folder / "a.jsonl")[-1]["text"] == "Closed"
        passages = set(server.passages)
        assert 2 * len(passages) == len(server.windows) == result["windows"]

        office.write("questions.txt", "When?\nWhich one?\nWhich one of the boats sails to Oslo indeed?\n")
        assert ask(office, *GRID, *arguments)["predicted_windows"] == len(passages)
        assert set(server.passages) == passages

        server.fault = lambda body: (400, {"error": "too long"}) if "Closed" in str(body) else None
        failed = office.invoke("ask", "docs", *arguments, "--question", "Who?", code=1)
        assert "no answers yet, since 1 window failed" in failed.stdout
        partial = office.invoke("ask", "docs", *arguments, "--question", "Who?", "--partial")
        assert "a reply is lacking" in partial.stdout
    assert Path(config_of(office, result)["tokenizer"]["name"]).name.startswith("short-tokenizer")
