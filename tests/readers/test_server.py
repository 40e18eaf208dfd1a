"""`chunker predict --server`, against a server with faults on demand."""

import signal
import socket
import threading
import time
from itertools import groupby

import pytest

from chunker.readers import connection
from chunker.readers.stored import ReadingFolder
from tests.chat import SHORT_CHAT
from tests.readers.chat_server import chat_server, is_test, passage_of
from tests.readers.replies import result
from tests.support import read_jsonl, row

KEY = "sk-very-secret"
WORDS = ["Oslo", "boat", "ferry", "noon", "night", "Monday"]


@pytest.fixture
def server(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    with chat_server() as server:
        yield server


@pytest.fixture
def chat(project):
    project.configure([row(f"{word} comes") for word in WORDS], **SHORT_CHAT).run()
    return project


def command(server, model="m"):
    return "predict", "out", model, "--server", server.url, "--to", "a.jsonl"


def predict(project, server, *options, model="m", code=0):
    return project.invoke_json(*command(server, model), *options, code=code)


def texts(project):
    return [each["text"] or each["status"] for each in read_jsonl(project.folder / "a.jsonl")]


def failing(word, *response):
    return lambda body: response if passage_of(body).startswith(word) else None


def test_it_sends_what_export_writes_and_a_second_run_sends_nothing(chat, server):
    assert "The server read 70 tokens and wrote 14." in chat.invoke(*command(server), "--param", "seed=1").stdout
    assert texts(chat) == WORDS
    chat.invoke("export", "out", "--requests", "m", "--param", "seed=1", "--to", "r.jsonl")
    exported = [line["body"] for line in read_jsonl(chat.folder / "r.jsonl")]
    assert sorted(server.windows, key=passage_of) == sorted(exported, key=passage_of)
    assert predict(chat, server, "--param", "seed=1", "--concurrency", 2)["predicted_windows"] == 0
    assert len(server.bodies) == len(WORDS) + 1
    assert predict(chat, server, "--max-answer-tokens", 5)["predicted_windows"] == len(WORDS)
    assert server.bodies[-1]["max_tokens"] == 5


def test_requests_go_side_by_side(chat, server):
    all_have_come = threading.Barrier(len(WORDS))
    server.fault = lambda body: None if is_test(body) else all_have_come.wait(30) * 0
    assert predict(chat, server, "--concurrency", len(WORDS))["complete"]


def test_a_passages_questions_go_in_turn(project, server):
    rows = [row(f"{word} comes", question=f"{number}?") for number in range(4) for word in WORDS]
    project.configure(rows, **SHORT_CHAT).run()
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": "vllm"}]}
    under_way = set()
    overlapping = []

    def watch(body):
        overlapping.append(passage_of(body) in under_way)
        under_way.add(passage_of(body))
        time.sleep(0.01)
        under_way.discard(passage_of(body))

    server.fault = watch
    predict(project, server, "--concurrency", 3)
    assert overlapping == [False] * len(rows)
    predict(project, server, "--concurrency", 1, "--readings", "others")
    assert len(list(groupby(server.passages[len(rows) :]))) == len(WORDS)


def test_tasks_share_the_windows(project, server):
    project.configure([row(f"{number} comes") for number in range(70)], **SHORT_CHAT).run()
    first, second = (predict(project, server, "--task", f"{task}/2") for task in range(2))
    assert (first["written"], second["written"], len(server.passages)) == (False, True, 70)


@pytest.mark.parametrize("status", [429, 500, 503, None])
def test_a_passing_fault_is_tried_again(chat, server, status):
    faults = [(status, {"error": "Busy."})] * 2
    server.fault = lambda _: faults and faults.pop()
    assert predict(chat, server)["failed"] == 0
    assert texts(chat) == WORDS


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ((400, {"error": {"message": "Too long."}}), "HTTP 400: 'Too long.'"),
        ((422, {"detail": "Unfit."}), "Unfit."),
        ((500, b"<html>Oops"), "Oops"),
        ((200, b"<html>"), "no JSON"),
        ((200, {"error": {"message": "Overloaded."}}), "Overloaded."),
        ((200, []), "no chat completion"),
        ((200, {"choices": [{"message": {"content": "", "reasoning": "Well"}}]}), "thoughts, but no answer"),
        ((200, {"choices": [{"message": {"content": "<think>"}, "finish_reason": "length"}]}), "limit of tokens"),
    ],
)
def test_a_window_that_fails_is_counted_and_alone_asked_again(chat, server, response, cause):
    server.fault = failing("ferry", *response)
    done = predict(chat, server, code=1)
    assert (done["failed"], done["predicted_windows"], done["written"]) == (1, 5, False)
    assert done["first_failure"].startswith("window 0 of '2' failed")
    assert cause in done["first_failure"]
    assert not (chat.folder / "a.jsonl").exists()
    assert predict(chat, server, "--partial")["predicted_windows"] == 0
    assert texts(chat) == ["Oslo", "boat", "unread", "noon", "night", "Monday"]
    server.fault = lambda _: None
    assert predict(chat, server)["predicted_windows"] == 1
    assert texts(chat) == WORDS


