"""What a release stored opens, whole, in every later one."""

import json
import shutil

import datasets
import pyarrow as pa
import pytest

import chunker
from chunker.windows.setup import OUTPUT_VERSION
from tests.support import MULTILINGUAL_BERT, ROOT, SMALL_TOKENIZER, decode_labels, read_jsonl

CONTEXT = "The boat is in Oslo [ROW] and not at sea"
IDS = [
    [2, 4, 5, 3, 6, 7, 8, 9, 10, 3],
    [2, 4, 5, 3, 9, 10, 16, 11, 12, 3],
    [2, 4, 5, 3, 11, 12, 13, 14, 3],
    [2, 4, 5, 3, 7, 15, 3],
]
BEST_SENTENCES = {"boundaries": "sentences", "top_k": 1}
FORMATS = [1, 2, *range(5, OUTPUT_VERSION + 1)]
FORMAT_5 = ROOT / "tests/stored/format-5"
CUT_BY_FORMAT_5 = read_jsonl(FORMAT_5 / "sentences-windows.jsonl")


@pytest.fixture(params=FORMATS)
def stored(request):
    return ROOT / "tests" / "stored" / f"format-{request.param}"


def test_its_windows_load(stored):
    for loaded in (chunker.load(stored / "out"), datasets.load_from_disk(str(stored / "out"))):
        assert loaded.num_rows == {"train": 4, "test": 1}
        assert loaded["train"][:]["input_ids"] == IDS
        assert loaded["train"][1] == {
            "input_ids": IDS[1],
            "token_type_ids": [0] * 4 + [1] * 6,
            "global_attention_mask": [1] * 3 + [0] * 7,
            "offset_mapping": [*[None] * 4, [12, 14], [15, 19], [20, 25], [26, 29], [30, 33], None],
            "start_positions": 5,
            "end_positions": 5,
            "has_answer": True,
            "sample_index": 0,
            "example_id": "repaired",
            "window_index": 1,
            "context_start": 4,
            "context_end": 9,
            "length": 10,
            "title": "Boat",
        }


@pytest.mark.parametrize("stored", FORMATS[1:], indirect=True)
def test_its_compact_output_opens_at_any_setting(stored, project):
    windows = chunker.load(stored / "compact")["train"]
    assert windows.to_dataset().to_list() == chunker.load(stored / "out/train").to_list()
    assert project.invoke_json("verify", stored / "compact")["ok"]
    wider = chunker.open(stored / "compact/train", overrides={"windows.max_length": 20})
    assert [window["length"] for window in wider] == [15, 7]
    best = chunker.open(stored / "compact/train", overrides={"windows": BEST_SENTENCES})
    assert [window["input_ids"] for window in best] == [IDS[0], IDS[3]]


@pytest.mark.parametrize("stored", FORMATS[2:], indirect=True)
def test_its_windows_with_stored_cuts_load_and_are_counted_again(stored, project):
    assert chunker.load(stored / "best/train")[:]["input_ids"] == [IDS[0], IDS[3]]
    assert project.invoke_json("verify", stored / "best")["ok"]
    counts = project.invoke_json("stats", stored / "best/train", "--set", "labels.negatives=0")
    assert (counts["outranked_windows"], counts["dropped_windows"], counts["lost_samples"]) == (2, 1, 0)


