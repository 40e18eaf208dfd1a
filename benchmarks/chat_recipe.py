"""Chat windows the usual way: `datasets.map` and `apply_chat_template`. usage: chat_recipe.py INPUT TOKENIZER OUTPUT"""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from chat import SETTINGS
from recipe import map_file

from chunker.config.schema import Config
from chunker.windows.cutting import cut_contexts
from chunker.windows.sentences import Document
from chunker.windows.setup import OUTPUT_VERSION

CONFIG = Config.model_validate(SETTINGS)
ANSWER_TOKENS = 128
MESSAGE = (
    "Passage:\n{} \n\nQuestion:\n{} \n\n"
    "Answer with an exact quote from the passage, and nothing else. If it has no answer, write NO ANSWER"
)


class ChatWindows:
    def __init__(self, folder: str) -> None:
        from transformers import PreTrainedTokenizerFast  # unlike AutoTokenizer, it always follows tokenizer.json

        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
        answered = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because"}]
        after = str(self.tokenizer.apply_chat_template(answered, tokenize=False)).rpartition("Because")[2]
        self.end_of_turn = self._ids(after)[0]
        self.fixed_tokens = len(self._prompts(["a"], "a")[0]) - 2

    def __call__(self, rows: dict[str, list[Any]]) -> dict[str, list[Any]]:
        windows = [
            each
            for row in zip(rows["question"], rows["context"], rows["answers"], strict=True)
            for each in self._windows(*row)
        ]
        return {
            "input_ids": [prompt + reply for prompt, reply in windows],
            "labels": [[-100] * len(prompt) + reply for prompt, reply in windows],
            "attention_mask": [[1] * len(prompt + reply) for prompt, reply in windows],
            "prompt_length": [len(prompt) for prompt, _ in windows],
        }

    def _windows(self, question: str, context: str, answers: dict[str, Any]) -> Iterator[tuple[list[int], list[int]]]:
        question, context = question.strip(), context.rstrip()
        room = CONFIG.windows.max_length - ANSWER_TOKENS - self.fixed_tokens - len(self._ids(question))
        spans = self._spans(context, room)
        prompts = self._prompts([context[start:end] for start, end in spans], question)
        gold = list(zip(answers["text"], answers["answer_start"], strict=True))
        for prompt, (start, end) in zip(prompts, spans, strict=True):
            text = next((text.strip() for text, at in gold if start <= at <= end - len(text)), "NO ANSWER")
            yield prompt, [*self._ids(text)[: ANSWER_TOKENS - 1], self.end_of_turn]

    def _spans(self, context: str, room: int) -> list[tuple[int, int]]:
        """It borrows chunker's rule for sentences, so that the windows are the same."""
        encoded = self.tokenizer(context, add_special_tokens=False, return_offsets_mapping=True)
        offsets = np.array(encoded["offset_mapping"], np.int32)
        sizes = np.array([len(offsets)]), np.array([room])
        cuts = cut_contexts(*sizes, CONFIG, np.array([0]), lambda _: Document(context, offsets, OUTPUT_VERSION))
        return list(zip(offsets[cuts.first, 0].tolist(), offsets[cuts.first + cuts.size - 1, 1].tolist(), strict=True))

    def _prompts(self, passages: list[str], question: str) -> Any:
        chats = [[{"role": "user", "content": MESSAGE.format(passage, question)}] for passage in passages]
        return self.tokenizer.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)

    def _ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False)


if __name__ == "__main__":
    os.environ["TRANSFORMERS_VERBOSITY"] = "error"
    source, tokenizer, output = sys.argv[1:]
    map_file(source, ChatWindows(tokenizer), output)
