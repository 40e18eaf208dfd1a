import json
import os
import shutil

import pytest
import torch
import transformers

from tests.models.tiny_models import SHORT_VOCABULARY
from tests.support import SMOLLM, Project, tokenizer_folder

# Tiny models gain nothing from more threads, and a process without a pool of threads can be forked safely.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for child processes


def pytest_report_header():
    return f"torch {torch.__version__}, transformers {transformers.__version__}"


@pytest.fixture
def project(tmp_path):
    """It has the whole BERT, whose vocabulary the tiny models are made for."""
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def short_smollm(tmp_path_factory):
    """SmolLM2's tokenizer with only its first tokens. The time that a tiny model takes grows with its vocabulary."""
    source = tokenizer_folder(SMOLLM)
    folder = tmp_path_factory.mktemp("short_smollm")
    definition = json.loads((source / "tokenizer.json").read_bytes())
    model = definition["model"]
    model["vocab"] = {token: id for token, id in model["vocab"].items() if id < SHORT_VOCABULARY}
    model["merges"] = [pair for pair in model["merges"] if pair.replace(" ", "") in model["vocab"]]
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    for name in ("config.json", "tokenizer_config.json"):
        shutil.copy(source / name, folder)
    return folder
