"""`chunker export`."""

import datetime
import random
from dataclasses import asdict
from itertools import groupby

import pyarrow as pa
import pytest
from pyarrow import parquet

import chunker
from chunker.readers import executor, requests
from tests.chat import SHORT_CHAT
from tests.readers.replies import FAILURES, plain, result
from tests.support import FERRY, ROOT, jsonl, random_rows, read_jsonl, row, snapshot


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(executor, "_TOKENS_AT_ONCE", 200)


@pytest.fixture
def chat(project):
    """With six distinct windows, and two that repeat."""
    project.configure(
        [row(FERRY, question=question) for question in ("When?", "Where?", "When?", "Why?")], **SHORT_CHAT
    ).run()
    return project


def export(project, *options, to="r.jsonl"):
    done = project.invoke_json("export", "out", "--to", to, *options)
    read = (lambda path: parquet.read_table(path).to_pylist()) if to.endswith(".parquet") else read_jsonl
    return [line for name in done["files"] for line in read(project.folder / name)]


def asked(project, *options):
    return [each["custom_id"] for each in export(project, "--requests", "m", *options)]


def as_row(passage):
    fields = asdict(passage) | {"answers": [each._asdict() for each in passage.answers]} | passage.kept
    del fields["kept"]
    return fields


@pytest.mark.parametrize(
    ("settings", "to"),
    [
        ({}, "new/p.parquet"),
        (SHORT_CHAT, "p.jsonl"),
        (SHORT_CHAT, "p.parquet"),
        ({"output": {"offsets": False}}, "p.jsonl"),
    ],
)
def test_a_row_is_a_passage_with_its_kept_columns(either, settings, to):
    rows = [each | {"title": f"Å {number}", "tags": [number]} for number, each in enumerate(random_rows(12, 20))]
    either.configure(rows, **settings).run(input={"keep": ["title", "tags"]})
    expected = list(map(as_row, chunker.open(either.output).passages()))
    assert export(either, "--workers", 2, to=to) == export(either, "--workers", 1, to=to) == expected


def test_a_kept_column_loses_neither_its_values_nor_its_type(project):
    day = datetime.date(2020, 2, 29)
    table = pa.Table.from_pylist([row("One day") | {"text": "mine", "day": day, "share": float("nan")}])
    parquet.write_table(table, project.folder / "in.parquet")
    project.run(input={"path": "in.parquet", "keep": ["text", "day", "share"]})
    (line,), (typed,) = export(project), export(project, to="p.parquet")
    assert [line[name] for name in ("text", "kept_text", "day", "share")] == ["One day", "mine", "2020-02-29", None]
    assert (typed["kept_text"], typed["day"]) == ("mine", day)


@pytest.mark.parametrize("output", ["format-1/out", "format-2/compact"])
def test_a_released_output_is_exported(project, output):
    folder = ROOT / "tests/stored" / output
    project.invoke("export", folder, "--split", "train", "--to", "p.jsonl")
    texts = [each.text for each in chunker.open(folder, split="train").passages()]
    assert texts
    assert [each["text"] for each in read_jsonl(project.folder / "p.jsonl")] == texts


def test_each_window_is_asked_once_with_the_settings_of_predict(chat):
    messages = {each.window_id: each.messages for each in chunker.open(chat.output).passages()}
    lines = export(chat, "--requests", "small")
    assert len(lines) == len(messages) == 6
    for line in lines:
        body = {
            "model": "small",
            "messages": messages[line["custom_id"]],
            "temperature": 0,
            "max_completion_tokens": 24,
            "max_tokens": 24,
            "frequency_penalty": 0,
        }
        assert line == {"custom_id": line["custom_id"], "method": "POST", "url": "/v1/chat/completions", "body": body}


def test_params_join_the_body(chat):
    chat.run(tokenizer={"chat_variables": {"enable_thinking": False}})
    params = ["temperature=null", "max_tokens=9", 'stop=["a=b"]', "logprobs=true", "user=NaN", "service_tier=flex"]
    body = export(chat, "--requests=m", *(f"--param={each}" for each in params))[0]["body"]
    del body["messages"]
    assert body == {
        "model": "m",
        "chat_template_kwargs": {"enable_thinking": False},
        "reasoning_effort": "none",
        "frequency_penalty": 0,
        "max_tokens": 9,
        "stop": ["a=b"],
        "logprobs": True,
        "user": "NaN",
        "service_tier": "flex",
    }


@pytest.mark.parametrize("first", ["text", "question"])
def test_prompts_that_begin_alike_are_neighbours(either, first):
    rows = [
        row(each["context"], question=question)
        for each in random_rows(5, 100)
        for question in ("Who?", "Why?", "Why not?")
    ]
    random.Random(0).shuffle(rows)
    template = "Q\n{question} C\n{context} NO ANSWER" if first == "question" else None
    either.configure(rows, **SHORT_CHAT).run(windows={"template": template, "max_length": 120})
    leads = {each.window_id: getattr(each, first) for each in chunker.open(either.output).passages()}
    order = [leads[id] for id in asked(either)]
    for texts in (order, [text[:64] for text in order]):
        assert len(list(groupby(texts))) == len(set(texts)) < len(texts)


