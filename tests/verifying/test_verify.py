"""`chunker verify` finds damage, and also windows that break the rules under correct checksums."""

import json
import os
from types import SimpleNamespace

import pyarrow as pa
import pytest

import chunker
from chunker.encoding.backend import Backend
from chunker.encoding.cuts import CutRule
from chunker.reporter import Reporter
from chunker.store.manifest import FileFacts
from chunker.verifying import whole_texts
from chunker.verifying.verify import verify_output
from chunker.windows.ranking import Ranker
from chunker.windows.sentences import Document
from tests.chat import CHAT
from tests.support import FAMILIES, FERRY, NUMBERS, ROBERTA, row, sample_rows, snapshot, tokenizer_folder


def faults(project):
    return verify_output(project.output, Reporter(), workers=2)["faults"]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token", "ignore:the tokenizer cannot write")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"name": ROBERTA, "windows": {"question_first": False, "max_question_tokens": 5}},
        {"labels": {"negatives": 0.3, "partial": "drop"}, "output": {"offsets": False}},
        {"input": {"columns": {"answers": None}}, "windows": {"stride": 0}},
        {"labels": {"answers": "each"}, "windows": {"max_windows": 2, "global_attention": "cls"}},
        {"labels": {"answers": "each", "target": "text"}, "windows": {"template": "Q {question} C {context}"}},
        {"name": ROBERTA, "windows": {"boundaries": "sentences", "max_length": 32, "stride": 9}},
        {"windows": {"boundaries": "sentences", "top_k": 2, "max_windows": 9}, "output": {"offsets": False}},
        {"windows": {"top_k": 3}, "labels": {"answers": "each"}},
        CHAT | {"windows": {"max_length": 300}, "labels": {"target": "chat", "answers": "each"}},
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


@pytest.mark.parametrize(
    ("tamper", "rule"),
    [
        (change(0, start_positions=lambda at: at - 1), "has a label that is not its first whole answer"),
        (change(1, start_positions=lambda _: 1, end_positions=lambda _: 1), "has a label that is not"),
        (change(3, has_answer=lambda _: True), "has a label that is not"),
        (change(2, input_ids=lambda ids: [*ids[:7], 7, *ids[8:]]), "does not hold its context's tokens"),
        (change(2, offset_mapping=lambda pairs: [*pairs[:7], [0, 1], *pairs[8:]]), "has wrong offsets"),
        (change(2, token_type_ids=lambda ids: ids[1:]), "columns of different lengths"),
        (change(2, context_end=lambda _: 99), "out of bounds"),
        (change(9, window_index=lambda _: 10), "is not cut where the settings say"),
        (change(2, sample_index=lambda _: 5), "belongs to no chunked sample"),
        (change(2, input_ids=lambda ids: [ids[0], 7, *ids[2:]]), "does not hold its question and special tokens"),
        (change(2, input_ids=lambda ids: [*ids[:-1], 7]), "does not hold its question and special tokens"),
        (change(2, token_type_ids=lambda ids: [1, *ids[1:]]), "has wrong token types"),
        (change(2, global_attention_mask=lambda mask: [*mask[:-1], 1]), "has a wrong global mask"),
        (change(2, offset_mapping=lambda pairs: [[0, 0], *pairs[1:]]), "has wrong offsets"),
        (change(2, context_start=lambda at: at - 1, context_end=lambda at: at - 1), "parts in the wrong places"),
        (change(2, length=lambda length: length - 1), "columns of different lengths"),
        (change(0, end_positions=lambda at: at + 1), "has a label that is not"),
        (change(2, example_id=lambda _: "other"), "has another example_id"),
        (change(2, title=lambda _: "other"), "has another title"),
        (lambda windows: windows.reverse(), "out of order"),
        (lambda windows: windows.pop(4), "lacks a window"),
        (lambda windows: windows.pop(), "lacks a window"),
    ],
)
def test_each_rule_is_checked(project, tamper, rule):
    project.run([row(NUMBERS, ("10", 18), title="T")], input={"keep": "title"}, windows={"global_attention": "cls"})
    rewrite(project, project.shards()[0], tamper)
    (fault,) = faults(project)
    assert rule in fault


@pytest.mark.parametrize(
    ("tamper", "rule"),
    [
        (change(1, labels=lambda ids: [1, *ids[1:]]), "has labels that are not its answer's tokens"),
        (change(1, labels=lambda ids: [*ids[:-1], -100]), "has labels that are not its answer's tokens"),
        (change(1, **dict.fromkeys(["labels", "input_ids"], lambda ids: [*ids[:-1], 7])), "has a label that is not"),
        (change(1, input_ids=lambda ids: [7, *ids[1:]]), "does not hold its question and special tokens"),
        (change(1, attention_mask=lambda mask: [0, *mask[1:]]), "has a wrong attention mask"),
        (change(1, prompt_length=lambda length: length - 1), "parts in the wrong places"),
    ],
)
def test_each_rule_of_chat_windows_is_checked(project, tamper, rule):
    project.run([row(FERRY, ("at night", 54))], **CHAT)
    assert faults(project) == []
    rewrite(project, project.shards()[0], tamper)
    (fault,) = faults(project)
    assert rule in fault


