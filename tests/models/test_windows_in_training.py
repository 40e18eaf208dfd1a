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


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"dataloader_num_workers": 2},
        {"dataloader_num_workers": 1, "dataloader_multiprocessing_context": "spawn"},
        {"train_sampling_strategy": "group_by_length"},
    ],
    ids=["default", "fork", "spawn", "grouped"],
)
def test_trainer_trains_resumes_in_mid_epoch_and_predicts(project, arguments):
    project.run(ROWS, output={"layout": "compact"})
    windows, folder = chunker.open(project.output, overrides={"windows.max_length": 32}), project.folder / "model"

    def trainer(**more):
        settings = TrainingArguments(str(folder), num_train_epochs=2, save_steps=3, use_cpu=True, report_to=[], **more)
        return Trainer(tiny("bert"), settings, chunker.Collator.from_output(windows), train_dataset=windows)

    whole, resumed = trainer(**arguments), trainer(**arguments)
    whole.train()
    resumed.train(resume_from_checkpoint=str(folder / "checkpoint-3"))
    is_grouped = "train_sampling_strategy" in arguments  # Trainer's own sampler for that does not resume its order
    assert resumed.state.global_step == whole.state.global_step
    assert is_grouped or all(map(torch.equal, whole.model.parameters(), resumed.model.parameters()))
    predictions = (trainer() if is_grouped else resumed).predict(windows)
    assert len(chunker.decode(windows, predictions)) == len(ROWS)
    with pytest.raises(ValueError, match="Windows that"):
        chunker.decode(project.output, predictions)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_follow_the_epoch(either, context):
    either.run(random_rows(10, 60))
    epoch = chunker.batches(chunker.open(either.output).resample(), 4, shuffle=True)
    loader = DataLoader(epoch, batch_size=None, num_workers=2, persistent_workers=True, multiprocessing_context=context)
    seen = []
    for number in (0, 1):
        epoch.set_epoch(number)
        seen.append([batch["input_ids"].tolist() for batch in loader])
        assert seen[-1] == [batch["input_ids"].tolist() for batch in epoch]
    assert seen[0] != seen[1]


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
