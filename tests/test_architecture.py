"""Imports point one way, and the two halves stay apart."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

# Each part may import those on the lines above it.
LAYERS = [
    {"errors", "text", "digests", "arrays", "version"},
    {"reporter", "workers", "threads"},
    {"files"},
    {"config"},
    {"inputs", "tokens"},
    {"windows"},
    {"store"},
    {"build", "training", "learning"},
    {"readers"},
    {"answers"},
    {"reports"},
    {"ask"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
FIRST_HALF = {"inputs", "tokens", "windows", "store", "build", "training", "learning"}
SECOND_HALF = {"readers", "answers", "reports"}


def imported_parts(code, package):
    names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    parts = [[*name.split("."), ""][1] for name in names if name.split(".")[0] == "chunker"]
    return {part if part in LEVELS else "__init__" for part in parts}


@pytest.fixture(scope="module")
def imports():
    """Each import from one part of chunker to another, with the file that has it."""
    found = []
    for path in (ROOT / "chunker").rglob("*.py"):
        part = path.relative_to(ROOT / "chunker").parts[0].removesuffix(".py")
        package = ".".join(path.relative_to(ROOT).parent.parts)
        found += [(part, other, path) for other in imported_parts(path.read_text(encoding="utf-8"), package) - {part}]
    assert {part for part, _, _ in found} >= FIRST_HALF | SECOND_HALF
    return found


def test_a_part_imports_only_the_layers_before_it(imports):
    assert [(path, other) for part, other, path in imports if LEVELS[other] >= LEVELS[part]] == []


def test_the_first_half_never_imports_the_second(imports):
    assert [(path, other) for part, other, path in imports if part in FIRST_HALF and other in SECOND_HALF] == []


def test_the_second_half_never_builds_an_output(imports):
    assert [path for part, other, path in imports if part in SECOND_HALF and other == "build"] == []


@pytest.mark.parametrize(
    "code",
    ["import chunker.cli.app", "from chunker import cli", "from ..cli import app", "def f():\n from .. import cli"],
)
def test_every_way_to_import_is_seen(code):
    assert imported_parts(code, "chunker.store") == {"cli"}
