"""Score a model with a loop of your own. `chunker predict` and `chunker score` do the same without one."""

import argparse
import json

import torch
from transformers import AutoModelForQuestionAnswering

import chunker

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="an output, or the folder of one split")
parser.add_argument("model", help="a Hub id or folder, with the tokenizer that the data was chunked with")
parser.add_argument("--max-answer-tokens", type=int)
parser.add_argument("--null-threshold", type=float, help="allows no answer, as in SQuAD 2.0")
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModelForQuestionAnswering.from_pretrained(options.model).to(device)
starts, ends, rows = [], [], []
with torch.inference_mode():
    for batch, numbers in chunker.batches(options.data, 16, group_by_length=True, with_rows=True):
        result = model(**{name: values.to(device) for name, values in batch.items()})
        starts.extend(result.start_logits.cpu())
        ends.extend(result.end_logits.cpu())
        rows.extend(numbers)

answers = chunker.decode(
    options.data, starts, ends, rows, max_answer_tokens=options.max_answer_tokens, null_threshold=options.null_threshold
)
print(json.dumps(chunker.score(options.data, answers)))
