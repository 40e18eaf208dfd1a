"""Published data sets, as they are published: CUAD, COVID-QA, SQuAD and XQuAD."""

import gzip
import json
from functools import cache
from itertools import groupby

import numpy as np
import pyarrow as pa
import pytest
import yaml

import chunker
from tests.chat import CHATML
from tests.reference import plain_tokenizer, reference_output
from tests.support import (
    BERT,
    FAMILIES,
    PUBLIC_DATA,
    ROBERTA,
    SMOLLM,
    USUAL_WINDOWS,
    XLMR,
    Project,
    decode_labels,
    label_model,
    labels,
    needs_public_data,
    read_jsonl,
    read_table,
    row,
    spans,
)

pytestmark = [pytest.mark.slow, needs_public_data]

XLNET = str(PUBLIC_DATA / "xlnet-base-cased")


def published(name):
    return {"path": str(PUBLIC_DATA / f"{name}.json.gz"), "on_bad_row": "skip"}


@cache
def flat_rows(name):
    articles = json.loads(gzip.decompress((PUBLIC_DATA / f"{name}.json.gz").read_bytes()))["data"]
    return [
        row(
            part["context"],
            *((a["text"], a["answer_start"]) for a in qa["answers"]),
            question=qa["question"],
            id=qa["id"],
        )
        for article in articles
        for part in article["paragraphs"]
        for qa in part["qas"]
    ]


@pytest.mark.parametrize(("name", "samples"), [("covidqa", 1380), ("squad2-dev-half", 6078), ("xquad-zh", 1190)])
@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_a_file_as_it_lies_gives_the_windows_of_its_flat_form(project, name, samples):
    project.run(flat_rows(name), windows=USUAL_WINDOWS)
    flat = read_table(project.output)
    summary = project.run(input=published(name))
    assert (summary["samples"], summary["rejected"]) == (samples, 0)
    assert read_table(project.output).equals(flat)


@pytest.mark.parametrize("tokenizer", [*FAMILIES, XLNET], ids=lambda name: name.rpartition("/")[2])
@pytest.mark.filterwarnings("ignore:repeated ids", "ignore:.*tokens are the tokenizer's unknown token")
def test_real_text_follows_the_rules(project, tokenizer):
    rows = [each for name in ("xquad-de", "xquad-hi", "xquad-zh", "squad2-dev-half") for each in flat_rows(name)[::36]]
    rows += [each for each in flat_rows("cuad") if each["answers"]["text"] and len(each["context"]) < 30_000][::400]
    settings = {"input": {"on_bad_row": "skip"}, "output": {"token_type_ids": True}, "windows": USUAL_WINDOWS}
    assert project.chunk(rows, tokenizer, **settings) == reference_output(tokenizer, rows, USUAL_WINDOWS)


def test_a_contract_with_a_line_separator_is_one_row(project):
    contract = next(each for each in flat_rows("cuad") if "\u2028" in each["context"])
    assert project.run([contract], windows=USUAL_WINDOWS)["rows"] == 1


def test_covid_qas_wrong_offsets_are_repaired_and_five_windows_keep_nine_in_ten_answers(project):
    summary = project.run(input=published("covidqa"), windows=USUAL_WINDOWS | {"top_k": 5})
    assert (summary["answers"], summary["dropped_answers"]) == (1380, 0)
    assert len(read_jsonl(project.output / "repaired.jsonl")) == summary["repaired"] > 200
    assert (summary["windows"], summary["lost_samples"]) == (6888, 120)
    assert project.invoke_json("verify", "out")["ok"]


def test_cls_need_not_be_first(project):
    (window,) = project.chunk([row("No.")], XLNET)
    assert (window["start_positions"], window["end_positions"], window["length"], labels([window])) == (7, 7, 8, [])
    assert decode_labels(project.output, "left")[0].null_score == 20


@pytest.mark.parametrize(("name", "tokenizer"), [("squad1-dev", BERT), ("covidqa", ROBERTA), ("squad1-dev", XLMR)])
def test_labels_decode_to_spans_that_cover_the_gold_answers(project, name, tokenizer):
    rows = flat_rows(name)[::10]
    project.run(rows, tokenizer, windows=USUAL_WINDOWS)
    table = read_table(project.output)
    fitting = set(table.filter(table["has_answer"])["sample_index"].to_pylist())
    assert len(fitting) > 0.97 * len(rows)
    for side in ("right", "left"):
        answers = decode_labels(project.output, side)
        assert {answer.sample_index for answer in answers if answer.text} == fitting
        for at in fitting:
            assert any(gold.strip() in answers[at].text for gold in rows[at]["answers"]["text"]), rows[at]["id"]
    assert chunker.score(project.output, answers)["f1"] > 95


