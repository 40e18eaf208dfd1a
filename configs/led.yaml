# Answers that the model writes, for LED with Seq2SeqTrainer. For T5 or BART, leave out global_attention.
input:
  path: ../sample_data/train.jsonl
tokenizer:
  name: allenai/led-base-16384
windows:
  template: "question: {question} context: {context}"
  max_length: 4096
  stride: 512
  max_windows: 4              # the rest of a longer document is left out, and its answers are counted as lost
  global_attention: question
labels:
  target: text                # adds the column labels; an answer need not occur in the context
  no_answer_text: unanswerable
  max_target_tokens: 128
output:
  path: ../out/led
