"""Where a chat template comes from, what it is given, and which ones are refused."""

import json
import shutil

import pytest
import tokenizers

import chunker
from tests.chat import CHATML, SHORT_CHAT, TURNS, text_of
from tests.reference import plain_tokenizer
from tests.support import FERRY, GPT2, SHORT_BERT, SHORT_ROBERTA, SHORT_SMOLLM, row, tokenizer_folder


@pytest.fixture
def chat(project):
    return project.configure([row("Oslo", ("Oslo", 0))], **SHORT_CHAT).configure(windows={"max_length": 200})


def window_with(project, template, **settings):
    project.write("own.jinja", template)
    (window,) = project.chunk(tokenizer={"chat_template": "own.jinja", **settings})
    return text_of(window["input_ids"], project.tokenizer)


def test_the_config_beats_the_jinja_file_which_beats_the_tokenizers_config(chat):
    folder = chat.folder / "model"
    shutil.copytree(tokenizer_folder(SHORT_SMOLLM), folder, ignore=shutil.ignore_patterns("model*"))
    named = [{"name": "tool_use", "template": "Tools"}, {"name": "default", "template": f"First {CHATML}"}]
    chat.write("model/tokenizer_config.json", json.dumps({"chat_template": named}))
    assert text_of(chat.chunk(name=folder)[0]["input_ids"]).startswith("First")
    chat.write("model/chat_template.jinja", f"Second {CHATML}")
    assert text_of(chat.chunk()[0]["input_ids"]).startswith("Second")
    assert window_with(chat, f"Third {CHATML}").startswith("Third")
    assert window_with(chat, f"Edited {CHATML}").startswith("Edited")


def test_status_names_an_edited_template(chat):
    chat.write("own.jinja", CHATML)
    chat.run(tokenizer={"chat_template": "own.jinja"})
    chat.write("own.jinja", f"Edited {CHATML}")
    assert "its chat template changed" in chat.invoke("status", chat.config, code=1).stdout


def test_a_template_saved_on_windows_is_the_same_template(chat):
    assert window_with(chat, "\ufeff" + CHATML.replace("\n", "\r\n")) == window_with(chat, CHATML)


def test_it_gets_typed_variables_the_special_tokens_and_a_fixed_date(chat):
    start = "{{ eos_token }}{{ strftime_now('%d %b %Y') }} {{ 'on' if flag else 'off' }} {{ n + 1 }} {{ to | tojson }} "
    text = window_with(chat, start + CHATML, chat_variables={"flag": False, "n": 2, "to": ["Tromsø", "3.10"]})
    assert text.startswith('<|im_end|>26 Jul 2024 off 3 ["Tromsø", "3.10"] <|im_start|>')


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("\n{% if %}", "not valid Jinja in line 2"),
        ("{{ raise_exception('Images only') }}", r"fails on a plain conversation \(Images only\).*windows\.system"),
        ("{{ ''.__class__.__mro__[1] }}" + CHATML, "unsafe"),
        ("{{ messages.pop() }}" + CHATML, "unsafe"),
        ("", "does not show a user's message once and unchanged"),
        ("Hello", "does not show a user's message once and unchanged"),
        (CHATML + CHATML, "does not show a user's message once and unchanged"),
        (CHATML.replace("m.content", "m.content | tojson"), "does not show a user's message once and unchanged"),
        (CHATML.replace("in messages", "in messages if m.role != 'system'"), "leaves out a system message"),
        (CHATML.replace("in messages", "in messages if m.role != 'assistant'"), "the assistant's message"),
    ],
)
def test_a_template_that_cannot_serve_is_refused(chat, template, reason):
    with pytest.raises(chunker.ConfigError, match=f"the chat template .*{reason}.*tokenizer.chat_template"):
        window_with(chat, template)


def test_no_template_is_an_error_that_names_the_key(chat):
    with pytest.raises(chunker.ConfigError, match=r"no chat template.*tokenizer\.chat_template"):
        chat.run(name=SHORT_BERT)
    with pytest.raises(chunker.ConfigError, match=r"tokenizer\.chat_template: cannot read .*gone\.jinja"):
        chat.run(tokenizer={"chat_template": "gone.jinja"})


def test_another_models_template_is_a_warning_and_answers_end_with_the_eos_token(chat):
    with pytest.warns(chunker.ChunkerWarning, match=r"answers end with <\|endoftext\|>"):
        assert window_with(chat.configure(name=GPT2), CHATML).endswith("assistant\nOslo<|endoftext|>")


def test_without_an_end_of_turn_the_next_turns_start_ends_the_answer(chat):
    assert window_with(chat, CHATML.replace("<|im_end|>", "")).endswith("assistant\nOslo<|im_start|>")


def test_a_model_that_would_think_is_a_warning_until_that_is_decided(chat):
    thoughts = "{% if m.role == 'assistant' %}<think></think>{% endif %}{{ m.content }}"
    switch = "{% if add_generation_prompt and enable_thinking is false %}<think></think>{% endif %}"
    template = CHATML.replace("{{ m.content }}", thoughts) + switch
    with pytest.warns(chunker.ChunkerWarning, match="enable_thinking: false"):
        window_with(chat, template)
    assert window_with(chat, template, chat_variables={"enable_thinking": False}).endswith("</think>Oslo<|im_end|>")


