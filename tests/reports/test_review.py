"""`chunker review`, and what its page holds. The tests in page/ have what the page does."""

import json
from dataclasses import replace

import pytest

import chunker
from chunker.reports.answer_files import as_line
from chunker.reports.page import packing
from tests.chat import SHORT_CHAT
from tests.readers.replies import plain
from tests.reports.conftest import SAMPLES, answer_line
from tests.reports.pages import read_page
from tests.support import FERRY, NUMBERS, ROOT, decode_labels, random_rows, read_jsonl, row


def review(project, *arguments, output="out"):
    """The result, and the page's samples by their ids."""
    result = project.invoke_json("review", output, *arguments, "--to", "page.html")
    return result, read_page(project.folder / "page.html").samples


def notes(project):
    return " ".join(read_page(project.folder / "page.html").summary["notes"])


def quotes(sample, file=0):
    return [(each["text"], each.get("start"), each.get("remark")) for each in sample["answers"][file]["quotes"]]


def verdicts(samples):
    return [sample["answers"][0]["verdict"] for sample in samples.values()]


def test_the_verdicts_and_the_order(judged):
    result, samples = review(judged, "a.jsonl")
    assert list(samples) == ["wrong", "needless", "missed", "in_no_window", "partly_right", "right", "not_in_file"]
    assert verdicts(samples) == list(samples)
    (figures,), scores = result["answers"], judged.invoke_json("score", "out", "a.jsonl")
    assert figures["verdicts"] == dict.fromkeys(SAMPLES, 1)
    assert figures["f1"] == scores["f1"] == pytest.approx(100 * 1.5 / 7)
    assert figures["verdicts"]["in_no_window"] == scores["lost_samples"]


def test_each_text_is_in_the_page_once_and_the_command_says_so(project):
    project.run([row(FERRY, of=name) for name in "aab"] + [row(of="c")], input={"columns": {"document_id": "of"}})
    said = project.invoke("review", "out", project.write("a.json", '{"0": ""}'), "--to", "page.html").stdout
    assert "page.html holds the full text of 3 documents" in said
    page = read_page(project.folder / "page.html")
    assert page.texts == [FERRY, NUMBERS]
    assert [(each["name"], each["text"]) for each in page.documents] == [("a", 0), ("b", 0), ("c", 1)]


def test_an_answer_from_another_clause_is_among_the_worst(project):
    context = "The law of Oslo holds. Fees of one boat are due. Then the law of Oslo."
    texts = ["holds", "of Oslo holds. Fees of one boat are", "Fees of one boat", "Then the law of Oslo"]
    project.run([row(context, ("law of Oslo", 4))] * 4, windows={"max_length": 64})
    lines = [answer_line(at, str(at), context, text, (at + 1) / 10) for at, text in enumerate(texts)]
    _, samples = review(project, project.write("a.jsonl", b"".join(lines)))
    assert list(samples) == ["2", "0", "1", "3"]
    assert verdicts(samples) == ["wrong", "wrong", "partly_right", "partly_right"]


def test_a_missed_answer_has_its_best_candidate_and_how_near_it_came(project):
    project.run([row(FERRY, ("at noon", 22))])
    candidates = [chunker.Candidate("noon", 25, 29, 1.0, 0.1)]
    missed = chunker.Answer(0, "0", "", None, None, 2.23, 2.23, candidates, probability=0.4)
    (sample,) = review(project, project.write("a.jsonl", as_line(missed)))[1].values()
    assert sample["answers"][0]["nearest"] == {"start": 25, "end": 29, "probability": 0.1, "margin": 1.3, "f1": 67}


def test_candidates_at_other_places_are_kept_beside_the_best(project):
    project.run([row()])
    places = [*((0, end) for end in range(1, 15, 2)), (20, 23), (50, 53)]
    candidates = [chunker.Candidate(NUMBERS[start:end], start, end, -end) for start, end in places]
    answer = chunker.Answer(0, "0", "1", 0, 1, -1, -9, candidates)
    (sample,) = review(project, project.write("a.jsonl", as_line(answer)))[1].values()
    assert [each["end"] for each in sample["answers"][0]["candidates"]] == [3, 5, 23, 53]


