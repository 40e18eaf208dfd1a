"""`ask --labels --top-k`, which learns which windows to read."""

import json
import shutil

import pytest

import chunker
from tests.answers.test_labels import label
from tests.learning.leases import LAW, MONEY, lease
from tests.readers.graphs import save_graph

ASK = ("ask", "docs", "--model", "model", "--question", LAW, "--question", MONEY, "--to", "a.jsonl")
SMALL = ("--set", "windows.max_length=96", "--set", "windows.stride=32")
LEARNING = (*ASK, *SMALL, "--labels", "labels.jsonl", "--top-k")


@pytest.fixture
def office(project):
    shutil.copytree(project.tokenizer, project.folder / "model")
    save_graph(project)
    for number in range(8):
        project.write(f"docs/{number}.txt", lease(number)[0])
    write_labels(project, range(3))
    return project


def write_labels(project, numbers, questions=(LAW, MONEY)):
    lines = []
    for number in numbers:
        text, answers = lease(number)
        lines += [label(answers[question], context=text, question=question, id=str(number)) for question in questions]
    project.write("labels.jsonl", lines)


def passages(project, result):
    return list(chunker.open(project.folder / result["output"]).passages())


def test_it_reads_the_windows_that_the_labels_point_to_and_says_what_to_expect(office):
    done = office.invoke(*LEARNING, 2, "--json")
    result = json.loads(done.stdout)
    kept = {(each.document_id, each.question) for each in passages(office, result) if is_answer_in(each)}
    assert (result["windows"], len(kept), result["checked"]) == (32, 16, 6)
    assert result["learned"]["top_k"][0]["kept_with"] == 1
    assert "Learned from 3 labelled documents" in done.stderr
    assert "about 100% of answers are likely to be in the windows that are read, against 0%" in done.stderr
    assert "Judged on 6 answered questions in 3 documents" in done.stderr
    assert office.invoke_json("status", result["config"])["current"]


def is_answer_in(passage):
    _, answers = lease(int(passage.document_id))
    return answers[passage.question][0] in passage.text


def test_more_labels_or_a_larger_k_read_only_new_windows(office):
    read = set()
    for documents, top_k in ((1, 2), (1, 2), (5, 2), (5, 4), (5, 1)):
        write_labels(office, range(documents))
        result = office.invoke_json(*LEARNING, top_k)
        ids = {each.window_id for each in passages(office, result)}
        assert result["predicted_windows"] == len(ids - read)
        assert result["learned"]["documents"] == documents
        read |= ids
    assert result["predicted_windows"] == 0
    assert len(list(office.folder.glob(".chunker-ask/docs-*"))) == 2


def test_a_dry_run_counts_the_learned_windows(office):
    office.invoke(*ASK, *SMALL, "--top-k", 2)
    to_read = office.invoke_json(*LEARNING, 2, "--dry-run")["windows_to_read"]
    assert office.invoke_json(*LEARNING, 2)["predicted_windows"] == to_read > 0


def test_it_learns_what_the_learn_command_does(office):
    result = office.invoke_json(*LEARNING, 2, "--work", "the ${work}")
    office.run(input={"path": "labels.jsonl", "documents": {"path": "docs"}}, windows={"max_length": 200})
    office.invoke("learn", "out", "--to", "learned.json")
    assert (office.folder / "learned.json").read_bytes() == (office.folder / result["learned"]["file"]).read_bytes()


def test_it_says_what_the_labels_cannot_teach(office):
    write_labels(office, [0], [LAW])
    noted = office.invoke(*LEARNING, 2).stderr
    assert "No label has a quote for 1 other question" in noted
    assert "nothing tells how well the ranker does" in noted
    assert "likely" not in noted
    write_labels(office, range(3), [LAW])
    assert "about 100% of the answers to the 1 question with quotes" in office.invoke(*LEARNING, 2).stderr
    office.write("labels.jsonl", [label(context=lease(0)[0], question=LAW, id="0")])
    result = office.invoke_json(*LEARNING, 2)
    assert result["learned"] is None
    assert "no label in use has a quote" in result["warnings"][0]


def test_it_does_not_learn_without_top_k_or_if_a_ranker_is_named(office):
    assert office.invoke_json(*LEARNING[:-1], "--dry-run")["learned"] is None
    assert office.invoke_json(*LEARNING, 2, "--set", "windows.ranker=null", "--dry-run")["learned"] is None
    assert office.invoke_json(*LEARNING[:-1], "--set", "windows.top_k=2", "--dry-run")["learned"]["documents"] == 3


def test_it_warns_if_only_short_documents_are_labelled(office):
    assert not office.invoke_json(*LEARNING, 2, "--dry-run")["warnings"]
    texts = {name: f"{name} pays 5 crowns." for name in "ab"}
    for name, text in texts.items():
        office.write(f"docs/{name}.txt", text)
    office.write("labels.jsonl", [label("5", context=text, question=MONEY, id=name) for name, text in texts.items()])
    (warning,) = office.invoke_json(*LEARNING, 2, "--dry-run")["warnings"]
    assert "the labelled documents are much shorter than the others" in warning


def test_it_names_the_questions_that_a_given_ranker_does_not_know(office):
    ranker = office.invoke_json(*LEARNING, 2, "--dry-run")["learned"]["file"]
    given = ("--top-k", 2, "--set", f"windows.ranker={ranker}", "--dry-run")
    assert not office.invoke_json(*ASK, *given)["warnings"]
    (warning,) = office.invoke_json(*ASK, "--question", "Any pets?", *given)["warnings"]
    assert warning.startswith("windows.ranker does not know 1 question")
    assert warning.endswith("'Any pets?'")