@pytest.mark.parametrize("stored", FORMATS[2:], indirect=True)
def test_its_chat_windows_load_and_serve(stored, project):
    prompt = [2, 13, 14, 3, 2, 6, 7, 8, 9, 10, 11, 4, 5, 3, 2]
    for output in (stored / "chat", stored / "chat-compact"):
        windows = chunker.open(output)
        assert (windows[0]["input_ids"], windows[0]["labels"]) == ([*prompt, 10, 3], [-100] * 15 + [10, 3])
        assert next(windows.passages()).messages[1] == {"role": "user", "content": "The boat is in Oslo and Where?"}
        assert next(windows.passages()).window_id == "2d1169088a0449840f01d2d9168f6c49"
        assert project.invoke_json("verify", output)["ok"]
    assert chunker.Chunker.load(stored / "chat-live").chunk("Where?", CONTEXT)[0]["input_ids"] == prompt


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize(
    ("folder", "settings"),
    [("out", {}), ("compact", {"output.layout": "compact"}), ("best", {"windows": BEST_SENTENCES})],
)
def test_what_is_written_today_has_the_shape_of_the_newest_stored_format(tmp_path, folder, settings):
    """If this fails, the format has changed: raise its version, and keep reading the old one."""

    def keys(value):
        if isinstance(value, dict):
            return {key: keys(inner) for key, inner in value.items() if not key.endswith(".arrow")}
        return list(map(keys, value)) if isinstance(value, list) else None

    def shape(output):
        schemas = sorted(str(pa.ipc.open_stream(path.read_bytes()).schema) for path in output.rglob("*.arrow"))
        return schemas, keys(json.loads((output / "manifest.json").read_bytes()))

    stored = ROOT / "tests/stored"
    chunker.run(stored / "source/chunker.yaml", overrides={"output.path": str(tmp_path), **settings})
    assert shape(tmp_path / "train") == shape(stored / f"format-{OUTPUT_VERSION}" / folder / "train")


def test_it_decodes_and_scores(stored):
    answers = decode_labels(stored / "out/train")
    assert [(answer.example_id, answer.text) for answer in answers] == [("repaired", "Oslo"), ("unanswerable", "")]
    figures = chunker.score(stored / "out/train", answers)
    assert (figures["exact_match"], figures["rejected"]) == (100, 1)


def test_the_commands_read_it(stored, project):
    assert project.invoke_json("verify", stored / "out")["ok"]
    assert project.invoke_json("stats", stored / "out")["splits"]["train"]["repaired"] == 1
    assert project.invoke_json("show", stored / "out", "bad")["rejected"] == "its context is blank"


def test_it_serves(stored):
    for live in (chunker.Chunker.load(stored / "live"), chunker.Chunker.from_output(stored / "out")):
        assert [window["input_ids"] for window in live.chunk("Where?", [CONTEXT, "Boats"])] == IDS


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
def test_a_run_replaces_it(stored, tmp_path):
    shutil.copytree(stored / "out", tmp_path / "out")
    chunker.run(stored.parent / "source/chunker.yaml", overrides={"output.path": str(tmp_path / "out")})
    assert chunker.load(tmp_path / "out/train")[:]["input_ids"] == IDS


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
@pytest.mark.parametrize("version", [3, 4])
def test_an_unreleased_format_is_refused_until_a_run_replaces_it(tmp_path, version):
    output = shutil.copytree(FORMAT_5 / "out", tmp_path / "out")
    for path in output.rglob("manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": version}))
    with pytest.raises(chunker.OutputError, match=f"format version {version}, .* Run `chunker run` again"):
        chunker.load(output)
    chunker.run(ROOT / "tests/stored/source/chunker.yaml", overrides={"output.path": str(output)})
    assert chunker.load(output / "train")[:]["input_ids"] == IDS


@pytest.mark.parametrize("cut", CUT_BY_FORMAT_5, ids=lambda cut: f"{cut['output']} {cut['overrides']}")
def test_format_5_keeps_its_sentences_and_ranks(cut, project):
    windows = chunker.open(FORMAT_5 / cut["output"], overrides=cut["overrides"])
    assert list(windows) == cut["windows"]
    assert [passage.window_id for passage in windows.passages()] == cut["window_ids"]
    assert project.invoke_json("verify", FORMAT_5 / cut["output"])["ok"]


