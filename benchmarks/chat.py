"""Time chat windows beside `datasets.map` with `apply_chat_template`, and compare the prompts. Prints Markdown."""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from chunking import HERE, local_tokenizer, measure

SETTINGS = {"windows": {"max_length": 1024, "stride": 128}, "labels": {"target": "chat"}}


def same_prompts(ours: Path, theirs: Path) -> str:
    import datasets

    def prompts(output: Path) -> list[bytes]:
        windows = datasets.load_from_disk(str(output)).select_columns(["input_ids", "prompt_length"])
        return [each["input_ids"][: each["prompt_length"]].tobytes() for each in windows.with_format("numpy")]

    own, others = prompts(ours), set(prompts(theirs))
    return f"{sum(each in others for each in own):,} of {len(own):,}"


def compare(source: Path, tokenizer: Path) -> list[str]:
    """The recipe runs once, between chunker's turns."""
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as scratch:
        config, ours, theirs = (Path(scratch, name) for name in ("config.yaml", "ours", "theirs"))
        sections = {"input": {"path": source}, "tokenizer": {"name": tokenizer}, "output": {"path": ours}}
        config.write_text(json.dumps(sections | SETTINGS, default=str))
        command = ["-m", "chunker", "run", config, "-q", "--force"]
        runs, recipe = [measure(*command)], measure(HERE / "chat_recipe.py", source, tokenizer, theirs)
        runs += [measure(*command), measure(*command)]
        with ProcessPoolExecutor(1) as other:  # or later runs would inherit this one's peak memory
            same = other.submit(same_prompts, ours, theirs).result()
    seconds, megabytes = median(run.seconds for run in runs), max(run.megabytes for run in runs)
    times = [f"{seconds:.2f} s", f"{megabytes:,.0f} MB", f"{recipe.seconds:.1f} s"]
    return [*times, f"**{recipe.seconds / seconds:.1f}**", same]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("tokenizers", nargs="+", help="Hub ids, or names of folders in that folder")
    options = parser.parse_args()

    header = ["input", "tokenizer", "time", "memory", "recipe", "times as fast", "prompts with the same ids"]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|", flush=True)
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as folder:
        subprocess.run([sys.executable, HERE / "workloads.py", options.data, folder], check=True)
        for source in ("contracts", "papers"):
            for name in options.tokenizers:
                cells = compare(Path(folder, f"{source}.jsonl"), local_tokenizer(name, options.data))
                print("|", " | ".join([source, Path(name).name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
