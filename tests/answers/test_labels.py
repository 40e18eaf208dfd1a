"""A label finds its sample by document and question, and stands in place of the model's answer."""

import json
import math
import unicodedata
from dataclasses import replace

import pytest

import chunker
from chunker.answers.answer import Answer, Candidate, other_spans, unread_note
from chunker.answers.label_files import read_labels
from chunker.answers.labels import SampleLabels
from chunker.errors import ChunkerError, ChunkerWarning, DataError
from chunker.inputs.labels import text_digest
from chunker.reports.answer_files import as_answer, as_line
from chunker.training.windows import selection_of
from tests.support import jsonl, row

RENT = "When is rent due?"
LEASE = "😀 Rent is due monthly.\r\n\fIt is paid in Oslo, monthly."
SAID = Candidate("Rent", 2, 6, 3.5, 0.75)


def label(*quotes, context=LEASE, question=RENT, id="lease", **more):
    """A line as the page saves it. A quote is a text, or a text and an offset."""
    pairs = [(each, context.index(each)) if isinstance(each, str) else each for each in quotes]
    answers = row(context, *pairs)["answers"]
    return {
        "document_id": id,
        "question": question,
        "answers": answers,
        "digest": text_digest(context),
    } | more


def matched(project, samples, *files):
    """Each sample is an id, a context and a question."""
    rows = [row(context, question=question, title=id) for id, context, question in samples]
    project.run(rows, input={"columns": {"document_id": "title"}}, windows={"max_length": 64})
    paths = [project.write(f"labels{number}.jsonl", lines) for number, lines in enumerate(files)]
    return SampleLabels(read_labels(paths), selection_of(project.output, None).source)


def model_answer(index=0, **more):
    fields = {"probability": 0.75, "spans": [SAID], "windows_read": 1, "windows": 2} | more
    return Answer(index, str(index), "Rent", 2, 6, 3.5, 1.0, [SAID], **fields)


def places(labels, index=0):
    answer = labels.put_in(model_answer(index))
    return [(span.text, span.start) for span in answer.spans] if answer.checked else None


def test_a_label_takes_the_models_place_and_survives_a_file(project):
    labels = matched(project, [("other", LEASE, RENT), ("lease", LEASE, RENT)], [label("Oslo", "monthly")])
    answer = labels.put_in(model_answer(1))
    assert (answer.text, answer.start, answer.end, answer.page, answer.status) == ("Oslo", 39, 43, 2, "found")
    assert [(span.text, span.start) for span in other_spans(answer)] == [("monthly", 14)]
    assert (answer.checked, answer.probability, answer.model_answer, answer.candidates) == (True, None, SAID, [SAID])
    assert unread_note(answer) == ""
    assert as_answer(json.loads(as_line(answer))) == answer
    assert labels.put_in(answer) == answer
    assert labels.counts == {"checked": 1, "followed_labels": 0, "outdated_labels": 0, "unmatched_labels": 0}
    other = model_answer(0)
    assert (labels.put_in(other) is other, 0 in labels, 1 in labels) == (True, False, True)


def test_the_models_answer_may_be_none_or_unread(project):
    labels = matched(project, [("lease", LEASE, RENT)], [label()])
    none = Answer(0, "0", "", None, None, math.nan, math.nan, [])
    line = as_line(labels.put_in(none))
    assert b"NaN" not in line
    assert as_answer(json.loads(line)).model_answer == Candidate("", None, None, -math.inf)
    answer = labels.put_in(labels.put_in(replace(none, status="unread")))
    assert (answer.status, answer.checked, answer.model_answer) == ("none", True, None)


def test_the_later_label_wins_each_time_its_question_is_asked(project):
    samples = [("lease", LEASE, RENT), ("lease", LEASE, "Where?"), ("lease", LEASE, RENT)]
    labels = matched(project, samples, [label("Oslo")], [label(), label(("monthly", 45))])
    assert [places(labels, index) for index in range(3)] == [[("monthly", 45)], None, [("monthly", 45)]]


def test_spacing_case_and_composition_make_no_other_question(project):
    written = label(question=unicodedata.normalize("NFD", " which\n CAFÉ?"), id=unicodedata.normalize("NFD", "é"))
    assert places(matched(project, [("é", LEASE, "Which café?")], [written])) == []


def test_questions_that_differ_only_in_case_keep_their_own_labels(project):
    labels = matched(project, [("lease", LEASE, "US?"), ("lease", LEASE, "us?")], [label(question="US?")])
    assert [places(labels, 0), places(labels, 1)] == [[], None]


@pytest.mark.parametrize("line", [label(id="old name"), label(id=None, digest=None) | {"context": LEASE}])
def test_the_text_finds_a_document_that_the_id_does_not(project, line):
    labels = matched(project, [("a", "Other words.", RENT), ("b", LEASE, RENT)], [line])
    assert [places(labels, 0), places(labels, 1)] == [None, []]


def test_a_quote_follows_its_text_in_a_changed_document(project):
    labels = matched(project, [("lease", f"Osloer: {LEASE}", RENT)], [label("Oslo")])
    assert (places(labels), labels.counts["followed_labels"]) == ([("Oslo", 47)], 1)


def test_a_question_may_be_reworded_in_the_file(project):
    assert places(matched(project, [("lease", LEASE, "How often?")], [label() | {"question": "How often?"}])) == []


