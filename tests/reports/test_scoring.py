"""Scores, worked out by hand from the definitions of SQuAD 2.0 and CUAD, and `chunker score`."""

import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from rich.cells import cell_len

import chunker
from chunker.reports.answer_files import as_line
from tests.readers.replies import perfect, plain
from tests.support import (
    FERRY,
    NUMBERS,
    SHORT_MULTILINGUAL_BERT,
    decode_labels,
    label_logits,
    label_model,
    read_jsonl,
    row,
)

ROWS = [
    row(FERRY, ("Bergen at noon", 15), ("at night", 54), id="a", question="When?", part="x"),
    row(FERRY, ("ferry", 4), id="b", question="What?", part="x"),
    row(FERRY, id="c", question="When?", part="y"),
    row(FERRY, id="d", question="What?", part="y"),
]


@pytest.fixture
def output(project):
    project.run(ROWS, input={"keep": "part"}, windows={"max_length": 64})
    return project.output


def answer(index, margin, *found):
    """`found` are texts with their probabilities. The null's score is above the first's by `margin`."""
    candidates = [chunker.Candidate(text, 0, 1, 0.0, probability) for text, probability in found]
    return chunker.Answer(index, "abcd"[index], found[0][0], 0, 1, 0.0, margin, candidates, spans=candidates)


ANSWERS = [
    answer(0, -3, ("Bergen at", 0.905), ("came back", 0.305)),
    answer(1, 1, ("ferry", 0.505)),
    answer(2, -1, ("noon", 0.705)),
    answer(3, 2, ("night", 0.105)),
]


def test_the_best_threshold(output):
    # Answering nothing scores 2. By rising margin: a adds an F1 of 0.8, c takes 1, b adds 1, and d takes 1.
    figures = chunker.score(output, ANSWERS)
    assert (figures["best_f1"], figures["best_null_threshold"]) == (pytest.approx(100 * 2.8 / 4), -3)
    assert (figures["best_exact_match"], figures["f1"]) == (50, pytest.approx(100 * 1.8 / 4))


def test_span_figures(output):
    # By falling probability: right, wrong, right, wrong, wrong, of three gold spans. So the precision is 1 up to
    # a recall of 1/3, and 2/3 from there up to 2/3.
    figures = chunker.score(output, ANSWERS, spans=True)
    expected = {"span_precision": 40, "span_recall": 200 / 3, "span_f1": 50, "aupr": 100 * (1 / 3 + 2 / 9)}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


def test_groups_samples_and_plain_texts(output):
    texts = {"a": "at night", "b": "boat", "c": "", "d": ""}
    figures = chunker.score(output, texts, by="question", per_sample=True)
    assert {name: group["f1"] for name, group in figures["groups"].items()} == {"When?": 100, "What?": 50}
    assert [(each["example_id"], each["f1"]) for each in figures["per_sample"]] == [
        ("a", 100),
        ("b", 0),
        ("c", 100),
        ("d", 100),
    ]
    assert list(chunker.score(output, texts, by="part")["groups"]) == ["x", "y"]
    with pytest.raises(ValueError, match="cannot group by 'title'"):
        chunker.score(output, texts, by="title")


def test_the_command_scores_each_file(either):
    either.write("first.jsonl", ROWS[:1])
    either.write("second.jsonl", ROWS[1:])
    either.run(input={"path": ["first.jsonl", "second.jsonl"]})
    either.write("a.json", json.dumps({"a": "at night", "b": "boat", "c": "", "d": "noon"}))
    groups = either.invoke_json("score", "out", "a.json", "--by", "file")["groups"]
    found = {name: (group["samples"], round(group["f1"])) for name, group in groups.items()}
    assert found == {"first.jsonl": (1, 100), "second.jsonl": (3, 33)}


