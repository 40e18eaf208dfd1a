"""`chunker review`, and what its page holds. test_browser.py has what the page does."""

import html
import json
import re
from dataclasses import replace

import pytest

import chunker
from chunker.reports import review as review_command
from chunker.reports.answer_files import as_line
from tests.chat import SHORT_CHAT
from tests.readers.replies import plain
from tests.reports.conftest import SAMPLES, answer_line
from tests.support import FERRY, NUMBERS, ROOT, decode_labels, random_rows, read_jsonl, row


def review(project, *arguments, output="out"):
    """The result, and the articles by their ids."""
    result = project.invoke_json("review", output, *arguments, "--to", "page.html")
    articles = re.findall(r"<article.*?</article>", (project.folder / "page.html").read_text("utf-8"), re.DOTALL)
    return result, {re.search(r"id <bdi>(.*?)<", each)[1]: each for each in articles}


def marked(article, kind):
    """The texts that the passages of an article mark as this kind. Pieces that touch are joined."""
    passages = "".join(re.findall(r'<div class="passage">.*?</div>', article, re.DOTALL))
    runs = re.findall(rf'(?:<mark class="[^"]*\b{kind}\b[^"]*">[^<]*</mark>)+', passages)
    return [html.unescape(re.sub("<.*?>", "", run)) for run in runs]


def test_the_verdicts_and_the_order(judged):
    result, articles = review(judged, "a.jsonl")
    assert list(articles) == ["wrong", "needless", "missed", "in_no_window", "partly_right", "right", "not_in_file"]
    assert all(f'data-tags="{id}"' in article for id, article in articles.items())
    (figures,), scores = result["answers"], judged.invoke_json("score", "out", "a.jsonl")
    assert figures["verdicts"] == dict.fromkeys(SAMPLES, 1)
    assert figures["f1"] == scores["f1"] == pytest.approx(100 * 1.5 / 7)
    assert figures["verdicts"]["in_no_window"] == scores["lost_samples"]


def test_gold_and_predicted_are_marked_where_they_are(judged):
    article = review(judged, "a.jsonl")[1]["partly_right"]
    assert (marked(article, "a"), marked(article, "gold")) == (["leaves at"], ["at noon"])
    assert "line 3" in article
    assert "80% sure" in article
    assert article.count('class="passage"') == 1


def test_an_answer_between_two_others_joins_their_passages(project):
    context = "".join(f"This is sentence {number}. " for number in range(10, 70))
    project.run([row(context, *((word, context.index(word)) for word in ("46", "33")))])
    (article,) = review(project, project.write("a.json", '{"0": "20"}'))[1].values()
    assert article.count('class="passage"') == 1
    assert (marked(article, "a"), marked(article, "gold")) == (["20"], ["33", "46"])


def test_two_files_begin_where_they_differ_most(judged):
    result, articles = review(judged, "a.jsonl", "b.jsonl")
    assert (result["differ"], result["a_better"], result["b_better"]) == (3, 1, 1)
    assert list(articles)[:4] == ["wrong", "right", "needless", "missed"]
    assert [marked(articles["right"], kind) for kind in "ab"] == [["at noon"], ["noon"]]


def test_a_sample_that_one_file_lacks_is_no_difference_and_files_of_one_name_are_told_apart(judged):
    partial = judged.write("x/run/a.json", '{"right": "at noon"}')
    result, _ = review(judged, partial, judged.write("y/run/a.json", '{"right": "noon", "wrong": "night"}'))
    assert (result["differ"], result["a_better"], result["b_better"]) == (1, 1, 0)
    assert "<title>Answers in x/run/a.json and y/run/a.json<" in (judged.folder / "page.html").read_text("utf-8")


def test_a_bare_text_is_put_on_the_gold_answer_or_else_at_its_first_place(project):
    project.run([row(FERRY, ("Bergen", 47)), row(FERRY, ("noon", 25)), row(FERRY, ("noon", 25))])
    _, articles = review(project, project.write("a.json", '{"0": "Bergen", "1": "bergen", "2": "Oslo"}'))
    assert 'back to <mark class="a gold">Bergen' in articles["0"]
    assert 'left <mark class="a">Bergen' in articles["1"]
    assert "the first of several places" in articles["1"]
    assert "not in the document" in articles["2"]


def test_an_answer_to_a_document_that_has_changed_marks_its_own_words(project):
    project.run([row(f"Today: {FERRY}", id="a")])
    _, articles = review(project, project.write("a.jsonl", answer_line(0, "a", FERRY, "noon", 1)))
    assert marked(articles["a"], "a") == ["noon"]


def test_replies_without_gold(project):
    project.run([{"question": ask, "context": "To Oslo."} for ask in ("Where?", "Who?", "Why?")], **SHORT_CHAT)
    passages = chunker.open(project.output).passages()
    replies = [plain(each.window_id, text) for each, text in zip(passages, ["Oslo", "", "To sea"], strict=True)]
    project.invoke("merge", "out", project.write("replies.jsonl", replies), "--to", "a.jsonl")
    result, articles = review(project, "a.jsonl")
    assert result["answers"] == [{"file": "a.jsonl", "verdicts": {"answered": 1, "no_quote": 1, "no_answer": 1}}]
    assert [marked(each, "a") for each in articles.values()] == [["Oslo"], [], []]
    assert "no quote from its passage" in articles["2"]
    assert "% sure" not in articles["0"]  # for the replies had no scores
    assert "Gold" not in (project.folder / "page.html").read_text("utf-8")

    *others, unplaced = read_jsonl(project.folder / "a.jsonl")
    _, articles = review(project, project.write("edited.jsonl", [*others, unplaced | {"text": "**OSLO**"}]))
    assert marked(articles["2"], "a") == ["Oslo"]