def test_a_chunker_of_format_5_keeps_its_sentences_also_when_it_is_saved_again(tmp_path):
    rows = read_jsonl(ROOT / "tests/stored/source/sentences.jsonl")
    pairs = [each["question"] for each in rows], [each["context"] for each in rows]
    expected = [window["input_ids"] for window in CUT_BY_FORMAT_5[0]["windows"]]
    for live in (
        chunker.Chunker.load(FORMAT_5 / "sentences-live"),
        chunker.Chunker.from_output(FORMAT_5 / "sentences"),
    ):
        live.save(tmp_path)
        for each in (live, chunker.Chunker.load(tmp_path)):
            assert [window["input_ids"] for window in each.chunk(*pairs)] == expected


@pytest.mark.parametrize(
    ("output", "name", "f1", "verdicts"),
    [
        ("sentences", "merged.jsonl", 88.89, {"partly_right": 1, "right": 2}),
        ("sentences", "merged.json", 88.89, {"partly_right": 1, "right": 2}),
        ("out/train", "spans.jsonl", 100, {"right": 2}),
    ],
)
def test_stored_files_of_answers_are_scored_and_reviewed(project, output, name, f1, verdicts):
    arguments = FORMAT_5 / output, ROOT / "tests/stored/answers-1" / name
    assert round(project.invoke_json("score", *arguments)["f1"], 2) == f1
    assert project.invoke_json("review", *arguments, "--to", "page.html")["answers"][0]["verdicts"] == verdicts


def test_stored_labels_are_put_in_and_make_windows(project):
    stored = ROOT / "tests/stored/labels-1"
    project.write("questions.txt", "When is it due?\nHow much?\nWhen does it end?\n")
    documents = {"path": str(stored / "docs"), "pairing": "all"}
    project.run(None, MULTILINGUAL_BERT, input={"path": "questions.txt", "documents": documents})
    replies = [{"window_id": each.window_id, "text": ""} for each in chunker.open(project.output).passages()]
    labels = stored / "labels.jsonl"
    project.invoke("merge", "out", project.write("r.jsonl", replies), "--labels", labels, "--to", "a.jsonl")
    checked = [each for each in read_jsonl(project.folder / "a.jsonl") if each["checked"]]
    assert {each["example_id"]: [span["text"] for span in each["spans"]] for each in checked} == {
        "2020/lease/1": ["500 crowns"],
        "2020/lease/2": ["in June"],
        "ferry/0": ["on board", "Fares"],
        "ijar/1": ["أربعة آلاف"],
        "ijar/2": [],
    }
    settings = {"path": str(labels), "documents": {"path": documents["path"]}, "columns": {"digest": "digest"}}
    result = project.run(input=settings, windows={"max_length": 128})
    assert [result[name] for name in ("samples", "answers", "repaired", "followed_labels")] == [5, 5, 0, 0]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_a_stored_learned_file_ranks_as_it_did_also_on_an_old_output(project):
    stored = ROOT / "tests/stored/learned-1"
    overrides = {"windows.top_k": 1, "windows.ranker": stored / "learned.json"}
    project.run(read_jsonl(stored / "unseen.jsonl"), SMALL_TOKENIZER, output={"layout": "compact"})
    (passage,) = chunker.open(project.output, overrides=overrides).passages()
    assert "Oslo" in passage.text
    for version in FORMATS[1:]:
        windows = chunker.open(ROOT / f"tests/stored/format-{version}/compact/train", overrides=overrides)
        assert [window["input_ids"] for window in windows] == [IDS[1], IDS[3]]


def test_a_stored_output_and_chunker_have_their_own_ranker(project):
    stored = ROOT / "tests/stored/format-6"
    assert [window["input_ids"] for window in chunker.open(stored / "learned/train")] == [IDS[1], IDS[3]]
    assert project.invoke_json("verify", stored / "learned")["ok"]
    (window,) = chunker.Chunker.load(stored / "learned-live").chunk("Where?", CONTEXT)
    assert window["input_ids"] == IDS[1]