def test_a_prompt_that_does_not_lead_up_to_the_answer_is_a_warning(chat):
    with pytest.warns(chunker.ChunkerWarning, match="but its answers follow"):
        window_with(chat, TURNS)


def test_a_marker_that_is_not_special_still_stays_text_in_the_data(chat):
    id = plain_tokenizer(SHORT_SMOLLM).get_vocab_size()
    marker = {"content": "<turn>", "special": False, "normalized": False}
    folder = chat.folder / "model"
    shutil.copytree(tokenizer_folder(SHORT_SMOLLM), folder, ignore=shutil.ignore_patterns("model*"))
    chat.write("model/tokenizer_config.json", json.dumps({"added_tokens_decoder": {id: marker}}))
    chat.write("own.jinja", CHATML.replace("<|im_start|>", "<turn>"))
    (window,) = chat.chunk([row("a <turn> b")], folder, tokenizer={"chat_template": "own.jinja"})
    assert window["input_ids"].count(id) == 3
    chat.write("own.jinja", "{{ '<turn>' if tools }}" + CHATML)
    assert id not in chat.chunk()[0]["input_ids"]


def test_an_added_token_is_matched_in_the_data_though_the_system_message_names_it(chat):
    added = {"special_tokens": {"additional_special_tokens": ["[ROW]"]}}
    (window,) = chat.chunk([row("a [ROW] b")], tokenizer=added, windows={"system": "Rows start with [ROW]."})
    assert window["input_ids"].count(plain_tokenizer(SHORT_SMOLLM).get_vocab_size()) == 2


@pytest.mark.parametrize(
    "settings", [{"windows": {"system": "Be brief"}}, {"tokenizer": {"chat_variables": {"enable_thinking": False}}}]
)
def test_a_chat_key_without_the_chat_target_is_a_warning(project, settings):
    with pytest.warns(chunker.ChunkerWarning, match=r"does nothing unless labels\.target is chat"):
        project.run([row()], **settings)


def test_a_text_target_for_a_decoder_is_a_warning_that_names_chat(project):
    with pytest.warns(chunker.ChunkerWarning, match=r"set labels\.target: chat"):
        project.run([row()], SHORT_SMOLLM, labels={"target": "text"})


def test_there_is_one_bos_though_both_the_tokenizer_and_the_template_add_it(chat):
    chat.configure(name=SHORT_ROBERTA)
    text = window_with(chat, "{{ bos_token }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
    assert text.startswith("<s>Quote.</s>Passage")
    assert text.endswith("NO ANSWER</s>Oslo</s>")


def with_spaces_as_marks(folder, prepend):
    """A SentencePiece-like tokenizer, which puts its mark for a space before no text, the first, or every one."""
    pieces = ["<unk>", "</s>", "\n", "▁", "at", "▁at", "▁noon", "NO", "▁NO", "▁ANSWER", "a", "▁a"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], 0))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme=prepend)
    tokenizer.add_special_tokens(["<unk>", "</s>", "[/INST]"])
    (folder / "marks").mkdir()
    tokenizer.save(str(folder / "marks/tokenizer.json"))
    return folder / "marks"


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize(
    ("prepend", "prompt_end", "gap", "first_tokens"),
    [
        (None, "[/INST]", " ", ["Ġat", "ĠNO"]),
        (None, "[/INST]", "", ["at", "NO"]),
        ("never", "[/INST]", " ", ["▁at", "▁NO"]),
        ("first", "[/INST]", " ", ["▁at", "▁NO"]),
        ("always", "[/INST]", " ", ["▁at", "▁NO"]),
        ("first", "[/INST]\n", "", ["at", "NO"]),
    ],
)
def test_an_answer_starts_with_the_token_that_it_has_in_the_whole_conversation(
    either, prepend, prompt_end, gap, first_tokens
):
    name = with_spaces_as_marks(either.folder, prepend) if prepend else SHORT_SMOLLM
    end = "</s>" if prepend else "<|im_end|>"
    turn = f"{{{{ m.content + {prompt_end!r} if m.role == 'user' else {gap!r} + m.content + {end!r} }}}}"
    either.write("own.jinja", f"{{% for m in messages %}}{turn}{{% endfor %}}")
    settings = {"tokenizer": {"chat_template": "own.jinja"}, "windows": {"max_length": 400}}
    either.run([row(FERRY, ("at noon", 22)), row(FERRY)], name, labels={"target": "chat"}, **settings)
    starts = [window["labels"][window["prompt_length"]] for window in chunker.open(either.output)]
    assert list(map(plain_tokenizer(str(name)).id_to_token, starts)) == first_tokens
    assert either.invoke_json("verify", "out")["ok"]


@pytest.mark.parametrize(
    ("limit", "label"),
    [(4, "The ferry left Berg"), (5, "The ferry left Bergen"), (6, "The ferry left Bergen<|im_end|>")],
)
def test_a_cut_answer_does_not_end_its_turn(either, limit, label):
    either.configure([row(FERRY, ("The ferry left Bergen", 0))], **SHORT_CHAT)
    either.run(windows={"max_length": 200}, labels={"max_target_tokens": limit, "no_answer_text": "none"})
    assert text_of(chunker.open(either.output)[0]["labels"]) == label
    assert either.invoke_json("verify", "out")["ok"]
