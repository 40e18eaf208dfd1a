input: {path: sentences.jsonl}
tokenizer: {name: tokenizer.json, chat_template: chat.jinja}
windows: {max_length: 27, stride: 2, template: "{context} and {question}"}
labels: {target: chat, no_answer_text: "not", max_target_tokens: 4}
output: {layout: compact}