def test_a_limit_below_many_gold_answers_is_a_warning(output):
    with pytest.warns(chunker.ChunkerWarning, match="max_answer_tokens is 1, but 67% of gold answers are longer"):
        chunker.score(output, [replace(each, max_answer_tokens=1) for each in ANSWERS])


def test_compute_metrics_on_a_selection(either):
    either.run([row(NUMBERS, ("10", 18)), row(NUMBERS), row(NUMBERS, ("40", 108))])
    windows = chunker.open(either.output)
    chosen = windows.select(windows.column("sample_index") > 0)
    (batch,) = chunker.batches(chosen, 100, return_tensors="np")
    prediction = SimpleNamespace(predictions=label_logits(batch), label_ids=None)
    figures = chunker.compute_metrics(chosen)(prediction)
    assert (figures["f1"], figures["samples"]) == (100, 2)


def test_compute_metrics_gives_each_group_flat_keys(project):
    parts = ["answerable", None, None]
    project.run([row(NUMBERS, ("10", 18), part=part) for part in parts] + [row(part=None)], input={"keep": "part"})
    (batch,) = chunker.batches(project.output, 100, return_tensors="np")
    is_last_answer = chunker.open(project.output).column("sample_index") == 2
    for name in ("start_positions", "end_positions"):
        batch[name][is_last_answer] = 0
    prediction = SimpleNamespace(predictions=label_logits(batch), label_ids=None)
    overall = chunker.compute_metrics(project.output)(prediction)
    figures = chunker.compute_metrics(project.output, by="part")(prediction)
    assert {name: value for name, value in figures.items() if "/" not in name} == overall
    assert (figures["f1"], figures["answerable/f1"], figures["null/answerable_f1"]) == (75, 100, 50)
    assert (figures["answerable/samples"], figures["null/samples"]) == (1, 3)
    assert all(isinstance(value, int | float) for value in figures.values())


@pytest.mark.parametrize(("by", "message"), [("title", "cannot group by"), ("part", 'both nulls and the text "null"')])
def test_compute_metrics_checks_its_groups_before_training(project, by, message):
    project.run([row(part="null"), row(part=None)], input={"keep": "part"})
    with pytest.raises(ValueError, match=message):
        chunker.compute_metrics(project.output, by=by)


def test_the_command_reads_both_kinds_of_file(project, output):
    project.write("a.jsonl", b"\xef\xbb\xbf" + b"".join(map(as_line, ANSWERS[:3])))
    project.write("b.jsonl", b"\r\n" + as_line(ANSWERS[3]))
    options = ("--spans", "--by", "question")
    assert project.invoke_json("score", "out", "a.jsonl", "b.jsonl", *options) == (
        chunker.score(output, ANSWERS, spans=True, by="question") | {"warnings": []}
    )
    assert "When?" in project.invoke("score", "out", "a.jsonl", "b.jsonl", *options).stdout
    project.write("a.json", json.dumps({each.example_id: each.text for each in decode_labels(output)[:3]}))
    figures = project.invoke_json("score", "out", "a.json")
    assert (figures["f1"], figures["warnings"]) == (
        75,
        ["no answer was given for 1 sample; a score counts them as wrong"],
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"id": "a"}', "line 1: not an answer"),
        ("a.jsonl", as_line(ANSWERS[0])[:-9], "line 1: not an answer"),
        ("a.json", "[]", "one JSON object"),
        ("a.json", '{"a": 1}', "must be a text"),
        ("a.json", '{"z": ""}', "another output's"),
    ],
)
def test_a_wrong_file_of_answers(project, output, name, content, message):
    assert message in project.invoke("score", "out", project.write(name, content), code=1).stderr


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.arrow", "a.csv"])
def test_aliases_score_in_any_format(project, name):
    frame = pd.DataFrame([row("In NYC.", ("NYC", 3), answer_aliases=["New York City"])])
    savers = {"a.jsonl": partial(frame.to_json, orient="records", lines=True), "a.csv": frame.to_csv}
    (savers | {"a.parquet": frame.to_parquet, "a.arrow": frame.to_feather})[name](project.folder / name)
    project.run(input={"path": name})
    assert [chunker.score(project.output, {"0": text})["f1"] for text in ("NYC", "New York City")] == [100, 100]


