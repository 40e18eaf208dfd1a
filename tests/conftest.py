import json
import re
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support import BERT, FERRY, LAYOUTS, NUMBERS, SAILING, Project, row, tokenizer_folder

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="how many runs to kill at seeded moments")
    parser.addoption("--rounds", type=int, default=6, help="how many times to repeat a race of tasks or of publishers")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="session")
def short_bert(tmp_path_factory):
    """BERT's tokenizer with a tenth of its vocabulary and other ids, which halves the time of a small run.

    It has every character, the commonest words, and the words of the tests' usual rows.
    """
    source, folder = tokenizer_folder(BERT), tmp_path_factory.mktemp("short_bert")
    definition = json.loads((source / "tokenizer.json").read_bytes())
    usual = {*re.findall(r"\w+", f"{FERRY} {SAILING} {NUMBERS}".lower())}
    kept = [
        token
        for token, id in definition["model"]["vocab"].items()
        if id < 2500 or token in usual or len(token.removeprefix("##")) == 1
    ]
    definition["model"]["vocab"] = {token: id for id, token in enumerate(kept)}
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    shutil.copy(source / "tokenizer_config.json", folder)
    return folder


@pytest.fixture(params=LAYOUTS)
def either(project, request):
    """A project, once in each layout."""
    return project.configure(output={"layout": request.param})


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    """Ten windows of up to 16 tokens, whose contexts start at token 5, and then one of 8."""
    project = Project(tmp_path_factory.mktemp("numbers"))
    project.run([row(NUMBERS, ("9 10", 16), id="long"), row("a b", id="short")])
    return project.output
