"""What the tests share: real tokenizers, rows, and a folder to run chunker in."""

import atexit
import io
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import typer
import yaml
from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

import chunker
from chunker.cli.app import app

ROOT = Path(__file__).parent.parent
SAMPLE_DATA = ROOT / "sample_data"
PUBLIC_DATA = Path(os.environ.get("CHUNKER_TEST_DATA", ROOT.parent / "shared" / "data"))
needs_public_data = pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason="CHUNKER_TEST_DATA names no folder")

BERT = "google-bert/bert-base-uncased"
MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"
DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
MPNET = "sentence-transformers/all-mpnet-base-v2"
ROBERTA = "FacebookAI/roberta-base"
MODERNBERT = "answerdotai/ModernBERT-base"
GPT2 = "openai-community/gpt2"
XLMR = "FacebookAI/xlm-roberta-base"
T5 = "google-t5/t5-small"
FLAN = "google/flan-t5-small"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_TOKENIZER = str(ROOT / "tests/stored/source/tokenizer.json")  # loads in no time
FAMILIES = [BERT, ROBERTA, XLMR]
# Loading a whole vocabulary is most of a small run's time. See `shortened`.
SHORT_BERT = f"short {BERT}"
SHORT_MULTILINGUAL_BERT = f"short {MULTILINGUAL_BERT}"
SHORT_ROBERTA = f"short {ROBERTA}"
SHORT_GPT2 = f"short {GPT2}"
SHORT_XLMR = f"short {XLMR}"
SHORT_T5 = f"short {T5}"
SHORT_FLAN = f"short {FLAN}"
SHORT_SMOLLM = f"short {SMOLLM}"

IN_PROCESS = typer.main.get_command(app)  # calling `app` would build this anew each time
COMMAND = [sys.executable, "-m", "chunker"]
NUMBERS = " ".join(map(str, range(1, 61)))
FERRY = "The ferry left Bergen at noon. It came back to Bergen at night."
SAILING = "On Monday the ferry sails to Bergen."
MONDAY, BERGEN = {"text": "Monday", "answer_start": 3}, {"text": "Bergen", "answer_start": 29}
LAYOUTS = ["windows", "compact"]
USUAL_WINDOWS = {"max_length": 384, "stride": 128}
PROMPT_WORDS = "system user assistant Quote Passage Question Answer exact nothing else write NO ANSWER none"
COMMON_WORDS = "Which one Oslo boat word numbers comes sep indeed"
USUAL_TEXT = " ".join([FERRY, SAILING, COMMON_WORDS, PROMPT_WORDS, *map(str, range(101))])


@cache
def tokenizer_folder(name):
    """A Hub tokenizer as a local folder, so that only its first use needs the network."""
    if Path(name).is_absolute():
        return Path(name)
    if name.startswith("short "):
        return shortened(tokenizer_folder(name.removeprefix("short ")))
    for file in ("config.json", "tokenizer_config.json", "special_tokens_map.json"):
        with suppress(errors.EntryNotFoundError, errors.LocalEntryNotFoundError):
            hub_file(name, file)
    return Path(hub_file(name, "tokenizer.json")).parent


def hub_file(name, file):
    return try_to_load_from_cache(name, file) or hf_hub_download(name, file)