def test_two_files_begin_where_they_differ_most(judged):
    result, samples = review(judged, "a.jsonl", "b.jsonl")
    assert (result["differ"], result["a_better"], result["b_better"]) == (3, 1, 1)
    assert list(samples)[:4] == ["wrong", "right", "needless", "missed"]
    assert [quotes(samples["right"], file) for file in (0, 1)] == [[("at noon", 22, None)], [("noon", 25, None)]]


def test_a_sample_that_one_file_lacks_is_no_difference_and_files_of_one_name_are_told_apart(judged):
    partial = judged.write("x/run/a.json", '{"right": "at noon"}')
    result, _ = review(judged, partial, judged.write("y/run/a.json", '{"right": "noon", "wrong": "night"}'))
    assert (result["differ"], result["a_better"], result["b_better"]) == (1, 1, 0)
    assert "<title>Answers in x/run/a.json and y/run/a.json<" in (judged.folder / "page.html").read_text("utf-8")


def test_a_bare_text_is_put_on_the_gold_answer_or_else_at_its_first_place(project):
    project.run([row(FERRY, ("Bergen", 47)), row(FERRY, ("noon", 25)), row(FERRY, ("noon", 25))])
    _, samples = review(project, project.write("a.json", '{"0": "Bergen", "1": "bergen", "2": "Oslo"}'))
    assert [quotes(samples[id]) for id in "012"] == [
        [("Bergen", 47, None)],
        [("Bergen", 15, "the first of several places")],
        [("Oslo", None, "not in the document")],
    ]


@pytest.mark.parametrize(
    ("said", "edit", "place"),
    [
        ("noon", {"text": "at night"}, [54]),
        ("noon", {"text": "at night", "start": 54, "end": 62}, [54]),
        ("noon", {"text": ""}, []),
        ("", {"text": "noon"}, [25]),
    ],
)
def test_an_edited_answer_is_placed_and_has_no_confidence(project, said, edit, place):
    project.run([{"question": "When?", "context": FERRY}])
    candidates = [chunker.Candidate("noon", 25, 29, 0.0, 1.0)]
    answer = chunker.Answer(0, "0", said, *((25, 29) if said else (None, None)), 0.0, 0.0, candidates, probability=1.0)
    (sample,) = review(project, project.write("a.jsonl", [json.loads(as_line(answer)) | edit]))[1].values()
    (shown,) = sample["answers"]
    assert [each["start"] for each in shown["quotes"]] == place
    assert not any("probability" in each for each in (shown, *shown["quotes"]))


def test_an_answer_to_a_document_that_has_changed_marks_its_own_words(project):
    project.run([row(f"Today: {FERRY}", id="a")])
    _, samples = review(project, project.write("a.jsonl", answer_line(0, "a", FERRY, "noon", 1)))
    assert quotes(samples["a"]) == [("noon", 32, None)]


def test_replies_without_gold(project):
    project.run([{"question": ask, "context": "To Oslo."} for ask in ("Where?", "Who?", "Why?")], **SHORT_CHAT)
    passages = chunker.open(project.output).passages()
    replies = [plain(each.window_id, text) for each, text in zip(passages, ["Oslo", "", "To sea"], strict=True)]
    project.invoke("merge", "out", project.write("replies.jsonl", replies), "--to", "a.jsonl", "--to", "a.html")
    result, samples = review(project, "a.jsonl")
    assert samples == read_page(project.folder / "a.html").samples
    assert result["answers"] == [{"file": "a.jsonl", "verdicts": {"answered": 1, "no_quote": 1, "no_answer": 1}}]
    expected = [[("Oslo", 3, None)], [], [("To sea", None, "no quote from its passage")]]
    assert list(map(quotes, samples.values())) == expected
    assert "probability" not in samples["0"]["answers"][0]  # for the replies had no scores
    assert "gold" not in samples["0"]

    *others, unplaced = read_jsonl(project.folder / "a.jsonl")
    _, samples = review(project, project.write("edited.jsonl", [*others, unplaced | {"text": "**OSLO**"}]))
    assert quotes(samples["2"]) == [("Oslo", 3, None)]


