"""`ask` on CUAD's contracts with all windows and with learned ones: time and F1. Prints Markdown. Needs Linux."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from chunking import compact_output, measure
from window_settings import print_row
from workloads import Row, published

# A plain question for each of some of CUAD's categories.
QUESTIONS = {
    "Document Name": "What is the name of this agreement?",
    "Parties": "Who are the parties?",
    "Agreement Date": "What is the date of the agreement?",
    "Expiration Date": "When does the agreement expire?",
    "Renewal Term": "For how long does the agreement renew?",
    "Governing Law": "Which law governs the agreement?",
    "Anti-Assignment": "Is consent needed to assign the agreement?",
}
# The name of a way, its top_k, and whether it has the labels.
WAYS = [
    ("all", None, False),
    ("the best 3, without labels", 3, False),
    ("the best 5, learned", 5, True),
    ("the best 3, learned", 3, True),
    ("the best 1, learned", 1, True),
]


def write_lines(path: Path, rows: list[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_contracts(rows: list[Row], contracts: list[str], folder: Path, prefix: str) -> list[Row]:
    """Write each contract as a file, and return its gold answers to the plain questions."""
    folder.mkdir()
    names = {text: f"{prefix}-{number:03}" for number, text in enumerate(contracts)}
    for text, name in names.items():
        (folder / f"{name}.txt").write_bytes(text.encode())
    gold = []
    for row in rows:
        question = QUESTIONS.get(row["id"].rpartition("__")[2])
        if question and row["context"] in names:
            about = {"document_id": names[row["context"]], "question": question}
            gold.append(about | {"context": row["context"], "answers": row["answers"]})
    return gold


def f1_of(answers: Path, gold: list[Row], output: Path) -> dict[str, float]:
    """Score the answers on the judged contracts alone."""
    lines = map(json.loads, answers.read_bytes().splitlines())
    texts = {(line["document_id"], line["question"]): line["text"] for line in lines}
    by_id = {str(number): texts[row["document_id"], row["question"]] for number, row in enumerate(gold)}
    answers.with_suffix(".json").write_text(json.dumps(by_id))
    command = [sys.executable, "-m", "chunker", "score", output, answers.with_suffix(".json"), "--json"]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("model", type=Path, help="the folder of a span model")
    parser.add_argument("--labelled", type=int, default=20)
    parser.add_argument("--judged", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = published(options.data, "cuad")
    contracts = list(dict.fromkeys(row["context"] for row in rows))
    drawn = random.Random(options.seed).sample(contracts, options.labelled + options.judged)
    model = options.model.absolute()

    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder = Path(name)
        labels = write_contracts(rows, drawn[: options.labelled], folder / "labelled", "labelled")
        gold = write_contracts(rows, drawn[options.labelled :], folder / "judged", "judged")
        gold_output = compact_output(write_lines(folder / "gold.jsonl", gold), model, folder / "gold")
        labelled = compact_output(write_lines(folder / "labels.jsonl", labels), model, folder / "labels")
        questions = folder / "questions.txt"
        questions.write_text("\n".join(QUESTIONS.values()))

        print("| windows | read | time | share of the time | F1 | F1 where there is an answer |\n" + "|---" * 6 + "|")
        whole_seconds = 0.0
        for number, (way, top_k, learns) in enumerate(WAYS):
            answers = folder / f"answers-{number}.jsonl"
            command = ["-m", "chunker", "ask", folder / "judged", "--questions", questions, "--model", model]
            command += ["--work", folder / f"work-{number}", "--to", answers, "--json", "-q"]
            command += ["--top-k", top_k] if top_k else []
            seconds = 0.0
            if learns:
                seconds += measure("-m", "chunker", "run", labelled.with_suffix(".yaml"), "--force", "-q").seconds
                seconds += measure("-m", "chunker", "learn", labelled, "--to", folder / "learned.json", "-q").seconds
                command += ["--set", f"windows.ranker={folder / 'learned.json'}"]
            asked = measure(*command)
            seconds += asked.seconds
            whole_seconds = whole_seconds or seconds
            read = json.loads(asked.stdout)["predicted_windows"]
            figures = f1_of(answers, gold, gold_output)
            scores = f"{figures['f1']:.1f}", f"{figures.get('answerable_f1', figures['f1']):.1f}"
            print_row(way, f"{read:,}", f"{seconds:.0f} s", f"{seconds / whole_seconds:.1%}", *scores)


if __name__ == "__main__":
    main()
