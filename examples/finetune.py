"""Fine-tune a question-answering model on chunker's shards, score it, and save all that serving needs.

chunker run configs/bert.yaml
python examples/finetune.py out/bert google-bert/bert-base-uncased out/model
"""

import argparse
import json

from transformers import AutoModelForQuestionAnswering, AutoTokenizer, Trainer, TrainingArguments

import chunker

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", help="an output with the splits train and validation")
parser.add_argument("model", help="a Hub id or folder, with the tokenizer that the data was chunked with")
parser.add_argument("destination")
parser.add_argument("--epochs", type=float, default=2)
options = parser.parse_args()

train, validation = (chunker.open(options.data, split=name) for name in ("train", "validation"))
tokenizer = AutoTokenizer.from_pretrained(f"{options.data}/train/tokenizer")
model = AutoModelForQuestionAnswering.from_pretrained(options.model)
if len(tokenizer) > model.config.vocab_size:  # tokens were added
    model.resize_token_embeddings(len(tokenizer))

trainer = Trainer(
    model,
    TrainingArguments(options.destination, num_train_epochs=options.epochs, learning_rate=3e-5, save_strategy="no"),
    data_collator=chunker.Collator.from_output(train),
    train_dataset=train,
    processing_class=tokenizer,
)
trainer.train()
trainer.save_model()
chunker.Chunker.from_output(validation).save(options.destination)

# Leave out null_threshold if every question has an answer.
answers = chunker.predict(validation, trainer.model, null_threshold=0)
print(json.dumps(chunker.score(validation, answers)))
