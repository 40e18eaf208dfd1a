"""Chat windows with the real Trainer, TRL and `generate`."""

import json
import re
import shutil

import pytest
import torch
import trl
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import chunker
from chunker.readers import local_model
from tests.chat import CHAT, prompts
from tests.models.commands import invoke_script
from tests.models.tiny_models import tiny, tiny_llama, tiny_t5
from tests.support import SMOLLM, Project, code_blocks, read_jsonl, row, sample_rows

ROWS = [row(f"{'one ' * n}sun over Oslo", ("Oslo", 4 * n + 9)) for n in range(4)]
ROWS += [row(f"{'one ' * n}rain", ("Yes it is", None)) for n in range(4)]
ROWS += [row(f"{'one ' * n}fog") for n in range(4)]
QUIET = {"save_strategy": "no", "use_cpu": True, "report_to": []}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, short_smollm):
    """An output with a short message, and a model that has learnt it by heart."""
    project = Project(tmp_path_factory.mktemp("trained")).configure(ROWS, **CHAT)
    project.run(
        name=short_smollm,
        windows={"template": "Q\n{question} C\n{context} A"},
        labels={"no_answer_text": "none"},
        output={"layout": "compact"},
    )
    windows, model = chunker.open(project.output), tiny_llama()
    steps = {"max_steps": 150, "per_device_train_batch_size": 6, "learning_rate": 1e-2}
    Trainer(
        model, TrainingArguments(project.folder, **steps, **QUIET), chunker.Collator.from_output(windows), windows
    ).train()
    return project, model


def test_a_model_learns_to_answer_and_to_stop_and_its_quotes_get_their_place(trained):
    project, model = trained
    answers = list(chunker.predict(project.output, model))
    assert [(each.text, each.start, each.end) for each in answers[3::4]] == [
        ("Oslo", 21, 25),
        ("Yes it is", None, None),
        ("", None, None),
    ]
    model.save_pretrained(project.folder / "model")
    project.invoke("predict", "out", "model", "--to", "answers.jsonl")
    assert [each["start"] for each in read_jsonl(project.folder / "answers.jsonl")] == [each.start for each in answers]
    assert project.invoke_json("score", "out", "answers.jsonl")["exact_match"] == 100


def test_ask_gives_a_chat_model_the_windows_that_it_was_trained_on(trained, project, short_smollm):
    training, model = trained
    shutil.copytree(short_smollm, project.folder / "model")
    model.save_pretrained(project.folder / "model")
    chunker.Chunker.from_output(training.output).save(project.folder / "model")
    project.write("a.txt", ROWS[3]["context"])
    asked = ("--model", "model", "--question", ROWS[3]["question"])
    (answer,) = project.invoke_json("ask", "a.txt", *asked)["answers"]
    assert (answer["text"], answer["start"]) == ("Oslo", 21)


@pytest.mark.parametrize(("opening", "closing"), [("[THINK]", "[/THINK]"), ("<|channel>", "<channel|>")])
def test_thoughts_in_special_tokens_are_left_out_and_alone_are_a_failure(
    project, short_smollm, monkeypatch, opening, closing
):
    tokenizer = Tokenizer.from_file(str(short_smollm / "tokenizer.json"))
    tokenizer.add_special_tokens([opening, closing])
    folder = shutil.copytree(short_smollm, project.folder / "tokenizer")
    tokenizer.save(str(folder / "tokenizer.json"))
    project.configure([row("one sun over Oslo"), row("fog")], **CHAT).run(name=folder, windows={"max_length": 200})
    model = tiny_llama()
    model.resize_token_embeddings(tokenizer.get_vocab_size(), mean_resizing=False)
    model.save_pretrained(project.folder / "model")
    replies = [(f"{opening}sun{closing}Oslo", False), (f"{opening}fog", True)]
    written = [(tokenizer.encode(text).ids, -1.0, cut_off) for text, cut_off in replies]
    monkeypatch.setattr(local_model, "_generate", lambda *_: written)

    done = project.invoke_json("predict", "out", "model", "--to", "a.jsonl", "--partial")
    assert (done["failed"], done["cut_off"]) == (1, 1)
    answers = read_jsonl(project.folder / "a.jsonl")
    assert [(each["text"], each["status"]) for each in answers] == [("Oslo", "found"), ("", "unread")]


def test_a_model_that_was_saved_for_one_quote_is_named_when_all_are_asked_for(trained, project, short_smollm):
    trained[1].save_pretrained(project.folder / "model")
    project.configure([row("fog")], **CHAT).run(name=short_smollm, windows={"max_length": 200})
    chunker.Chunker.from_output(project.output).save(project.folder / "model")
    project.run(labels={"answers": "all"})
    warnings = project.invoke_json("predict", "out", "model", "--to", "a.jsonl")["warnings"]
    assert warnings[0].endswith("labels.answers first, not all")


