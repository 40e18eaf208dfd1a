"""The time and private memory of opening a compact output of many windows, and of showing one sample. Needs Linux."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WAYS = {
    "import alone": ["-c", "import chunker; chunker.open"],
    "`chunker.open`": ["-c", "import chunker; chunker.open('out')"],
    "`chunker show`": ["-m", "chunker", "show", "out", "7/7"],
}


def build(folder: Path, documents: int, questions: int) -> int:
    """Every question on every document of made-up text. Returns the number of windows."""
    chance, words = random.Random(0), ["the", "party", "shall", "pay", "all", "fees", "within", "thirty", "days"]
    with (folder / "documents.jsonl").open("w") as file:
        for number in range(documents):
            text = " ".join(chance.choices(words, k=chance.randint(700, 1400)))
            print(json.dumps({"id": number, "text": text}), file=file)
    (folder / "questions.txt").write_text("".join(f"What does clause {number} say?\n" for number in range(questions)))
    config = {
        "input": {"path": "questions.txt", "documents": {"path": "documents.jsonl", "pairing": "all"}},
        "tokenizer": {"name": "google-bert/bert-base-uncased"},
        "output": {"path": "out", "layout": "compact"},
    }
    command = [sys.executable, "-m", "chunker", "run", "-", "--json", "-q"]
    return json.loads(subprocess.check_output(command, input=json.dumps(config).encode(), cwd=folder))["windows"]


def measure(folder: Path, arguments: list[str]) -> tuple[float, float]:
    """Seconds, and the peak in MB. The mapped files do not count, since all processes share them."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))])
            time.sleep(0.005)
    if process.returncode:
        sys.exit(f"this failed: {arguments}")
    return time.perf_counter() - began, peak * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--questions", type=int, default=40)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as folder:
        print(f"{build(Path(folder), options.documents, options.questions):,} windows\n")
        print("| | time | private memory |\n|---|---|---|")
        for name, arguments in WAYS.items():
            seconds, megabytes = measure(Path(folder), arguments)
            print(f"| {name} | {seconds:.1f} s | {megabytes:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
