import gc
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support import LAYOUTS, NUMBERS, SHORT_BERT, Project, row

MEMORY = "/dev/shm"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="how many runs to kill at seeded moments")
    parser.addoption("--rounds", type=int, default=6, help="how many times to repeat a race of tasks or of publishers")


def pytest_configure(config):
    """Keep the quick tests' files in memory, where there is room: a small run mostly waits for the disk to sync."""
    if config.option.markexpr == "not slow" and os.path.isdir(MEMORY) and shutil.disk_usage(MEMORY).free > 2**32:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


def pytest_collection_finish():
    """Spare the garbage collector from going through the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(200_000)  # as the command does


@pytest.fixture
def project(tmp_path, request, monkeypatch):
    """In a quick test it has the short BERT, and forks workers only if the test asks for them."""
    if request.node.get_closest_marker("slow"):
        return Project(tmp_path / "project")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    return Project(tmp_path / "project", SHORT_BERT)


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
