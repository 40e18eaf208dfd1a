"""Real PyTorch and Trainer, on tiny models with random weights."""

import json
import runpy
import sys

import pytest
import torch
import transformers
from torch.utils.data import DataLoader
from transformers import AutoModelForQuestionAnswering, Trainer, TrainingArguments

import chunker
from tests.models.tiny_models import MODELS, ROWS, tiny
from tests.support import DISTILBERT, ROBERTA, ROOT, code_blocks, like_a_clone, row


def trainer_for(project, model, collator, **arguments):
    settings = {"num_train_epochs": 24, "learning_rate": 1e-2, "save_strategy": "no", "report_to": [], "use_cpu": True}
    dataset = chunker.load(project.output)
    arguments = TrainingArguments(str(project.folder / "model"), **settings | arguments)
    return Trainer(model, arguments, collator, train_dataset=dataset, eval_dataset=dataset)


@pytest.mark.parametrize(
    ("kind", "side"), [("bert", "right"), ("bert", "left"), ("longformer", "right"), ("led", "right")]
)
def test_trainer_learns_from_shards_and_its_predictions_decode(project, kind, side):
    name, attention, _ = MODELS[kind]
    project.run(ROWS, name, windows={"max_length": 32, "global_attention": attention})
    trainer = trainer_for(project, tiny(kind), chunker.Collator.from_output(project.output, padding_side=side))
    assert ("global_attention_mask" in next(iter(trainer.get_train_dataloader()))) == (attention != "none")
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before / 2
    answers = chunker.decode(project.output, trainer.predict(trainer.eval_dataset), padding_side=side)
    assert chunker.score(project.output, answers)["exact_match"] > 90


def test_the_stock_collator_serves_trainer(project):
    project.run(ROWS, windows={"max_length": 32})
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.output / "tokenizer")
    model, collators = (
        tiny("bert"),
        [transformers.DataCollatorWithPadding(tokenizer), chunker.Collator.from_output(project.output)],
    )
    stock, ours = (trainer_for(project, model, collator).evaluate()["eval_loss"] for collator in collators)
    assert stock == pytest.approx(ours)


def test_predictions_that_trainer_shuffled_are_refused(project):
    project.run(ROWS, windows={"max_length": 32})
    collator = chunker.Collator.from_output(project.output)
    trainer = trainer_for(project, tiny("bert"), collator, train_sampling_strategy="group_by_length")
    with pytest.raises(ValueError, match="Trainer shuffles"):
        chunker.decode(project.output, trainer.predict(trainer.eval_dataset))


def test_padding_does_not_change_longformers_logits(project):
    project.run(ROWS[:1], ROBERTA, windows={"global_attention": "question"})
    model, (window,) = tiny("longformer").eval(), project.windows()
    short, long = (
        model(**chunker.Collator.from_output(project.output, pad_to_multiple_of=multiple)([window])).start_logits
        for multiple in (1, 64)
    )
    assert torch.allclose(short, long[:, : window["length"]], atol=1e-5)


def test_tensors_pass_through_dataloader_workers_and_decode(project):
    project.run(ROWS)
    dataset = chunker.load(project.output).with_format("torch", columns=["input_ids", "start_positions"])
    collator = chunker.Collator.from_output(project.output)
    loader = DataLoader(dataset, 8, collate_fn=collator, num_workers=1, multiprocessing_context="spawn")
    for theirs, ours in zip(loader, chunker.batches(project.output, 8), strict=True):
        assert all(theirs[name].equal(ours[name]) and theirs[name].dtype == torch.int64 for name in theirs)
    logits = torch.zeros(len(dataset), 16, dtype=torch.bfloat16, requires_grad=True)
    assert len(chunker.decode(project.output, logits, logits)) == len(ROWS)


@pytest.fixture
def example(monkeypatch, capsys):
    """Runs an example in this process, and gives the figures that it prints."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    return run


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_the_examples_train_save_and_score(tmp_path, example):
    data, start, trained = tmp_path / "data", tmp_path / "start", tmp_path / "trained"
    added = {"tokenizer.special_tokens.additional_special_tokens": ["[ROW]"]}
    chunker.run(ROOT / "configs/bert.yaml", overrides={"output.path": str(data), **added})
    tiny("bert").save_pretrained(start)
    figures = example("finetune.py", data, start, trained, "--epochs=1")
    assert figures["samples"] == 9
    assert example("score.py", data / "validation", trained, "--null-threshold=0") == pytest.approx(figures)
    assert 30522 in chunker.Chunker.load(trained).chunk("Which?", "a [ROW] b")[0]["input_ids"]


def test_a_trained_model_finds_an_answer_deep_in_a_document(project):
    project.run([row()], DISTILBERT, windows={"max_length": 64, "stride": 16})
    live, model = chunker.Chunker.from_output(project.output), AutoModelForQuestionAnswering.from_pretrained(DISTILBERT)
    filler = "The harbour was quiet that morning. " * 30
    windows = live.chunk("Where does the ferry sail to?", f"{filler}The ferry sails to Bergen every day. {filler}")
    result = model(**live.collator()(windows))
    assert [answer.text for answer in live.decode(windows, result.start_logits, result.end_logits)] == ["Bergen"]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_the_manuals_snippets(tmp_path, monkeypatch):
    like_a_clone(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"model": tiny("bert")}
    _whole_job, *loading = code_blocks("docs/loading.md", "python")  # which has a test of its own
    later = [*code_blocks("docs/answers.md", "python"), *code_blocks("docs/checking.md", "python")]
    exec("".join([*loading, *later]), names)
    assert len(names["answers"]) == 9
    assert names["answer"].text in "The boat is in Oslo."


@pytest.mark.parametrize("side", ["right", "left"])
def test_batches_that_trainer_does_not_join(project, side):
    project.run(ROWS, windows={"max_length": 32})
    figures = []
    for joins in (True, False):
        collator = chunker.Collator.from_output(project.output, padding_side=side)
        trainer = trainer_for(project, tiny("bert"), collator, eval_do_concat_batches=joins)
        trainer.compute_metrics = chunker.compute_metrics(project.output, padding_side=side)
        figures.append(trainer.evaluate()["eval_f1"])
    assert figures[0] == figures[1] > 0
