"""What the tests of chat windows share."""

from tests.reference import plain_tokenizer
from tests.support import SHORT_SMOLLM, SMOLLM

CHAT = {
    "name": SMOLLM,
    "windows": {"max_length": 90, "stride": 4, "system": "Quote."},  # leaves 11 tokens for the passage of `row`
    "labels": {"target": "chat", "max_target_tokens": 24},
}
SHORT_CHAT = CHAT | {"name": SHORT_SMOLLM}
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
CHATML = TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"


def text_of(ids, name=SHORT_SMOLLM):
    return plain_tokenizer(name).decode([id for id in ids if id >= 0], skip_special_tokens=False)


def prompts(windows):
    return [window["input_ids"][: window["prompt_length"]] for window in windows]