def shortened(source):
    """Copy a tokenizer with only its characters, its first 2,500 tokens, and the parts of the words of `USUAL_TEXT`.

    So it splits that text as the whole one does, though into other ids, and other words into more tokens.
    """
    definition = json.loads((source / "tokenizer.json").read_bytes())
    model = definition["model"]
    words = re.findall(r"\w+", f"{USUAL_TEXT} {USUAL_TEXT.lower()}")
    needed = {word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)}
    needed |= {token["content"] for token in definition["added_tokens"]}

    def is_kept(token, id):
        letters = token.lstrip("#Ġ▁")
        return id < 2500 or len(letters) <= 1 or letters in needed

    if isinstance(model["vocab"], list):  # Unigram's has a score beside each token
        model["vocab"] = [(token, score) for id, (token, score) in enumerate(model["vocab"]) if is_kept(token, id)]
        ids = {token: id for id, (token, _) in enumerate(model["vocab"])}
    else:
        kept = [token for token, id in model["vocab"].items() if is_kept(token, id)]
        ids = {token: id for id, token in enumerate(kept)}
        model["vocab"] = ids
    if "merges" in model:
        model["merges"] = [pair for pair in model["merges"] if ids.keys() >= {*pair.split(" "), pair.replace(" ", "")}]
    for token in definition["added_tokens"]:
        token["id"] = ids[token["content"]]

    folder = Path(tempfile.mkdtemp(prefix="short-tokenizer-"))
    atexit.register(shutil.rmtree, folder)
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    for path in source.glob("*config.json"):
        settings = json.loads(path.read_bytes())
        settings.pop("added_tokens_decoder", None)  # it has the whole vocabulary's ids
        (folder / path.name).write_text(json.dumps(settings))
    return folder


def slow(*values):
    """A case of a parametrized test that `make test` leaves to `make test-slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def row(context=NUMBERS, *answers, question="Which one?", **more):
    """Each answer is a text and an offset."""
    texts, starts = [text for text, _ in answers], [start for _, start in answers]
    return {"question": question, "context": context, "answers": {"text": texts, "answer_start": starts}, **more}


def sample_rows():
    return read_jsonl(SAMPLE_DATA / "train.jsonl")


def random_rows(count, words, seed=0):
    """Documents of about this many made-up words, each with an answer."""
    chance = random.Random(seed)
    vocabulary = ["".join(chance.choices("aeioubdklmnrst", k=chance.randint(1, 6))) for _ in range(2000)]
    rows = []
    for number in range(count):
        text = chance.choices(vocabulary, k=chance.randint(words // 2 + 1, words * 3 // 2))
        at = chance.randrange(len(text))
        rows.append(row(" ".join(text), (text[at], len(" ".join([*text[:at], ""]))), id=f"{seed}-{number}"))
    return rows


def jsonl(rows):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows).encode()


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_table(output):
    """The stored windows, read without chunker."""
    shards = json.loads((output / "state.json").read_bytes())["_data_files"]
    return pa.concat_tables(pa.ipc.open_stream(output / shard["filename"]).read_all() for shard in shards)


def snapshot(folder):
    """Every file's bytes and every folder's name. Hidden ones too, but for the record of where the input lies."""
    paths = (path for path in sorted(folder.rglob("*")) if path.name != ".chunker.input")
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


def labels(windows):
    return [(w["window_index"], w["start_positions"], w["end_positions"]) for w in windows if w["has_answer"]]


def label_logits(batch):
    """The start and end logits of a model that has learnt a batch's labels."""
    places = np.arange(batch["input_ids"].shape[1])
    return [(places == batch[name][:, None]) * 10.0 for name in ("start_positions", "end_positions")]


def label_model(batch):
    return tuple(label_logits(batch))


def spans(output):
    """The characters that each window's label covers."""
    windows = chunker.open(output).to_dataset()
    pairs = ((w["offset_mapping"], w["start_positions"], w["end_positions"]) for w in windows if w["has_answer"])
    return [(offsets[first][0], offsets[last][1]) for offsets, first, last in pairs]


def stacked(logits):
    """The logits of several batches, joined as Trainer joins them."""
    width = max(each.shape[1] for each in logits)
    return np.concatenate([np.pad(each, [(0, 0), (0, width - each.shape[1])], constant_values=-100) for each in logits])


def decode_labels(output, side="right"):
    """The answers of such a model, which sees the windows shuffled."""
    options = {"shuffle": True, "with_rows": True, "padding_side": side, "return_tensors": "np"}
    batches = [(*label_logits(batch), rows) for batch, rows in chunker.batches(output, 5, **options)]
    start, end, rows = zip(*batches, strict=True)
    return chunker.decode(output, stacked(start), stacked(end), np.concatenate(rows), side, null_threshold=0)


