"""An answer says what it is, how much was read for it, and which text it belongs to."""

import csv
import json

import numpy as np
import pytest

import chunker
from tests.readers.replies import plain
from tests.reports.pages import read_page
from tests.support import FERRY, NUMBERS, label_model, read_jsonl, row

UNASKED = [{"question": "Is 40 there?", "context": NUMBERS}]


def merge(project, reply, to="a.jsonl", *options):
    """`reply` gives the text for a passage, or None for no line."""
    passages = chunker.open(project.output).passages()
    replies = [plain(each.window_id, reply(each)) for each in passages if reply(each) is not None]
    return project.invoke_json("merge", "out", project.write("r.jsonl", replies), "--to", to, *options)


def table(project):
    with (project.folder / "a.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def page(project, name="a.jsonl"):
    """What the page has of each answer."""
    project.invoke("review", "out", name, "--to", "page.html")
    return [sample["answers"][0] for sample in read_page(project.folder / "page.html").samples.values()]


def test_each_status_is_in_the_file_the_table_and_the_page(project):
    replies = {"found": "noon", "ambiguous": "Bergen", "unplaced": "Oslo", "none": "", "unread": None}
    project.run([{"question": name, "context": FERRY} for name in replies], windows={"max_length": 64})
    for to in ("a.jsonl", "a.csv"):
        merge(project, lambda each: replies[each.question], to, "--partial")
    assert [each["status"] for each in read_jsonl(project.folder / "a.jsonl")] == list(replies)
    assert [(each["status"], each["probability"]) for each in table(project)] == [(name, "") for name in replies]
    shown = page(project)
    assert shown[1]["quotes"][0]["remark"] == "the first of several places"
    assert [each["verdict"] for each in shown] == ["answered", "answered", "no_quote", "no_answer", "unread"]


def test_without_the_window_that_holds_the_answer_it_is_unread_and_not_none(project):
    project.run([row(NUMBERS, ("40", 108)), row("a")])

    def all_but_that(passage):
        return None if passage.answers or passage.text == "a" else ""

    assert merge(project, all_but_that, "a.jsonl", "--partial")["unread_samples"] == 2
    answers = read_jsonl(project.folder / "a.jsonl")
    assert [(each["status"], each["windows_read"], each["windows"]) for each in answers] == [
        ("unread", 8, 10),
        ("unread", 0, 1),
    ]
    assert [(each["verdict"], "quotes" in each) for each in page(project)] == [("unread", False)] * 2
    assert project.invoke_json("score", "out", "a.jsonl")["f1"] == 0
    assert merge(project, all_but_that, "a.json", "--partial")["omitted_samples"] == 2
    assert json.loads((project.folder / "a.json").read_bytes()) == {}


def test_logits_for_some_windows_leave_a_sample_unread(numbers):
    logits = np.zeros((2, 16))
    logits[:, 0] = 1
    with pytest.warns(chunker.ChunkerWarning, match="without logits"):
        long, short = chunker.decode(numbers, logits, logits, rows=[3, 10])
    assert (long.status, long.windows_read, long.windows, short.status) == ("unread", 1, 10, "none")


@pytest.mark.filterwarnings("ignore:windows.max_windows is")
@pytest.mark.parametrize(
    ("limit", "boundaries"),
    [({"top_k": 2}, "tokens"), ({"max_windows": 2}, "sentences"), ({"top_k": 2, "max_windows": 5}, "sentences")],
)
def test_the_table_and_the_page_say_how_many_windows_were_read(either, limit, boundaries):
    total = either.run(UNASKED, windows={"boundaries": boundaries})["windows"]
    either.run(windows=limit)
    for to in ("a.jsonl", "a.csv", "a.json"):
        merge(either, lambda _: "", to)
    (cells,) = table(either)
    assert [cells[name] for name in ("status", "windows_read", "windows")] == ["none", "2", str(total)]
    assert cells["coverage"] == f"2 of {total} windows read"
    either.run(windows=dict.fromkeys(limit))  # the page goes by the answer itself
    for name in ("a.jsonl", "a.json"):
        (shown,) = page(either, name)
        assert (shown["verdict"], shown["note"]) == ("partly_read", f"2 of {total} windows read")


def test_a_window_that_is_there_for_each_of_its_answers_counts_once(project):
    project.run([row("a b", ("a", 0), ("b", 2))], labels={"answers": "each"})
    (batch,) = chunker.batches(project.output, 2, return_tensors="np")
    (answer,) = chunker.decode(project.output, *label_model(batch))
    assert (answer.windows_read, answer.windows) == (1, 1)


def refused(project, name):
    for command in (["score", "out", name], ["review", "out", name, "--to", "page.html"]):
        assert "its input has changed since" in project.invoke(*command, code=1).stderr


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_no_answer_is_refused_once_its_document_has_grown(project, name):
    project.run([row("It lasted two years.", question="Who paid?", id="a")])
    merge(project, lambda _: "", name)
    project.run([row("It lasted two years. Zenith paid.", question="Who paid?", id="a")])
    refused(project, name)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_answers_are_refused_once_questions_without_ids_are_swapped(project, name):
    rows = [row(FERRY, ("noon", 25), question="When?"), row(FERRY, ("ferry", 4), question="What?")]
    project.run(rows, windows={"max_length": 64})
    merge(project, lambda each: each.answers[0].text, name)
    project.run([*rows, row("More")])
    assert page(project, name)[0]["quotes"][0]["text"] == "noon"
    project.run(rows[::-1])
    refused(project, name)