def test_a_time_out_fails_its_window_alone(chat, server, monkeypatch):
    monkeypatch.setattr(connection, "_RETRIES", 0)
    server.fault = lambda body: passage_of(body).startswith("ferry") and server.released.wait() * 0
    done = predict(chat, server, "--timeout", 2, code=1)
    assert (done["failed"], done["predicted_windows"]) == (1, 5)
    assert "no response came within 2 s" in done["first_failure"]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((401, {"error": "Who?"}), "wants a key (HTTP 401: 'Who?')"),
        ((429, {"error": "No credit."}), "limits your requests (HTTP 429: 'No credit.')"),
        ((422, {"detail": "Unknown key."}), "--param KEY=null"),
        ((307, {}), "HTTP 307"),
    ],
)
def test_a_fault_that_every_window_would_meet_is_one_error_and_loses_no_reply(chat, server, response, message):
    server.fault = lambda _: response if len(server.bodies) > 3 * (response[0] != 422) else None
    done = chat.invoke(*command(server), "--concurrency", 1, "--partial", code=1)
    assert done.stderr.count(message) == 1
    assert len(set(server.passages)) <= 3
    server.fault = lambda _: None
    assert predict(chat, server)["predicted_windows"] == (6 if response[0] == 422 else 4)


def test_a_server_that_is_down_gets_one_message(chat):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://user:{KEY}@127.0.0.1:{unused.getsockname()[1]}"
        said = chat.invoke("predict", "out", "m", "--server", url, "--to", "a.jsonl", code=1).stderr
    assert said.count("\n") == 1
    assert "Connection refused" in said
    assert KEY not in said


@pytest.mark.parametrize("response", [None, (404, {"error": "No such model."})], ids=["any name", "refused"])
def test_a_model_that_the_server_lacks_is_refused_before_any_text_is_sent(chat, server, response):
    server.fault = lambda _: response
    assert "no model 'large'. Name one of its own: 'm'" in predict(chat, server, model="large", code=1)["error"]
    assert not server.passages


@pytest.mark.parametrize("pages", [{}, {"/v1/models": {"data": [{"id": "other"}]}}, {"/v1/models": {"data": 3}}])
def test_a_model_need_not_be_listed(chat, server, pages):
    server.pages = pages
    assert predict(chat, server)["complete"]


def llama_cpp(version):
    return {"/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp"}]}, "/props": {"model_path": version}}


def ollama(version):
    tags = {"models": [{"name": "m:latest", "digest": version}]}
    return {"/v1/models": {"data": [{"id": "m:latest"}]}, "/api/tags": tags}


def vllm(version):
    return {"/v1/models": {"data": [{"id": "m", "owned_by": "vllm", "root": version, "created": time.time_ns()}]}}