@pytest.fixture(scope="module")
def cuad(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("cuad"))
    project.run(input=published("cuad"), windows=USUAL_WINDOWS, output={"layout": "compact"})
    return project


def test_cuad_as_it_lies_gives_the_windows_of_its_flat_form(cuad, project):
    counts = cuad.read_json("manifest.json")["counts"]
    assert (counts["samples"], counts["rejected"]) == (20910, 0)
    project.run(flat_rows("cuad")[: 41 * 3], windows=USUAL_WINDOWS)
    flat = read_table(project.output)
    first_windows = chunker.open(cuad.output).select(range(len(flat)))
    assert first_windows.to_dataset().data.table.equals(flat)


def test_cuad_is_small_and_opens_at_any_setting(cuad):
    wider = chunker.open(cuad.output, overrides={"windows.max_length": 512, "windows.stride": 256})
    assert (len(chunker.open(cuad.output)), len(wider)) == (1_147_490, 1_133_876)
    assert sum(path.stat().st_size for path in cuad.output.rglob("*")) < 100_000_000


def test_sentences_lose_less_than_half_as_many_of_cuads_answers(cuad):
    counts = cuad.invoke_json("stats", "out", "--set", "windows.boundaries=sentences")
    assert (counts["windows"], counts["lost_answers"]) == (1_103_141, 163)


def test_perfect_logits_answer_cuad_perfectly_by_default(project):
    summary = project.run(flat_rows("cuad")[: 41 * 3], windows={"max_length": 512, "stride": 300})
    answers = chunker.predict(project.output, label_model)
    figures = chunker.score(project.output, answers)
    assert (summary["lost_samples"], figures["unanswerable_f1"]) == (0, 100)
    assert figures["f1"] > 99


@pytest.mark.parametrize("tokenizer", [ROBERTA, XLMR, "qwen3", "phi-3"], ids=lambda name: name.rpartition("/")[2])
@pytest.mark.filterwarnings("ignore:repeated ids", "ignore:this tokenizer puts nothing between")
def test_sentence_windows_hold_all_of_real_text_and_have_no_blank_edges(project, tokenizer):
    rows = [each for name in ("xquad-de", "xquad-hi", "xquad-zh") for each in flat_rows(name)[::24]]
    rows += [each for each in flat_rows("cuad")[::41] if len(each["context"]) < 10_000]
    windows = {"max_length": 96, "stride": 24, "boundaries": "sentences", "max_question_tokens": 16}
    name = tokenizer if "/" in tokenizer else PUBLIC_DATA / tokenizer
    unread = [list(each["context"]) for each in rows]
    for window in project.chunk(rows, name, windows=windows):
        context, offsets = rows[window["sample_index"]]["context"], list(filter(None, window["offset_mapping"]))
        assert context[slice(*offsets[0])].strip()
        assert context[slice(*offsets[-1])].strip()
        start, end = offsets[0][0], offsets[-1][1]
        unread[window["sample_index"]][start:end] = " " * (end - start)
    assert not "".join(map("".join, unread)).replace("\ufeff", "").strip()
    assert project.invoke_json("verify", "out")["ok"]


def test_cuad_as_text_files_gives_the_tokens_and_offsets_of_the_flat_file(cuad, project):
    rows = flat_rows("cuad")[: 41 * 50]
    for number, each in enumerate(rows[::41]):
        project.write(f"corpus/{number:03}.txt", each["context"])
    project.write("questions.txt", "\n".join(each["question"] for each in rows[:41]))
    settings = {"path": "questions.txt", "documents": {"path": "corpus", "pairing": "all"}}
    project.run(input=settings, windows=USUAL_WINDOWS, output={"layout": "compact"})
    ours = chunker.open(project.output)
    whole = chunker.open(cuad.output)
    flat = whole.select(whole.column("sample_index") < len(rows))
    assert (ours.column("length") == flat.column("length")).all()
    tables = (each.select(range(0, len(each), 53)).to_dataset().data.table for each in (ours, flat))
    assert pa.Table.equals(*(table.select(["input_ids", "offset_mapping"]) for table in tables))


