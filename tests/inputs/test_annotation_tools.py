"""The exports of Label Studio, Argilla and doccano, with all that they hold beside the answers."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chunker
from tests.support import SAILING, spans

PAIR = {"question": "Where to?", "context": SAILING}
BERGEN, FERRY = {"start": 29, "end": 35}, {"start": 14, "end": 19}
RESULTS = {"answers": "annotations.*.result.*.value"}


def result(kind, name="answer", **value):
    return {"type": kind, "from_name": name, "value": value}


def task(*results, cancelled=()):
    skipped = [{"was_cancelled": True, "result": [each]} for each in cancelled]
    return PAIR | {"annotations": [*skipped, {"was_cancelled": False, "result": list(results)}]}


SPAN, CHOICE = result("labels", text="Bergen", **BERGEN), result("choices", "kind", choices=["easy"])


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (task(CHOICE, SPAN), [(29, 35)]),
        (task(result("textarea", text=["ferry"]), SPAN), [(29, 35)]),
        (task(result("textarea", text=["ferry"], **FERRY), SPAN), [(29, 35)]),
        (task(result("rating", rating=4), {"type": "relation", "from_id": "a", "to_id": "b"}, SPAN), [(29, 35)]),
        (task(SPAN, cancelled=[result("labels", text="ferry", **FERRY)]), [(29, 35)]),
        (task(CHOICE, result("textarea", "notes", text=["ferry"])), []),
        (task(CHOICE, result("textarea", "why", text=["ferry"])), []),
        (task(CHOICE, result("textarea", text=["Bergen"])), [(29, 35)]),
        (task(result("textarea", "question", text=["ferry"]), result("textarea", text=["Bergen"])), [(29, 35)]),
    ],
)
def test_label_studios_spans_of_good_annotations_alone_count(project, row, expected):
    summary = project.run([row], input={"columns": RESULTS}, windows={"max_length": 64})
    assert (spans(project.output), summary["answers"], summary["dropped_answers"]) == (expected, len(expected), 0)


def gold(project):
    answers = dict.fromkeys(chunker.open(project.output).column("example_id"), "")
    return [each["gold"] for each in chunker.score(project.output, answers, per_sample=True)["per_sample"]]


@pytest.mark.parametrize(
    ("row", "path", "expected"),
    [
        (task(CHOICE, SPAN), "annotations.*.result.*.value.choices", "easy"),
        (task(result("textarea", "explanation", text=["By sea"])), "annotations.*.result.*.value.text", "By sea"),
        (task(CHOICE, SPAN), "annotations.0.result.1.value", "Bergen"),
        (task(SPAN, result("textarea", text=["By sea"])), "annotations.0.result.1.value.text", "By sea"),
        (task(SPAN, cancelled=[CHOICE]), "annotations.1.result.*.value", "Bergen"),
        (task(SPAN, cancelled=[CHOICE]), "annotations.0.result.*.value", "Bergen"),
        (PAIR | {"context": "See [1] and 1 more", "responses": "[1]"}, "responses", "[1]"),
    ],
)
def test_a_path_gets_what_it_names(project, row, path, expected):
    project.configure(
        [row], input={"columns": {"answers": path}}, labels={"target": "text"}, windows={"max_length": 64}
    )
    project.invoke_json("run", project.config)
    assert gold(project) == [[expected]]


NESTED_RESPONSES = [{"value": [FERRY], "status": "draft"}, {"value": [BERGEN], "status": "submitted"}]


@pytest.mark.parametrize(
    ("row", "exploded", "rest"),
    [
        (task(CHOICE, SPAN, cancelled=[result("labels", text="ferry", **FERRY)]), "annotations", "result.*.value"),
        (PAIR | {"responses": {"answer": NESTED_RESPONSES}}, "responses.answer", "value"),
    ],
)
def test_verdicts_hold_for_exploded_annotations(project, row, exploded, rest):
    settings = {"explode": [exploded], "columns": {"answers": f"{exploded}.{rest}"}, "on_bad_row": "skip"}
    summary = project.run([row], input=settings, windows={"max_length": 64})
    assert (spans(project.output), summary["rejected"]) == ([(29, 35)], 1)


@pytest.mark.parametrize("misaligned", ["repair", "reject"])
@pytest.mark.parametrize(("between", "written"), [("\n", "\\n"), ("  ", " "), ("\r\n", "\\n")])
def test_a_text_that_differs_from_its_span_in_white_space_alone(project, between, written, misaligned):
    context = f"to Bergen or to{between}Bergen"
    answer = {"text": f"to{written}Bergen", "start": 13, "end": len(context)}
    project.run([PAIR | {"context": context, "answers": [answer]}], labels={"misaligned": misaligned})
    assert spans(project.output) == [(13, len(context))]
    assert chunker.score(project.output, {"0": "to Bergen"})["exact_match"] == 100
    assert project.invoke_json("verify", "out")["ok"]


def responses(*pairs):
    values, statuses = zip(*pairs, strict=True)
    return PAIR | {"answer.responses": [[each] for each in values], "answer.responses.status": statuses}


@pytest.mark.parametrize("name", ["in.jsonl", "in.parquet"])
def test_argillas_discarded_and_pending_responses_do_not_count(project, name):
    rows = [responses((FERRY, "discarded"), (BERGEN, "submitted")), responses((FERRY, "discarded")), PAIR]
    rows = [each | {"status": "pending" if at else "completed"} for at, each in enumerate(rows)]
    pq.write_table(pa.Table.from_pylist(rows), project.folder / "in.parquet")
    settings = {"path": name, "columns": {"answers": "answer.responses"}, "on_bad_row": "skip"}
    with pytest.warns(chunker.ChunkerWarning, match="most rows are bad"):
        summary = project.run(rows, input=settings, windows={"max_length": 64})
    assert (spans(project.output), summary["answers"], summary["rejected"]) == ([(29, 35)], 1, 2)


def test_argillas_nested_responses(project):
    settings = {"columns": {"answers": "responses.answer.*.value"}}
    project.run([PAIR | {"responses": {"answer": NESTED_RESPONSES}}], input=settings, windows={"max_length": 64})
    assert spans(project.output) == [(29, 35)]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize(
    ("before", "counted", "unit"),
    [("a\r\n\r\n", 3, "crlf"), ("\U0001f6a2\U0001f6a2\r\n", 3, "crlf"), ("\U0001f6a2\U0001f6a2\r\n", 5, "utf16_crlf")],
)
def test_offsets_that_count_crlf_as_one(project, before, counted, unit):
    row = PAIR | {"context": before + SAILING, "answers": [[29 + counted, 35 + counted, "A"]]}
    project.run([row], input={"offset_unit": unit}, windows={"max_length": 64})
    assert spans(project.output) == [(29 + len(before), 35 + len(before))]


@pytest.mark.parametrize("context", [SAILING, "В понедельник паром плывёт в Берген."])
def test_one_span_without_a_text_that_cuts_a_word_is_a_warning(project, context):
    rows = [PAIR | {"context": context, "answers": [[start, 35, "A"]]} for start in [29] * 20 + [31]]
    with pytest.warns(chunker.ChunkerWarning, match="a word is cut through by 1 span without a text"):
        assert project.run(rows, windows={"max_length": 64})["word_cutting_spans"] == 1
    (kind,) = project.invoke_json("check", project.config)["findings"]["widened_answers"]
    assert kind["examples"][0]["line"] == 21


KEPT, DISCARDED = {"text": "Bergen"}, {"text": "ferry"}


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(
    ("cells", "path"),
    [
        ({"spans": '[{"text": "Bergen"}]'}, "spans.*.text"),
        ({"spans": [{"value": KEPT, "status": "submitted"}, {"value": DISCARDED, "status": "draft"}]}, "spans.*.value"),
        ({"marks": [KEPT, DISCARDED], "marks.status": ["submitted", "discarded"]}, "marks.*.text"),
    ],
)
def test_the_rules_for_a_list_of_annotations_hold_whatever_it_is_called(project, cells, path):
    usual = PAIR | {path.partition(".")[0]: [KEPT | {"value": KEPT}]}
    summary = project.run([usual, PAIR | cells], input={"columns": {"answers": path}})
    assert (summary["answers"], summary["unanswerable"]) == (2, 0)
