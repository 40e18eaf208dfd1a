"""Finding a tokenizer, special tokens, and the copy that is saved with an output."""

import itertools
import json
import shutil
import socket
import sys
from contextlib import suppress
from hashlib import sha1
from http.server import BaseHTTPRequestHandler
from typing import ClassVar

import pytest
from tokenizers import Tokenizer

import chunker
from tests.reference import plain_tokenizer
from tests.support import (
    BERT,
    DISTILBERT,
    GPT2,
    ROBERTA,
    SAILING,
    SHORT_BERT,
    SHORT_GPT2,
    SHORT_ROBERTA,
    SHORT_T5,
    SHORT_XLMR,
    T5,
    decode_labels,
    row,
    sample_rows,
    serving,
    slow,
    tokenizer_folder,
)

SEPARATOR_IN_TEXT = "Was <s>ten</s> now six."
WIDE = {"max_length": 64}
COMMIT = "c" * 40


def test_special_text_is_ordinary_text_unless_asked(project):
    (plain,) = project.chunk([row(SEPARATOR_IN_TEXT)], SHORT_ROBERTA, windows=WIDE)
    (matched,) = project.chunk(tokenizer={"match_special_text": True})
    assert (plain["input_ids"].count(2), matched["input_ids"].count(2)) == (3, 4)


def test_special_tokens_that_a_vocabulary_yields_are_counted(project):
    with pytest.warns(chunker.ChunkerWarning, match="in 1 row, text such as </s> became a special token"):
        project.run([row("the end</s>"), row()], SHORT_T5)


def test_a_row_whose_offsets_would_drift_is_bad(project):
    with pytest.raises(chunker.DataError, match=r"line 2: its context has a control character at its start"):
        project.run([row("one \x01two"), row("\x01one two")], SHORT_T5)


@pytest.mark.parametrize(("name", "size", "known"), [(BERT, 30522, "[MASK]"), (ROBERTA, 50265, "<mask>")])
def test_named_tokens_join_the_vocabulary_and_are_never_split(project, name, size, known):
    special_tokens = {"additional_special_tokens": ["[Row]", known]}
    summary = project.run([row(f"a[Row]b {known}")], name, tokenizer={"special_tokens": special_tokens})
    (window,) = project.windows()
    assert summary["vocab_size"] == size + 1
    assert window["offset_mapping"][window["input_ids"].index(size)] == [1, 6]
    assert window["input_ids"][-2] == plain_tokenizer(name).token_to_id(known)
    assert f"vocabulary {size + 1:,} tokens" in project.invoke("run", project.config).stdout


@pytest.mark.filterwarnings("ignore:this tokenizer puts nothing between")
@pytest.mark.parametrize(
    ("name", "special_tokens", "pad"),
    [(BERT, {}, 0), (ROBERTA, {}, 1), (T5, {}, 0), (GPT2, {}, 50256), (GPT2, {"pad_token": "<pad>"}, 50257)],
)
def test_the_pad_id(project, name, special_tokens, pad):
    project.run([row()], name, tokenizer={"special_tokens": special_tokens})
    assert chunker.Collator.from_output(project.output).pad_token_id == pad


@pytest.mark.filterwarnings("ignore:.*became a special token", "ignore:this tokenizer puts nothing between")
@pytest.mark.parametrize("match", [False, True])
@pytest.mark.parametrize("name", [SHORT_BERT, DISTILBERT, SHORT_ROBERTA, slow(SHORT_XLMR), SHORT_GPT2])
def test_transformers_opens_the_saved_tokenizer_and_gives_the_same_ids(project, name, match):
    transformers = pytest.importorskip("transformers")
    context = f"Cased [Row] Wörds [SEP] {SEPARATOR_IN_TEXT}"
    settings = {"special_tokens": {"additional_special_tokens": ["[Row]"]}, "match_special_text": match}
    (window,) = project.chunk([row(context)], name, tokenizer=settings, windows=WIDE)
    saved = transformers.AutoTokenizer.from_pretrained(project.output / "tokenizer")
    encoded = saved("Which one?", context)
    assert (encoded["input_ids"], encoded.get("token_type_ids")) == (window["input_ids"], window.get("token_type_ids"))
    assert len(saved) == project.read_json("manifest.json")["tokenizer"]["vocab_size"]
    assert saved.pad_token_id == chunker.Collator.from_output(project.output).pad_token_id


