"""`chunker init` is right, or says that it is unsure."""

import json
import warnings

import datasets
import pandas as pd
import pytest
import yaml

import chunker
from chunker.build.init.config_file import write_config
from tests.support import BERGEN, MONDAY, SAILING, spans

QUESTIONS, BOTH = ["Where to?", "When?"], [(29, 35), (3, 9)]
PAIR = {"question": "Where to?", "context": SAILING}
SENTENCE = {"text": "the ferry sails to Bergen.", "answer_start": 10}


def init(project, rows, name="a.jsonl", documents=None):
    """The config's `input`, and the warnings."""
    if name.endswith((".parquet", ".csv")):
        getattr(pd.DataFrame(rows), f"to_{name.partition('.')[2]}")(project.folder / name, index=False)
    else:
        project.write(name, json.dumps({"data": rows}) if name.endswith(".json") else rows)
    project.config.unlink(missing_ok=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        write_config(str(project.folder / name), documents, project.tokenizer, project.config)
    said = [str(each.message) for each in caught if each.category is chunker.ChunkerWarning]
    return yaml.safe_load(project.config.read_text())["input"], [each for each in said if "unknown token" not in each]


def labelled_spans(project):
    return spans(chunker.run(project.config)["output"])


def side_by_side(**lists):
    return [dict(zip(lists, items, strict=True)) for items in zip(*lists.values(), strict=True)]


LISTS = {
    "items": {"context": SAILING, "questions": side_by_side(question=QUESTIONS, answers=[[BERGEN], [MONDAY]])},
    "duorc": {
        "plot": SAILING,
        "title": "Bergen",
        "qa": side_by_side(question=QUESTIONS, answers=[["Bergen"], ["Monday"]]),
    },
    "l-eval": {"input": SAILING, "instructions": QUESTIONS, "outputs": ["Bergen", "Monday"], "tags": ["x", "y"]},
    "coqa on the hub": {
        "story": SAILING,
        "questions": QUESTIONS,
        "answers": {"input_text": ["Bergen", "Monday"], "answer_start": [29, 3], "answer_end": [35, 9]},
    },
    "coqa": {
        "story": SAILING,
        "questions": side_by_side(input_text=QUESTIONS, turn_id=[1, 2]),
        "answers": side_by_side(span_start=[29, 3], span_end=[35, 9], span_text=["Bergen", "Monday"], turn_id=[1, 2]),
    },
    "object of lists": {"context": SAILING, "qas": {"question": QUESTIONS, "answers": [[BERGEN], [MONDAY]]}},
    "two levels": {
        "sections": [{"body": SAILING, "asked": side_by_side(q=QUESTIONS, gold=[BERGEN, MONDAY])}],
    },
    "contexts too": {"questions": QUESTIONS, "passages": [SAILING] * 2, "answers": [BERGEN, MONDAY]},
}


@pytest.mark.filterwarnings("ignore:most answers needed repair")
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
@pytest.mark.parametrize("shape", LISTS)
def test_no_list_is_left_half_read(project, shape, name):
    settings, said = init(project, [LISTS[shape] | {"id": "a"}], name)
    assert (labelled_spans(project), said) == (BOTH, [])
    assert "tags" not in settings["explode"]
    assert list(chunker.open(project.folder / "out/a").column("example_id")) == ["a/0", "a/1"]


def test_lists_that_are_written_out_in_cells(project):
    init(project, [LISTS["items"]], "a.csv")
    assert labelled_spans(project) == BOTH


def test_a_list_of_questions_on_documents_that_are_apart(project):
    documents = project.write("corpus/ferry.txt", SAILING).parent
    init(project, [{"doc_id": "ferry", "questions": QUESTIONS, "answers": [BERGEN, MONDAY]}], documents=str(documents))
    assert labelled_spans(project) == BOTH


def test_the_text_of_coqas_unanswerable_turns_is_no_answer(project):
    answers = side_by_side(span_start=[29, 3, -1], span_text=["Bergen", "Monday", "unknown"])
    settings, said = init(project, [{"story": SAILING, "questions": [*QUESTIONS, "Why?"], "answers": answers}])
    assert (settings["no_answer"], labelled_spans(project), said) == (["unknown"], BOTH, [])


def test_answers_that_are_no_spans_are_proposed_with_their_list(project):
    settings, (said,) = init(project, [LISTS["l-eval"] | {"outputs": ["To Norway.", "Early in the week."]}])
    assert "outputs in 0%" in said
    assert "it may also be answers: outputs" in project.config.read_text()
    overrides = {"input.columns.answers": "outputs", "labels.target": "text"}
    assert (chunker.run(project.config, overrides=overrides)["free_answers"], len(settings["explode"])) == (2, 2)


def test_one_question_on_a_list_of_contexts_stops_init(project):
    with pytest.raises(
        chunker.DataError, match=r"join them first\. To ask the question of each.*explode: \[passages\]"
    ):
        init(project, [{"question": "Where to?", "passages": [{"text": SAILING}, {"text": "By bus."}]}])


@pytest.mark.parametrize("context", ["scene", "context"])
@pytest.mark.parametrize("other", ["Bergen", "Oslo"])
def test_no_role_shares_a_column_with_another(project, context, other):
    rows = [
        {"question": "Where?", context: SAILING, "answers": [{"text": text}]} for text in ("Bergen", "Bergen", other)
    ]
    settings, said = init(project, rows)
    assert settings["columns"] == {"question": "question", "context": context, "answers": "answers"}
    assert len(said) == (other == "Oslo")


def test_answers_are_not_taken_for_a_context_that_is_missing(project):
    _, (said,) = init(project, [{"question": "Where to?", "answers": [{"text": "Bergen"}]}])
    assert "no column looks like the context" in said


@pytest.mark.parametrize(
    "row",
    [
        {"question": ["Where", "to", "?"], "context": SAILING.split()},
        {"question": ["Where", "to?"], "context": SAILING},
        {"question": "Where to?", "context": SAILING.split(), "answers": [{"text": "Bergen"}]},
        {"question": "Where to?", "document": {"tokens": [{"token": word} for word in SAILING.split()]}},
        {"question": "去哪里？", "context": ["渡轮", "开往", "北港", "。"]},
        {"question": "Where to?", "context": {"title": ["A", "B"], "sentences": [[SAILING, SAILING], [SAILING]]}},
    ],
)
def test_a_text_in_pieces_is_refused(project, row):
    with pytest.raises(chunker.DataError, match=r"is a list of (words|texts), and chunker needs one text"):
        init(project, [row])
    assert not project.config.exists()


def test_words_beside_the_text_do_no_harm(project):
    row = PAIR | {"question_tokens": ["Where", "to", "?"], "context_tokens": SAILING.split(), "answers": [BERGEN]}
    assert (init(project, [row])[1], labelled_spans(project)) == ([], [(29, 35)])


SUGGESTED = {"answer.suggestion": [{"start": 14, "end": 19}], "answer.suggestion.agent": "a model"}


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize(
    "more",
    [
        SUGGESTED | {"answer.responses": [[{"start": 29, "end": 35}]]},
        SUGGESTED
        | {
            "answer.responses": [[{"start": 3, "end": 9}], [{"start": 29, "end": 35}]],
            "answer.responses.status": ["discarded", "submitted"],
        },
        {
            "suggestions": {"place": {"value": [{"start": 14, "end": 19}]}},
            "responses": {"place": [{"value": [{"start": 29, "end": 35}], "status": "submitted"}]},
        },
        {"predicted_answer": MONDAY, "gpt4_answer": MONDAY, "wrong_answer": MONDAY, "reference_answer": BERGEN},
        {"predictedAnswer": MONDAY, "ChatGPTAnswer": MONDAY, "baseline_answer": MONDAY, "gold": "Bergen"},
    ],
)
def test_a_models_answer_is_not_the_label(project, more, name):
    assert (init(project, [PAIR | more], name)[1], labelled_spans(project)) == ([], [(29, 35)])


@pytest.mark.parametrize("more", [SUGGESTED, {"svar": "Bergen"}])
def test_a_column_that_only_lies_in_the_contexts_is_proposed_but_not_taken(project, more):
    settings, (said,) = init(project, [PAIR | more])
    assert "answers" not in settings["columns"]
    assert f"{next(iter(more))} lies in the contexts" in said


@pytest.mark.parametrize(
    ("more", "key", "chosen", "second"),
    [
        ({"answer_sentence": SENTENCE, "answers": [BERGEN]}, "answers", "answers", "answer_sentence"),
        ({"answer_sentence": SENTENCE, "answer": "Bergen"}, "answers", "answer", "answer_sentence"),
        ({"sentence": SENTENCE["text"], "answer": "Bergen"}, "answers", "answer", "sentence"),
        ({"evidence": SENTENCE, "place": BERGEN}, "answers", "place", "evidence"),
        ({"answers": [BERGEN], "second_answers": [MONDAY]}, "answers", "answers", "second_answers"),
        ({"answers": [SENTENCE], "answer_head": "Bergen"}, "answers", "answers", "answer_head"),
        ({"query": "To which town?"}, "question", "question", "query"),
        ({"question": "Name the town.", "instruction": "Can you tell?"}, "question", "question", "instruction"),
        ({"article": f"News. {SAILING}", "answer": "Bergen"}, "context", "context", "article"),
    ],
)
def test_a_close_second_is_named_on_screen_and_in_the_config(project, more, key, chosen, second):
    settings, (said,) = init(project, [PAIR | more])
    assert settings["columns"][key] == chosen
    assert f"chose {chosen}, but {second} would fit too" in said
    assert f"it may also be {key}: {second}" in project.config.read_text()


@pytest.mark.parametrize("question", ["Name the town.", "destination"])
def test_the_column_called_question_needs_no_question_mark(project, question):
    settings, _ = init(project, [PAIR | {"previous_question": "Who is it?", "question": question}])
    assert settings["columns"]["question"] == "question"


def test_rows_that_are_all_unanswerable_have_their_column_of_answers(project):
    settings, said = init(project, [PAIR | {"answers": {"text": [], "answer_start": []}}])
    assert (settings["columns"], said) == ({"question": "question", "context": "context", "answers": "answers"}, [])


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize("place", [0, 151, 2500])
@pytest.mark.parametrize(("before", "counted"), [("a\r\n\r\n", 3), ("\U0001f6a2\U0001f6a2 ", 5)])
def test_doccanos_unit_is_written_however_late_it_matters(project, place, before, counted):
    rows = [{"question": "Where to?", "text": SAILING, "label": [[29, 35, "A"]]}] * max(place + 1, 300)
    rows[place] = rows[0] | {"text": before + SAILING, "label": [[29 + counted, 35 + counted, "A"]]}
    assert init(project, rows)[0]["offset_unit"] == "utf16_crlf"
    assert labelled_spans(project)[place] == (29 + len(before), 35 + len(before))


def test_one_row_that_tells_the_unit_outweighs_the_shape(project):
    rows = [{"question": "Where to?", "text": SAILING, "label": [[29, 35, "A"]]}] * 600
    rows[151] = rows[0] | {"text": f"\U0001f6a2\U0001f6a2 {SAILING}", "label": [[32, 38, "A"]]}
    assert "offset_unit" not in init(project, rows)[0]


def test_prodigys_rejected_spans_are_no_labels(project):
    span = {"start": 29, "end": 35, "token_start": 6, "token_end": 6, "label": "A"}
    rows = [
        {"text": SAILING, "question": "Where to?", "spans": [span], "answer": each} for each in ("accept", "reject")
    ]
    settings, said = init(project, rows)
    assert (settings["columns"]["answers"], said) == ("spans", [])
    offsets = {"answers": "answers", "answer_start": "spans.*.start", "answer_end": "spans.*.end"}
    for overrides in ({}, {"input.columns": offsets}):
        with pytest.raises(chunker.DataError, match=r"line 2: its spans were not accepted"):
            chunker.run(project.config, overrides=overrides)


def test_marks_and_ids_that_run_beside_the_questions_are_exploded_too(project):
    marks = {"is_impossible": [False, False, True], "answer_aliases": [["Bjorgvin"], ["Mon"], []], "ids": list("xyz")}
    row = {"context": SAILING, "questions": [*QUESTIONS, "Back?"], "answers": [BERGEN, MONDAY, MONDAY]}
    assert (init(project, [row | marks])[1], labelled_spans(project)) == ([], BOTH)
    figures = chunker.score(project.folder / "out/a", {"x": "Mon", "y": "Mon", "z": ""}, per_sample=True)
    assert [each["f1"] for each in figures["per_sample"]] == [0, 100, 100]


def test_answers_that_name_their_questions_in_another_order_stop_init(project):
    answers = [MONDAY | {"question_id": 2}, BERGEN | {"question_id": 1}]
    row = {"context": SAILING, "questions": side_by_side(id=[1, 2], text=QUESTIONS), "answers": answers}
    with pytest.raises(chunker.DataError, match="sort them alike first"):
        init(project, [row])
    assert init(project, [row | {"answers": answers[::-1]}])[1] == []


def test_a_split_without_answers_does_not_decide_for_the_others(project):
    splits = {"test": PAIR, "train": PAIR | {"label": [BERGEN]}, "dev": PAIR | {"spans": [BERGEN]}}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_list([row]) for name, row in splits.items()})
    saved.save_to_disk(str(project.folder / "saved"))
    project.config.unlink()
    said = project.invoke("init", "saved", "--tokenizer", project.tokenizer)
    assert "answers in label" in said.stdout
    assert said.stderr == "warning: dev has no label, so it gets no labels. If spans holds its answers, name it\n"


