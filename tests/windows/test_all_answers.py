"""With `labels.answers: all`, a chat window's target quotes every answer in it."""

import pytest

import chunker
from tests.chat import CHATML, prompts, text_of
from tests.support import FERRY, SHORT_BERT, SHORT_SMOLLM, row, windows_of

ALL = {
    "name": SHORT_SMOLLM,
    "windows": {"max_length": 300, "stride": 4},
    "labels": {"target": "chat", "answers": "all", "max_target_tokens": 24},
}
END = "<|im_end|>"
THREE = row(FERRY, ("at night.", 54), ("The ferry", 0), ("at noon.", 22))


def replies(output):
    return [text_of(window["labels"]) for window in chunker.open(output)]


@pytest.mark.parametrize(
    ("given", "target", "unused"),
    [
        (THREE, "The ferry \nat noon. \nat night.", 0),
        (row(FERRY, (FERRY[:30], 0), ("ferry", 4), ("noon", 25)), "ferry \nnoon", 1),
        (row(FERRY, ("Bergen", 47), ("noon", 25), ("Bergen", 15)), "Bergen \nnoon", 1),
        (row(FERRY, ("Yes", -1), ("Bergen", -1), ("Yes", -1), ("ferry", 4)), "ferry \nBergen \nYes", 0),
        (row("a \r\n\n b\u2028c  d; 12", ("a \r\n\n b\u2028c  d", 0), ("12", 13)), "a b c  d \n12", 0),
        (row(FERRY), "NO ANSWER", 0),
    ],
    ids=["order", "overlap", "one text twice", "free", "line breaks", "none"],
)
def test_the_target_has_a_line_for_each_answer(either, given, target, unused):
    summary = either.run([given], **ALL)
    assert replies(either.output) == [target + END]
    assert (summary["unused_answers"], summary["cut_targets"]) == (unused, 0)
    assert summary["tokens"] == len(chunker.open(either.output)[0]["input_ids"])
    assert either.invoke_json("verify", "out")["ok"]


@pytest.mark.parametrize(
    ("limit", "target", "cut", "unused"),
    [
        (13, f"The ferry \nat noon. \nat night.{END}", 0, 0),
        (12, "The ferry \nat noon. \nat night.", 1, 0),
        (6, "The ferry \nat noon", 1, 2),
    ],
)
def test_too_many_quotes_are_cut_and_counted(either, limit, target, cut, unused):
    summary = either.configure([THREE], **ALL).run(labels={"max_target_tokens": limit})
    assert replies(either.output) == [target]
    assert (summary["cut_targets"], summary["unused_answers"]) == (cut, unused)
    checked = either.invoke_json("check", either.config)
    assert (checked["cut_targets"], checked["unused_answers"], checked["tokens"]) == (cut, unused, summary["tokens"])
    assert either.invoke_json("verify", "out")["ok"]


def test_the_prompt_asks_for_every_quote_also_without_answers_and_in_a_saved_chunker(either):
    either.run([THREE], **ALL)
    labelled = prompts(windows_of(either.output))
    assert "one on each line" in text_of(labelled[0])
    chunker.Chunker.from_output(either.output).save(either.folder / "model")
    live = chunker.Chunker.load(either.folder / "model").chunk("Which one?", FERRY)
    assert prompts(live) == labelled
    assert chunker.Chunker.from_output(live)._settings.config.labels.answers == "all"
    either.run(input={"columns": {"answers": None}})
    assert prompts(windows_of(either.output)) == labelled
    assert either.invoke_json("verify", "out")["ok"]


def test_show_lists_each_quote(either):
    either.configure([THREE], **ALL).run(output={"offsets": False})
    (window,) = either.invoke_json("show", "out")["windows"]
    assert [label["text"] for label in window["labels"]] == ["The ferry", "at noon.", "at night."]


@pytest.mark.parametrize(("stored", "wanted"), [("first", "all"), ("all", "first")])
def test_a_switch_to_or_from_all_needs_a_run_unless_there_are_no_labels(project, stored, wanted):
    project.configure([THREE], **ALL).run(labels={"answers": stored}, output={"layout": "compact"})
    with pytest.raises(chunker.ConfigError, match=r"to or from all, .* run again"):
        chunker.open(project.output, overrides={"labels.answers": wanted})
    project.run(labels={"answers": wanted})
    assert project.invoke_json("verify", "out")["ok"]
    expected = prompts(windows_of(project.output))[:1]
    project.run(labels={"answers": stored}, input={"columns": {"answers": None}})
    assert prompts(chunker.open(project.output, overrides={"labels.answers": wanted})) == expected


@pytest.mark.filterwarnings("ignore:train and test share")
def test_splits_may_differ_in_it(project):
    project.configure([THREE], **ALL).run(splits={"train": {}, "test": {"labels": {"answers": "first"}}})
    asked = [text_of(chunker.open(project.output, split=name)[0]["input_ids"]) for name in ("train", "test")]
    assert ["one on each line" in each for each in asked] == [True, False]


@pytest.mark.parametrize("target", ["span", "text"])
def test_only_chat_takes_it(project, target):
    with pytest.raises(chunker.ConfigError, match=rf"labels: answers: all .* the target is {target}; set"):
        project.run([THREE], labels={"answers": "all", "target": target})


@pytest.mark.filterwarnings("ignore:the chat template")
def test_the_tokenizer_must_have_a_line_break(project):
    tokenizer = {"chat_template": str(project.write("t.jinja", CHATML)), "special_tokens": {"eos_token": "[SEP]"}}
    with pytest.raises(chunker.ConfigError, match="cannot write a line break"):
        project.configure([THREE], **ALL).run(name=SHORT_BERT, tokenizer=tokenizer)
