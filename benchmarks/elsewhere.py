"""Time `chunker export` and `chunker merge` on CUAD, and score perfect replies on COVID-QA. Prints Markdown."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, median

from chunking import BERT, HERE, compact_output, local_tokenizer, measure

KINDS = {
    "chat": ("HuggingFaceTB/SmolLM2-135M-Instruct", {"max_length": 1024, "stride": 128}),
    "span": (BERT, {"max_length": 384, "stride": 128}),
}


def chunk(source: Path, target: str, data: Path) -> Path:
    (tokenizer, windows), output = KINDS[target], source.with_name(f"{source.stem}-{target}")
    return compact_output(source, local_tokenizer(tokenizer, data), output, windows=windows, labels={"target": target})


def write_replies(output: Path, to: Path, careless: float) -> None:
    """A batch's results, shuffled. Of the `careless` share, half are dressed quotes, and half are no quotes."""
    import chunker

    chance, lines = random.Random(0), {}
    for passage in chunker.open(output).passages():
        text = passage.answers[0].text if passage.answers else "NO ANSWER"
        if chance.random() < careless:
            words = " ".join(passage.text.split()[15:45])
            text = chance.choice([f"**{words.upper()}**", f"It says that {words}"])
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        body = {"id": f"chatcmpl-{passage.window_id}", "object": "chat.completion", "model": "m", "choices": [choice]}
        body["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        response = {"status_code": 200, "request_id": passage.window_id, "body": body}
        lines[passage.window_id] = json.dumps({"custom_id": passage.window_id, "response": response, "error": None})
    to.write_text("".join(f"{line}\n" for line in chance.sample(list(lines.values()), len(lines))))


def replies_to(output: Path, careless: float) -> Path:
    with ProcessPoolExecutor(1) as other:  # or later runs would inherit this one's peak memory
        other.submit(write_replies, output, to := output.with_suffix(".replies.jsonl"), careless).result()
    return to


def timed(repeats: int, *command: object) -> list[str]:
    runs = [measure("-m", "chunker", *command, "--json", "-q") for _ in range(repeats)]
    windows, seconds = json.loads(runs[0].stdout)["windows"], median(run.seconds for run in runs)
    return [
        f"{windows:,}",
        f"{seconds:.1f} s",
        f"**{windows / seconds:,.0f}**",
        f"{max(run.megabytes for run in runs):.0f} MB",
    ]


def scores(output: Path, answers: Path) -> str:
    """Rows with the same question and paper get the same replies, though their gold answers may differ."""
    result = json.loads(measure("-m", "chunker", "score", output, answers, "--per-sample", "--json").stdout)
    rows = map(json.loads, output.with_name("papers.jsonl").read_bytes().splitlines())
    pairs = [(row["question"], row["context"]) for row in rows]
    times = Counter(pairs)
    single = [each["f1"] for each in result["per_sample"] if times[pairs[each["sample_index"]]] == 1]
    return f"score {result['f1']:.2f} F1, and {mean(single):.2f} on the {len(single):,} rows that are asked once"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| target | command | windows | time | windows a second | memory |\n" + "|---" * 6 + "|", flush=True)
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder, answers = Path(name), Path(name, "answers.jsonl")
        subprocess.run([sys.executable, HERE / "workloads.py", options.data, folder], check=True)
        for target in KINDS:
            output = chunk(folder / "cuad.parquet", target, options.data)
            commands = {
                f"`export` to `{end}`": ["export", output, "--to", folder / f"p{end}"] for end in (".jsonl", ".parquet")
            }
            if target == "chat":
                commands["`export --requests`"] = ["export", output, "--requests", "m", "--to", folder / "r.jsonl"]
            commands["`merge`"] = ["merge", output, replies_to(output, careless=0.1), "--to", answers]
            for label, command in commands.items():
                print("|", " | ".join([target, label, *timed(options.repeats, *command)]), "|", flush=True)
        for target in KINDS:
            output = chunk(folder / "papers.jsonl", target, options.data)
            measure("-m", "chunker", "merge", output, replies_to(output, careless=0), "--to", answers, "-q")
            print(f"Perfect replies to the {target} windows of papers {scores(output, answers)}.")


if __name__ == "__main__":
    main()
