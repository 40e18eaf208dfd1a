"""`windows.ranker`."""

import json
import pickle
import shutil
import warnings

import pytest

import chunker
from tests.learning.leases import LAW, WINDOWS, lease, lease_rows
from tests.reference import reference_output
from tests.support import SHORT_BERT, SHORT_ROBERTA, Project, decode_labels, row, windows_of

RANKED = WINDOWS | {"top_k": 2, "ranker": "learned.json"}
UNSEEN = lease_rows(range(10, 14))
SEEN = "learned from the documents of 2 of these 10 questions"


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """It has another tokenizer and other windows than those that use its file."""
    project = Project(tmp_path_factory.mktemp("teacher"), SHORT_ROBERTA)
    project.run(lease_rows(range(6)), windows={"max_length": 300})
    project.invoke("learn", "out", "--to", "learned.json", "--workers=1")
    return project


@pytest.fixture(autouse=True)
def ranker(project, teacher):
    return shutil.copy(teacher.folder / "learned.json", project.folder / "learned.json")


def input_ids(windows):
    return [window["input_ids"] for window in windows]


def chunk(live, rows):
    return input_ids(live.chunk([each["question"] for each in rows], [each["context"] for each in rows]))


def test_it_keeps_answers_that_the_questions_words_lose(either):
    assert either.run(UNSEEN, windows=WINDOWS | {"top_k": 2})["lost_answers"] == 8
    summary = either.run(windows=RANKED)
    assert (summary["windows"], summary["lost_answers"]) == (16, 0)
    assert (summary["known_question_samples"], summary["learned_from_samples"]) == (8, 0)
    assert "knows the question of 8 of 8 rows" in either.invoke("stats", "out").stdout


@pytest.mark.parametrize("settings", [{"top_k": 4}, {"top_k": 1, "boundaries": "sentences"}, {"max_windows": 9}])
def test_it_ranks_as_the_reference_does(either, ranker, settings):
    short = [row(lease(3)[0][:length], question=f" {LAW.upper()}") for length in (5, 900, 1700, 2600)]
    rows = [*UNSEEN, *short, row(lease(4)[0], question="Is the roof dry?")]
    windows = RANKED | settings | {"ranker": str(ranker)}
    either.run(rows, windows=windows, output={"token_type_ids": True})
    assert windows_of(either.output) == reference_output(SHORT_BERT, rows, windows)


def test_an_output_and_a_chunker_keep_their_own_copy(either, ranker, tmp_path):
    either.run(UNSEEN, windows=RANKED)
    expected = input_ids(chunker.open(either.output))
    direct = chunker.Chunker.from_tokenizer(either.tokenizer, overrides={"windows": RANKED | {"ranker": ranker}})
    direct.save(tmp_path / "direct")
    ranker.unlink()
    chunker.Chunker.from_output(either.output).save(tmp_path / "live")
    assert input_ids(chunker.open(shutil.move(either.output, tmp_path / "moved"))) == expected
    assert either.invoke_json("verify", tmp_path / "moved")["ok"]
    for name in ("direct", "live"):
        assert chunk(pickle.loads(pickle.dumps(chunker.Chunker.load(tmp_path / name))), UNSEEN) == expected
        assert str(either.folder) not in (tmp_path / name / "chunker.json").read_text()
    assert str(either.folder) not in (tmp_path / "moved/manifest.json").read_text()


def test_a_question_is_known_whatever_ends_it(project, ranker):
    questions = [LAW, "whose rules apply", "Whose  rules apply ?", "Whose rules apply."]
    rows = [each | {"question": question} for each in lease_rows([10])[:1] for question in questions]
    with pytest.warns(chunker.ChunkerWarning, match="repeated ids"):
        summary = project.run([*rows, rows[0] | {"question": "Whose rules?"}], windows=RANKED)
    assert (summary["known_question_samples"], summary["lost_samples"]) == (4, 1)


def test_a_compact_output_opens_with_another_ranker_or_none(project, ranker):
    project.run(UNSEEN, windows=WINDOWS | {"top_k": 2}, output={"layout": "compact"})
    plain = input_ids(chunker.open(project.output))
    overridden = chunker.open(project.output, overrides={"windows": {"ranker": ranker}})
    assert project.run(windows=RANKED)["built_units"] == 0
    learned = input_ids(chunker.open(project.output))
    assert input_ids(overridden) == learned != plain
    assert input_ids(chunker.open(project.output, overrides={"windows.ranker": None})) == plain

    project.run(windows={"ranker": None})
    assert not (project.output / "ranker.json").exists()
    pickled = pickle.dumps(chunker.open(project.output, overrides={"windows.ranker": ranker}))
    ranker.unlink()
    assert input_ids(pickle.loads(pickled)) == learned


def test_stored_windows_take_no_other_ranker(project, ranker):
    project.run(UNSEEN, windows=RANKED)
    assert len(chunker.open(project.output, overrides={"windows.ranker": ranker})) == 16
    with pytest.raises(chunker.ConfigError, match=r"windows\.ranker cannot be overridden"):
        chunker.open(project.output, overrides={"windows.ranker": None})


