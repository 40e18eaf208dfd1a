"""`init --target chat` chooses `question_room` and `answers: all` from the data."""

import pytest
import yaml

import chunker
from tests.support import FERRY, SHORT_SMOLLM, row

QUESTIONS = ["Which one?", "Which boat came back to Bergen at night, and which one left Bergen at noon?"]
SEPARATE = [("noon", 25), ("night", 57)]
VARIANTS = [("at noon", 22), ("noon", 25)]


def init(project, rows, *arguments, data="in.jsonl"):
    project.configure(rows, SHORT_SMOLLM).config.unlink()
    project.invoke("init", data, "--target", "chat", "--tokenizer", project.tokenizer, *arguments)
    return yaml.safe_load(project.config.read_text())


@pytest.mark.parametrize(("own_words", "room"), [("", 32), ("{} ", None)])
def test_questions_that_recur_for_every_document_get_room(project, own_words, room):
    rows = [row(f"{FERRY} {n}", question=own_words.format(n) + each) for n in range(3) for each in QUESTIONS]
    assert init(project, rows)["windows"].get("question_room") == room


def test_questions_for_all_documents_get_room_but_not_for_a_very_long_one(project):
    project.write("questions.txt", "\n".join([*QUESTIONS, "Which " * 300 + "one?"]))
    project.write("documents/a.txt", FERRY)
    assert init(project, [], "--documents", "documents", data="questions.txt")["windows"]["question_room"] == 32
    assert chunker.run(project.config)["samples"] == 3


@pytest.mark.parametrize(
    ("answers", "written"),
    [
        ([SEPARATE, SEPARATE[:1], []], "all"),
        ([[("noon", -1), ("night", -1)]], "all"),
        ([VARIANTS, VARIANTS, SEPARATE], None),
        ([[("Bergen", 15), ("Bergen", 47)]], None),
    ],
)
def test_rows_with_separate_answers_get_all_of_them(project, answers, written):
    labels = init(project, [row(FERRY, *each) for each in answers])["labels"]
    assert (labels.get("answers"), labels["max_target_tokens"]) == (written, 128)


def test_long_answers_get_room_which_a_saved_chunker_hands_on(project):
    clauses = [f"{word} " * 90 + word for word in ("ferry", "boat")]
    config = init(project, [row(" ".join(clauses), (clauses[0], 0), (clauses[1], len(clauses[0]) + 1))])
    assert (config["windows"]["max_length"], config["labels"]["max_target_tokens"]) == (1088, 192)
    summary = chunker.run(project.config)
    assert (summary["cut_targets"], summary["unused_answers"]) == (0, 0)
    chunker.Chunker.from_output(summary["output"]).save(project.folder / "model")
    project.invoke("init", "in.jsonl", "--tokenizer", "model", "--config", "second.yaml")
    assert yaml.safe_load((project.folder / "second.yaml").read_text())["labels"]["answers"] == "all"
