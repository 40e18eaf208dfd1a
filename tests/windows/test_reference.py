"""Runs give the windows of `tests/reference.py`."""

import random
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chunker
from tests.awkward_text import AWKWARD, fragments
from tests.reference import LabelSettings, WindowSettings, reference_output
from tests.support import (
    BERT,
    GPT2,
    LAYOUTS,
    MODERNBERT,
    ROBERTA,
    SHORT_BERT,
    SHORT_GPT2,
    SHORT_ROBERTA,
    SHORT_SMOLLM,
    SHORT_T5,
    SHORT_XLMR,
    T5,
    USUAL_WINDOWS,
    XLMR,
    row,
    sample_rows,
    slow,
    windows_of,
)


@st.composite
def rows(draw):
    context = draw(st.lists(fragments, max_size=60).map("".join))
    edges = st.integers(0, len(context))
    spans = [sorted(pair) for pair in draw(st.lists(st.tuples(edges, edges), max_size=3))]
    question = draw(st.lists(fragments, min_size=1, max_size=3).map("".join))
    return row(context, *((context[start:end], start) for start, end in spans), question=question)


@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")  # which ones depends on what Hypothesis draws
@pytest.mark.parametrize("name", [SHORT_BERT, slow(SHORT_ROBERTA), slow(SHORT_T5)])
def test_runs_give_the_reference_windows(project, name):
    @settings(max_examples=12)
    @given(st.lists(rows(), min_size=15, max_size=15), st.integers(14, 40), st.integers(0, 6), st.booleans())
    def agree(batch, max_length, stride, question_first):
        batch = [row("good"), *batch]
        windows = {"max_length": max_length, "stride": stride, "question_first": question_first}
        found = project.chunk(
            batch, name, windows=windows, input={"on_bad_row": "skip"}, output={"token_type_ids": True}
        )
        assert found == reference_output(name, batch, windows)

    agree()


@pytest.mark.filterwarnings(
    "ignore:.*tokens are the tokenizer's unknown token", "ignore:this tokenizer puts nothing between"
)
@pytest.mark.parametrize(
    ("name", "question_first"),
    [(BERT, True), (BERT, False), (ROBERTA, False), slow(XLMR, True), (GPT2, True), (T5, False), (MODERNBERT, True)],
)
@pytest.mark.slow
def test_sample_data_follows_the_rules(project, name, question_first):
    settings = {"max_length": 96, "stride": 24, "question_first": question_first}
    windows = project.chunk(sample_rows(), name, windows=settings, output={"token_type_ids": True})
    assert windows == reference_output(name, sample_rows(), settings)


TEMPLATES = [
    "question: {question} context: {context}",
    "text: {context} asked: {question}!",
    "{question} [SEP] </s> {context}",
]
# Each value is drawn as often as it is listed.
WINDOW_VALUES = {
    "max_length": [24, 27, 32, 41],
    "stride": [0, 1, 4, 9],
    "question_first": [True, False],
    "max_question_tokens": [None, None, 1, 4],
    "question_room": [None, None, 3, 8],
    "max_windows": [None, None, 1, 3],
    "global_attention": ["none", "cls", "question"],
    "template": [None, None, None, *TEMPLATES],
    "boundaries": [None, "tokens", "sentences", "sentences"],
    "top_k": [None, None, None, 1, 2, 3],
    "ranker": [None],  # tests/learning compares learned ranks with the reference
    "system": [None],
}
LABEL_VALUES = {
    "negatives": [1.0, 0.7, 0.3, 0.0],
    "partial": ["negative", "drop"],
    "seed": [0, 7, 2**64 - 1],
    "answers": ["first", "each"],
    "target": ["span", "text"],
    "no_answer_text": ["", "none", "there is no answer here"],
    "max_target_tokens": [None, 3, 6],
}
CHAT_WINDOW_VALUES = {"max_length": [52, 57, 64], "template": TEMPLATES, "system": ["Quote.", "Be brief"]}
CHAT_LABEL_VALUES = {"target": ["chat"], "no_answer_text": ["none", "no"], "max_target_tokens": [2, 6]}
QUOTE_WINDOW_VALUES = CHAT_WINDOW_VALUES | {"max_length": [90, 110, 140]}
QUOTE_LABEL_VALUES = CHAT_LABEL_VALUES | {"answers": ["all"], "max_target_tokens": [6, 20, 40]}
QUICK_SEEDS = {SHORT_BERT: 8, SHORT_T5: 4, SHORT_ROBERTA: 3, SHORT_GPT2: 2, SHORT_SMOLLM: 4}


def test_the_reference_knows_every_window_setting():
    defaults = chunker.Config().model_dump()["windows"]
    assert asdict(WindowSettings()) == defaults
    assert WINDOW_VALUES.keys() == defaults.keys()


