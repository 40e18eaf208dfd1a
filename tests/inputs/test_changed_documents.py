"""Labels as training data, after their document has changed."""

import pytest

import chunker
from chunker.training.windows import selection_of
from tests.answers.test_labels import label
from tests.support import FERRY, LAYOUTS, SHORT_BERT, Project, read_jsonl

EDITED = f"On Monday. {FERRY}"
CHANGED = "the document or question of 1 label has changed"


@pytest.fixture(params=LAYOUTS)
def office(tmp_path, request):
    project = Project(tmp_path, SHORT_BERT)
    project.write("docs/lease.txt", FERRY)
    return project.configure(
        input={"documents": {"path": "docs"}, "columns": {"digest": "digest"}},
        windows={"max_length": 64},
        output={"layout": request.param},
    )


def on_ferry(*quotes, **more):
    return label(*quotes, **{"context": FERRY, "question": "When?"} | more)


def places(office):
    source = selection_of(office.output, None).source
    samples = map(source.samples.find, source.good.nonzero()[0].tolist())
    return [[(each.text, each.start) for each in unit.answers(at)] for unit, at in samples]


def test_a_label_whose_digest_fits_keeps_its_offsets(office):
    result = office.run([on_ferry(("Bergen", 47)), on_ferry(question="Why?")])
    assert (result["followed_labels"], result["repaired"], result["unanswerable"]) == (0, 0, 1)
    assert places(office) == [[("Bergen", 47)], []]


@pytest.mark.parametrize("settings", [{}, {"misaligned": "reject"}])
def test_a_label_follows_quotes_that_stand_once(office, settings):
    office.run([on_ferry("at night", "ferry")], labels=settings)
    office.write("docs/lease.txt", EDITED)
    for built_units in (1, 0):
        with pytest.warns(chunker.ChunkerWarning, match=CHANGED):
            result = office.run()
        assert (result["built_units"], result["followed_labels"], result["repaired"]) == (built_units, 1, 0)
    assert places(office) == [[("at night", 65), ("ferry", 15)]]
    assert not (office.output / "repaired.jsonl").exists()
    assert CHANGED in office.invoke("check", "chunker.yaml", columns=300).stderr


@pytest.mark.parametrize(
    "line",
    [
        on_ferry(),
        on_ferry(answers="noon"),  # which means none here
        on_ferry(is_impossible=True),
        on_ferry(("Bergen", 47)),
        on_ferry("at night", "Bergen"),
        on_ferry(("at dawn", 3)),
        on_ferry(answers=[{"start": 4, "end": 9}]),
    ],
)
def test_an_outdated_label_is_a_bad_row(office, line):
    office.write("docs/lease.txt", EDITED)
    current = on_ferry("Monday", context=EDITED, question="Why?")
    with pytest.raises(chunker.DataError, match=r"line 2: its document has changed.*save the labels anew"):
        office.run([current, line], input={"no_answer": ["noon"]})
    (finding,) = office.invoke_json("check", "chunker.yaml", code=1)["findings"]["bad_rows"]
    assert (finding["kind"], finding["count"]) == ("outdated label", 1)
    assert office.run(input={"on_bad_row": "skip"})["followed_labels"] == 0
    assert [each["line"] for each in read_jsonl(office.output / "rejected.jsonl")] == [2]
    assert places(office) == [[("Monday", 3)]]


@pytest.mark.parametrize("digest", [None, "", " "])
def test_a_row_without_a_digest_is_repaired_like_any_other(office, digest):
    office.write("docs/lease.txt", EDITED)
    current = on_ferry("Monday", context=EDITED, question="Why?")
    result = office.run([current, on_ferry("at night", digest=digest), on_ferry(question="Who?", digest=digest)])
    assert (result["followed_labels"], result["repaired"], result["unanswerable"]) == (0, 1, 1)


def test_a_run_notices_that_the_key_was_set_or_removed(office):
    office.write("docs/lease.txt", EDITED)
    office.configure([on_ferry("Monday", context=EDITED, question="Why?"), on_ferry()], input={"on_bad_row": "skip"})
    for digest, rejected in [(None, 0), ("digest", 1), (None, 0)]:
        result = office.run(input={"columns": {"digest": digest}})
        assert (result["built_units"], result["rejected"]) == (1, rejected)


def test_a_misspelt_column_of_digests_is_a_mistake(office):
    with pytest.raises(chunker.ConfigError, match=r"input\.columns\.digest: the input has no column digets"):
        office.run([on_ferry()], input={"columns": {"digest": "digets"}})


def test_a_pair_that_is_labelled_twice_gets_a_warning(office):
    office.write("docs/copy.txt", FERRY)
    office.write("later.jsonl", [on_ferry(id="copy"), on_ferry(question="Why?"), on_ferry(question="When? ")])
    message = r"(?s)1 label with the document and question of.*later.jsonl, line 3 repeats .*in.jsonl, line 1$"
    with pytest.warns(chunker.ChunkerWarning, match=message):
        assert office.run([on_ferry("at night")], input={"path": ["in.jsonl", "later.jsonl"]})["samples"] == 4
    assert "line 3 repeats" in office.invoke("check", "chunker.yaml", columns=400).stderr
    office.write("docs/lease.txt", EDITED)
    assert "lease.txt" in office.invoke("status", "chunker.yaml", code=1).stdout
