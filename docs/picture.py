"""Draws the manual's two pictures from what the commands really give. `chunker` on the path must have PyTorch."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).resolve().parent
SHOWN = "chunker show out/train ferry-3"


@contextmanager
def folder_after(script: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sample_data").symlink_to(DOCS.parent / "sample_data")
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
        yield Path(folder)


def draw_show() -> None:
    environment = os.environ | {"COLUMNS": "80", "FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm"}
    small = "--set windows.max_length=112 --set windows.stride=24"
    with folder_after(f"chunker init sample_data/train.jsonl; chunker run chunker.yaml {small}") as folder:
        printed = subprocess.check_output(SHOWN.split(), cwd=folder, env=environment, text=True)
    console = Console(record=True, width=80)
    console.print(Text.from_ansi(printed))
    # Without its web fonts, the picture fetches nothing.
    svg = re.sub(r"\s*@font-face \{.*?\}", "", console.export_svg(title=SHOWN, unique_id="show"), flags=re.DOTALL)
    (DOCS / "show.svg").write_text(svg.replace("<text ", '<text xml:space="preserve" '), encoding="utf-8")


def draw_page() -> None:
    """Draw the grid after a few corrections, and below it the document in which one more is being made."""
    script = (DOCS.parent / "README.md").read_text(encoding="utf-8").split("```bash\n")[1].split("```")[0]
    with folder_after(script) as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1180, "height": 500}, device_scale_factor=1.25)
        tab.goto((folder / "page.html").as_uri())
        tab.wait_for_selector(".cell")
        tab.keyboard.type("jcjcjcjcjcj")
        bottom = tab.locator(".grid").evaluate("grid => grid.getBoundingClientRect().bottom")
        tab.screenshot(path=folder / "grid.png", clip={"x": 0, "y": 0, "width": 1180, "height": bottom})
        tab.keyboard.press("Enter")
        tab.wait_for_selector("#reader")
        tab.keyboard.type("t")
        tab.screenshot(path=folder / "reader.png")

        style = "display: block; width: 1180px; border: 1px solid #889; border-radius: 8px"
        images = (f'<img src="{name}.png" style="{style}">' for name in ("grid", "reader"))
        (folder / "both.html").write_text(f'<div style="display: inline-grid; gap: 16px">{"".join(images)}</div>')
        tab = browser.new_page(viewport={"width": 1200, "height": 1100}, device_scale_factor=1.25)
        tab.goto((folder / "both.html").as_uri())
        tab.locator("div").screenshot(path=DOCS / "page.png", omit_background=True)


draw_show()
draw_page()
