"""`chunker predict` with a span model in ONNX Runtime."""

import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
from onnx import TensorProto

import chunker
from chunker.readers import onnx_files, onnx_model
from chunker.tokens.hub import HubModel, find_in_folder
from tests.readers.graphs import USUAL_INPUTS, save_graph, vocabulary_of
from tests.support import FERRY, SHORT_ROBERTA, SHORT_SMOLLM, SHORT_T5, random_rows, read_jsonl, row, tokenizer_folder

ROWS = [row(FERRY), row("At noon."), row("It sails at noon today.")]
ANSWERS = ["at noon", "At noon", "at noon"]
EXTERNAL = {"save_as_external_data": True, "location": "weights.bin"}
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def ready(project):
    project.run(ROWS)
    return project


def predict(project, model="model", *options, to="a.jsonl"):
    return project.invoke_json("predict", "out", model, "--to", to, *options)["predicted_windows"]


def answers(project):
    return [each["text"] for each in read_jsonl(project.folder / "a.jsonl")]


def said(project, model="model", *options, code=2):
    printed = project.invoke("predict", "out", model, "--to", "a.jsonl", *options, code=code, columns=999).stderr
    return " ".join(printed.split())


@pytest.mark.parametrize(
    "graph",
    [
        {},
        {"input_type": TensorProto.INT32},
        {"inputs": (*USUAL_INPUTS, "token_type_ids")},
        {"inputs": ("input_ids", "input_mask", "segment_ids")},
        {"outputs": ("output_0", "output_1")},
        {"outputs": ("Start", "End"), "is_reversed": True},
        {"shape": (1, 16)},
        {"shape": (3, 20)},
        {"shape": (3, "tokens"), "rounds": True},
        {"extra_embeddings": 100},
        EXTERNAL,
    ],
    ids=str,
)
def test_graphs_of_many_exporters_give_the_answers(ready, graph):
    save_graph(ready, **graph)
    predict(ready)
    assert answers(ready) == ANSWERS


@pytest.mark.parametrize("options", [["--batch-size=3"], ["--batch-size=3", "--padding-side=left"], ["--device=cpu"]])
def test_options_that_apply(ready, options):
    save_graph(ready)
    predict(ready, "model", *options)
    assert answers(ready) == ANSWERS


def test_token_types_are_zeros_if_the_windows_lack_them_and_missed_if_the_model_does(ready):
    save_graph(ready)
    assert "the windows have token_type_ids, but model has no such input" in said(ready, code=0)
    ready.run(output={"token_type_ids": False})
    save_graph(ready, inputs=(*USUAL_INPUTS, "token_type_ids"))
    assert "token_type_ids" not in said(ready, code=0)
    assert answers(ready) == ANSWERS


@pytest.mark.parametrize(
    ("graph", "options", "code", "message"),
    [
        ({"outputs": ("last_hidden_state", "pooler_output"), "hidden": (4,)}, [], 2, "is no span model"),
        ({"outputs": ("logits",), "hidden": (4,)}, [], 2, "is no span model: it gives logits"),
        ({"inputs": (*USUAL_INPUTS, "position_ids")}, [], 2, "takes position_ids, which chunker cannot give"),
        ({"inputs": ("input_ids",)}, [], 2, "has no input attention_mask"),
        ({"inputs": (*USUAL_INPUTS, "global_attention_mask")}, [], 1, "windows.global_attention: question"),
        ({"shape": (1, 12)}, [], 1, "takes 12 tokens, but out has a window of 16"),
        ({"positions": 12}, [], 1, "failed on a window of 16 tokens"),
        ({"positions": 4}, [], 1, "lower windows.max_length"),
        ({"extra_embeddings": 2000}, [], 1, "its ids would mean other words"),
        ({"extra_embeddings": -500}, [], 1, "tokenizer"),
        ({"shape": (2, 16)}, ["--batch-size=4"], 2, "was exported for batches of 2"),
        ({}, ["--device=cuda"], 2, "runs on the CPU"),
        ({}, ["--dtype=float16"], 2, "has the precision of its file"),
    ],
    ids=str,
)
def test_what_does_not_fit_is_refused(ready, graph, options, code, message):
    save_graph(ready, **graph)
    assert message in said(ready, "model", *options, code=code)
    assert not (ready.folder / "a.jsonl").exists()


@pytest.mark.filterwarnings("ignore::chunker.ChunkerWarning")
@pytest.mark.parametrize(("target", "name"), [("chat", SHORT_SMOLLM), ("text", SHORT_T5)])
def test_windows_for_written_answers_are_refused(project, target, name):
    save_graph(project)
    project.run(ROWS, name, labels={"target": target}, windows={"max_length": 384})
    assert f"has {target} windows, but an ONNX model can only find spans" in said(project)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.onnx", "no graph", "cannot be loaded"),
        ("model.onnx", "", "cannot be loaded"),
        ("model.onnx", LFS_POINTER, "git lfs pull"),
        ("weights.bin", LFS_POINTER, "git lfs pull"),
        ("weights.bin", "too short", "cannot be loaded"),
        ("tokenizer.json", "{", "tokenizer.json is damaged"),
    ],
)
def test_a_damaged_file_is_refused(ready, file, content, message):
    save_graph(ready, **EXTERNAL)
    ready.write(f"model/{file}", content)
    assert message in said(ready)


