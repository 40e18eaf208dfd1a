"""Ids are those that `AutoTokenizer` gives for the same folder, whatever lies beside tokenizer.json."""

import json
import shutil
import sys

import pytest

import chunker
from tests.support import (
    BERT,
    MPNET,
    ROBERTA,
    SHORT_BERT,
    SHORT_GPT2,
    SHORT_ROBERTA,
    SHORT_SMOLLM,
    SHORT_T5,
    row,
    spans,
    tokenizer_folder,
)

transformers = pytest.importorskip("transformers")

CASED = "google-bert/bert-base-cased"
TEXT = "Héllo BERGEN 大阪 <n>wet</n> Covid19x, so"


def copy_of(project, name, **files):
    folder = shutil.copytree(tokenizer_folder(name), project.folder / "model", ignore=shutil.ignore_patterns("model*"))
    for stem, values in files.items():
        path = folder / f"{stem}.json"
        path.write_text(json.dumps((json.loads(path.read_bytes()) if path.exists() else {}) | values))
    return folder


def added(*contents, first, **options):
    flags = dict.fromkeys(["lstrip", "rstrip", "single_word", "special"], False) | {"normalized": True} | options
    return {"added_tokens_decoder": {id: {"content": each, **flags} for id, each in enumerate(contents, first)}}


@pytest.mark.filterwarnings(
    "ignore:.*tokens are the tokenizer's unknown token", "ignore:this tokenizer puts nothing between"
)
@pytest.mark.parametrize(
    ("name", "files"),
    [
        (CASED, {"tokenizer_config": {"do_lower_case": True}}),
        (CASED, {"tokenizer_config": {"strip_accents": True}}),
        (SHORT_BERT, {"tokenizer_config": {"do_lower_case": False}}),
        (SHORT_BERT, {"tokenizer_config": {"strip_accents": False}}),
        (MPNET, {"tokenizer_config": {"do_lower_case": False}}),
        (SHORT_BERT, {"tokenizer_config": {"do_lower_case": False, "tokenizer_class": "PreTrainedTokenizerFast"}}),
        (SHORT_BERT, {"tokenizer_config": {"tokenize_chinese_chars": False}}),
        (BERT, {"tokenizer_config": added("covid19x", "<n>", first=30522)}),
        (BERT, {"added_tokens": {"<n>": 30523, "covid19x": 30522}}),
        (
            BERT,
            {"tokenizer_config": {"additional_special_tokens": ["[A]"]}, "added_tokens": {"[A]": 30522, "<n>": 30523}},
        ),
        (SHORT_ROBERTA, {"tokenizer_config": {"add_prefix_space": True}}),
        (SHORT_ROBERTA, {"tokenizer_config": {"do_lower_case": True}}),
        (ROBERTA, {"tokenizer_config": added("<n>", first=50265, lstrip=True)}),
        (SHORT_GPT2, {"tokenizer_config": {"add_prefix_space": True, "pad_token": "<pad>"}}),
        (SHORT_T5, {"tokenizer_config": {"add_prefix_space": False}}),
    ],
)
def test_settings_beside_the_file_are_followed(project, name, files):
    folder = copy_of(project, name, **files)
    try:
        oracle = transformers.AutoTokenizer.from_pretrained(folder)
    except (ValueError, TypeError):
        pytest.skip("this version of transformers cannot follow them itself")
    (window,) = project.chunk([row(TEXT, question="Why?")], folder, windows={"max_length": 64})
    encoded = oracle("Why?", TEXT)
    assert window["input_ids"] == encoded["input_ids"]
    assert project.read_json("manifest.json")["tokenizer"]["vocab_size"] == len(oracle)
    assert chunker.Chunker.from_output(project.output).chunk("Why?", TEXT)[0]["input_ids"] == encoded["input_ids"]


def test_a_setting_that_cannot_be_followed_without_transformers_is_refused(project, monkeypatch):
    folder = copy_of(project, SHORT_T5, tokenizer_config={"add_prefix_space": False})
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(chunker.ConfigError, match=r"another add_prefix_space .*qa-chunker\[convert\]"):
        project.run([row()], folder)


@pytest.mark.parametrize("answer", ["Bergen", "B", "é", "\nB"])
def test_offsets_are_right_after_an_added_token(project, answer):
    folder = copy_of(project, SHORT_ROBERTA, tokenizer_config={"add_prefix_space": True})
    tokens = {"special_tokens": {"additional_special_tokens": ["<n>", "</n>"]}}
    project.run(
        [row(f"Port <n>{answer}</n> is wet.", (answer, 8))], folder, tokenizer=tokens, windows={"max_length": 32}
    )
    assert spans(project.output) == [(8 + answer.startswith("\n"), 8 + len(answer))]


@pytest.mark.filterwarnings("ignore:this tokenizer puts nothing between")
@pytest.mark.parametrize("name", [SHORT_GPT2, SHORT_SMOLLM, SHORT_BERT, SHORT_ROBERTA, SHORT_T5])
def test_token_types_are_stored_only_for_models_that_take_them(project, name):
    (window,) = project.chunk([row("a")], name)
    oracle = transformers.AutoTokenizer.from_pretrained(tokenizer_folder(name))
    assert window.get("token_type_ids") == oracle("Which one?", "a").get("token_type_ids")
