"""Time `chunker predict` with nothing read and with all read, and measure its memory at ten times the windows."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from chunking import HERE, compact_output, local_tokenizer, measure

MODEL = "deepset/tinyroberta-squad2"
# The command itself, which also prints how long it spent in two functions.
TIMED = """
import atexit, time
from chunker.__main__ import main
from chunker.readers import checkpoint, local_model

def timed(module, name):
    function, spent = getattr(module, name), []
    def wrapper(*arguments):
        began = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - began)
        return result
    setattr(module, name, wrapper)
    atexit.register(lambda: print(sum(spent)))

timed(local_model, "span_logits")
timed(checkpoint, "load_model")
main()
"""
# A model that costs next to nothing, so that many windows are quick and its own memory hides nothing.
SAVE_TINY = """
import sys, transformers
transformers.logging.disable_progress_bar()
sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
config = transformers.RobertaConfig(max_position_embeddings=514, **sizes)
transformers.RobertaForQuestionAnswering(config).save_pretrained(sys.argv[1])
"""


def times(output: Path) -> None:
    command = ["predict", output, MODEL, "--to", output.with_name("answers.jsonl"), "-q"]
    first = measure("-c", TIMED, *command)
    loading, running = (float(seconds) / first.seconds for seconds in first.stdout.split())
    again = median(measure("-m", "chunker", *command).seconds for _ in range(5))
    print(f"The first run takes {first.seconds:.1f} s: {running:.1%} to run the model, and {loading:.1%} to load it.")
    print(f"With everything read it takes {again:.2f} s, which is {again / first.seconds:.1%} of that.")


def memory(output: Path, model: Path) -> None:
    command = ["-m", "chunker", "predict", output, model, "--to", output.with_suffix(".json"), "--json", "-q"]
    first, again = measure(*command), measure(*command)
    size = sum(path.stat().st_size for path in output.with_suffix(".readings").rglob("*.lines")) / 1e6
    print(
        f"{json.loads(first.stdout)['windows']:,} windows take {first.megabytes:.0f} MB of memory at first, "
        f"{again.megabytes:.0f} MB with everything read, and {size:.0f} MB on disk."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        folder, tokenizer = Path(name), local_tokenizer(MODEL, data)
        subprocess.run([sys.executable, HERE / "workloads.py", data, folder], check=True)
        times(compact_output(folder / "papers-part.jsonl", tokenizer, folder / "best", windows={"top_k": 5}))
        measure("-c", SAVE_TINY, folder / "tiny")
        for source in ("papers-part", "papers"):
            memory(compact_output(folder / f"{source}.jsonl", tokenizer, folder / f"all-{source}"), folder / "tiny")


if __name__ == "__main__":
    main()