def test_a_right_answer_need_not_be_in_the_document(project):
    project.run([{"question": "Is it?", "context": FERRY, "answers": ["Yes"]}] * 2, **SHORT_CHAT)
    _, samples = review(project, project.write("a.json", '{"0": "Yes", "1": "Never"}'))
    assert [quotes(samples[id]) for id in "01"] == [[("Yes", None, None)], [("Never", None, "not in the document")]]


def test_all_other_spans_and_gold_answers_are_there_with_the_touched_one_first(project):
    places = [(word, NUMBERS.index(word)) for word in map(str, range(10, 17))]
    project.run([row(NUMBERS, *places)])
    spans = [chunker.Candidate(text, start, start + 2, 0.0, 0.5) for text, start in places]
    last = replace(decode_labels(project.output)[0], text="16", start=spans[-1].start, end=spans[-1].end, spans=spans)
    (sample,) = review(project, project.write("a.jsonl", as_line(last)))[1].values()
    assert [each["text"] for each in sample["gold"]] == ["16", "10", "11", "12", "13", "14", "15"]
    assert [each["start"] for each in sample["answers"][0]["others"]] == [start for _, start in places[:6]]


@pytest.mark.parametrize("offsets", [True, False])
def test_an_answer_that_top_k_leaves_out_is_in_no_window(either, offsets):
    rows = [row(NUMBERS, ("5", 8), question="x 41"), row(NUMBERS, ("5", 8), ("41", 111), question="x 41")]
    either.run(rows, windows={"top_k": 1}, output={"offsets": offsets})
    _, samples = review(either, either.write("a.json", '{"0": "42", "1": "42"}'))
    assert verdicts(samples) == ["wrong", "in_no_window"]
    assert [each.get("remark") for each in samples["1"]["gold"]] == [None, "in no window"]


@pytest.mark.parametrize(
    ("setting", "said"),
    [("top_k=2", "the 2 windows that matched it best"), ("max_windows=1", "the first 1 window"), ("top_k=99", None)],
)
def test_the_page_says_if_only_a_part_of_the_documents_was_read(project, setting, said):
    project.run([{"question": "Where?", "context": NUMBERS}], output={"layout": "compact"})
    review(project, project.write("a.json", '{"0": ""}'), "--set", f"windows.{setting}")
    assert f"only a part of the document was read: {said}." in notes(project) if said else not notes(project)


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize(
    ("english", "options", "f1", "note"),
    [
        (0, [], 88.9, "F1 is that of --language zh"),
        (0, ["--language", "en"], 0, "100% of the gold answers are in a script without spaces"),
        (3, [], 0, "25% of the gold answers are in a script without spaces"),
    ],
)
def test_chinese_needs_no_flag_or_else_the_page_says_so(project, english, options, f1, note):
    project.run([row("从北港码头", ("北港码头", 1)), *[row(FERRY, ("noon", 25))] * english])
    _, samples = review(project, project.write("a.json", '{"0": "从北港码头"}'), *options)
    assert samples["0"]["answers"][0]["f1"] == f1
    assert note in notes(project)


def test_a_split_other_settings_and_bad_rows(project):
    settings = {"input": {"on_bad_row": "skip"}, "output": {"layout": "compact"}, "splits": {"dev": {}}}
    project.run([SAMPLES["in_no_window"][0], row(" ")], **settings)
    options = project.write("a.json", '{"0": "55"}'), "--split", "dev"
    assert review(project, *options)[0]["answers"][0]["verdicts"] == {"in_no_window": 1}
    assert review(project, *options, "--set", "windows.max_length=64")[0]["answers"][0]["verdicts"] == {"wrong": 1}
    assert "also has 1 bad row" in notes(project)


def label(text, start, question="When?"):
    return row(FERRY, (text, start), question=question)


