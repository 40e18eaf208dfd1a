# The usual SQuAD setting, on the sample data. Relative paths start at this file's folder.
tokenizer:
  name: google-bert/bert-base-uncased  # a Hub id, a model folder or a tokenizer.json
windows:
  max_length: 384  # question, context and special tokens together
  stride: 128      # context tokens that neighbouring windows share
output:
  path: ../out/bert
splits:            # each overrides the sections above, and is written to out/bert/NAME
  train:
    input: {path: ../sample_data/train.jsonl}
  validation:
    input: {path: ../sample_data/validation.parquet}
