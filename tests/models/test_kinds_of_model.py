"""`chunker predict` with each kind of model, against calls of the model itself.

`make test-models` also runs this file on the oldest transformers that the `predict` extra allows.
"""

import peft
import pytest
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import chunker
from tests.chat import CHAT, prompts
from tests.models.tiny_models import ROWS, tiny, tiny_llama, tiny_t5
from tests.support import T5, read_jsonl, row

# One window each, of unequal lengths, so that a batch needs padding.
SHORT_ROWS = [row("sun"), row("rain and wind over Oslo")]


def predicted(project, model, *options):
    model.save_pretrained(project.folder / "model")
    project.invoke("predict", "out", "model", "--to", "a.jsonl", *options)
    return read_jsonl(project.folder / "a.jsonl")


def assert_spans_of_its_logits(project, model):
    project.run(ROWS[:12])
    (batch,) = chunker.batches(project.output, 100)
    with torch.inference_mode():
        result = model.eval()(**batch)
    expected = chunker.decode(project.output, result.start_logits, result.end_logits)
    answers = predicted(project, model)
    assert [(each["text"], each["start"]) for each in answers] == [(each.text, each.start) for each in expected]
    assert [each["score"] for each in answers] == pytest.approx([each.score for each in expected], abs=1e-5)


def assert_what_it_generates(project, model, inputs):
    tokenizer = AutoTokenizer.from_pretrained(project.output / "tokenizer")
    for answer, ids in zip(predicted(project, model, "--max-answer-tokens=3"), inputs, strict=True):
        options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True}
        alone = model.eval().generate(torch.tensor([ids]), **options)
        text = tokenizer.decode(alone.sequences[0, -3:], skip_special_tokens=True).strip()
        assert text
        assert answer["text"] == text
        assert answer["score"] == pytest.approx(torch.cat(alone.logits).log_softmax(-1).amax(-1).sum().item(), abs=1e-3)


def test_a_model_of_spans(project):
    assert_spans_of_its_logits(project, tiny("bert"))


def test_an_adapter(project):
    tiny("bert").save_pretrained(project.folder / "base")
    base = AutoModelForQuestionAnswering.from_pretrained(project.folder / "base")
    lora = peft.LoraConfig(target_modules=["query", "value"], init_lora_weights=False)
    assert_spans_of_its_logits(project, peft.get_peft_model(base, lora))


def test_a_model_of_text(project):
    windows = project.chunk(SHORT_ROWS, T5, windows={"max_length": 32}, labels={"target": "text"})
    model = tiny_t5()
    torch.nn.init.normal_(model.decoder.final_layer_norm.weight)  # or it only repeats its start token
    assert_what_it_generates(project, model, [window["input_ids"] for window in windows])


def test_a_chat_model(project, short_smollm):
    windows = project.configure(SHORT_ROWS, **CHAT).chunk(name=short_smollm, windows={"max_length": 200})
    model = tiny_llama()
    torch.nn.init.normal_(model.model.norm.weight)  # or it only repeats the prompt's last line break
    assert_what_it_generates(project, model, prompts(windows))
