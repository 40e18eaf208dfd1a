input: {path: rows.jsonl}
tokenizer: {name: ../source/tokenizer.json}