def test_a_label_goes_with_its_text_and_not_to_a_new_document_of_the_old_name(project):
    samples = [("lease", "A fee is added in Oslo.", RENT), ("old lease", LEASE, RENT)]
    with pytest.warns(ChunkerWarning, match="1 label whose document has changed"):
        labels = matched(project, samples, [label("Oslo")])
    assert [places(labels, 0), places(labels, 1)] == [None, [("Oslo", 39)]]


def test_a_copy_keeps_its_own_label_when_the_original_is_gone(project):
    with pytest.warns(ChunkerWarning, match="1 label whose document or question is not"):
        labels = matched(project, [("copy", LEASE, RENT)], [label(id="copy"), label("Oslo")])
    assert places(labels) == []


def test_a_scanned_page_stays_unread_under_a_label(project):
    answer = matched(project, [("lease", LEASE, RENT)], [label()]).put_in(model_answer(pages_without_text=[3]))
    assert unread_note(answer) == "no text on page 3"


@pytest.mark.parametrize(
    ("quotes", "now"),
    [([], f"{LEASE} More."), (["Oslo", "monthly"], f"{LEASE} More."), (["paid in Oslo"], "It is paid in Oslofjord.")],
)
def test_a_label_that_no_longer_fits_is_outdated(project, quotes, now):
    with pytest.warns(ChunkerWarning, match=r"(?s)1 label whose document has changed.*labels0.jsonl, line 1: 'When"):
        labels = matched(project, [("lease", now, RENT)], [label(*quotes)])
    assert labels.put_in(model_answer()) == model_answer(outdated_label=quotes)
    assert 0 in labels
    assert labels.counts == {"checked": 0, "followed_labels": 0, "outdated_labels": 1, "unmatched_labels": 0}


@pytest.mark.parametrize(
    ("quotes", "expected"), [([], []), ([(" monthly", 44)], [("monthly", 45)]), ([("Oslo", 3)], [("Oslo", 39)])]
)
def test_a_label_without_a_digest_is_trusted_where_it_fits(project, quotes, expected):
    assert places(matched(project, [("lease", LEASE, RENT)], [label(*quotes, digest=None)])) == expected


def test_a_label_never_lands_on_another_text_of_its_title(project):
    samples = [("lease", "In Oslo.", RENT), ("lease", LEASE, RENT), ("lease", "In Oslo.", "Where?")]
    lines = [label("Oslo"), label("Oslo", question="Where?"), label(digest=None), label(id="gone", context="Gone.")]
    with pytest.warns(ChunkerWarning, match=r"(?s)3 labels whose document or question is not.*line 2.*line 3.*line 4"):
        labels = matched(project, samples, lines)
    assert [places(labels, index) for index in range(3)] == [None, [("Oslo", 39)], None]
    assert labels.counts == {"checked": 1, "followed_labels": 0, "outdated_labels": 0, "unmatched_labels": 3}


def test_a_wrong_offset_in_an_unchanged_document_is_damage(project):
    with pytest.raises(DataError, match=r"labels0\.jsonl, line 1: 'Oslo' is not at its answer_start"):
        matched(project, [("lease", LEASE, RENT)], [label(("Oslo", 40))])


def test_checked_answers_give_no_best_threshold(project):
    project.run([row("In Oslo.", ("Oslo", 3)), row("No place.")])
    path = project.write("labels.jsonl", [row("No place.")])
    labels = SampleLabels(read_labels([path]), selection_of(project.output, None).source)
    answers = [
        Answer(index, str(index), "", None, None, 1.0, 1.0, [Candidate("o", 6 - 5 * index, 7 - 5 * index, 0.5)])
        for index in (0, 1)
    ]
    assert "best_f1" in chunker.score(project.output, answers)
    with pytest.warns(ChunkerWarning, match="the scores include 1 answer that a person gave"):
        assert "best_f1" not in chunker.score(project.output, map(labels.put_in, answers))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (jsonl([label()])[:30], "not valid JSON"),
        (b"[1]", "not a JSON object"),
        ('{"question": "é"}'.encode("cp1252"), "not UTF-8"),
        (b'{"example_id": "1", "text": "Oslo", "question": "Where?"}', "a model's answer"),
        (jsonl([label() | {"question": 5}]), "its question is not text but 5"),
        (jsonl([label() | {"question": " "}]), "it has no question"),
        (jsonl([label(id=None)]), "neither a document_id nor a context"),
        (jsonl([label(answers=None)]), "it has no answers"),
        (jsonl([label(answers={"text": ["a", "b"], "answer_start": [1]})]), "differ in number: 2 and 1"),
        (jsonl([label(answers={"text": ["a"], "answer_start": ["x"]})]), "not an offset"),
        *(
            (jsonl([label(answers=answers)]), "must have a text and an answer_start for each quote")
            for answers in (
                {},
                "",
                {"text": [], "answer_start": [1]},
                {"text": ["a"], "answer_start": []},
                {"text": ["a", None], "answer_start": [1, 2]},
                {"text": [" "], "answer_start": [1]},
            )
        ),
    ],
)
def test_a_damaged_line_is_named(tmp_path, line, cause):
    path = tmp_path / "labels.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + jsonl([label()]) + b"\r\n" + line)
    with pytest.raises(DataError, match=rf"labels\.jsonl, line 3: .*{cause}"):
        read_labels([path])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("page.html", "a web page"), ("a.xlsx", "a workbook"), ("gone", "no such file"), ("", "a folder")],
)
def test_another_kind_of_file_is_named(tmp_path, name, cause):
    (tmp_path / "page.html").write_text("<!doctype html>")
    (tmp_path / "a.xlsx").write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(ChunkerError, match=cause):
        read_labels([tmp_path / name])