def test_a_hub_id_a_folder_and_a_file_give_the_same_windows(project):
    expected = project.chunk([row()], BERT)
    shutil.copy(tokenizer_folder(BERT) / "tokenizer.json", project.folder / "mine.json")
    assert project.chunk(tokenizer={"name": "mine.json"}) == expected
    assert project.chunk(tokenizer={"name": BERT}) == expected
    assert project.read_json("manifest.json")["tokenizer"]["name"] == BERT


@pytest.fixture
def vocabulary_only(project):
    folder = project.folder / "model"
    folder.mkdir()
    Tokenizer.from_file(str(tokenizer_folder(BERT) / "tokenizer.json")).model.save(str(folder))
    shutil.copy(tokenizer_folder(BERT) / "config.json", folder)
    return folder


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_a_vocabulary_is_converted(project, vocabulary_only):
    pytest.importorskip("transformers")
    expected = project.chunk(sample_rows(), BERT, windows=WIDE)
    assert project.chunk(name=vocabulary_only) == expected


def test_a_hub_model_without_tokenizer_json_is_converted(project):
    pytest.importorskip("transformers")
    expected = project.chunk(sample_rows(), ROBERTA, windows={"max_length": 128})
    assert project.chunk(tokenizer={"name": "deepset/roberta-base-squad2"}) == expected


