"""Text targets, with tiny models that learn to write their answers."""

import pytest
import transformers
from transformers import AutoModelForSeq2SeqLM, DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

import chunker
from tests.models.test_training import MODELS
from tests.support import ROBERTA, T5, row

# The answer is no span, and depends on the context.
ROWS = [
    row(word + " one" * n, (answer, None)) for n in range(8) for word, answer in (("sun", "Yes"), ("rain", "No way"))
]
ROWS += [row("fog" + " one" * n) for n in range(8)]
KINDS = {
    "led": (ROBERTA, "question", lambda: MODELS["led"][2]()),
    "t5": (
        T5,
        "none",
        lambda: transformers.T5Config(
            d_model=32, d_kv=16, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0
        ),
    ),
}


@pytest.mark.parametrize(("kind", "layout"), [("led", "compact"), ("t5", "windows")])
def test_a_model_learns_from_shards_and_generates(project, kind, layout):
    name, attention, make_config = KINDS[kind]
    windows = {"template": "question: {question} context: {context}", "max_length": 32, "global_attention": attention}
    labels = {"target": "text", "no_answer_text": "none", "max_target_tokens": 6}
    project.run(ROWS, name, windows=windows, labels=labels, output={"layout": layout})
    dataset, config = chunker.load(project.output), make_config()
    config.dropout, config.dropout_rate, config.init_std = 0.0, 0.0, 0.2
    transformers.set_seed(0)
    model = AutoModelForSeq2SeqLM.from_config(config)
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
    project.cli("predict", "out", "model", "--to", "answers.jsonl")
    assert project.ask("score", "out", "answers.jsonl")["exact_match"] == 100
