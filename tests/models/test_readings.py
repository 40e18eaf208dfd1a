"""`chunker predict` reads each window once, and gives the answers of a fresh run."""

import itertools
import os
import random
import shutil
import signal

import peft
import pytest
import torch
import transformers

import chunker
from chunker.readers import checkpoint
from chunker.store.lock import hold
from tests.chat import CHAT
from tests.cluster import Nodes, needs_nodes, result_of
from tests.models.commands import run_until_signal
from tests.models.tiny_models import tiny, tiny_llama
from tests.support import NUMBERS, ROOT, Project, random_rows, read_jsonl, row

ROWS = random_rows(20, 40)
_FRESH = itertools.count()


@pytest.fixture
def ready(project):
    """With an output and a model."""
    project.run(ROWS, output={"layout": "compact"})
    tiny("bert").save_pretrained(project.folder / "model")
    return project


def whole_llama():
    return tiny_llama(vocabulary=49152, tied=False)


def predict(project, *options, model="model", to="a.jsonl"):
    return project.invoke_json("predict", "out", model, "--to", to, *options)


def reads(project, *options, **names):
    return predict(project, *options, **names)["predicted_windows"]


def assert_as_fresh(project, *options):
    """A window's logits depend on its batch in their last bits."""

    def answers(name):
        lines = read_jsonl(project.folder / name)
        spans = [each for line in lines for each in (line, *line["candidates"][:2])]
        sizes = [len(line["candidates"]) for line in lines]
        return sizes, [(each["text"], each["start"]) for each in spans], [each["score"] for each in spans]

    fresh = predict(project, *options, to=f"fresh{next(_FRESH)}.jsonl")
    assert fresh["predicted_windows"] == fresh["windows"]
    sizes, spans, scores = answers(fresh["file"])
    assert answers("a.jsonl") == (sizes, spans, pytest.approx(scores, abs=1e-4))


def ids_of(project, **overrides):
    return {each.window_id for each in chunker.open(project.output, overrides=overrides).passages()}


def stored_lines(project):
    return [path for path in project.folder.glob("a.readings/*/*.lines") if path.stat().st_size]


def test_the_answers_are_those_of_python(ready):
    predict(ready, "--null-threshold", "0.01")
    expected = chunker.predict(ready.output, tiny("bert"), null_threshold=0.01)
    assert [(each["text"], each["start"], len(each["spans"])) for each in read_jsonl(ready.folder / "a.jsonl")] == [
        (each.text, each.start, len(each.spans)) for each in expected
    ]


def test_new_documents_and_questions_are_read_and_nothing_else(ready):
    before = ids_of(ready)
    assert reads(ready) == len(before)
    ready.run([row(id="new"), *ROWS[:0:-1], ROWS[3] | {"question": "Why?", "id": "asked"}, row(id="the same")])
    assert 0 < reads(ready) == len(ids_of(ready) - before)
    assert_as_fresh(ready)


def test_a_larger_top_k_reads_the_windows_that_it_adds(ready):
    assert [reads(ready, "--set", f"windows.top_k={k}") for k in (1, 2, 1, 2)] == [len(ROWS), len(ROWS), 0, 0]
    assert_as_fresh(ready, "--set", "windows.top_k=2")


@pytest.mark.parametrize("option", ["--null-threshold=-0.2", "--n-best=50", "--max-answer-tokens=1"])
def test_another_way_to_decode_reads_nothing(ready, option):
    predict(ready, "--n-best=1")
    before = (ready.folder / "a.jsonl").read_bytes()
    assert reads(ready, option) == 0
    assert (ready.folder / "a.jsonl").read_bytes() != before
    assert_as_fresh(ready, option)


