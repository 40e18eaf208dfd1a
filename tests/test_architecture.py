"""Imports point one way."""

import re

from tests.support import ROOT

LAYERS = [
    {"errors", "text", "digests", "arrays", "version"},
    {"config"},
    {"inputs", "encoding"},
    {"windows"},
    {"store"},
    {"jobs", "loading"},
    {"reports", "api"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}


def test_a_part_imports_only_the_parts_below_it():
    for path in (ROOT / "chunker").rglob("*.py"):
        part = path.relative_to(ROOT / "chunker").parts[0].removesuffix(".py")
        for imported in re.findall(r"from chunker(?:\.| import )(\w+)", path.read_text(encoding="utf-8")):
            assert imported == part or LEVELS[imported] < LEVELS[part], f"{path} imports {imported}"
