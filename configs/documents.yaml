# Every question of a list, asked of every document in a folder. `chunker predict` then answers them.
input:
  path: ../sample_data/questions.txt  # one question a line
  documents:
    path: ../sample_data/papers       # .txt and .md files, or tables of id and text
    pairing: all                      # or by_id, if each question names its document
tokenizer:
  name: deepset/tinyroberta-squad2
output:
  path: ../out/documents
  layout: compact                     # each document is stored once, however many questions there are
