input: {keep: [title], on_bad_row: skip}
tokenizer:
  name: tokenizer.json
  special_tokens: {additional_special_tokens: ["[ROW]"]}
windows: {max_length: 10, stride: 2, global_attention: question}
splits:
  train: {input: {path: train.jsonl}}
  test: {input: {path: test.jsonl}}
