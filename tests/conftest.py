import pytest
from hypothesis import HealthCheck, settings

from tests.support import LAYOUTS, NUMBERS, Project, row

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=12, help="how many runs to kill at seeded moments")
    parser.addoption("--rounds", type=int, default=6, help="how many times to run four tasks on two nodes")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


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
