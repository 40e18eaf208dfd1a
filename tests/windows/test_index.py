"""The memory that the windows of a compact output take."""

import tracemalloc

import pytest

import chunker
from tests.support import SMALL_TOKENIZER, Project

WINDOWS = 2_000_000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Ten questions on each of 10,000 documents, with 20 windows for each pair."""
    project = Project(tmp_path_factory.mktemp("large"))
    project.write("documents.jsonl", [{"id": n, "text": "the boat " * 80 + str(n)} for n in range(10_000)])
    documents = {"path": "documents.jsonl", "pairing": "all"}
    project.configure([{"question": "Where?"}] * 10, SMALL_TOKENIZER, input={"documents": documents})
    assert project.run(windows={"max_length": 17}, output={"layout": "compact"})["windows"] == WINDOWS
    return project


def peak_bytes(work):
    work()  # so that imports do not count
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_opening_takes_under_30_bytes_a_window(large):
    assert peak_bytes(lambda: chunker.open(large.output)) < 30 * WINDOWS


def test_show_lays_out_one_sample(large):
    def show():
        assert len(large.invoke_json("show", "out", "9999/9")["windows"]) == 20

    assert peak_bytes(show) < 2 * WINDOWS
