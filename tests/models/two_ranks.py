"""What each of two ranks runs under torchrun. It notes what it saw, for the test to judge."""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

from accelerate import Accelerator
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import chunker
from tests.models.tiny_models import tiny

folder, seen = Path(sys.argv[1]), defaultdict(list)
windows = chunker.open(folder / "out", overrides={"windows.max_length": 32})


def train(name, **resuming):
    drawn, collator = windows.resample(), chunker.Collator.from_output(windows)

    def noting(features):
        if not trainer.control.should_evaluate and name == "whole":
            seen[int(trainer.state.epoch or 0)] += [(each["sample_index"], each["window_index"]) for each in features]
        return collator(features)

    arguments = TrainingArguments(
        str(folder / name),
        num_train_epochs=12,
        learning_rate=1e-2,
        eval_strategy="steps",
        eval_steps=8,
        save_steps=8,
        load_best_model_at_end=True,
        metric_for_best_model="f1",
        remove_unused_columns=False,
        use_cpu=True,
        ddp_backend="gloo",
        report_to=[],
    )
    metrics, callbacks = chunker.compute_metrics(windows), [drawn.callback()]
    trainer = Trainer(tiny("bert"), arguments, noting, drawn, windows, compute_metrics=metrics, callbacks=callbacks)
    trainer.train(**resuming)
    return trainer.state


state = train("whole")
train("resumed", resume_from_checkpoint=str(folder / "whole/checkpoint-8"))
Accelerator(cpu=True)
loader = DataLoader(
    chunker.batches(windows, 4, shuffle=True, rank="auto", with_rows=True), batch_size=None, num_workers=2
)
notes = {
    "seen": seen,
    "batches": [row for _, rows in loader for row in rows.tolist()],
    "last": f"checkpoint-{state.global_step}",
    "best": state.best_metric,
    "f1": [entry["eval_f1"] for entry in state.log_history if "eval_f1" in entry],
}
(folder / f"rank-{os.environ['RANK']}.json").write_text(json.dumps(notes))