class Project:
    """A folder with an input, a config and an output. The default windows are 16 tokens long and share 4."""

    def __init__(self, folder, name=BERT):
        folder.mkdir(exist_ok=True)
        self.folder, self.config, self.output = folder, folder / "chunker.yaml", folder / "out"
        self.settings = {
            "input": {"path": "in.jsonl"},
            "tokenizer": {},
            "windows": {"max_length": 16, "stride": 4},
            "output": {"path": "out"},
        }
        self.configure(name=name)

    @property
    def tokenizer(self):
        return self.settings["tokenizer"]["name"]

    def write(self, name, content):
        """`content` is bytes, text or rows."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else content.encode() if isinstance(content, str) else jsonl(content)
        )
        return path

    def configure(self, rows=None, name=None, **sections):
        """`name` is the tokenizer's. Settings add to those of earlier calls."""
        if rows is not None:
            self.write("in.jsonl", rows)
        if name:
            self.settings["tokenizer"]["name"] = str(tokenizer_folder(str(name)))
        for section, values in sections.items():
            self.settings[section] = self.settings.get(section, {}) | values
        self.config.write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return self

    def run(self, rows=None, name=None, **sections):
        return chunker.run(self.configure(rows, name, **sections).config)

    def chunk(self, rows=None, name=None, **sections):
        self.run(rows, name, **sections)
        return self.windows()

    def windows(self):
        return read_table(self.output).to_pylist()

    def shards(self):
        units = self.read_json("manifest.json")["units"]
        return [path for unit in units for path in self.output.glob(f"*-{unit['key']}.arrow")]

    def read_json(self, name):
        return json.loads((self.output / name).read_bytes())

    def cli(self, *arguments, code=0, env=None, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | {"COLUMNS": "80"} | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def ask(self, *arguments, code=0):
        return json.loads(self.cli(*arguments, "--json", code=code).stdout)

    def invoke(self, *arguments, code=0, columns=80):
        """As `cli`, but in this process, which saves a second. For tests of a command's result, not of its process."""
        out, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            pytest.MonkeyPatch.context() as patch,
            redirect_stdout(out),
            redirect_stderr(errors),
            warnings.catch_warnings(),
        ):
            # A command prints any warning as its own, also one about an earlier test's garbage.
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", chunker.ChunkerWarning)
            patch.setenv("COLUMNS", str(columns))
            patch.chdir(self.folder)
            with pytest.raises(SystemExit) as ended:
                IN_PROCESS(list(map(str, arguments)), prog_name="chunker")
        printed = (stream.buffer.getvalue().decode() for stream in (out, errors))
        done = subprocess.CompletedProcess(arguments, ended.value.code, *printed)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def invoke_json(self, *arguments, code=0):
        return json.loads(self.invoke(*arguments, "--json", code=code).stdout)

    def start(self, *arguments, **options):
        """In a process group of its own, as a shell or Slurm would start it."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        # Tests that run as a background job ignore Ctrl-C, and their children would inherit that.
        options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        return subprocess.Popen([*COMMAND, *arguments], cwd=self.folder, start_new_session=True, **pipes | options)


def code_blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    assert blocks, f"{page} has no {language} block"
    return blocks


@contextmanager
def serving(handler):
    """An HTTP server on 127.0.0.1. Gives its address."""
    handler.log_message = lambda *_: None
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def like_a_clone(folder):
    """Fills the folder with what the docs refer to. Returns an environment in which `chunker` is a command."""
    for name in ("configs", "sample_data"):
        shutil.copytree(ROOT / name, folder / name)
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def windows_of(output, without=()):
    return chunker.open(output).to_dataset().remove_columns(list(without)).to_list()
