"""Time `chunker review` on all of CUAD, and its page in Chromium. Prints Markdown."""

import argparse
import json
import math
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
# Clicks a cell, and gives the seconds until its document is drawn.
OPEN_CELL = f"""async (cell) => {{
  const began = performance.now();
  cell.click();
  while (document.getElementById("reader").hidden) await new Promise((done) => setTimeout(done));
  await {PAINTED};
  return (performance.now() - began) / 1000;
}}"""
DOCUMENTS_OPENED = 20


def made_up_answer(chance, index, id, context, gold):
    """Make an answer as a span model's: twenty candidates at five places. It finds half of the gold answers."""
    import chunker

    places = [(start, start + chance.randint(10, 300)) for start in chance.sample(range(len(context)), 5)]
    if gold and chance.random() < 0.5:
        places[0] = gold[0].start, gold[0].end
    candidates = []
    score = -chance.random()
    for start, end in places:
        for extra in (0, *chance.sample(range(1, 40), 3)):
            stop = min(end + extra, len(context))
            candidates.append(chunker.Candidate(context[start:stop], start, stop, score, math.exp(score)))
            score -= chance.random() / 2
    best = candidates[0]
    spans = candidates[:5:4]
    null_score = best.score - 1
    if chance.random() < (0.2 if gold else 0.7):
        null_score = best.score + 4 * chance.random()
        best = chunker.Candidate("", None, None, null_score, chance.random())
        spans = []
    fields = (best.text, best.start, best.end, best.score, null_score, candidates)
    return chunker.Answer(index, id, *fields, probability=best.probability, spans=spans)


def write_answers(output: Path, to: Path, seed: int) -> None:
    import chunker
    from chunker.reports.answer_files import as_line
    from chunker.training.windows import selection_of

    chance = random.Random(seed)
    samples = selection_of(chunker.open(output)).source.samples
    with to.open("wb") as file:
        for index in range(len(samples)):
            unit, row = samples.find(index)
            id = unit.value("example_id", row)
            file.write(as_line(made_up_answer(chance, index, id, samples.context(index), unit.answers(row))))


def time_page(page: Path) -> tuple[float, list[float]]:
    """Return the seconds until a new browser shows the grid, and until it shows each of the longest documents."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector(".cell")
        tab.evaluate(PAINTED)
        opening = time.perf_counter() - began
        cells = []
        for name in json.loads(page.with_suffix(".names").read_text()):
            tab.get_by_label("Filter").fill(name)
            cells.append(tab.locator(".cell:not(.is-faint)").first.evaluate(OPEN_CELL))
            tab.get_by_text("← Back").click()
        return opening, cells


def write_longest_names(source: Path, to: Path) -> None:
    from pyarrow import parquet

    rows = parquet.read_table(source, columns=["title", "context"]).to_pylist()
    lengths = {row["title"]: len(row["context"]) for row in rows}
    to.write_text(json.dumps(sorted(lengths, key=lengths.get)[-DOCUMENTS_OPENED:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder = Path(name)
        page = folder / "page.html"
        answers = folder / "answers.jsonl"
        subprocess.run([sys.executable, HERE / "workloads.py", data, folder], check=True)
        source = folder / "cuad.parquet"
        settings = {"path": source, "columns": {"document_id": "title"}}
        output = compact_output(source, local_tokenizer(BERT, data), folder / "cuad", input=settings)
        with ProcessPoolExecutor(1) as other:  # or `review` would inherit this process's peak memory
            other.submit(write_answers, output, answers, 0).result()
            other.submit(write_longest_names, source, page.with_suffix(".names")).result()
        run = measure("-m", "chunker", "review", output, answers, "--to", page, "--json", "-q")
        result = json.loads(run.stdout)
        turns = [time_page(page) for _ in range(5)]
    cells = [seconds for _, own in turns for seconds in own]
    figures = {
        "answers": f"{result['shown']:,}",
        "documents": f"{result['documents']:,}",
        "`review` takes": f"{run.seconds:.1f} s, {run.megabytes:.0f} MB",
        "pages": f"{len(result['files'])}, of {result['bytes'] / 1e6:.1f} MB",
        "opens in": f"{median(opening for opening, _ in turns):.2f} s",
        "a cell opens in": f"{median(cells):.2f} s, at most {max(cells):.2f} s",
    }
    print("|", " | ".join(figures), "|\n" + "|---" * len(figures) + "|\n|", " | ".join(figures.values()), "|")


if __name__ == "__main__":
    main()
