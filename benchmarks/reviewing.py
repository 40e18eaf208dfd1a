"""Time `chunker review` on all of CUAD, and its page in Chromium. Prints Markdown."""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from chunking import BERT, HERE, compact_output, local_tokenizer, measure

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def write_replies(output: Path, to: Path, seed: int) -> None:
    """Half of the gold answers are found, and one window in fifty gives 300 characters that are no answer."""
    import chunker

    chance = random.Random(seed)
    with to.open("w") as file:
        for passage in chunker.open(output).passages():
            text = passage.answers[0].text if passage.answers and chance.random() < 0.5 else ""
            text = passage.text[300:600] if chance.random() < 0.02 else text
            print(json.dumps({"window_id": passage.window_id, "text": text, "score": -chance.random()}), file=file)


def answers_to(output: Path, seed: int) -> Path:
    replies, answers = output.with_name("replies.jsonl"), output.with_name(f"answers-{seed}.jsonl")
    with ProcessPoolExecutor(1) as other:  # or later runs would inherit this one's peak memory
        other.submit(write_replies, output, replies, seed).result()
    measure("-m", "chunker", "merge", output, replies, "--to", answers, "-q")
    return answers


def seconds_to_open(page: Path) -> float:
    """In a new tab, until the script has run and the first screen is drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate(PAINTED)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    data = parser.parse_args().data
    print("| files of answers | `review` takes | memory | samples shown | page | opens in |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder, page = Path(name), Path(name, "page.html")
        subprocess.run([sys.executable, HERE / "workloads.py", data, folder], check=True)
        output = compact_output(folder / "cuad.parquet", local_tokenizer(BERT, data), folder / "cuad")
        both = [answers_to(output, seed) for seed in (0, 1)]
        for files in (both[:1], both):
            run = measure("-m", "chunker", "review", output, *files, "--to", page, "--json", "-q")
            result, opening = json.loads(run.stdout), median(seconds_to_open(page) for _ in range(3))
            cells = [str(len(files)), f"{run.seconds:.1f} s", f"{run.megabytes:.0f} MB"]
            cells += [f"{result['shown']:,} of {result['samples']:,}", f"{result['bytes'] / 1e6:.1f} MB"]
            print("|", " | ".join(cells), f"| {opening:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