@pytest.mark.parametrize("more", [{"answers": ["By sea."]}, {"answer_start": 29, "answer_end": 34}])
def test_answers_that_a_run_reads_by_default_are_not_called_absent(project, more):
    settings, (said,) = init(project, [PAIR | more])
    assert more.keys() <= settings["columns"].keys()
    assert f"{next(iter(more))} in 0%" in said


def test_the_id_of_another_object_is_not_the_rows(project):
    rows = [{"question": {"text": each}, "document": {"id": "a", "text": SAILING}} for each in QUESTIONS]
    assert init(project, rows)[0]["columns"] == {"question": "question.text", "context": "document.text"}


@pytest.mark.parametrize("paragraphs", [2, 3])
def test_no_question_is_asked_of_every_paragraph_unasked(project, paragraphs):
    texts = [{"text": text} for text in ("It left at noon.", "It went to Bergen.", "It sank there.")[:paragraphs]]
    record = {"paragraphs": texts, "questions": [{"question": "When?"}, {"question": "Where to?"}]}
    with pytest.raises(
        chunker.DataError, match=r"paragraphs is a list of contexts.*explode: \[questions, paragraphs\]"
    ):
        init(project, [record])
    columns = {"question": "questions.question", "context": "paragraphs.text"}
    record["paragraphs"] = texts[:2]
    assert project.run([record], input={"explode": ["questions", "paragraphs"], "columns": columns})["rows"] == 2


