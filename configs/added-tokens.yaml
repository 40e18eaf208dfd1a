# Markers of your own in the text, and input columns copied onto each window.
input:
  path: [../sample_data/train.jsonl, ../sample_data/validation.parquet]
  keep: [title, language]
  on_bad_row: skip  # list bad rows in rejected.jsonl and go on
tokenizer:
  name: FacebookAI/roberta-base
  special_tokens:
    # Each becomes one new token and is never split. The summary gives the size for
    # model.resize_token_embeddings. The quotes keep YAML from reading brackets as a list.
    additional_special_tokens: ["[TABLE]", "[ROW]"]
windows:
  max_length: 256
  stride: 64
  max_question_tokens: 64  # without this, a question is never cut
output:
  path: ../out/added-tokens
