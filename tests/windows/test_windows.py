"""Which tokens each window holds."""

import pyarrow as pa
import pytest

import chunker
from tests.reference import plain_tokenizer
from tests.support import (
    DISTILBERT,
    MPNET,
    NUMBERS,
    SHORT_BERT,
    SHORT_GPT2,
    SHORT_ROBERTA,
    SHORT_XLMR,
    read_jsonl,
    read_table,
    row,
)

LONG_QUESTION = "Which of the many numbers comes last here?"


def context_text(window, context=NUMBERS):
    offsets = window["offset_mapping"][window["context_start"] : window["context_end"]]
    return context[offsets[0][0] : offsets[-1][1]]


def test_no_window_is_lost(project):
    windows = project.chunk([row()])
    assert [window["window_index"] for window in windows] == list(range(10))
    assert context_text(windows[1]) == "7 8 9 10 11 12 13 14 15 16"
    assert context_text(windows[-1]) == "55 56 57 58 59 60"


def test_columns_and_their_types(project):
    project.run([row(id="a")], windows={"global_attention": "cls"})
    assert read_table(project.output).schema == pa.schema(
        {
            "input_ids": pa.list_(pa.int32()),
            "token_type_ids": pa.list_(pa.int8()),
            "global_attention_mask": pa.list_(pa.int8()),
            "offset_mapping": pa.list_(pa.list_(pa.int32(), 2)),
            "start_positions": pa.int32(),
            "end_positions": pa.int32(),
            "has_answer": pa.bool_(),
            "sample_index": pa.int64(),
            "example_id": pa.string(),
            **dict.fromkeys(["window_index", "context_start", "context_end", "length"], pa.int32()),
        }
    )


def test_optional_columns_can_be_left_out(project):
    window, *_ = project.chunk(
        [{"question": "Which?", "context": "this"}], output={"offsets": False, "token_type_ids": False}
    )
    assert list(window) == [
        *("input_ids", "sample_index", "example_id", "window_index", "context_start", "context_end", "length")
    ]


def test_a_question_that_leaves_no_room_is_a_bad_row_with_remedies(project):
    with pytest.raises(chunker.DataError) as caught:
        project.run([row(), row(question=LONG_QUESTION, id="q7")])
    for part in (
        "in.jsonl, line 2 (id 'q7')",
        "question of 9 tokens leaves room for 4",
        "stride of 4",
        "max_length to 17 or more",
        "stride to 3 or less",
        "max_question_tokens to 8 or less",
        "on_bad_row: skip",
    ):
        assert part in str(caught.value)


@pytest.mark.filterwarnings("ignore:the windows hold .* times the tokens")
@pytest.mark.parametrize("remedy", [{"max_length": 17}, {"stride": 3}, {"max_question_tokens": 8}])
def test_each_remedy_makes_room(project, remedy):
    assert project.run([row(question=LONG_QUESTION)], windows=remedy)["samples"] == 1


def test_a_long_question_is_fine_if_the_context_fits(project):
    assert len(project.chunk([row("1 2", question=LONG_QUESTION)])) == 1


def test_a_question_is_cut_only_on_request(project):
    summary = project.run([row("1 2", question=LONG_QUESTION), row("1 2")], windows={"max_question_tokens": 3})
    text = plain_tokenizer(SHORT_BERT).decode(project.windows()[0]["input_ids"], skip_special_tokens=False)
    assert (text, summary["cut_questions"]) == ("[CLS] which of the [SEP] 1 2 [SEP]", 1)


def test_blanks_before_a_question_change_nothing(project):
    windows = project.chunk([row(question=" " * 40 + "Which one?")], SHORT_ROBERTA)
    assert len(windows) == 12
    assert windows == project.chunk([row()])


def test_truncation_and_padding_saved_in_a_tokenizer_are_ignored(project):
    windows = project.chunk([row("word " * 300)], MPNET, windows={"max_length": 64, "stride": 16})
    assert [window["length"] for window in windows] == [64] * 6 + [61]


def test_later_windows_keep_their_type_ids(project):
    windows = project.chunk([row()], SHORT_XLMR, output={"token_type_ids": True})
    assert {type_id for window in windows for type_id in window["token_type_ids"]} == {0}


@pytest.mark.parametrize(
    ("name", "stored"), [(SHORT_BERT, True), (DISTILBERT, False), (SHORT_ROBERTA, False), (MPNET, False)]
)
def test_type_ids_are_stored_only_for_models_that_take_them(project, name, stored):
    assert ("token_type_ids" in project.chunk([row("1")], name)[0]) == stored


@pytest.mark.filterwarnings("ignore:this tokenizer puts nothing between")
@pytest.mark.parametrize(
    ("name", "mode", "question_first", "mask"),
    [
        (SHORT_BERT, "cls", True, [1, 0, 0, 0, 0, 0, 0, 0]),
        (SHORT_BERT, "question", True, [1, 1, 1, 1, 0, 0, 0, 0]),
        (SHORT_BERT, "question", False, [1, 0, 0, 1, 1, 1, 1, 0]),
        (SHORT_ROBERTA, "question", True, [1, 1, 1, 1, 0, 0, 0, 0, 0]),
        (SHORT_GPT2, "cls", True, [1, 0, 0, 0, 0]),
    ],
)
def test_global_attention(project, name, mode, question_first, mask):
    (window,) = project.chunk([row("1 2")], name, windows={"global_attention": mode, "question_first": question_first})
    assert window["global_attention_mask"] == mask


def test_a_context_without_tokens_is_a_bad_row(project):
    summary = project.run([row("\u200b"), row()], input={"on_bad_row": "skip"})
    assert (summary["rows"], summary["samples"], summary["rejected"]) == (2, 1, 1)
    assert read_jsonl(project.output / "rejected.jsonl") == [
        {"file": "in.jsonl", "line": 1, "sample_index": 0, "id": "0", "reason": "its context gives no token"}
    ]


def test_sample_index_runs_through_all_files(project):
    for name in "cab":
        project.write(f"data/{name}.jsonl", [row("1", id=f"{name}1"), row("2", id=f"{name}2")])
    windows = project.chunk(input={"path": "data"}, run={"workers": 2})
    assert [(w["sample_index"], w["example_id"]) for w in windows] == list(
        enumerate(["a1", "a2", "b1", "b2", "c1", "c2"])
    )


def test_bad_rows_have_a_sample_index_and_blank_lines_have_none(project):
    project.write("in.jsonl", '{"question": "a", "context": "b"}\n\n{broken\n \n{"question": "a", "context": "c"}')
    windows = project.chunk(input={"on_bad_row": "skip"})
    assert [(w["sample_index"], w["example_id"]) for w in windows] == [(0, "0"), (2, "2")]


def test_repeated_ids_are_a_warning(project):
    with pytest.warns(chunker.ChunkerWarning, match="repeated ids: 2 rows"):
        project.run([row(id="a"), row(id="b"), row(id="a"), row(id="a")])