@pytest.mark.parametrize(
    ("pages", "setting"),
    [(llama_cpp, ("repeat_penalty", 1)), (ollama, ("reasoning_effort", "none")), (vllm, ("repetition_penalty", 1))],
)
def test_readings_go_by_the_model_behind_a_name_and_not_by_the_port(chat, server, pages, setting):
    server.pages = pages("org/first")
    predict(chat, server)
    assert setting in server.bodies[0].items()
    with chat_server() as other:
        other.pages = pages("org/first")
        assert predict(chat, other)["predicted_windows"] == 0
        other.pages = pages("org/second")
        assert predict(chat, other)["predicted_windows"] == len(WORDS)


def test_a_path_on_another_machine_holds_only_for_its_url(chat, server):
    server.pages = vllm("/elsewhere/model")
    predict(chat, server)
    with chat_server() as other:
        other.pages = server.pages
        assert predict(chat, other)["predicted_windows"] == len(WORDS)


def test_a_server_that_takes_any_name_is_known_by_its_one_model(chat, server):
    for name in ("a.gguf", "b.gguf"):
        server.pages["/v1/models"] = {"data": [{"id": name}]}
        assert predict(chat, server)["predicted_windows"] == len(WORDS)


def test_the_replies_of_two_models_are_never_mixed(chat, server):
    server.fault = failing("ferry", 200, result("", "ferry", model="other")["response"]["body"])
    assert "as 'm', and then as 'other'" in predict(chat, server, "--concurrency", 1, code=1)["error"]
    server.fault = lambda _: None
    assert predict(chat, server)["predicted_windows"] == 4


@pytest.mark.parametrize("fault", ["one count for all", "a failing test"])
def test_doubt_about_cut_prompts_fails_no_window_without_proof(chat, server, fault):
    server.count_tokens = lambda _: 100
    if fault == "a failing test":
        server.fault = lambda body: (500, {}) if body["messages"][-1]["content"].endswith(" a") else None
    assert predict(chat, server)["complete"]


def test_no_reply_waits_for_a_test_where_the_server_counts_otherwise(chat, server):
    server.count_tokens = lambda body: len(body["messages"][-1]["content"])
    predict(chat, server)
    assert list(map(is_test, server.bodies)) == [True] + [False] * len(WORDS)


def test_a_signal_while_a_reply_is_stored_loses_neither_it_nor_those_that_wait(chat, server, monkeypatch):
    store = ReadingFolder.store

    def interrupted(*_):
        monkeypatch.setattr(ReadingFolder, "store", store)
        while any(thread.name.endswith("(work)") for thread in threading.enumerate()):
            time.sleep(0.01)
        raise SystemExit(130)

    monkeypatch.setattr(ReadingFolder, "store", interrupted)
    chat.invoke(*command(server), code=130)
    assert predict(chat, server)["predicted_windows"] == 0


def test_a_name_alone_holds_only_for_its_url_and_the_weights_that_it_names(chat, server):
    chat.write("m/model.safetensors", "first")
    predict(chat, server)
    with chat_server() as other:
        assert predict(chat, other)["predicted_windows"] == len(WORDS)
    assert predict(chat, server)["predicted_windows"] == 0
    chat.write("m/model.safetensors", "trained again")
    assert predict(chat, server)["predicted_windows"] == len(WORDS)


@pytest.mark.parametrize("tokens_per_word", [0.6, 1, 3])
@pytest.mark.parametrize("kept", [1, 0.5], ids=["to its context", "to half of that"])
def test_prompts_that_the_server_cuts_fail_with_one_message(project, server, tokens_per_word, kept):
    sizes = [300, 60, 100, 400, 140, 350, 400]
    rows = [row(f"{number}" + " boat" * size) for number, size in enumerate(sizes)]
    project.configure(rows, **SHORT_CHAT).run(windows={"max_length": 2000})
    context = 250 * tokens_per_word

    def count_tokens(body):
        tokens = len(body["messages"][-1]["content"].split()) * tokens_per_word
        return int(tokens if tokens <= context else context * kept)

    server.count_tokens = count_tokens
    said = project.invoke(*command(server), "--concurrency", 1, "--partial").stderr
    assert said.count(f"cut its prompt to {int(context * kept)} tokens") == 1
    assert texts(project) == ["unread", "1", "2", "unread", "4", "unread", "unread"]
    assert not any(passage.startswith(("5", "6")) for passage in server.passages)
    assert sum(passage_of(body).startswith("3") for body in server.bodies) == 2  # the longest, and its test


