"""`chunker predict --server` with llama.cpp and Ollama, which serve SmolLM2 as "smol" with a short context."""

import os

import pytest

from tests.chat import CHAT
from tests.support import FERRY, SAILING, read_jsonl, row

pytestmark = pytest.mark.slow

PASSAGE = f"{FERRY} {SAILING} " * 6


def server_url(variable):
    if not os.environ.get(variable, "").startswith("http://127.0.0.1:") or "LOCAL_LLM_CONTEXT" not in os.environ:
        pytest.skip(f"needs {variable} and LOCAL_LLM_CONTEXT")
    return os.environ[variable]


def chunk(project, rows):
    project.configure(rows, **CHAT).run(windows={"max_length": 8192}, labels={"max_target_tokens": 5})


@pytest.mark.parametrize(("variable", "cause"), [("LLAMA_CPP_URL", "exceeds"), ("OLLAMA_URL", "cut its prompt")])
def test_a_prompt_that_is_too_long_fails_and_the_others_are_read_once(project, variable, cause):
    options = "--server", server_url(variable), "--to", "a.jsonl", "--max-answer-tokens", 2
    chunk(project, [row(FERRY), row("boat " * int(os.environ["LOCAL_LLM_CONTEXT"]))])
    done = project.invoke_json("predict", "out", "smol", *options, "--partial")
    assert (done["predicted_windows"], done["failed"], done["cut_off"]) == (1, 1, 1)
    assert cause in done["first_failure"]
    assert [each["windows_read"] for each in read_jsonl(project.folder / "a.jsonl")] == [1, 0]

    chunk(project, [row(FERRY)])
    assert project.invoke_json("predict", "out", "smol", *options)["prompt_tokens"] == 0
    assert "has no model 'large'" in project.invoke_json("predict", "out", "large", *options, code=1)["error"]


def test_llama_cpp_reads_a_passage_once_for_all_its_questions(project):
    options = "--server", server_url("LLAMA_CPP_URL"), "--to", "a.jsonl", "--max-answer-tokens", 1
    chunk(project, [row(PASSAGE, question=f"Is it {number}?") for number in range(9)])
    done = project.invoke_json("predict", "out", "smol", *options)
    assert done["cached_tokens"] > 0.6 * done["prompt_tokens"]
