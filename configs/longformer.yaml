# Long windows with global attention on the question, for Longformer. LED's span head works too, with
# allenai/led-base-16384, but its decoder has 1,024 positions, so max_length must be at most that.
input:
  path: ../sample_data/train.jsonl
tokenizer:
  name: allenai/longformer-base-4096
windows:
  max_length: 4096
  stride: 512
  global_attention: question  # or cls; adds the column global_attention_mask
labels:
  negatives: 0.25  # keep a quarter of the windows without an answer; for training data only
  partial: drop    # do not teach "no answer" on a window that holds half of one
output:
  path: ../out/longformer
slurm:             # used by `chunker submit` alone
  tasks: 4
  cpus_per_task: 2
  time: 0:30:00
