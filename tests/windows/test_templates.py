"""`windows.template`."""

import pytest

import chunker
from tests.reference import plain_tokenizer
from tests.support import FLAN, ROBERTA, SHORT_BERT, row, sample_rows, spans, tokenizer_folder

PROMPT = "question: {question} context: {context}"
TEXT = {"target": "text"}


@pytest.mark.filterwarnings("ignore:.*the model states a limit", "ignore:the tokenizer cannot write")
def test_a_one_window_row_has_the_ids_of_the_filled_in_prompt(project):
    oracle = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(tokenizer_folder(FLAN))
    rows = [each for each in sample_rows() if each["language"] != "zh"]
    rows.append(row("Of {question} and {0}", ("{0}", 18), question="Is {context} here? "))
    windows = project.chunk(rows, FLAN, windows={"template": PROMPT, "max_length": 4096}, labels=TEXT)
    for window, each in zip(windows, rows, strict=True):
        assert window["input_ids"] == oracle(f"question: {each['question']} context: {each['context']}")["input_ids"]
        assert window["labels"] == oracle(text_target=[*each["answers"]["text"], ""][0])["input_ids"]
        assert "start_positions" not in window


def test_where_tokens_carry_their_space_each_part_is_tokenized_alone(project):
    (window,) = project.chunk(
        [row("It rained", question="Why")], ROBERTA, windows={"template": PROMPT, "max_length": 32}
    )
    tokens = list(map(plain_tokenizer(ROBERTA).id_to_token, window["input_ids"]))
    assert " ".join(tokens) == "<s> question : Ġ Why Ġcontext : Ġ It Ġr ained </s>"


def test_special_tokens_count_in_a_templates_own_words_alone(either):
    rows = [row("[SEP] 2", ("2", 6), question="[SEP]")]
    either.run(rows, windows={"template": "{question} [SEP] {context}"})
    tokens = map(plain_tokenizer(SHORT_BERT).id_to_token, chunker.open(either.output)[0]["input_ids"])
    assert " ".join(tokens) == "[CLS] [ sep ] [SEP] [ sep ] 2 [SEP]"
    assert spans(either.output) == [(6, 7)]


@pytest.mark.parametrize("template", ["{question}", "{question} {context} {context}", "{question} {context} {title}"])
def test_a_wrong_template(project, template):
    with pytest.raises(chunker.ConfigError, match=r"windows\.template: it must hold"):
        project.run([row()], windows={"template": template})
