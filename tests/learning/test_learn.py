"""`chunker learn`."""

import json
import random
import re

import pytest

import chunker
from chunker.learning import learn
from tests.learning.leases import LAW, MONEY, WINDOWS, lease, lease_rows
from tests.support import NUMBERS, ROOT, SHORT_ROBERTA, row


def learned(project, rows, *arguments, name=None, **sections):
    """The command's result, and the bytes of its file."""
    project.run(rows, name, **{"windows": WINDOWS} | sections)
    result = project.invoke_json("learn", "out", "--to", "learned.json", *arguments)
    return result, (project.folder / "learned.json").read_bytes()


def at(result, top_k):
    return next((each["kept_without"], each["kept_with"]) for each in result["top_k"] if each["top_k"] == top_k)


def test_it_learns_the_words_of_answers_and_says_what_they_are_worth(either):
    result, data = learned(either, lease_rows(range(6)))
    assert [each["top_k"] for each in result["top_k"]] == [1, 2, 3, 5, 10, None]
    assert (at(result, 1)[0], at(result, 2)[1], at(result, None)) == (0, 1, (1, 1))
    assert (result["documents"], result["judged_documents"], result["judged_samples"]) == (6, 6, 12)
    lessons = json.loads(data)["questions"]
    assert lessons["whose rules apply?"]["words"]["governed"] == 6 / 8
    assert lessons["whose rules apply?"]["words"]["rules"] == 2 / 8
    assert lessons["how much?"]["words"]["rent"] == 3 / 8  # which is only near the answers
    printed = " ".join(either.invoke("learn", "out", "--to", "learned.json").stdout.split())
    assert "It holds words from those documents" in printed
    assert "Judged on 12 answered questions in 6 documents" in printed
    assert "That is few" in printed


def test_it_learns_where_answers_lie(project):
    rows = []
    for number in range(8):
        text = " ".join(f"w{number}x{at}" for at in range(900))
        rows.append(row(text, (f"w{number}x899", text.rindex("w")), question="Who signed?"))
    result, data = learned(project, rows, windows={"max_length": 500, "stride": 0})
    *others, last = json.loads(data)["questions"]["who signed?"]["parts"]
    assert last > 1 > max(others)
    assert at(result, 2) == (0, 1)


def test_the_figures_are_those_of_documents_that_it_did_not_learn_from(project):
    """Each answer has words of its own, at a place of its own, so only a ranker that has seen it finds it."""
    rows = []
    for number in range(12):
        words = [f"{number}x{at}" for at in range(150)]
        answer = " ".join(words[40 + 9 * number :][:3])
        rows.append(row(" ".join(words), (answer, " ".join(words).index(answer)), question="What?"))
    result, _ = learned(project, rows * 2, windows={"max_length": 40, "stride": 16}, output={"layout": "compact"})
    seen = project.invoke_json("stats", "out", "--set", "windows.top_k=2", "--set", "windows.ranker=learned.json")
    assert seen["lost_samples"] <= 4
    assert at(result, 2)[1] < 0.25
    assert result["judged_documents"] == 12


def test_the_figures_without_a_ranker_are_those_of_check(project):
    rows = [each | {"question": f"{each['question']} law"} for each in lease_rows(range(5))]
    result, _ = learned(project, rows)
    table = {each["top_k"]: each for each in project.invoke_json("check", "chunker.yaml")["top_k"]}
    for top_k in (1, 3, 5, 10):
        assert at(result, top_k)[0] == table[top_k]["samples_with_answer"] / len(rows)
    assert 0 < at(result, 3)[0] < 1


@pytest.mark.filterwarnings("ignore:repeated ids")
def test_the_same_labels_give_the_same_bytes(project, monkeypatch):
    rows = lease_rows(range(13))
    _, first = learned(project, rows)
    again = [*rows, rows[0] | {"question": " WHOSE  rules apply?"}]
    random.Random(0).shuffle(again)
    project.write("more.jsonl", again[9:])
    monkeypatch.setattr(learn, "_TOKENS_AT_ONCE", 10)
    _, second = learned(
        project,
        again[:9],
        "--workers=2",
        name=SHORT_ROBERTA,
        input={"path": ["more.jsonl", "in.jsonl"]},
        windows={"max_length": 200, "boundaries": "sentences", "top_k": 2},
        output={"layout": "compact", "offsets": False},
    )
    assert second == first