@pytest.mark.filterwarnings("ignore:these samples have .* more windows without logits")
def test_logits_from_all_gold_spans_give_them_back(cuad):
    each = chunker.open(cuad.output, overrides={"labels.answers": "each"})
    answered = each.select(each.column("has_answer"))
    assert cuad.invoke_json("stats", "out", "--set", "labels.answers=each")["unused_answers"] == 0
    sample, number, start, end = map(
        answered.column, ("sample_index", "window_index", "start_positions", "end_positions")
    )
    _, rows, window = np.unique(sample * 10**6 + number, return_index=True, return_inverse=True)
    logits = np.zeros((2, len(rows), 384), np.float32)
    logits[0, window, start] = logits[1, window, end] = 10
    answers = chunker.decode(answered.select(rows), *logits, null_threshold=0)

    gold = set(zip(sample.tolist(), spans(answered), strict=True))
    found = {(answer.sample_index, (span.start, span.end)) for answer in answers for span in answer.spans}
    by_sample = {index: [span for _, span in own] for index, own in groupby(sorted(gold), lambda each: each[0])}
    apart = {(at, (a, b)) for at, (a, b) in gold if sum(a < d and c < b for c, d in by_sample[at]) == 1}
    assert len(apart & found) >= 0.99 * len(apart)
    assert len(found - gold) < 0.01 * len(found)


ALL_QUOTES = {"target": "chat", "answers": "all", "max_target_tokens": 1024}


@pytest.mark.parametrize("tokenizer", [SMOLLM, "qwen3", "phi-3"], ids=lambda name: name.rpartition("/")[2])
def test_all_quotes_have_the_ids_of_a_whole_conversation(project, tokenizer):
    rows = [each for each in flat_rows("cuad") if len(each["answers"]["text"]) > 1 and len(each["context"]) < 20_000]
    name = tokenizer if "/" in tokenizer else str(PUBLIC_DATA / tokenizer)
    template = {"chat_template": str(project.write("chat.jinja", CHATML))}
    markers = {"special_tokens": {"additional_special_tokens": ["<|im_end|>"]}} if tokenizer == "phi-3" else {}
    project.configure(rows, name, tokenizer=template | markers, labels=ALL_QUOTES | {"negatives": 0})
    windows = project.chunk(windows={"max_length": 2048, "stride": 128})
    plain = plain_tokenizer(name)
    opening = plain.encode("assistant\n", add_special_tokens=False).ids
    several = 0
    for window in windows:
        written = opening + window["input_ids"][window["prompt_length"] : -1]
        text = plain.decode(written)
        assert plain.encode(text, add_special_tokens=False).ids == written
        several += text.count("\n") > 1
    assert several > 100
    assert project.invoke_json("verify", "out")["ok"]


@pytest.mark.parametrize(("name", "room", "answers"), [("cuad", 128, "all"), ("squad1-dev", None, None)])
def test_init_tells_cuads_clauses_from_squads_variants(project, name, room, answers):
    project.configure(name=SMOLLM).config.unlink()
    project.invoke("init", published(name)["path"], "--target", "chat", "--tokenizer", project.tokenizer)
    config = yaml.safe_load(project.config.read_text())
    assert (config["windows"].get("question_room"), config["labels"].get("answers")) == (room, answers)


@pytest.mark.filterwarnings("ignore:there is no reply", "ignore:a reply is missing")  # where there is no answer
def test_replies_equal_to_the_targets_give_back_cuads_clauses(project):
    windows = {"max_length": 3072, "stride": 256, "question_room": 128}
    project.run(name=SMOLLM, input=published("cuad"), windows=windows, labels=ALL_QUOTES, output={"layout": "compact"})
    opened = chunker.open(project.output)
    answered = opened.select(opened.column("has_answer"))
    targets = (plain_tokenizer(SMOLLM).decode(each["input_ids"][each["prompt_length"] :]) for each in answered)
    replies = {passage.window_id: target for passage, target in zip(answered.passages(), targets, strict=True)}
    answers = chunker.merge(opened, replies)
    assert chunker.score(opened, answers, spans=True)["span_recall"] >= 95
