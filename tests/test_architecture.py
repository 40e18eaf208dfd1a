"""Imports point one way."""

import ast
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

LAYERS = [
    {"errors", "text", "digests", "arrays", "freshness", "version"},
    {"globbing", "reporter"},
    {"remote"},
    {"config"},
    {"inputs", "encoding"},
    {"windows"},
    {"store"},
    {"jobs", "loading"},
    {"answering", "guessing", "verifying"},
    {"external", "scoring", "serving"},
    {"reviewing"},
    {"inspecting"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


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


def test_a_part_imports_only_the_parts_below_it():
    for path in (ROOT / "chunker").rglob("*.py"):
        part = path.relative_to(ROOT / "chunker").parts[0].removesuffix(".py")
        for imported in imported_parts(path.read_text(encoding="utf-8"), ".".join(path.relative_to(ROOT).parent.parts)):
            assert imported == part or LEVELS[imported] < LEVELS[part], f"{path} imports {imported}"


@pytest.mark.parametrize(
    "code",
    ["import chunker.cli.app", "from chunker import cli", "from ..cli import app", "def f():\n from .. import cli"],
)
def test_every_way_to_import_is_seen(code):
    assert imported_parts(code, "chunker.store") == {"cli"}