def test_a_prompt_is_read_once_although_the_checkpoint_has_no_cache(trained):
    model, widths = tiny_llama(), []
    model.config.use_cache = model.generation_config.use_cache = False
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: widths.append(inputs[0].shape[1]))
    list(chunker.predict(trained[0].output, model, max_answer_tokens=5))
    assert widths[1:] == [1, 1, 1, 1]


def test_a_prompt_and_reply_beyond_the_models_positions_are_refused(trained):
    model, windows = tiny_llama(), chunker.open(trained[0].output)
    model.config.max_position_embeddings = int(windows.column("prompt_length").max()) + 5
    assert len(list(chunker.predict(windows, model, max_answer_tokens=5))) == len(ROWS)
    with pytest.raises(chunker.OutputError, match=r"its reply may have 6 more\. Lower windows\.max_length"):
        chunker.predict(windows, model, max_answer_tokens=6)


def test_a_chunker_gives_the_same_answers(trained):
    project, model = trained
    (answer,) = chunker.Chunker.from_output(project.output).predict(model, "Which one?", ROWS[1]["context"])
    assert (answer.text, answer.start) == ("Oslo", 13)


def test_a_model_of_another_kind_is_refused(trained):
    for model in (tiny("bert"), tiny_t5()):
        with pytest.raises(ValueError, match="needs a decoder-only model"):
            list(chunker.predict(trained[0].output, model))


def test_batched_answers_are_those_of_one_window_at_a_time(project):
    rows = [
        each | {"context": each["context"][: 100 + 60 * n], "answers": []} for n, each in enumerate(sample_rows()[:3])
    ]
    project.configure(rows, **CHAT).run(windows={"max_length": 384}, labels={"max_target_tokens": 16})
    windows, tokenizer = chunker.open(project.output), AutoTokenizer.from_pretrained(project.output / "tokenizer")
    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype="float32")
    assert len({*windows.column("prompt_length")}) == len(rows)
    for answer, passage in zip(chunker.predict(windows, model), windows.passages(), strict=True):
        inputs = tokenizer.apply_chat_template(passage.messages, add_generation_prompt=True, return_tensors="pt")
        alone = model.generate(**inputs, max_new_tokens=16, output_logits=True, return_dict_in_generate=True)
        written = tokenizer.decode(alone.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        assert answer.text.casefold().strip('"') == written.casefold().strip().strip('"')
        assert answer.score == pytest.approx(torch.cat(alone.logits).log_softmax(-1).amax(-1).sum().item(), abs=1e-3)


def loss_on_answers(model, windows):
    """The mean over all answer tokens, one unpadded window at a time."""
    losses = []
    for window, prompt in zip(windows, prompts(windows), strict=True):
        ids = torch.tensor(window["input_ids"])
        logits = model(ids[None]).logits[0, len(prompt) - 1 : -1]
        losses += torch.nn.functional.cross_entropy(logits, ids[len(prompt) :], reduction="none").tolist()
    return sum(losses) / len(losses)


@pytest.mark.parametrize("kind", ["Trainer", "SFTTrainer"])
def test_the_loss_is_that_of_the_answers_alone(either, trained, short_smollm, kind):
    either.configure(ROWS, **CHAT)  # with another message than the model has learnt
    either.run(name=short_smollm, windows={"max_length": 160})
    windows, model = chunker.open(either.output), tiny_llama()
    model.load_state_dict(trained[1].state_dict())
    expected, step = loss_on_answers(model, list(windows)), {"max_steps": 1, "per_device_train_batch_size": len(ROWS)}
    if kind == "Trainer":
        arguments = TrainingArguments(either.folder, **step, **QUIET)
        trainer = Trainer(model, arguments, chunker.Collator.from_output(windows), windows)
    else:
        tokenizer = AutoTokenizer.from_pretrained(either.output / "tokenizer")
        arguments = trl.SFTConfig(either.folder, max_length=None, bf16=False, **step, **QUIET)
        trainer = trl.SFTTrainer(model, arguments, train_dataset=windows.to_dataset(), processing_class=tokenizer)
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-4)


def test_the_guide_from_a_raw_file_to_scores(project, short_smollm, monkeypatch):
    paragraphs = [{"context": each.pop("context") + " " * n, "qas": [each]} for n, each in enumerate(sample_rows())]
    project.write("COVID-QA.json", json.dumps({"data": [{"paragraphs": paragraphs}]}))
    project.write("papers.yaml", code_blocks("docs/chat.md", "yaml")[0])
    # A folder of the model's name takes its place, with random weights that train quickly.
    shutil.copytree(short_smollm, project.folder / SMOLLM)
    tiny_llama(tied=False).save_pretrained(project.folder / SMOLLM)
    before, after = code_blocks("docs/chat.md", "sh")
    assert "f1" in invoke_script(project, before)
    monkeypatch.chdir(project.folder)
    names = {}
    for block in code_blocks("docs/chat.md", "python"):
        exec(re.sub(r"max_steps=\d+", "max_steps=2", block), names)
    assert "f1" in invoke_script(project, after)