def test_the_reference_knows_every_label_setting_but_the_one_for_repairs():
    defaults = chunker.Config().model_dump()["labels"]
    del defaults["misaligned"]
    assert asdict(LabelSettings()) == defaults
    assert LABEL_VALUES.keys() == defaults.keys()


def random_text(chance, most_words):
    words = [
        "the ",
        "ferry ",
        "sails ",
        "to ",
        "Bergen. ",
        "unbelievably ",
        "12 ",
        "(Is it?) ",
        "\n \n",
        "船。",
        "。“",
        "لماذا؟ ",
    ]
    return "".join(
        chance.choice(words if chance.random() < 0.9 else AWKWARD) for _ in range(chance.randint(1, most_words))
    )


def random_row(chance, context):
    """Its answers may repeat, overlap, cut a word, or be too long for any window."""
    starts = [chance.randrange(len(context)) for _ in range(chance.randint(0, 4))]
    answers = [(context[start : start + chance.choice([2, 8, 25, 90])], start) for start in starts]
    answers += chance.sample(answers, len(answers) // 2)
    return row(context, *answers, question=random_text(chance, chance.choice([3, 3, 14])))


odd_data = pytest.mark.filterwarnings(
    "ignore:.*tokens are the tokenizer's unknown token",
    "ignore:the tokenizer cannot write",
    "ignore:most answers start or end inside a token",
    "ignore:.*became a special token",
    "ignore:this tokenizer puts nothing between",
    "ignore:most rows are bad",
    "ignore:the windows hold .* times the tokens",
    "ignore:.*a control character",
    "ignore:labels.target. text is for encoder-decoder models",
    "ignore:with this windows.template",
)


def random_batch(chance):
    contexts = [random_text(chance, 70) for _ in range(12)]
    return [row("good", ("good", 0), question="a"), *(random_row(chance, chance.choice(contexts)) for _ in range(30))]


@odd_data
@pytest.mark.parametrize(
    ("name", "seed"),
    [(name, seed) if seed < quick else slow(name, seed) for name, quick in QUICK_SEEDS.items() for seed in range(12)],
)
def test_both_layouts_give_the_references_windows_at_any_settings(project, name, seed):
    chance = random.Random(f"{name} {seed}")
    of_windows, of_labels = (CHAT_WINDOW_VALUES, CHAT_LABEL_VALUES) if name == SHORT_SMOLLM else ({}, {})
    check_both_layouts(project, name, chance, of_windows, of_labels)


@odd_data
@pytest.mark.parametrize("seed", [0, 1, 2, *map(slow, range(3, 12))])
def test_both_layouts_give_the_references_quotes_at_any_settings(project, seed):
    check_both_layouts(project, SHORT_SMOLLM, random.Random(seed), QUOTE_WINDOW_VALUES, QUOTE_LABEL_VALUES)
    for layout in LAYOUTS:
        assert project.invoke_json("verify", layout)["ok"]


def check_both_layouts(project, name, chance, of_windows, of_labels):
    windows = {key: chance.choice(values) for key, values in (WINDOW_VALUES | of_windows).items()}
    labels = {key: chance.choice(values) for key, values in (LABEL_VALUES | of_labels).items()}
    if windows["template"]:
        del windows["question_first"]  # the template sets the order
    rows = random_batch(chance)
    expected = reference_output(name, rows, windows, labels)

    project.configure(rows, name, input={"on_bad_row": "skip"}, windows=windows, labels=labels)
    for layout in LAYOUTS:
        summary = project.run(output={"path": layout, "layout": layout, "token_type_ids": True})
        assert windows_of(summary["output"]) == expected, (layout, windows, labels)
        assert (summary["windows"], summary["tokens"]) == (len(expected), sum(each["length"] for each in expected))


@odd_data
@pytest.mark.filterwarnings("ignore:these settings leave no room")
@pytest.mark.parametrize(
    "name", [SHORT_BERT, SHORT_ROBERTA, slow(SHORT_GPT2), slow(SHORT_XLMR), slow(SHORT_T5), slow(MODERNBERT)]
)
def test_a_compact_output_opens_with_the_references_sentences_and_best_windows(project, name):
    chance = random.Random(name)
    rows, output = random_batch(chance), {"layout": "compact", "token_type_ids": True}
    project.run(rows, name, input={"on_bad_row": "skip"}, windows=USUAL_WINDOWS, output=output)
    for boundaries, top_k in [("sentences", None), ("sentences", 2), ("tokens", 3)] * 2:
        sizes = {"max_length": chance.randint(10, 50), "stride": chance.randint(0, 9)}
        windows = sizes | {"boundaries": boundaries, "top_k": top_k}
        opened = chunker.open(project.output, overrides={"windows": windows})
        assert windows_of(opened) == reference_output(name, rows, windows), windows