def test_each_question_gets_answers_of_its_own(project):
    record = {"input": "It left at noon, and none came back.", "output": "none"}
    pairs = [{"Q": "When?", "A": "at noon"}, {"Q": "What left?", "A": "It"}]
    settings, said = init(project, [record | {"qa_pairs": pairs}])
    assert (settings["columns"]["answers"], said) == ("qa_pairs.A", [])
    with pytest.raises(chunker.DataError, match="output looks like answers, but has no item for each of qa_pairs"):
        init(project, [record | {"qa_pairs": [{"Q": each["Q"]} for each in pairs]}])


@pytest.mark.parametrize(("key", "is_taken"), [("response_text", True), ("written", False)])
def test_free_answers_for_a_chat_model_are_taken_or_named(project, key, is_taken):
    asked = [{"question_text": each, "responses": [{key: "Around midday, I think."}]} for each in QUESTIONS]
    project.write("a.jsonl", [{"document": SAILING, "questions": asked}])
    project.config.unlink()
    done = project.invoke("init", "a.jsonl", "--target", "chat")
    assert f"questions.responses.*.{key}" in (done.stdout if is_taken else done.stderr)


@pytest.mark.parametrize("answers", [["to Bergen"], [SENTENCE]])
def test_additional_answers_never_beat_the_main_ones(project, answers):
    settings, _ = init(project, [PAIR | {"answers": answers, "additional_answers": {"1": [BERGEN]}}])
    assert settings["columns"]["answers"] == "answers"
