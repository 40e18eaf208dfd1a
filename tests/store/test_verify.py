"""`chunker verify` finds damage, and also wrong ids, offsets and labels under correct checksums."""

import json
import os

import numpy as np
import pyarrow as pa
import pytest

import chunker
from chunker.files.disk import FileFacts
from chunker.reporter import Reporter
from chunker.store import verify
from chunker.store.verify import verify_output
from chunker.tokens.backend import Backend
from chunker.tokens.pieces import PieceRule
from tests.chat import SHORT_CHAT
from tests.support import FAMILIES, FERRY, NUMBERS, SHORT_ROBERTA, row, sample_rows, snapshot, tokenizer_folder


def faults(project):
    return verify_output(project.output, Reporter(), workers=2)["faults"]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token", "ignore:the tokenizer cannot write")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"name": SHORT_ROBERTA, "windows": {"question_first": False, "max_question_tokens": 5}},
        {"labels": {"negatives": 0.3, "partial": "drop"}, "output": {"offsets": False}},
        {"input": {"columns": {"answers": None}}, "windows": {"stride": 0}},
        {"labels": {"answers": "each"}, "windows": {"max_windows": 2, "global_attention": "cls"}},
        {"labels": {"answers": "each", "target": "text"}, "windows": {"template": "Q {question} C {context}"}},
        {"name": SHORT_ROBERTA, "windows": {"boundaries": "sentences", "max_length": 32, "stride": 9}},
        {"windows": {"boundaries": "sentences", "top_k": 2, "max_windows": 9}, "output": {"offsets": False}},
        {"windows": {"top_k": 3}, "labels": {"answers": "each"}},
        SHORT_CHAT | {"windows": {"max_length": 300}, "labels": {"target": "chat", "answers": "each"}},
    ],
)
def test_a_sound_output_passes(either, settings):
    rows = [*sample_rows(), row(" "), row(NUMBERS, ("10", 18), ("11", 21), ("10", 18))]
    either.configure(rows, windows={"max_length": 64}, input={"on_bad_row": "skip"}).run(**settings)
    assert faults(either) == []


def test_the_advice_for_a_corrupt_shard_mends_it(project):
    project.run([row()])
    sound, (shard,) = snapshot(project.output), project.shards()
    shard.write_bytes(shard.read_bytes()[::-1])
    assert (
        f"{shard.name} is corrupt: its checksum is wrong. The next `chunker run`"
        in project.invoke("verify", "out", "-q", code=1).stdout
    )
    project.run()
    assert snapshot(project.output) == sound
    shard.unlink()
    assert "is missing" in faults(project)[0]
    project.run()
    os.truncate(shard, 10)
    assert "has 10 bytes" in faults(project)[0]


def change(at, **values):
    return lambda windows: windows[at].update({name: edit(windows[at][name]) for name, edit in values.items()})


NOT_ITS_ANSWER = "has a label that is not its answer"
NOT_ITS_CONTEXT = "does not hold its context's tokens"
NOT_ITS_QUESTION = "does not hold its question and special tokens"


def fault_after(project, tamper, pattern="data-*"):
    rewrite(project, next(project.output.glob(pattern)), tamper)
    (fault,) = faults(project)
    return fault


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (change(0, start_positions=lambda at: at - 1), NOT_ITS_ANSWER),
        (change(0, end_positions=lambda at: at + 1), NOT_ITS_ANSWER),
        (change(0, start_positions=lambda _: 1, end_positions=lambda _: 1), NOT_ITS_ANSWER),  # "10" in the question
        (change(3, start_positions=lambda _: 1, end_positions=lambda _: 1), NOT_ITS_ANSWER),
        (change(3, has_answer=lambda _: True), NOT_ITS_ANSWER),
        (change(2, input_ids=lambda ids: [*ids[:7], 7, *ids[8:]]), f"window 2 of sample 0 {NOT_ITS_CONTEXT}"),
        (change(2, offset_mapping=lambda pairs: [*pairs[:7], [0, 1], *pairs[8:]]), "has wrong offsets"),
        (change(2, input_ids=lambda ids: [ids[0], 7, *ids[2:]]), NOT_ITS_QUESTION),
        (change(2, input_ids=lambda ids: [*ids[:-1], 7]), NOT_ITS_QUESTION),
        (list.pop, "its counts are not those of the samples"),
    ],
)
def test_a_wrong_span_window_is_found(project, tamper, fault):
    project.run([row(NUMBERS, ("10", 18), question="10 or 11")])
    assert fault in fault_after(project, tamper)


def test_a_label_on_the_same_words_elsewhere_is_found(project):
    project.run([row("10 and 10", ("10", 7))])
    earlier = change(0, start_positions=lambda at: at - 2, end_positions=lambda at: at - 2)
    assert NOT_ITS_ANSWER in fault_after(project, earlier)


def test_a_wrong_id_is_found_without_offsets(either):
    either.run([row()], output={"offsets": False})
    if either.settings["output"]["layout"] == "compact":
        fault = fault_after(either, change(30, id=lambda _: 7), "tokens-*")
    else:
        fault = fault_after(either, change(2, input_ids=lambda ids: [*ids[:7], 7, *ids[8:]]))
    assert NOT_ITS_CONTEXT in fault


