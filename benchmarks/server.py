"""Time `chunker predict --server` against a slow stand-in, and count the tokens that a real server processes."""

import argparse
import json
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from chunking import compact_output, local_tokenizer, measure
from workloads import published

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    "Who are the parties?",
    "Which law governs?",
    "When does the agreement begin?",
    "When does it expire?",
    "How can it be terminated for convenience?",
    "Is there a cap on liability?",
    "May it be assigned to someone else without consent?",
    "What must be paid?",
    "Is there a duty to keep insurance?",
]
SECONDS_A_REQUEST = 0.1


class SlowHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.respond({"data": [{"id": "m"}]})

    def do_POST(self) -> None:
        prompt = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(SECONDS_A_REQUEST)
        choice = {"message": {"content": "NO ANSWER"}, "finish_reason": "stop"}
        self.respond({"choices": [choice], "usage": {"prompt_tokens": len(prompt) // 4, "completion_tokens": 3}})

    def respond(self, content: object) -> None:
        data = json.dumps(content).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object) -> None:
        pass


def predict(contracts: list[str], output: Path, data: Path, *options: object) -> Any:
    """Ask every question of every contract, and return the command's result with its time."""
    source = output.with_suffix(".jsonl")
    rows = ({"question": question, "context": contract} for contract in contracts for question in QUESTIONS)
    source.write_text("".join(json.dumps(row) + "\n" for row in rows))
    windows = {"max_length": 1024, "stride": 128, "question_room": 16}
    compact_output(source, local_tokenizer(MODEL, data), output, windows=windows, labels={"target": "chat"})
    run = measure("-m", "chunker", "predict", output, *options, "--to", output.with_suffix(".csv"), "--json", "-q")
    return json.loads(run.stdout) | {"seconds": run.seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--server", nargs=2, metavar=("URL", "NAME"), help=f"a fresh llama.cpp that serves {MODEL}")
    options = parser.parse_args()
    contracts = list(dict.fromkeys(row["context"] for row in published(options.data, "cuad")))
    with tempfile.TemporaryDirectory(prefix="chunker-bench-") as name:
        ThreadingHTTPServer.request_queue_size = 128
        with ThreadingHTTPServer(("127.0.0.1", 0), SlowHandler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            arguments = "m", "--server", f"http://127.0.0.1:{server.server_port}", "--concurrency", 32
            done = predict(contracts[:40], Path(name, "many"), options.data, *arguments)
            server.shutdown()
        speed = done["windows"] / done["seconds"]
        print(f"At 100 ms a request, 32 at a time: {done['windows']:,} windows, {speed:.0f} a second.", flush=True)
        if options.server:
            url, model = options.server
            contract = sorted(contracts, key=len)[len(contracts) // 4]
            arguments = model, "--server", url, "--max-answer-tokens", 8
            done = predict([contract], Path(name, "one"), options.data, *arguments)
            processed = done["prompt_tokens"] - done["cached_tokens"]
            print(f"{done['windows']} windows: the server processed {processed:,} of {done['prompt_tokens']:,} tokens.")


if __name__ == "__main__":
    main()