def test_mrqa_scores_against_its_answers_and_not_against_their_spans(project):
    question = {"qid": "a", "question": "What?", "answers": ["rock-and-roll"]}
    detected = {"detected_answers": [{"text": "rock-and-roll", "char_spans": [[0, 16]]}]}
    project.run([{"header": {}}, {"context": "rock - and - roll", "qas": [question | detected]}])
    assert [chunker.score(project.output, {"a": text})["f1"] for text in ("rock - and - roll", "rock-and-roll")] == [
        0,
        100,
    ]


def test_the_baseline_is_what_answering_nothing_scores(output):
    figures = chunker.score(output, ANSWERS, by="part")
    assert figures["baseline_f1"] == chunker.score(output, dict.fromkeys("abcd", ""))["f1"] == 50
    assert [group["baseline_f1"] for group in figures["groups"].values()] == [0, 100]


def test_lines_with_only_an_id_and_a_text(project, output):
    lines = [{"example_id": "d", "text": None}, {"example_id": "c", "text": ""}]
    lines += [{"example_id": "b", "text": "ferry", "score": 0.3, "model": "m"}, {"example_id": "a", "text": "noon"}]
    project.write("a.jsonl", lines)
    assert project.invoke_json("score", "out", "a.jsonl")["f1"] == 100 * 3.5 / 4
    assert (
        "a: 'noon', gold 'Bergen at noon', 'at night'"
        in project.invoke("score", "out", "a.jsonl", "--per-sample").stdout
    )


ASKED = [row(FERRY, ("noon", 25), question="When?"), row(FERRY, ("ferry", 4), question="What?")]
FIRST = row("A boat.", ("boat", 2), question="When?")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([FIRST | {"question": "Who?"}, *ASKED], r"the question 'Who\?', not 'When\?'"),
        (ASKED[::-1], r"the question 'What\?', not 'When\?'"),
        ([FIRST, ASKED[1]], "another document than was read"),
    ],
)
def test_answers_to_rows_without_ids_are_refused_once_those_have_moved(project, rows, message):
    project.run(ASKED)
    answers = decode_labels(project.output)
    project.run(rows)
    with pytest.raises(ValueError, match=message):
        chunker.score(project.output, answers)


def test_an_id_that_numbers_the_questions_does_not_outweigh_them(project):
    settings = {"explode": "asked", "columns": {"question": "asked.question", "answers": "asked.answers"}}
    project.run([{"id": "a", "context": FERRY, "asked": ASKED}], input=settings)
    answers = decode_labels(project.output)
    project.run([{"id": "a", "context": FERRY, "asked": ASKED[::-1]}])
    with pytest.raises(ValueError, match="has at the id 'a/0' the question"):
        chunker.score(project.output, answers)


def test_answers_are_matched_by_id_whatever_moved(either):
    rows = [each | {"id": each["question"]} for each in ASKED]
    either.run(rows)
    answers = decode_labels(either.output)
    either.run([FIRST | {"id": "new"}, rows[1], rows[0]])
    with pytest.warns(chunker.ChunkerWarning, match="no answer was given for 1 sample"):
        assert chunker.score(either.output, answers)["exact_match"] == pytest.approx(200 / 3)
    either.run([rows[1] | {"question": "What left?"}, rows[0]])
    with pytest.raises(ValueError, match="the question 'What left\\?', not 'What\\?'"):
        chunker.score(either.output, answers)