def rewrite(project, path, tamper):
    """Changes a file's rows, and mends the manifest."""
    table, manifest = pa.ipc.open_stream(path.read_bytes()).read_all(), project.read_json("manifest.json")
    tamper(rows := table.to_pylist())
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(pa.Table.from_pylist(rows, table.schema))
    manifest["files"][str(path.relative_to(project.output))] = FileFacts.of(path.read_bytes()).model_dump()
    if path.name.startswith("data"):
        manifest["counts"]["windows"] = manifest["units"][0]["counts"]["windows"] = len(rows)
    project.write("out/manifest.json", json.dumps(manifest))


def test_a_window_that_is_not_among_the_best_is_found(project, monkeypatch):
    monkeypatch.setattr(Ranker, "_scores", lambda _, sample, first, *__: -first)
    project.run([row(question="x y 41")], windows={"top_k": 1})
    assert "window 0 of sample 0 is not among the best" in faults(project)[0]


def test_a_missing_best_window_is_found(project):
    project.run([row(question="x y 41")], windows={"top_k": 2})
    rewrite(project, project.shards()[0], list.pop)
    assert "lacks a window" in faults(project)[0]


def test_sentences_that_are_cut_wrongly_are_found(project, monkeypatch):
    cut = Document.cut
    monkeypatch.setattr(Document, "cut", lambda document, room, stride: cut(document, room, 0))
    project.run([row("a b. c d. e f. g h. i j.")], windows={"boundaries": "sentences"})
    assert "window 1 of sample 0 is not cut where" in faults(project)[0]


def test_a_text_target_is_checked(project):
    project.run([row(NUMBERS, ("10", 18))], labels={"target": "text"})
    rewrite(project, project.shards()[0], change(0, labels=lambda ids: [ids[0], 7, ids[2]]))
    assert "has a label that is not" in faults(project)[0]


def in_answer(**values):
    return change(0, answers=lambda answers: [answers[0] | values])


@pytest.mark.parametrize(
    ("pattern", "tamper"),
    [
        *(("tokens-*", change(at, **{name: lambda n: n + 1})) for name in ("id", "start", "width") for at in (3, 61)),
        ("tokens-*", change(-2, id=lambda id: id + 1)),
        *(
            ("samples/*", change(0, **{name: lambda n: n + 1}))
            for name in ("context_at", "context_length", "question_at", "question_length", "sample_offset")
        ),
        ("samples/*", change(0, unknown_tokens=lambda _: 3)),
        ("samples/*", change(0, question=lambda _: "Which two?")),
        ("samples/*", change(0, context=lambda text: text.replace("60", "61"))),
        *(("samples/*", in_answer(**{name: 5})) for name in ("start", "first_token", "last_token", "target_at")),
    ],
)
def test_each_compact_column_is_checked(project, pattern, tamper):
    project.run([row(NUMBERS, ("10", 18))], output={"layout": "compact"}, labels={"target": "text"})
    rewrite(project, next(project.output.glob(pattern)), tamper)
    assert len(faults(project)) == 1


@pytest.mark.parametrize("pattern", ["data-*", "samples/*"])
def test_other_commands_name_a_corrupt_file(project, pattern):
    project.run([row()])
    (path,) = project.output.glob(pattern)
    path.write_bytes(bytes(path.stat().st_size))
    assert f"{path.name} is corrupt" in project.invoke("show", "out", code=1).stderr


def test_a_wrong_cut_rule_is_found(either, monkeypatch):
    monkeypatch.setattr(CutRule, "marks", lambda _, data: data == ord("r"))
    either.run([row(FERRY)])
    assert faults(either)
    monkeypatch.undo()
    chunker.run(either.config, force=True)
    assert not faults(either)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_long_text_in_stretches_has_the_tokens_of_the_whole(monkeypatch, name):
    monkeypatch.setattr(whole_texts, "_STRETCH", 300)
    monkeypatch.setattr(whole_texts, "_OVERLAP", 120)
    backend = Backend((tokenizer_folder(name) / "tokenizer.json").read_bytes(), False)
    text = f"{'x' * 500}{' ' * 900}".join(each["context"] for each in sample_rows()[::4])
    tokens = whole_texts.encode_whole(SimpleNamespace(backend=backend), [text.encode()])
    assert (tokens.ids.tolist(), list(map(tuple, tokens.offsets.tolist()))) == backend.encode(text)
