input: {path: train.jsonl, on_bad_row: skip}
tokenizer: {name: tokenizer.json, chat_template: chat.jinja}
windows: {max_length: 19, stride: 2, system: "At sea", template: "{context} and {question}"}
labels: {target: chat, no_answer_text: "not", max_target_tokens: 3}
