"""Text targets, with tiny models that learn to write their answers."""

import copy

import pytest
import torch
import transformers
from transformers import AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

import chunker
from tests.models.tiny_models import MODELS, tiny_t5
from tests.support import ROBERTA, T5, Project, row

# The answer is no span, and depends on the context.
ROWS = [
    row(word + " one" * n, (answer, None)) for n in range(8) for word, answer in (("sun", "Yes"), ("rain", "No way"))
]
ROWS += [row("fog" + " one" * n) for n in range(8)]


def tiny_led():
    config = MODELS["led"][2]()
    config.dropout = 0.0
    config.init_std = 0.2
    transformers.set_seed(0)
    return AutoModelForSeq2SeqLM.from_config(config)


KINDS = {"led": (ROBERTA, "question", tiny_led), "t5": (T5, "none", tiny_t5)}


@pytest.mark.parametrize(("kind", "layout"), [("led", "compact"), ("t5", "windows")])
def test_a_model_learns_from_shards_and_generates(project, kind, layout):
    name, attention, make_model = KINDS[kind]
    windows = {"template": "question: {question} context: {context}", "max_length": 32, "global_attention": attention}
    labels = {"target": "text", "no_answer_text": "none", "max_target_tokens": 6}
    project.run(ROWS, name, windows=windows, labels=labels, output={"layout": layout})
    dataset = chunker.load(project.output)
    model = make_model()
    tokenizer = transformers.AutoTokenizer.from_pretrained(project.output / "tokenizer")
    collator = chunker.Collator.from_output(project.output) if kind == "led" else DataCollatorForSeq2Seq(tokenizer)
    arguments = Seq2SeqTrainingArguments(
        str(project.folder / "model"),
        num_train_epochs=60,
        learning_rate=5e-3,
        save_strategy="no",
        predict_with_generate=True,
        use_cpu=True,
        report_to=[],
    )
    trainer = Seq2SeqTrainer(
        model, arguments, collator, dataset, compute_metrics=chunker.compute_metrics(project.output)
    )
    assert ("global_attention_mask" in next(iter(trainer.get_train_dataloader()))) == (kind == "led")
    trainer.train()
    assert trainer.evaluate(dataset)["eval_exact_match"] == 100
    answers = list(chunker.predict(project.output, model))
    assert [answer.text for answer in (*answers[:2], answers[-1])] == ["Yes", "No way", ""]

    trainer.save_model()
    project.invoke("predict", "out", "model", "--to", "answers.jsonl")
    assert project.invoke_json("score", "out", "answers.jsonl")["exact_match"] == 100


REPEATED, LONG = "12 12 12 12 12", " ".join(map(str, range(30)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """An output, and a model that has learnt it by heart."""
    project = Project(tmp_path_factory.mktemp("trained"))
    rows = [row("sun", (REPEATED, None)), row("rain and wind", (LONG, None)), row("a fog", ("Yes", None))]
    project.run(rows, T5, windows={"max_length": 32}, labels={"target": "text"})
    model = tiny_t5()
    trainer_of(project, model, num_train_epochs=300, learning_rate=1e-2).train()
    return project, model


def trainer_of(project, model, **arguments):
    settings = {"save_strategy": "no", "predict_with_generate": True, "use_cpu": True, "report_to": []}
    windows, arguments = (
        chunker.open(project.output),
        Seq2SeqTrainingArguments(str(project.folder), **settings | arguments),
    )
    collator, metrics = chunker.Collator.from_output(windows), chunker.compute_metrics(windows)
    return Seq2SeqTrainer(model, arguments, collator, windows, windows, compute_metrics=metrics)


@pytest.mark.parametrize(
    "setting",
    [{"no_repeat_ngram_size": 3}, {"repetition_penalty": 50.0}, {"min_new_tokens": 9}, {"suppress_tokens": [586]}],
)
def test_a_checkpoints_own_settings_do_not_steer_the_answer(trained, setting):
    project, model = trained[0], copy.deepcopy(trained[1])
    model.generation_config.update(**setting)
    assert [answer.text for answer in chunker.predict(project.output, model)] == [REPEATED, LONG, "Yes"]


@pytest.mark.parametrize("forced", [{}, {"forced_bos_token_id": 5}])
def test_a_score_is_the_models_own_log_probability_also_of_a_forced_token(trained, forced):
    project, model = trained[0], copy.deepcopy(trained[1]).eval()
    model.generation_config.update(**forced)
    ids = torch.tensor([chunker.open(project.output)[2]["input_ids"]])
    written = model.generate(ids, max_new_tokens=64)[:, 1:].contiguous()
    expected = -model(ids, labels=written).loss.item() * written.shape[1]
    assert list(chunker.predict(project.output, model))[2].score == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("joins", [True, False])
def test_answers_that_trainer_cut_are_a_warning(trained, joins):
    options = {"eval_do_concat_batches": joins, "per_device_eval_batch_size": 2}
    with pytest.warns(chunker.ChunkerWarning, match=r"1 generated text reached the limit.*generation_max_length"):
        assert trainer_of(*trained, **options).evaluate()["eval_f1"] < 100
    assert trainer_of(*trained, generation_max_length=40, **options).evaluate()["eval_f1"] == 100


def test_predictions_of_other_windows_or_in_another_order_are_refused(trained):
    with pytest.raises(ValueError, match="groups by length"):
        trainer_of(*trained, train_sampling_strategy="group_by_length").evaluate()
    with pytest.raises(ValueError, match="Another data set"):
        trainer_of(*trained).evaluate(chunker.open(trained[0].output).select([2, 2, 0]))