@pytest.mark.parametrize("location", ["weights.bin", "w" * 115, "w" * 116, "w" * 200], ids=len)
def test_a_model_is_known_by_its_graph_and_its_external_data(ready, location):
    saving = EXTERNAL | {"location": location}
    first = save_graph(ready, **saving)
    windows = predict(ready)
    shutil.copytree(first.parent, ready.folder / "copy")
    (ready.folder / "copy/model.onnx").rename(ready.folder / "copy/renamed.onnx")
    assert predict(ready, "copy/renamed.onnx") == 0
    other = save_graph(ready, "other/model.onnx", answer=("noon", "noon"), **saving)
    assert other.read_bytes() == first.read_bytes()
    assert predict(ready, "other") == windows
    assert answers(ready) == ["noon"] * 3
    (other.parent / location).unlink()
    assert f"lacks {location}" in said(ready, "other")


def test_which_file_a_name_stands_for(ready):
    save_graph(ready, "model/onnx/model.onnx")
    assert predict(ready) > 0
    save_graph(ready, "model/small.onnx")
    assert "Name one of them: model/onnx/model.onnx, model/small.onnx" in said(ready)
    assert predict(ready, "model/small.onnx") == 0
    assert "there is no file model/onnx/smal.onnx" in said(ready, "model/onnx/smal.onnx")
    ready.write("model/model.safetensors", "")
    assert onnx_files.find_graph(str(ready.folder / "model")) is None


def test_a_model_on_the_hub_whose_cache_holds_links(ready, monkeypatch):
    snapshot = ready.folder / "snapshot"
    (snapshot / "onnx").mkdir(parents=True)
    for blob in save_graph(ready, "blobs/model.onnx", **EXTERNAL).parent.iterdir():
        (snapshot / "onnx" / blob.name).symlink_to(blob)
    listing = SimpleNamespace(siblings=[SimpleNamespace(rfilename="onnx/model.onnx")])
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: listing)
    monkeypatch.setattr(HubModel, "_probe", lambda _: None)
    monkeypatch.setattr(HubModel, "find", lambda _, file: find_in_folder(snapshot, file))
    predict(ready, "owner/name")
    assert answers(ready) == ANSWERS
    assert predict(ready, "owner/name/onnx/model.onnx") == 0


@pytest.mark.parametrize("path", ["model/model.onnx", "model/onnx/model.onnx"])
def test_the_tokenizer_beside_the_model_must_have_the_windows_vocabulary(ready, path):
    save_graph(ready, path)
    shutil.copy(tokenizer_folder(SHORT_ROBERTA) / "tokenizer.json", ready.folder / "model")
    assert f"Run again with tokenizer.name: {ready.folder / 'model'}" in said(ready, path, code=1)
    assert "is an input" in ready.invoke("predict", "out", path, "--to", "model/tokenizer.json", code=2).stderr
    shutil.copy(f"{ready.tokenizer}/tokenizer.json", ready.folder / "model")
    assert predict(ready, path) > 0


@pytest.mark.parametrize("file", ["vocab.txt", "vocab.json"])
def test_a_plain_vocabulary_is_compared_too(ready, file):
    def write(tokens):
        ids = {token: id for id, token in enumerate(tokens)}
        ready.write(f"model/{file}", "\n".join(tokens) if file == "vocab.txt" else json.dumps(ids))

    save_graph(ready)
    tokens = list(vocabulary_of(ready))
    write(tokens[::-1])
    assert "its ids would mean other words" in said(ready, code=1)
    write(tokens)
    assert predict(ready) > 0


def test_a_saved_chunker_with_other_windows_is_pointed_out(ready):
    save_graph(ready)
    chunker.Chunker.from_tokenizer(ready.tokenizer).save(ready.folder / "model")
    assert "windows.max_length 384, not 16" in said(ready, "model/model.onnx", code=0)


def test_the_missing_extra_is_named(ready, monkeypatch):
    save_graph(ready)
    monkeypatch.setattr(onnx_model, "find_spec", lambda _: None)
    assert "pip install '.[onnx]'" in said(ready, code=1)


@pytest.mark.parametrize("shape", [("windows", "tokens"), (4, 16)])
def test_an_8_bit_model_gives_the_same_bytes_after_other_runs_and_in_tasks(project, monkeypatch, shape):
    monkeypatch.setattr(onnx_model, "usable_cpus", lambda: 3)
    save_graph(project, rounds=True, shape=shape)
    rows = [*ROWS, *random_rows(12, 40)]
    project.run(rows[::2])
    predict(project, to="resumed.jsonl")
    project.run(rows)
    assert "can depend on the other windows" in said(project, "model", "--batch-size=4", code=0)
    batched = (project.folder / "a.jsonl").read_bytes()
    windows = predict(project)
    assert 0 < predict(project, to="resumed.jsonl") < windows
    shares = [predict(project, "model", f"--task={number}/2", to="tasks.jsonl") for number in range(2)]
    assert sum(shares) == windows > max(shares)
    fresh = (project.folder / "a.jsonl").read_bytes()
    assert fresh == (project.folder / "resumed.jsonl").read_bytes() == (project.folder / "tasks.jsonl").read_bytes()
    assert fresh != batched


def test_slurm_limits_the_threads(ready, monkeypatch):
    save_graph(ready)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert "in ONNX Runtime on 1 thread," in said(ready, code=0)


def test_the_command_imports_no_pytorch_logs_nothing_and_forks_its_workers(project):
    project.run([*ROWS, *random_rows(40, 200)])
    save_graph(project, inputs=(*USUAL_INPUTS, "token_type_ids"))
    for name in ("torch", "transformers"):
        project.write(f"{name}.py", "raise SystemExit('it was imported')")
    done = project.cli("predict", "out", "model", "--to", "a.jsonl", "--json", "-q", env={"SLURM_CPUS_PER_TASK": "2"})
    assert json.loads(done.stdout)["windows"] > 2048  # which are decoded in several blocks
    assert done.stderr == ""
    assert answers(project)[:3] == ANSWERS