def test_an_answer_without_a_digest_is_refused_if_its_text_has_moved(project):
    project.run([ASKED[0] | {"id": "a"}])
    answers = [replace(each, digest=None) for each in decode_labels(project.output)]
    project.run([row("At noon", id="a", question=ASKED[0]["question"])])
    with pytest.raises(ValueError, match="a context without 'noon' at 25"):
        chunker.score(project.output, answers)


@pytest.mark.parametrize("name", ["answers.jsonl", "answers.json"])
def test_python_scores_a_file_or_its_parsed_lines(project, name):
    project.run(ASKED)
    replies = perfect(chunker.open(project.output).passages())
    project.invoke("merge", "out", project.write("r.jsonl", [plain(*each) for each in replies.items()]), "--to", name)
    path = project.folder / name
    parsed = read_jsonl(path) if name.endswith("l") else json.loads(path.read_bytes())
    before = json.dumps(parsed)
    for given in (path, str(path), parsed):
        assert chunker.score(project.output, given)["f1"] == 100
    assert json.dumps(parsed) == before


def test_a_limit_on_windows_that_hides_answers_is_a_warning(either):
    either.run([row(NUMBERS, ("40", 108)), row("a", ("a", 0))], windows={"max_windows": 1})
    message = r"max_windows is 1, so in 1 sample .* no window holds 1 gold answer"
    with pytest.warns(chunker.ChunkerWarning, match=message):
        answers = list(chunker.predict(either.output, label_model))
    with pytest.warns(chunker.ChunkerWarning, match=message):
        chunker.score(either.output, answers)
    either.run(input={"columns": {"answers": None}})
    with pytest.warns(chunker.ChunkerWarning, match="the end of the context is not read"):
        chunker.predict(either.output, label_model)


def test_score_counts_the_answers_that_are_too_long_for_any_window(either):
    either.run([row(NUMBERS, (NUMBERS[:50], 0)), row(NUMBERS, (NUMBERS[:50], 0), ("5", 8))])
    either.write("answers.json", '{"0": "1", "1": "5"}')
    printed = [line.split() for line in either.invoke("score", "out", "answers.json").stdout.splitlines()]
    assert printed[-2:] == [["lost_samples", "1"], ["lost_answers", "2"]]


def test_mrqa_scores_against_all_its_answers(project):
    question = {"qid": "a", "question": "Where?", "answers": ["New York City", "NYC"]}
    detected = {"detected_answers": [{"text": "NYC", "char_spans": [[3, 5]]}]}
    project.run([{"header": {}}, {"context": "In NYC.", "qas": [question | detected]}])
    assert chunker.score(project.output, {"a": "New York City"})["exact_match"] == 100


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_each_group_has_a_line_of_its_own_in_80_columns(project, encoding):
    asked = 'Mark all parts of this contract that are about "{}", and that a lawyer should read with care.'
    questions = [asked.format(topic) for topic in ("Parties", "Price", "Law")]
    questions += ["When?\nWhere?", "Who pays for all that is broken or lost on the way, and to whom?"]
    questions += [asked.replace("Mark", "Copy").format(topic) for topic in ("Parties", "Price")]
    questions += ["这份合同里面与下面这个问题有关的部分是哪些" * 2 + topic for topic in "人大"]
    project.run(
        [row(FERRY, ("noon", 25), question=each) for each in questions],
        name=SHORT_MULTILINGUAL_BERT,
        windows={"max_length": 128},
    )
    project.write("a.json", json.dumps(dict.fromkeys(map(str, range(9)), "noon")))
    options = "--spans", "--by", "question"
    lines = project.cli("score", "out", "a.json", *options, env={"PYTHONIOENCODING": encoding}).stdout.splitlines()
    groups = [line.split("100.00")[-1].strip() for line in lines[lines.index("Groups") + 2 :]]
    assert max(map(cell_len, lines)) <= 80
    assert len(set(groups)) == len(groups) == 9
    for group, part in zip(groups, ('"Parties"', '"Price"', '"Law"', "When? Where?", "Who pays for"), strict=False):
        assert part in group