def test_a_right_answer_need_not_be_in_the_document(project):
    project.run([{"question": "Is it?", "context": FERRY, "answers": ["Yes"]}] * 2, **SHORT_CHAT)
    _, articles = review(project, project.write("a.json", '{"0": "Yes", "1": "Never"}'))
    assert ["not in the document" in articles[id] for id in "01"] == [False, True]


def test_other_spans_and_many_gold_answers_are_counted_if_not_shown(project):
    places = [(word, NUMBERS.index(word)) for word in map(str, range(10, 17))]
    project.run([row(NUMBERS, *places)])
    spans = [chunker.Candidate(text, start, start + 2, 0.0, 0.5) for text, start in places]
    last = replace(decode_labels(project.output)[0], text="16", start=spans[-1].start, end=spans[-1].end, spans=spans)
    (article,) = review(project, project.write("a.jsonl", as_line(last)))[1].values()
    for part in ("and 2 more gold answers", "6 other answers", "and 3 more answers"):
        assert part in article
    assert re.search(r"Gold.*?<bdi[^>]*>(\d+)", article, re.DOTALL)[1] == "16"


@pytest.mark.parametrize("offsets", [True, False])
def test_an_answer_that_top_k_leaves_out_is_in_no_window(either, offsets):
    rows = [row(NUMBERS, ("5", 8), question="x 41"), row(NUMBERS, ("5", 8), ("41", 111), question="x 41")]
    either.run(rows, windows={"top_k": 1}, output={"offsets": offsets})
    _, articles = review(either, either.write("a.json", '{"0": "42", "1": "42"}'))
    assert 'data-tags="in_no_window"' in articles["0"]
    assert 'data-tags="wrong"' in articles["1"]
    assert articles["1"].count(">in no window<") == 1


@pytest.mark.parametrize(
    ("setting", "said"),
    [("top_k=2", "the 2 windows that matched it best"), ("max_windows=1", "the first 1 window"), ("top_k=99", None)],
)
def test_the_page_says_if_only_a_part_of_the_documents_was_read(project, setting, said):
    project.run([{"question": "Where?", "context": NUMBERS}], output={"layout": "compact"})
    review(project, project.write("a.json", '{"0": ""}'), "--set", f"windows.{setting}")
    found = re.search("only a part of the document was read: (.*?)[.]", (project.folder / "page.html").read_text())
    assert (found and found[1]) == said


def test_a_split_other_settings_and_bad_rows(project):
    settings = {"input": {"on_bad_row": "skip"}, "output": {"layout": "compact"}, "splits": {"dev": {}}}
    project.run([SAMPLES["in_no_window"][0], row(" ")], **settings)
    options = project.write("a.json", '{"0": "55"}'), "--split", "dev"
    assert review(project, *options)[0]["answers"][0]["verdicts"] == {"in_no_window": 1}
    assert review(project, *options, "--set", "windows.max_length=64")[0]["answers"][0]["verdicts"] == {"wrong": 1}
    assert "also has 1 bad row" in (project.folder / "page.html").read_text("utf-8")


@pytest.mark.slow
def test_a_large_output_shows_a_stated_number_of_samples(project, monkeypatch):
    project.run(random_rows(1010, 4))
    project.write("a.jsonl", b"".join(map(as_line, decode_labels(project.output))))
    result, articles = review(project, "a.jsonl")
    assert (result["samples"], result["shown"], len(articles)) == (1010, 1000, 1000)
    assert "shows 1,000 of the 1,010 questions" in (project.folder / "page.html").read_text("utf-8")
    monkeypatch.setattr(review_command, "_USUAL_BYTES", 10_000)
    assert 1 < len(review(project, "a.jsonl")[1]) < 20
    assert len(review(project, "a.jsonl", "--samples", 30)[1]) == 30


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_output(project, version):
    stored = ROOT / f"tests/stored/format-{version}/out"
    output = stored / "train" if (stored / "train").is_dir() else stored
    project.write("a.jsonl", b"".join(map(as_line, decode_labels(output))))
    result, articles = review(project, "a.jsonl", output=output)
    assert result["answers"][0]["f1"] == 100
    assert any(marked(each, "gold") for each in articles.values())


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["a.jsonl", "--to", "page.csv"], 2, "must end in .html"),
        (["a.jsonl", "a.jsonl", "a.jsonl", "--to", "p.html"], 2, "or compares two"),
        (["a.csv", "--to", "p.html"], 2, "again with --to a.jsonl"),
        (["a.jsonl", "--to", "p.html", "--language", "Chinese"], 2, "--language"),
        (["a.jsonl", "other.json", "--to", "p.html"], 1, "other.json: out has no sample with the id 'z'"),
        (["none.jsonl", "--to", "p.html"], 1, "none.jsonl: No such file"),
    ],
)
def test_mistakes(judged, arguments, code, message):
    judged.write("other.json", json.dumps({"z": ""}))
    assert message in " ".join(judged.invoke("review", "out", *arguments, code=code).stderr.split())
    assert not (judged.folder / "p.html").exists()