def test_without_transformers_the_extra_is_named(project, vocabulary_only, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(chunker.ConfigError, match=r"qa-chunker\[convert\]"):
        project.run([row()], vocabulary_only)


@pytest.mark.parametrize(
    ("file", "message"), [("tokenizer.json", "not a tokenizer.json"), ("notes.txt", "found no tokenizer.json")]
)
def test_a_folder_without_a_usable_tokenizer(project, file, message):
    with pytest.raises(chunker.ConfigError, match=message):
        project.run([row()], project.write(f"model/{file}", "{").parent)


class GatedHub(BaseHTTPRequestHandler):
    """The Hub's download protocol for one gated model with one sound tag."""

    requests = itertools.count()
    paths: ClassVar[list[str]] = []

    def do_HEAD(self):
        self.paths.append(self.path)
        model, _, rest = self.path.partition("/resolve/")
        revision, _, file = rest.partition("/")
        path = tokenizer_folder(SHORT_BERT) / file
        refusals = [
            (model != "/team/model", 404, "RepoNotFound"),
            (self.headers["Authorization"] != "Bearer hf_test", 401, "GatedRepo"),
            (revision not in ("v1", "flaky", "busy", "down", COMMIT), 404, "RevisionNotFound"),
            (revision == "down", 503, "Other"),
            (revision == "busy" and next(self.requests) % 7 == 0, 429, "Other"),
            ((revision, file) == ("flaky", "tokenizer_config.json"), 400, "Other"),
            (not path.exists(), 404, "EntryNotFound"),
        ]
        status, code = next(((status, code) for applies, status, code in refusals if applies), (200, ""))
        body = b"" if code else path.read_bytes()
        self.send_response(status)
        headers = {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": sha1(body).hexdigest(),
            "Content-Length": len(body),
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(project):
    """The environment of a user of that Hub, with an empty cache."""
    project.configure([row()], tokenizer={"name": "team/model", "revision": "v1"})
    with serving(GatedHub) as address:
        yield {
            "HF_ENDPOINT": address,
            "HF_HOME": str(project.folder / "home"),
            "HF_HUB_CACHE": str(project.folder / "home" / "hub"),
            "HF_TOKEN": "hf_test",
            "no_proxy": "127.0.0.1",
        }


@pytest.mark.parametrize(
    ("setting", "token", "message"),
    [
        ("tokenizer.revision=v1", "", "is gated"),
        ("tokenizer.revision=v2", "hf_test", "has no branch, tag or commit v2"),
        ("tokenizer.name=team/modle", "hf_test", "Check the spelling"),
        ("tokenizer.name=not a name", "hf_test", "neither a path that exists nor a Hub id"),
    ],
)
def test_the_hub_refuses(project, hub, setting, token, message):
    assert message in project.cli("run", project.config, "--set", setting, env=hub | {"HF_TOKEN": token}, code=2).stderr


def test_a_failed_download_is_not_taken_for_a_file_that_the_model_lacks(project, hub):
    done = project.cli("run", project.config, "--set", "tokenizer.revision=flaky", env=hub, code=1)
    assert "could not download tokenizer_config.json" in done.stderr


def test_without_a_network_only_a_warm_cache_serves(project, hub):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unreachable = hub | {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        assert "out of reach" in project.cli("run", project.config, env=unreachable, code=1).stderr
        project.cli("run", project.config, env=hub)
        for env in (unreachable, hub | {"HF_HUB_OFFLINE": "1"}):
            summary = json.loads(project.cli("run", project.config, "--json", env=env).stdout)
            assert (summary["windows"], summary["built_units"]) == (10, 0)


@pytest.mark.slow
def test_a_warm_cache_costs_one_request(project, hub):
    project.cli("run", project.config, env=hub)
    GatedHub.paths.clear()
    project.cli("run", project.config, env=hub)
    assert [path for path in GatedHub.paths if "/resolve/" in path] == ["/team/model/resolve/v1/config.json"]


def test_a_busy_hub_is_asked_again_and_its_status_is_told(project, hub):
    project.cli("run", project.config, "--set", "tokenizer.revision=busy", env=hub)
    assert "HTTP 503" in project.cli("run", project.config, "--set", "tokenizer.revision=down", env=hub, code=1).stderr


def test_half_a_cache_is_not_taken_for_the_model(project, hub):
    project.cli("run", project.config, env=hub)
    next((project.folder / "home").rglob("config.json")).unlink()
    assert "only in part" in project.cli("run", project.config, env=hub | {"HF_HUB_OFFLINE": "1"}, code=1).stderr


@pytest.mark.slow
def test_a_cached_vocabulary_is_converted_while_the_hub_keeps_silent(project, hub, vocabulary_only):
    pytest.importorskip("transformers")
    project.cli("run", project.config, env=hub)
    cached = next((project.folder / "home").rglob("snapshots/*/tokenizer.json"))
    shutil.copy(vocabulary_only / "vocab.txt", cached.parent)
    cached.unlink()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        project.cli("run", project.config, env=hub | {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"})
        silent.setblocking(False)
        with suppress(BlockingIOError):
            for attempt in itertools.count():
                silent.accept()
                assert attempt < 2  # a download would try many times for each file


def test_offsets_when_each_word_gets_a_space_that_is_trimmed_again(project):
    """As RobBERT's tokenizer is made."""
    definition = json.loads((tokenizer_folder(SHORT_ROBERTA) / "tokenizer.json").read_bytes())
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    definition["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [{"type": "Whitespace"}, byte_level]}
    definition["post_processor"] |= {"add_prefix_space": True, "trim_offsets": True}
    folder = project.write("robbert/tokenizer.json", json.dumps(definition)).parent
    context = f"{SAILING} (Één ⛴)"
    (window,) = project.chunk([row(context, ("Bergen", 29))], folder, windows={"max_length": 64})
    assert [answer.text for answer in decode_labels(project.output)] == ["Bergen"]
    covered = {at for pair in window["offset_mapping"] if pair for at in range(*pair)}
    assert covered == {at for at, character in enumerate(context) if character != " "}


def test_only_tokens_that_are_new_call_for_resizing(project):
    for token, is_new in (("[MASK]", False), ("[ROW]", True)):
        project.configure([row()], tokenizer={"special_tokens": {"additional_special_tokens": [token]}})
        assert ("resize" in project.invoke("run", project.config).stdout) == is_new
