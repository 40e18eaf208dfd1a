"""Time whole commands on PDFs: `run` beside bare pypdfium2, and `ask` the first time and again. Needs Chromium."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

from chunking import BERT, HERE, Measure, local_tokenizer, measure

QUESTIONS = HERE.parent / "sample_data/contract-questions.txt"
# In a process of its own, because children would inherit this one's peak memory.
PRINT = """
import sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from documents import contracts, print_all
print_all([text for text, _ in contracts(Path(sys.argv[2]), 16, 0)], Path(sys.argv[3]))
"""
BARE = """
import sys, pathlib, pypdfium2
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    document = pypdfium2.PdfDocument(path)
    texts = [page.get_textpage().get_text_range() for page in document]
    document.close()
"""


def copies(paths: list[Path], times: int, folder: Path) -> Path:
    """Copy the PDFs so that their bytes differ, or each would be converted only once."""
    folder.mkdir()
    for number in range(times):
        for path in paths:
            (folder / f"{number}-{path.name}").write_bytes(path.read_bytes() + b"\n" * number)
    return folder


def run(documents: Path, tokenizer: Path, workers: int) -> Measure:
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as scratch:
        config = Path(scratch, "chunker.yaml")
        sections = {
            "input": {"path": QUESTIONS, "documents": {"path": documents, "pairing": "all"}},
            "tokenizer": {"name": tokenizer},
            "output": {"path": "out", "layout": "compact"},
        }
        config.write_text(json.dumps(sections, default=str))
        return measure("-m", "chunker", "run", config, "--workers", workers, "--json", "-q")


def compare_with_pypdfium2(documents: Path, tokenizer: Path) -> None:
    rounds = [
        (measure("-c", BARE, documents), run(documents, tokenizer, 1), run(documents, tokenizer, 2)) for _ in "abc"
    ]
    bare, one, two = (median(each.seconds for each in way) for way in zip(*rounds, strict=True))
    last = rounds[-1][-1]
    print(
        f"{len(list(documents.iterdir()))} PDFs with {json.loads(last.stdout)['pages']:,} pages: pypdfium2 takes "
        f"{bare:.1f} s. A whole run takes {one / bare:.2f} times that with one worker, and {two / bare:.2f} with two, "
        f"in {last.megabytes:.0f} MB.",
        flush=True,
    )


def ask_again(paths: list[Path], added: Path, folder: Path) -> None:
    documents = copies(paths, 1, folder / "asked")
    files = ["--to", folder / "a.xlsx", "--to", folder / "a.html", "--work", folder / "work"]
    command = ["-m", "chunker", "ask", documents, "--questions", QUESTIONS, *files, "--json", "-q"]
    first = measure(*command)
    again = median(measure(*command).seconds for _ in range(5))
    shutil.copy(added, documents)
    more = measure(*command)
    before = json.loads(first.stdout)
    after = json.loads(more.stdout)
    print(
        f"{before['questions']} questions on {before['pages']} pages, in {before['windows']:,} windows: the first ask "
        f"takes {first.seconds:.0f} s, and a second {again:.1f} s, or {again / first.seconds:.1%}. One more document "
        f"adds {after['windows'] - before['windows']} windows, and the model reads {after['predicted_windows']}, in "
        f"{more.seconds:.0f} s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with cuad.json.gz")
    data = parser.parse_args().data
    tokenizer = local_tokenizer(BERT, data)
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder = Path(name)
        measure("-c", PRINT, HERE, data, folder)
        paths = sorted((folder / "one").iterdir())
        for times in (1, 10):
            compare_with_pypdfium2(copies(paths, times, folder / f"times-{times}"), tokenizer)
        ask_again(paths[:8], paths[8], folder)


if __name__ == "__main__":
    main()