def test_a_label_stands_beside_the_models_answer_also_in_a_file_that_has_it_already(project):
    project.run([{"question": ask, "context": FERRY} for ask in ("When?", "Who?")], windows={"max_length": 64})
    replies = [plain(each.window_id, "noon") for each in chunker.open(project.output).passages()]
    merge = ("merge", "out", project.write("r.jsonl", replies))
    labels = ("--labels", project.write("labels.jsonl", [label("at night", 54)]))
    project.invoke(*merge, "--to", "plain.jsonl")
    project.invoke(*merge, *labels, "--to", "checked.jsonl", "--to", "checked.json", "--to", "checked.html")

    result, samples = review(project, "plain.jsonl", *labels)
    assert (result["checked"], result["outdated_labels"]) == (1, 0)
    assert [each.get("label") for each in samples.values()] == [[{"text": "at night", "start": 54, "end": 62}], None]
    assert quotes(samples["0"]) == [("noon", 25, None)]
    assert review(project, "checked.jsonl")[1] == samples == read_page(project.folder / "checked.html").samples
    assert review(project, "checked.json")[1]["0"]["label"] == samples["0"]["label"]
    assert review(project, project.write("lacks.json", '{"1": ""}'), *labels)[1]["0"]["label"] == samples["0"]["label"]


def test_a_page_knows_if_it_lacks_some_of_the_labels(judged):
    for question, lacks in {"When?": False, "Never asked?": True}.items():
        review(judged, "a.jsonl", "--labels", judged.write("labels.jsonl", [label("noon", 25, question)]))
        assert read_page(judged.folder / "page.html").summary["lacks_labels"] == lacks


def test_fewer_samples_are_the_worst_and_say_of_how_many(judged):
    result, samples = review(judged, "a.jsonl", "--samples", 2)
    assert (result["samples"], result["shown"], list(samples)) == (7, 2, ["wrong", "needless"])
    page = read_page(judged.folder / "page.html")
    assert (page.summary["is_whole"], [each["asked"] for each in page.documents]) == (False, [3, 2])


@pytest.mark.parametrize(("limit", "value"), [("MOST_ANSWERS", 7), ("MOST_BYTES", 207_000)])
def test_numbered_pages_have_whole_documents_and_replace_earlier_ones(project, monkeypatch, limit, value):
    rows = random_rows(5, 600)
    asked = [each | {"question": question, "id": each["id"] + question} for question in "abc" for each in rows]
    project.run(asked, windows={"max_length": 128})
    project.write("a.jsonl", b"".join(map(as_line, decode_labels(project.output))))
    with monkeypatch.context() as patch:
        patch.setattr(packing, limit, value)
        result, _ = review(project, "a.jsonl")
    assert result["files"] == ["page.html", "page-00002-of-00003.html", "page-00003-of-00003.html"]
    pages = [read_page(project.folder / name) for name in result["files"]]
    assert [text for page in pages for text in page.texts] == [each["context"] for each in rows]
    assert [len(each["samples"]) for page in pages for each in page.documents] == [3] * 5
    review(project, "a.jsonl")
    assert [path.name for path in project.folder.glob("*.html")] == ["page.html"]


def test_the_script_and_the_styles_fit_in_the_room_that_is_left_for_them(judged):
    assert review(judged, "a.jsonl")[0]["bytes"] < packing._SPARE_BYTES


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_output(project, version):
    stored = ROOT / f"tests/stored/format-{version}/out"
    output = stored / "train" if (stored / "train").is_dir() else stored
    project.write("a.jsonl", b"".join(map(as_line, decode_labels(output))))
    result, samples = review(project, "a.jsonl", output=output)
    assert result["answers"][0]["f1"] == 100
    assert any(each["gold"] for each in samples.values())


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["a.jsonl", "--to", "page.csv"], 2, "must end in .html"),
        (["a.jsonl", "a.jsonl", "a.jsonl", "--to", "p.html"], 2, "or compares two"),
        (["a.csv", "--to", "p.html"], 2, "again with --to a.jsonl"),
        (["a.jsonl", "--to", "p.html", "--language", "Chinese"], 2, "--language"),
        (["a.jsonl", "other.json", "--to", "p.html"], 1, "other.json: out has no sample with the id 'z'"),
        (["none.jsonl", "--to", "p.html"], 1, "none.jsonl: No such file"),
        (["a.jsonl", "--labels", "b.jsonl", "--to", "p.html"], 1, "b.jsonl, line 1: this is a model's answer"),
    ],
)
def test_mistakes(judged, arguments, code, message):
    judged.write("other.json", json.dumps({"z": ""}))
    assert message in " ".join(judged.invoke("review", "out", *arguments, code=code).stderr.split())
    assert not (judged.folder / "p.html").exists()
