"""`predict` with `transformers serve`, and requests and results against OpenAI's own types."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

import chunker
from tests.chat import CHAT
from tests.readers.replies import result
from tests.support import SMOLLM, read_jsonl, sample_rows


@contextmanager
def transformers_serve(model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = Path(sys.executable).with_name("transformers")
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen([program, "serve", model, *options]) as server:
        try:
            deadline = time.monotonic() + 600
            while not is_listening(port):
                assert server.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            yield port
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_a_server_sees_the_prompts_of_predict_and_gives_its_answers(project, monkeypatch):
    rows = [
        each | {"context": each["context"][:size], "answers": []}
        for each, size in zip(sample_rows()[::10], (700, 100), strict=True)
    ]
    project.configure(rows, **CHAT).run(windows={"max_length": 200}, labels={"max_target_tokens": 16})
    monkeypatch.chdir(project.folder)
    with transformers_serve(SMOLLM) as port:
        command = "predict", "out", SMOLLM, "--server", f"http://127.0.0.1:{port}", "--to", "served.jsonl"
        served = project.invoke_json(*command)
        assert project.invoke_json(*command)["prompt_tokens"] == 0

    lengths = chunker.open(project.output).column("prompt_length")
    assert served["predicted_windows"] == len(lengths) > len(rows)
    assert served["prompt_tokens"] == lengths.sum() + lengths.max() * 5 // 4  # with the test for cut prompts

    predicted = project.invoke_json("predict", "out", SMOLLM, "--device", "cpu", "--to", "predicted.jsonl")
    for name in ("unplaced", "ambiguous"):
        assert served[name] == predicted[name]

    def candidates(name):
        """This server gives no scores, so they may be ranked otherwise."""
        return [{(each["text"], each["start"]) for each in line["candidates"]} for line in read_jsonl(Path(name))]

    assert candidates("served.jsonl") == candidates("predicted.jsonl")
    assert all(candidates("served.jsonl"))

    # Readings are replies with scores.
    project.invoke("merge", "out", *project.folder.glob("predicted.readings/*/*.lines"), "--to", "again.jsonl")
    assert Path("again.jsonl").read_bytes() == Path("predicted.jsonl").read_bytes()


def test_requests_and_the_results_of_other_tests_have_openais_types(project):
    project.configure(sample_rows()[:1], **CHAT).run(windows={"max_length": 384})
    project.invoke("export", "out", "--requests", "m", "--param", "logprobs=true", "--to", "requests.jsonl")
    body = read_jsonl(project.folder / "requests.jsonl")[0]["body"]
    adapter = TypeAdapter(CompletionCreateParamsNonStreaming)
    checked = adapter.validate_python(body)  # it drops keys that it does not know
    assert checked | {"messages": list(checked["messages"])} == body
    assert ChatCompletion.model_validate(result("id", "Oslo")["response"]["body"]).choices[0].message.content == "Oslo"
