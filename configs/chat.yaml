# Prompts in a chat model's own template, followed by the answer: for Trainer, TRL's SFTTrainer and `chunker predict`.
input:
  path: ../sample_data/train.jsonl
tokenizer:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
windows:
  system: You answer questions about documents.
  max_length: 512             # prompt and answer together
  stride: 64                  # neighbouring windows share whole sentences, up to this many tokens
labels:
  target: chat
  max_target_tokens: 64       # set aside for the answer in every window
output:
  path: ../out/chat