def test_a_bad_row_teaches_nothing_in_either_layout(either):
    rows = [*lease_rows(range(2)), lease_rows([2])[0] | {"question": "Why " * 90}]
    result, _ = learned(either, rows, input={"on_bad_row": "skip"})
    assert (result["questions"], result["documents"], result["judged_samples"]) == (2, 2, 4)


def test_one_document_teaches_but_cannot_be_judged(project):
    result, data = learned(project, [*lease_rows([0]), row(lease(1)[0], question=LAW), row(question="Any pets?")])
    assert "governed" in json.loads(data)["questions"]["whose rules apply?"]["words"]
    assert (at(result, 1), result["questions_without_answers"]) == ((0, None), 1)
    printed = " ".join(project.invoke("learn", "out", "--to", "learned.json").stdout.split())
    assert "nothing tells how well the ranker does" in printed
    assert "No document has an answer to 1 of the questions" in printed


@pytest.mark.parametrize(("documents", "questions", "is_few"), [(10, 10, False), (11, 9, True), (9, 12, True)])
def test_few_documents_or_few_questions_give_rough_figures(project, documents, questions, is_few):
    pairs = [(document, question) for document in range(documents) for question in range(questions)]
    project.run([row(f"1 {document}", ("1", 0), question=f"{question}?") for document, question in pairs])
    assert ("rough" in project.invoke("learn", "out", "--to", "learned.json").stdout) == is_few


def test_it_says_so_if_it_gains_nothing(project):
    project.run([row(f"{NUMBERS} {number}", ("1", 0)) for number in range(3)])
    assert "The ranker gains nothing here" in project.invoke("learn", "out", "--to", "learned.json").stdout


def test_of_very_many_questions_the_commonest_are_learned(project, monkeypatch):
    monkeypatch.setattr(learn, "_MOST_QUESTIONS", 1)
    result, data = learned(project, [each for each in lease_rows(range(3)) if each["id"] != f"0 {MONEY}"])
    assert list(json.loads(data)["questions"]) == ["whose rules apply?"]
    assert "there are 2 distinct questions, and only the 1 with" in result["warnings"][0]
    assert result["judged_samples"] == 5


def test_a_split_must_be_named(project):
    project.write("test.jsonl", lease_rows([9]))
    project.run(lease_rows(range(3)), windows=WINDOWS, splits={"train": {}, "test": {"input": {"path": "test.jsonl"}}})
    assert "name one with split= or --split" in project.invoke("learn", "out", "--to", "l.json", code=1).stderr
    assert project.invoke_json("learn", "out", "--to", "l.json", "--split", "train")["documents"] == 3


@pytest.mark.parametrize(
    ("rows", "target", "message"),
    [
        ([{"question": "Which?", "context": NUMBERS}], "span", "out has no answers, so there is nothing to learn"),
        ([row(NUMBERS)], "span", "no answer in .* has a place"),
        ([row(NUMBERS, ("Yes", None))], "text", "no answer in .* has a place"),
    ],
)
@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")
def test_an_output_without_answers_is_refused(project, rows, target, message):
    project.run(rows, labels={"target": target})
    assert re.search(message, project.invoke("learn", "out", "--to", "l.json", code=1).stderr)
    assert not list(project.folder.glob("*l.json*"))


def test_a_file_of_labels_in_place_of_an_output_leads_to_the_right_commands(project):
    project.write("labels.jsonl", lease_rows([0]))
    assert "`chunker init labels.jsonl`" in project.invoke("learn", "labels.jsonl", "--to", "l.json", code=2).stderr


def test_old_outputs_teach_too_but_for_the_first_format(project):
    stored = ROOT / "tests/stored"
    for version in (2, 5):
        output = stored / f"format-{version}/out/train"
        assert project.invoke_json("learn", output, "--to", "l.json")["judged_samples"] == 1
    refused = project.invoke("learn", stored / "format-1/out/train", "--to", "l.json", code=1)
    assert "Run `chunker run` again" in refused.stderr


def test_its_file_follows_the_rule_of_every_destination(project):
    learned(project, lease_rows(range(2)))
    project.write("learned.json", "mine")
    assert "kept as learned.kept-1.json" in project.invoke("learn", "out", "--to", "learned.json").stderr
    assert "inside the output" in project.invoke("learn", "out", "--to", "out/l.json", code=2).stderr
    assert "must end in .json" in project.invoke("learn", "out", "--to", "in.jsonl", code=2).stderr
    project.write("in.jsonl", lease_rows(range(3)))
    assert "--stale-ok" in project.invoke("learn", "out", "--to", "learned.json", code=1).stderr
    assert chunker.open(project.output)
