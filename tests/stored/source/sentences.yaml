input: {path: sentences.jsonl}
tokenizer: {name: tokenizer.json}
windows: {max_length: 21, stride: 2, boundaries: sentences}
output: {layout: compact}
