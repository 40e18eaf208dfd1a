"""Draws the README's picture from what the commands really print."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).resolve().parent.parent
SHOWN = "chunker show out/train ferry-3"


def chunker(command: str, folder: str) -> str:
    environment = os.environ | {"COLUMNS": "80", "FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm"}
    return subprocess.check_output([sys.executable, "-m", *command.split()], cwd=folder, env=environment, text=True)


with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "sample_data").symlink_to(ROOT / "sample_data")
    chunker("chunker init sample_data/train.jsonl", scratch)
    chunker("chunker run chunker.yaml --set windows.max_length=112 --set windows.stride=24", scratch)
    console = Console(record=True, width=80)
    console.print(Text.from_ansi(chunker(SHOWN, scratch)))

# Without its web fonts, the picture fetches nothing.
svg = re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title=SHOWN, unique_id="show"), flags=re.DOTALL)
svg = svg.replace("<text ", '<text xml:space="preserve" ')
(ROOT / "docs" / "show.svg").write_text(svg, encoding="utf-8")