def test_with_nothing_to_read_pytorch_is_not_even_imported(ready):
    predict(ready)
    imports = ready.cli("predict", "out", "model", "--to", "a.json", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert modules & {"numpy", "torch", "transformers"} == {"numpy"}


def test_files_share_the_readings_that_they_are_told_to(ready):
    names = ["a.jsonl", "elsewhere/b.jsonl"]
    assert [reads(ready, "--readings", "r", to=name) for name in names] == [len(ids_of(ready)), 0]
    assert not list(ready.folder.rglob("*.readings"))


def test_the_readings_of_a_file_of_another_name_are_pointed_out(ready):
    said = [ready.invoke("predict", "out", "model", "--to", name).stderr for name in ("a.csv", "b.csv")]
    assert ["also has readings in a.readings" in text for text in said] == [False, True]


@pytest.mark.parametrize("option", ["--dtype=bfloat16", "--padding-side=left"])
def test_a_model_that_is_run_in_another_way_reads_all_again(ready, option):
    total, before = reads(ready), (ready.folder / "a.jsonl").read_bytes()
    assert reads(ready, option) == total
    assert (ready.folder / "a.jsonl").read_bytes() != before
    assert (reads(ready), (ready.folder / "a.jsonl").read_bytes()) == (0, before)


def test_a_cpu_runs_a_checkpoint_of_half_precision_in_float32(ready):
    tiny("bert").bfloat16().save_pretrained(ready.folder / "model")
    assert "in float32" in ready.invoke("predict", "out", "model", "--to", "a.jsonl", "--device=cpu").stderr
    assert reads(ready, "--dtype=float32") == 0


def test_written_answers_are_kept_for_one_limit_of_tokens(project):
    project.run([row(), row(NUMBERS + " 61")], **CHAT)
    whole_llama().save_pretrained(project.folder / "model")
    first = predict(project, "--max-answer-tokens=2")
    assert first["predicted_windows"] == first["cut_off"] == len(ids_of(project)) < len(chunker.open(project.output))
    assert reads(project, "--max-answer-tokens=3") == first["windows"]
    assert reads(project, "--max-answer-tokens=2", "--n-best=1", "--padding-side=left") == 0
    assert_as_fresh(project, "--max-answer-tokens=2", "--n-best=1")


def test_a_model_is_known_by_its_content(ready):
    shutil.copytree(ready.folder / "model", ready.folder / "copy")
    assert not predict(ready, "--task=0/2", model="model/")["complete"]

    model, weights = tiny("bert"), ready.folder / "model/model.safetensors"
    before = weights.stat()
    model.qa_outputs.weight.data *= -1
    model.save_pretrained(weights.parent)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    other = predict(ready, "--task=1/2")
    assert not other["complete"]
    assert "another model or other settings: model/ " in other["warnings"][0]

    assert predict(ready, "--task=1/2", model="copy")["complete"]
    expected = [answer.text for answer in chunker.predict(ready.output, tiny("bert"))]
    assert [line["text"] for line in read_jsonl(ready.folder / "a.jsonl")] == expected


@pytest.mark.parametrize("kind", ["shards", "bin", "adapter", "base of an adapter"])
def test_every_file_of_weights_counts(ready, kind):
    def save(factor):
        model = tiny("bert")
        model.bert.encoder.layer[0].output.dense.weight.data *= factor if kind != "adapter" else 1
        model.save_pretrained(ready.folder / "model", max_shard_size="1MB" if kind == "shards" else "1GB")
        if kind == "bin":
            (ready.folder / "model/model.safetensors").unlink()
            torch.save(model.state_dict(), ready.folder / "model/pytorch_model.bin")
        elif "adapter" in kind:
            base = transformers.AutoModelForQuestionAnswering.from_pretrained(ready.folder / "model")
            transformers.set_seed(factor if kind == "adapter" else 0)
            lora = peft.LoraConfig(task_type="QUESTION_ANS", target_modules=["query"], init_lora_weights=False)
            peft.get_peft_model(base, lora).save_pretrained(ready.folder / "adapter")
        return reads(ready, model="adapter" if "adapter" in kind else "model")

    shutil.rmtree(ready.folder / "model")
    assert [save(1), save(1), save(2)] == [len(ids_of(ready)), 0, len(ids_of(ready))]


@pytest.mark.parametrize(
    ("missing", "message"), [("config.json", "has no config.json"), ("model.safetensors", "has no weights")]
)
def test_a_folder_that_lacks_a_file_of_a_model_is_refused(ready, missing, message):
    (ready.folder / "model" / missing).unlink()
    assert message in ready.invoke("predict", "out", "model", "--to", "a.json", code=2).stderr


@pytest.mark.parametrize("seed", range(2))
def test_a_damaged_reading_is_made_again(ready, seed):
    predict(ready)
    (path,), chance = stored_lines(ready), random.Random(seed)
    lines = list(map(bytearray, path.read_bytes().splitlines(keepends=True)))
    for line in chance.sample(lines[:-1], 3):
        line[chance.randrange(len(line) - 1)] ^= 1
    path.write_bytes(b"".join(lines)[: -chance.randrange(1, 100)])
    assert [reads(ready), reads(ready)] == [4, 0]
    assert_as_fresh(ready)


def test_readings_in_the_folder_of_another_model_are_not_used(ready):
    total = reads(ready)
    (path,) = stored_lines(ready)
    predict(ready, "--dtype=bfloat16")
    (other,) = set(stored_lines(ready)) - {path}
    other.replace(path)
    assert reads(ready) == total


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """With the answers and the bytes of readings of a run that nothing disturbed."""
    project = Project(tmp_path_factory.mktemp("long"))
    project.run(random_rows(100, 60), output={"layout": "compact"})
    tiny("bert").save_pretrained(project.folder / "model")
    project.invoke_json("predict", "out", "model", "--to", "a.jsonl")
    return project, (project.folder / "a.jsonl").read_bytes(), stored_size(project)


def stored_size(project):
    return sum(path.stat().st_size for path in stored_lines(project))


def forget(project):
    shutil.rmtree(project.folder / "a.readings", ignore_errors=True)
    (project.folder / "a.jsonl").unlink(missing_ok=True)


def temporary_files(project):
    return list(project.folder.glob("*.tmp"))


@pytest.mark.parametrize(
    ("seed", "ending", "code"), [(0, signal.SIGKILL, -9), (1, signal.SIGKILL, -9), (2, signal.SIGTERM, 143)]
)
def test_after_kills_at_seeded_moments_the_answers_are_those_of_a_fresh_run(long_job, seed, ending, code):
    project, expected, size = long_job
    chance = random.Random(seed)
    command = ["predict", "out", "model", "--to", "a.jsonl"]
    target = project.folder / "a.jsonl"
    forget(project)

    # Twice while it reads.
    for least in (chance.uniform(0.05, 0.3) * size, chance.uniform(0.5, 0.7) * size):
        assert run_until_signal(project, command, ending, lambda least=least: stored_size(project) > least) == code
        assert least < stored_size(project) < size
        assert not target.exists()

    # Then, having read the rest and nothing twice, at one of its writes of an answer.
    writes = itertools.count()
    last_write = chance.randrange(10, 90)

    def is_amid_answers():
        return stored_size(project) == size and next(writes) == last_write

    assert run_until_signal(project, command, ending, is_amid_answers) == code
    assert not target.exists()

    # And just before the whole file gets its name. Only SIGTERM leaves time to tidy up.
    assert run_until_signal(project, command, ending, lambda: temporary_files(project)) == code
    assert not target.exists()
    assert bool(temporary_files(project)) == (ending == signal.SIGKILL)

    assert reads(project) == 0
    assert target.read_bytes() == expected
    assert not temporary_files(project)


def test_a_model_that_writes_resumes_after_a_kill(project, short_smollm):
    project.configure(random_rows(8, 60), **CHAT).run(name=short_smollm, windows={"max_length": 200})
    tiny_llama(tied=False).save_pretrained(project.folder / "model")
    command = ["predict", "out", "model", "--to", "a.jsonl", "--batch-size=1"]
    assert run_until_signal(project, command, signal.SIGKILL, lambda: stored_size(project) > 1000) == -9
    assert 0 < reads(project) < len(ids_of(project))
    assert_as_fresh(project)


@pytest.mark.parametrize(("make", "settings"), [(lambda: tiny("bert"), {}), (whole_llama, CHAT)], ids=["span", "chat"])
def test_a_model_that_gives_nan_is_refused_and_leaves_no_reading(project, make, settings):
    project.run([row("One day")], **settings)
    (model := make()).get_input_embeddings().weight.data[:] = torch.nan
    model.save_pretrained(project.folder / "model")
    assert "hold NaN" in project.invoke("predict", "out", "model", "--to", "a.jsonl", code=1).stderr
    assert not stored_lines(project)


def test_readings_among_the_input_are_not_taken_for_input(ready):
    ready.write("data/rows.jsonl", ROWS)
    predict(ready, "--readings", "data/readings")
    assert ready.run(input={"path": "data/**/*.jsonl"})["samples"] == len(ROWS)


@pytest.mark.parametrize(
    ("option", "message"),
    [("--dtype=int8", "write float32"), ("--null-threshold=nan", "not NaN"), ("--readings=in.jsonl", "is a file")],
)
def test_a_wrong_option_is_named(ready, option, message):
    assert message in ready.invoke("predict", "out", "model", "--to", "a.json", option, code=2).stderr


def test_rows_without_labels_are_not_called_unanswerable(ready):
    ready.run([{"question": "When?", "context": "One day"}])
    assert not predict(ready)["warnings"]


def test_tasks_share_the_windows_and_write_the_bytes_of_one_run(long_job):
    project, expected, _ = long_job
    forget(project)
    tasks = [project.invoke_json("predict", "out", "model", "--to", "a.jsonl", f"--task={task}/2") for task in (1, 0)]
    assert [each["complete"] for each in tasks] == [False, True]
    assert sum(each["predicted_windows"] for each in tasks) == tasks[0]["windows"]
    assert (project.folder / "a.jsonl").read_bytes() == expected


def test_a_second_command_for_the_same_file_is_told_to_wait(ready):
    predict(ready)
    (lock,) = ready.folder.glob("a.readings/.locks/*")
    with hold(lock, shared=False):
        assert "a.jsonl is held by process" in ready.cli("predict", "out", "model", "--to", "a.jsonl", code=3).stderr
        assert ready.invoke_json("predict", "out", "model", "--to", "b.jsonl", "--readings", "a.readings")["complete"]


@needs_nodes
def test_four_tasks_on_two_nodes_write_the_answers_of_one_and_either_node_finds_all_read():
    nodes, command = Nodes(), ["predict", "out", "model", "--to"]
    nodes.project.configure(random_rows(300, 60))
    nodes.ask("a", "run", "chunker.yaml")
    tiny("bert").save_pretrained(nodes.project.folder / "model")
    tasks = nodes.tasks(*command, "to/a.jsonl")
    assert sum(task["complete"] for task in tasks) == 1
    assert sum(task["predicted_windows"] for task in tasks) == tasks[0]["windows"]
    assert [nodes.ask(node, *command, "to/a.json")["predicted_windows"] for node in "ab"] == [0, 0]
    nodes.project.invoke(*command, "to/b.jsonl")
    stored = nodes.stored("to")
    assert stored["a.jsonl"] == stored["b.jsonl"]


@needs_nodes
def test_a_node_that_saw_half_of_anothers_readings_sees_the_rest_in_the_end():
    nodes, command = Nodes(), ["predict", "out", "model", "--to", "a.jsonl", "--batch-size=1", "--json"]
    nodes.project.configure(random_rows(300, 60))
    nodes.ask("a", "run", "chunker.yaml")
    tiny("bert").save_pretrained(nodes.project.folder / "model")
    early = nodes.start("b", *command, "--task=0/2")
    assert any(line.startswith("Reading") for line in early.stderr)
    late = nodes.start("a", *command, "--task=1/2")
    assert sum(result_of(each)["complete"] for each in (early, late)) == 1


def test_a_batch_on_a_cpu_is_smaller_for_a_larger_model_or_longer_windows(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    model = tiny("bert")
    monkeypatch.setitem(checkpoint._CPU_BATCHES, "span", 32)
    assert [checkpoint.batch_size_for(model, "span", length) for length in (384, 10**5, 10**9)] == [32, 16, 1]


@pytest.mark.parametrize(("output", "name"), [(["out", "--split=train"], "span.json"), (["chat"], "chat.json")])
def test_readings_that_an_earlier_version_stored_are_still_used(project, output, name):
    stored = shutil.copytree(ROOT / "tests/stored/readings-1", project.folder / "stored")
    options = [stored / "model", "--readings", stored / "readings", "--to", name, "--null-threshold=inf", *output[1:]]
    assert (
        project.invoke_json("predict", ROOT / "tests/stored/format-5" / output[0], *options)["predicted_windows"] == 0
    )
    # That version did not take the reply "at ?" for a quote of "at".
    assert (project.folder / name).read_bytes() == (stored / name).read_bytes().replace(b'"at in not"', b'"at"')