def test_a_run_goes_by_the_content_of_the_file(either, ranker):
    either.run(UNSEEN, windows=RANKED)
    content = json.loads(ranker.read_bytes())
    ranker.write_text(json.dumps(content, indent=4, sort_keys=True).replace("\n", "\r\n"), "utf-16")
    assert either.invoke_json("status", "chunker.yaml")["current"]
    content["questions"]["whose rules apply?"]["words"] = {}
    ranker.write_text(json.dumps(content))
    assert "windows.ranker changed" in either.invoke("status", "chunker.yaml", code=1).stdout
    assert either.run()["lost_answers"] > 0


def test_a_damaged_copy_in_an_output_is_noticed_and_mended(either):
    either.run(UNSEEN, windows=RANKED)
    copy = either.output / "ranker.json"
    copy.write_bytes(copy.read_bytes().replace(b"governed", b"gOverned"))
    with pytest.raises(chunker.OutputError, match=r"ranker\.json is corrupt"):
        chunker.open(either.output)
    either.run()
    assert len(chunker.open(either.output)) == 16


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-40], "is damaged: it is cut short"),
        (lambda text: text.replace('"law": 0.75', '"law": NaN'), "is damaged: at 'questions'/.*/'words'/'law'"),
        (lambda text: text.replace('"parts"', '"pieces"'), "is damaged: at 'questions'/'how much\\?'/'parts'"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "version 2, .* Upgrade chunker"),
        (lambda text: text.replace('"format_version": 1,', ""), "is damaged: at 'format_version'"),
        (lambda text: text.replace('"law"', '"\\ud800"'), "is damaged: at 'questions'"),
        (lambda text: json.dumps(json.loads(text) | {"questions": {}}), "is damaged: it has no questions"),
        (lambda _: '{"format_version": 6, "splits": []}', "is not a learned file"),
        (lambda _: '{"question": "a"}\n{"question": "b"}\n', "is not a learned file"),
        (lambda _: "[" * 100_000, "is not a learned file"),
        (lambda _: "", "is empty"),
        (None, "No such file"),
    ],
)
def test_a_file_that_is_damaged_or_foreign_is_named(project, ranker, change, message):
    project.run(UNSEEN, output={"layout": "compact"}, windows=WINDOWS)
    if change:
        ranker.write_text(change(ranker.read_text()))
    else:
        ranker.unlink()
    for use in (
        lambda: chunker.open(project.output, overrides={"windows.ranker": ranker}),
        lambda: chunker.Chunker.from_tokenizer(project.tokenizer, overrides={"windows.ranker": ranker}),
        lambda: project.run(windows=RANKED),
    ):
        with pytest.raises(chunker.ConfigError, match=rf"windows\.ranker: .*learned\.json.* {message}"):
            use()


def test_a_file_that_knows_none_of_the_questions_changes_nothing_and_says_so(project, ranker):
    rows = [each | {"question": "Is the roof dry?"} for each in UNSEEN]
    project.run(rows, windows=WINDOWS | {"top_k": 2}, output={"layout": "compact"})
    plain = input_ids(chunker.open(project.output))
    message = "knows none of these questions, .* It knows 'how much\\?', 'whose rules apply\\?'"
    with pytest.warns(chunker.ChunkerWarning, match=message):
        assert input_ids(chunker.open(project.output, overrides={"windows.ranker": ranker})) == plain
    with pytest.warns(chunker.ChunkerWarning, match=message):
        project.run(windows=RANKED)
    assert input_ids(chunker.open(project.output)) == plain
    assert "knows none of these questions" in project.invoke("check", "chunker.yaml").stderr


def test_a_ranker_without_top_k_is_pointed_out(project):
    with pytest.warns(chunker.ChunkerWarning, match=r"changes nothing without windows\.top_k"):
        project.run(UNSEEN, windows=RANKED | {"top_k": None})


def test_check_shows_the_table_with_the_ranker_and_warns_if_it_has_seen_the_documents(project):
    project.configure(UNSEEN, windows=RANKED | {"top_k": None})
    result = project.invoke_json("check", "chunker.yaml")
    assert ({each["top_k"]: each["samples_with_answer"] for each in result["top_k"]}[3], result["warnings"]) == (8, [])
    project.configure([*UNSEEN, *lease_rows([0])])
    done = project.invoke("check", "chunker.yaml")
    assert "your windows.ranker puts first" in done.stdout
    assert SEEN in done.stderr


def test_score_warns_only_if_the_ranker_has_seen_what_it_judges(either):
    either.run([*UNSEEN, *lease_rows([0])], windows=RANKED)
    answers = decode_labels(either.output)
    assert [answer.learned_from for answer in answers] == [False] * 8 + [True] * 2
    with pytest.warns(chunker.ChunkerWarning, match=SEEN):
        chunker.score(either.output, {answer.example_id: answer.text for answer in answers})
    windows = chunker.open(either.output)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert chunker.score(windows.select(windows.column("sample_index") < 8), answers[:8])["f1"] == 100


@pytest.mark.parametrize("file", ["a.jsonl", "a.json"])
def test_answers_remember_the_ranker_although_score_is_not_told_of_it(project, ranker, file):
    project.run([*UNSEEN, *lease_rows([0])], windows=WINDOWS, output={"layout": "compact"})
    passages = chunker.open(project.output).passages()
    project.write("r.jsonl", [{"window_id": each.window_id, "text": ""} for each in passages])
    project.invoke("merge", "out", "r.jsonl", "--to", file, "--set=windows.top_k=2", f"--set=windows.ranker={ranker}")
    assert SEEN in project.invoke("score", "out", file).stderr