def test_a_whole_prompt_with_the_count_of_a_cut_one_is_whole(project, server):
    rows = [row(f"{number}" + " boat" * size) for number, size in enumerate([400, 100, 150])]
    project.configure(rows, **SHORT_CHAT).run(windows={"max_length": 2000})

    def count_tokens(body):
        words = len(body["messages"][-1]["content"].split())
        return words if words <= 300 else 124  # which the second row has too

    server.count_tokens = count_tokens
    predict(project, server, "--concurrency", 1, "--partial")
    assert 124 in [len(body["messages"][-1]["content"].split()) for body in server.windows]
    assert texts(project) == ["unread", "1", "2"]


def test_a_key_is_neither_printed_nor_stored(chat, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    server.fault = failing("ferry", 400, {"error": f"Bad: {KEY}"})
    printed = chat.invoke(*command(server), "--api-key-env", "MY_KEY", "--partial")
    assert all(f"Bearer {KEY}\n" in each for each in server.headers)
    server.pages["/v1/models"] = (401, {"error": f"Wrong: {KEY}"})
    refused = chat.invoke(*command(server), "--api-key-env", "MY_KEY", code=1)
    assert "refuses the key" in refused.stderr
    mistaken = chat.invoke(*command(server), "--api-key-env", KEY, code=2)
    assert KEY not in f"{printed}{refused}".replace("MY_KEY", "") + mistaken.stderr
    assert not any(KEY.encode() in path.read_bytes() for path in chat.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("is_named", [False, True])
def test_openais_variables_go_only_to_the_server_that_they_are_for(chat, server, monkeypatch, is_named):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}")
    with chat_server() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url if is_named else other.url}/v1")
        monkeypatch.setenv("http_proxy", other.url)
        predict(chat, server)
    assert not other.headers
    assert {KEY in each for each in server.headers} == {is_named}


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_no_reply_that_had_arrived_and_waits_for_no_other(chat, server, number):
    server.fault = lambda body: passage_of(body).startswith(("ferry", "noon")) and server.released.wait() * 0
    with chat.start(*command(server)) as process:
        while sum(path.read_text().count("\n") for path in chat.folder.glob("a.readings/*/*.lines")) < 4:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        errors = process.communicate(timeout=30)[1]
    assert "Traceback" not in errors
    assert ("What the model has read is kept" in errors) == (number != signal.SIGKILL)
    server.fault = lambda _: None
    assert predict(chat, server)["predicted_windows"] == 2
    assert texts(chat) == WORDS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--server", "localhost:8000"], "a whole URL"),
        (["--server", "http://127.0.0.1:port"], "a whole URL"),
        (["--server", ""], "a whole URL"),
        (["--server", "http://127.0.0.1:1/v1?key=1"], "leave out the query"),
        (["--server", "http://127.0.0.1:1", "--api-key-env", "NOT_SET"], "NOT_SET is not set"),
        (["--server", "http://127.0.0.1:1", "--param", "stream=true"], "other than model, messages and stream"),
        (["--server", "http://127.0.0.1:1", "--device", "cpu"], "--device does nothing with --server"),
        (["--concurrency", "2"], "--concurrency does nothing without --server"),
    ],
)
def test_a_wrong_command_is_refused(chat, options, message):
    assert message in chat.invoke("predict", "out", "m", "--to", "a.jsonl", *options, code=2).stderr


def test_a_server_needs_chat_windows(project, server):
    project.run([row()])
    assert "labels.target: chat" in predict(project, server, code=2)["error"]