def test_numbered_files_keep_within_the_limits_and_replace_those_of_an_earlier_export(chat, monkeypatch):
    def files():
        return {
            path.name: len(read_jsonl(path)) for path in chat.folder.glob("*r*.jsonl*") if path.suffix != ".chunker"
        }

    chat.write("r-2.jsonl", [{"mine": 1}])
    whole = asked(chat)
    longest = max(map(len, (chat.folder / "r.jsonl").read_bytes().splitlines(keepends=True)))
    monkeypatch.setattr(requests, "MOST_LINES", 4)
    assert asked(chat) == whole
    assert files() == {"r-00001-of-00002.jsonl": 4, "r-00002-of-00002.jsonl": 2, "r-2.jsonl": 1}
    monkeypatch.setattr(requests, "MOST_BYTES", 2 * longest)
    assert asked(chat) == whole
    assert files() == {f"r-0000{number}-of-00003.jsonl": 2 for number in (1, 2, 3)} | {"r-2.jsonl": 1}
    monkeypatch.undo()
    assert (asked(chat), files()) == (whole, {"r.jsonl": 6, "r-2.jsonl": 1})


def test_an_edited_one_of_the_numbered_files_is_kept(chat, monkeypatch):
    monkeypatch.setattr(requests, "MOST_LINES", 4)
    asked(chat)
    chat.write("r-00002-of-00002.jsonl", [{"mine": 1}])
    monkeypatch.undo()
    chat.invoke("export", "out", "--requests=m", "--to=r.jsonl")
    assert sorted(path.name for path in chat.folder.glob("r*")) == ["r-00002-of-00002.kept-1.jsonl", "r.jsonl"]


def test_missing_asks_for_what_merge_lacks(chat):
    ids = asked(chat)
    failure = FAILURES["OpenAI, expired"][0] | {"custom_id": ids[2]}
    chat.write("a.jsonl", [result(ids[0], "noon"), result(ids[1], "no", "length"), failure])
    chat.write("b.jsonl", jsonl([plain(ids[3], ""), plain("gone", ""), plain(ids[4], "cut short")])[:-9])
    left = [ids[2], *ids[4:]]
    assert asked(chat, "--missing", "a.jsonl", "b.jsonl") == asked(chat, "--missing=a.jsonl", "--missing=b.jsonl")
    assert sorted(asked(chat, "--missing", "a.jsonl", "b.jsonl")) == sorted(left)
    assert {*asked(chat, "--missing", "a.jsonl", "b.jsonl", "--cut-off")} == {ids[1], *left}
    assert {each["window_id"] for each in export(chat, "--missing", "a.jsonl", "b.jsonl")} == set(left)

    chat.write("c.jsonl", [result(id, "") for id in left])
    assert chat.invoke_json("merge", "out", "a.jsonl", "b.jsonl", "c.jsonl", "--to", "answers.json")["complete"]
    assert asked(chat, "--missing", "a.jsonl", "b.jsonl", "c.jsonl") == []
    assert export(chat, "--missing", "a.jsonl", "b.jsonl", "c.jsonl", to="p.parquet") == []


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("gpt-4.1-mini", {"temperature": 0}),
        ("gpt-5-mini", {}),
        ("o3", {}),
        ("qwen3:8b", {"temperature": 0, "max_tokens": 9, "frequency_penalty": 0, "reasoning_effort": "none"}),
        ("openai/gpt-oss-20b", {"temperature": 0, "max_tokens": 9, "frequency_penalty": 0}),
    ],
)
def test_a_request_has_only_keys_that_the_models_usual_server_takes(chat, model, settings):
    body = export(chat, "--requests", model, "--param=max_completion_tokens=9")[0]["body"]
    del body["messages"]
    assert body == {"model": model, "max_completion_tokens": 9, **settings}


@pytest.mark.parametrize("marker", ["<|im_end|>", "<|endoftext|>", "<repo_name>", "<|eot_id|>", "[/INST]", "</s>"])
def test_a_marker_stays_text_in_a_request_and_a_quote_of_it_is_placed(project, marker):
    project.configure([row(f"Write {marker} here", question=f"{marker}?")], **SHORT_CHAT)
    project.run(windows={"max_length": 200})
    (line,) = export(project, "--requests=m")
    message = line["body"]["messages"][-1]["content"]
    assert marker not in message
    (answer,) = chunker.merge(project.output, {line["custom_id"]: message.splitlines()[1].removesuffix("here ")})
    assert answer.text == f"Write {marker}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to=r.csv"], "must end in .jsonl or .parquet"),
        (["--to=r.parquet", "--requests=m"], "must end in .jsonl"),
        (["--to=r.jsonl", "--param=seed=1"], "--requests MODEL"),
        (["--to=r.jsonl", "--requests=m", "--param=seed"], "such as seed=1"),
        (["--to=r.jsonl", "--requests=m", "--param=stop=[a]"], "as JSON"),
        (["--to=r.jsonl", "--cut-off"], "goes with --missing"),
        (["--to=r.jsonl", "replies.jsonl"], "Did you mean --missing"),
        (["--to=in.jsonl"], "is an input"),
        (["--to=replies.jsonl", "--missing=replies.jsonl"], "is an input"),
    ],
)
def test_a_wrong_command_changes_nothing(chat, options, message):
    chat.write("replies.jsonl", [result("a", "b")])
    before = snapshot(chat.folder)
    assert message in chat.invoke("export", "out", *options, code=2).stderr
    assert snapshot(chat.folder) == before


def test_requests_need_chat_windows(project):
    project.run([row()])
    assert "labels.target: chat" in project.invoke("export", "out", "--requests=m", "--to=r.jsonl", code=2).stderr