@pytest.mark.parametrize(
    "tamper",
    [
        change(1, labels=lambda ids: [1, *ids[1:]]),
        change(1, input_ids=lambda ids: [*ids[:-1], 7]),
        change(1, **dict.fromkeys(["labels", "input_ids"], lambda ids: [*ids[:-1], 7])),
    ],
)
def test_a_wrong_chat_label_is_found(project, tamper):
    project.run([row(FERRY, ("at night", 54))], **SHORT_CHAT)
    assert NOT_ITS_ANSWER in fault_after(project, tamper)


def test_a_wrong_further_quote_is_found(either):
    either.configure([row(FERRY, ("noon", 25), ("night", 57))], **SHORT_CHAT)
    either.run(windows={"max_length": 200}, labels={"answers": "all"})
    if either.settings["output"]["layout"] == "compact":
        fault = fault_after(either, change(-1, id=lambda _: 7), "tokens-*")
    else:
        edits = dict.fromkeys(["labels", "input_ids"], lambda ids: [*ids[:-2], 7, ids[-1]])
        fault = fault_after(either, change(0, **edits))
    assert NOT_ITS_ANSWER in fault


@pytest.mark.parametrize("window", [0, 5])
def test_a_wrong_text_label_is_found(project, window):
    project.run([row(NUMBERS, ("10", 18))], labels={"target": "text"})
    assert NOT_ITS_ANSWER in fault_after(project, change(window, labels=lambda ids: [ids[0], 7, *ids[2:]]))


def test_counts_that_do_not_add_up_are_found(project):
    project.run([row()])
    manifest = project.read_json("manifest.json")
    manifest["counts"]["tokens"] += 1
    project.write("out/manifest.json", json.dumps(manifest))
    assert "its counts do not add up" in faults(project)[0]


def rewrite(project, path, tamper):
    """Changes a file's rows, and mends the manifest."""
    table, manifest = pa.ipc.open_stream(path.read_bytes()).read_all(), project.read_json("manifest.json")
    tamper(rows := table.to_pylist())
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(pa.Table.from_pylist(rows, table.schema))
    manifest["files"][str(path.relative_to(project.output))] = FileFacts.of(path.read_bytes()).model_dump()
    project.write("out/manifest.json", json.dumps(manifest))


def in_answer(**values):
    return change(0, answers=lambda answers: [answers[0] | values])


@pytest.mark.parametrize(
    ("target", "pattern", "tamper", "fault"),
    [
        ("span", "tokens-*", change(3, id=lambda id: id + 1), NOT_ITS_CONTEXT),
        ("span", "tokens-*", change(3, start=lambda at: at + 1), "has wrong offsets"),
        ("span", "tokens-*", change(61, id=lambda id: id + 1), "does not hold its question's tokens"),
        ("text", "tokens-*", change(-2, id=lambda id: id + 1), NOT_ITS_ANSWER),
        ("span", "samples/*", in_answer(first_token=8), NOT_ITS_ANSWER),
        ("text", "samples/*", in_answer(first_token=8), NOT_ITS_ANSWER),
        ("span", "samples/*", in_answer(text="11"), NOT_ITS_ANSWER),
    ],
)
def test_a_wrong_compact_output_is_found(project, target, pattern, tamper, fault):
    project.run([row(NUMBERS, ("10", 18))], output={"layout": "compact"}, labels={"target": target})
    assert fault in fault_after(project, tamper, pattern)


@pytest.mark.parametrize(
    ("pattern", "tamper", "fault"),
    [
        ("tokens-*", change(59, id=lambda id: id + 1), NOT_ITS_CONTEXT),
        ("tokens-*", change(59, start=lambda at: at + 1), "has wrong offsets"),
        ("tokens-*", change(-1, id=lambda id: id + 1), "does not hold its question's tokens"),
        ("samples/*", in_answer(first_token=57), NOT_ITS_ANSWER),
    ],
)
def test_wrong_compact_tokens_are_found_although_no_window_holds_them(project, pattern, tamper, fault):
    rows = [row(NUMBERS, ("59", NUMBERS.index("59")), question="2 or 3")]
    project.run(rows, output={"layout": "compact"}, windows={"top_k": 1, "max_question_tokens": 1})
    windows = list(chunker.open(project.output))
    rewrite(project, next(project.output.glob(pattern)), tamper)
    assert list(chunker.open(project.output)) == windows
    (found,) = faults(project)
    assert fault in found


@pytest.mark.parametrize("pattern", ["data-*", "samples/*"])
def test_other_commands_name_a_corrupt_file(project, pattern):
    project.run([row()])
    (path,) = project.output.glob(pattern)
    path.write_bytes(bytes(path.stat().st_size))
    assert f"{path.name} is corrupt" in project.invoke("show", "out", code=1).stderr


def test_a_wrong_piece_rule_is_found(either, monkeypatch):
    monkeypatch.setattr(PieceRule, "may_be_border", lambda _, data: data == ord("r"))
    either.run([row(FERRY)])
    assert faults(either)
    monkeypatch.undo()
    chunker.run(either.config, force=True)
    assert not faults(either)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_long_text_in_stretches_has_the_tokens_of_the_whole(monkeypatch, name):
    monkeypatch.setattr(verify, "_STRETCH", 300)
    monkeypatch.setattr(verify, "_OVERLAP", 120)
    backend = Backend((tokenizer_folder(f"short {name}") / "tokenizer.json").read_bytes(), False)
    text = f"{'x' * 500}{' ' * 900}".join(each["context"] for each in sample_rows()[::4])
    tokens = np.concatenate(list(verify._stretches(backend, text)))
    assert (tokens[:, 0].tolist(), list(map(tuple, tokens[:, 1:].tolist()))) == backend.encode(text)
