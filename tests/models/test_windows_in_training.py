"""`Windows` and `batches` with the stock Trainer, DataLoader workers and several ranks."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

import chunker
from tests.models.tiny_models import ROWS, tiny
from tests.support import ROOT, random_rows


@pytest.fixture
def windows(project):
    project.run(ROWS, output={"layout": "compact"})
    return chunker.open(project.output, overrides={"windows.max_length": 32})


def trainer_for(windows, folder, **arguments):
    settings = TrainingArguments(str(folder), num_train_epochs=2, use_cpu=True, report_to=[], **arguments)
    return Trainer(tiny("bert"), settings, chunker.Collator.from_output(windows), train_dataset=windows)


@pytest.mark.parametrize(
    ("workers", "step"),
    [
        ({}, 3),
        ({"dataloader_num_workers": 2}, 3),
        # In the last epoch, since each epoch spawns its worker anew.
        ({"dataloader_num_workers": 1, "dataloader_multiprocessing_context": "spawn"}, 6),
    ],
    ids=["default", "fork", "spawn"],
)
def test_trainer_trains_resumes_in_mid_epoch_and_predicts(project, windows, tmp_path, workers, step):
    whole = trainer_for(windows, tmp_path, save_steps=3)
    whole.train()
    resumed = trainer_for(windows, tmp_path, save_steps=3, **workers)
    resumed.train(resume_from_checkpoint=str(tmp_path / f"checkpoint-{step}"))
    assert resumed.state.global_step == whole.state.global_step
    assert all(map(torch.equal, whole.model.parameters(), resumed.model.parameters()))
    predictions = whole.predict(windows)
    assert len(chunker.decode(windows, predictions)) == len(ROWS)
    with pytest.raises(ValueError, match="Windows that"):
        chunker.decode(project.output, predictions)


def test_trainer_groups_windows_by_length_and_resumes_in_mid_epoch(windows, tmp_path):
    """Trainer's sampler for this does not resume its order, so the weights of the two runs cannot be compared."""

    def batches_of_a_run(**resuming):
        batches = []

        def note(_model, _arguments, batch):
            pairs = zip(batch["input_ids"], batch["attention_mask"], strict=True)
            batches.append([ids[mask == 1].tolist() for ids, mask in pairs])

        options = {"train_sampling_strategy": "group_by_length", "per_device_train_batch_size": 2, "save_steps": 15}
        trainer = trainer_for(windows, tmp_path, **options)
        trainer.model.register_forward_pre_hook(note, with_kwargs=True)
        trainer.train(**resuming)
        return batches

    whole = batches_of_a_run()
    resumed = batches_of_a_run(resume_from_checkpoint=str(tmp_path / "checkpoint-15"))
    assert len(resumed) == len(whole) - 15
    steps = len(whole) // 2
    for epoch in (whole[:steps], whole[steps:], resumed[-steps:]):
        assert sorted(ids for batch in epoch for ids in batch) == sorted(window["input_ids"] for window in windows)
        padding = sum(max(map(len, batch)) - min(map(len, batch)) for batch in epoch)
        assert padding < 3 * steps


# Trainer's test spawns a worker on the compact layout.
@pytest.mark.parametrize(("layout", "context"), [("windows", "fork"), ("compact", "fork"), ("windows", "spawn")])
def test_persistent_workers_follow_the_epoch(project, layout, context):
    project.run(random_rows(10, 60), output={"layout": layout})
    epoch = chunker.batches(chunker.open(project.output).resample(), 4, shuffle=True)
    loader = DataLoader(epoch, batch_size=None, num_workers=2, persistent_workers=True, multiprocessing_context=context)
    seen = []
    for number in (0, 1):
        epoch.set_epoch(number)
        seen.append([batch["input_ids"].tolist() for batch in loader])
        assert seen[-1] == [batch["input_ids"].tolist() for batch in epoch]
    assert seen[0] != seen[1]


def test_spawned_workers_follow_the_epochs_of_a_mixture(project):
    project.write("a.jsonl", random_rows(8, 60))
    project.write("b.jsonl", random_rows(2, 60, seed=1))
    project.run(input={"path": ["a.jsonl", "b.jsonl"]})
    drawn = chunker.open(project.output).resample(by="file", weights={"a.jsonl": 1, "b.jsonl": 1})
    loader = DataLoader(drawn, batch_size=None, num_workers=1, persistent_workers=True, multiprocessing_context="spawn")
    seen = []
    for number in (0, 1):
        drawn.set_epoch(number)
        seen.append(list(loader))
        assert seen[-1] == list(drawn)
    assert seen[0] != seen[1]


def test_trainer_picks_the_best_checkpoint_by_one_files_f1(project, tmp_path):
    project.write("a.jsonl", ROWS[:3])
    project.write("b.jsonl", ROWS[3:])
    project.run(input={"path": ["a.jsonl", "b.jsonl"]}, windows={"max_length": 32})
    windows = chunker.open(project.output)
    drawn = windows.resample(by="file", weights={"a.jsonl": 1, "b.jsonl": 1})
    strategies = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    settings = TrainingArguments(str(tmp_path), use_cpu=True, metric_for_best_model="b.jsonl/f1", **strategies)
    metrics = chunker.compute_metrics(windows, by="file")
    collator = chunker.Collator.from_output(windows)
    trainer = Trainer(tiny("bert"), settings, collator, drawn, windows, compute_metrics=metrics)
    trainer.train()
    logged = [entry for entry in trainer.state.log_history if "eval_f1" in entry]
    assert [entry["eval_a.jsonl/samples"] for entry in logged] == [3, 3, 3]
    assert trainer.state.best_metric == max(entry["eval_b.jsonl/f1"] for entry in logged)


def test_two_ranks_resample_resume_and_pick_the_best_checkpoint_by_f1(project):
    project.run([each | {"context": each["context"] + " three" * 60} for each in ROWS], output={"layout": "compact"})
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run([*launch, "-m", "tests.models.two_ranks", project.folder], cwd=ROOT, check=True)
    ranks = [json.loads((project.folder / f"rank-{rank}.json").read_bytes()) for rank in (0, 1)]

    windows = chunker.open(project.output, overrides={"windows.max_length": 32})
    assert sorted(ranks[0]["batches"] + ranks[1]["batches"]) == list(range(len(windows)))
    drawn = windows.resample()
    for epoch in range(3):
        drawn.set_epoch(epoch)
        expected = {(window["sample_index"], window["window_index"]) for window in drawn}
        assert {tuple(each) for rank in ranks for each in rank["seen"][str(epoch)]} == expected

    last = ranks[0]["last"]
    whole, resumed = (load_file(project.folder / run / last / "model.safetensors") for run in ("whole", "resumed"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert ranks[0]["best"] == max(ranks[0]["f1"]) > 90
