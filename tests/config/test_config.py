"""What a config may say, and what its mistakes are told."""

import pytest

import chunker
from chunker.config.resolved import resolve_config
from chunker.config.syntax import parse_override
from tests.support import ROOT, SHORT_BERT, SHORT_GPT2, row, snapshot, tokenizer_folder

MINIMAL = "input:\n  path: in.jsonl\ntokenizer:\n  name: some/model\noutput:\n  path: out\n"


def resolve(project, text, *overrides):
    project.write("in.jsonl", [row()])
    return resolve_config(project.write("other.yaml", text), dict(map(parse_override, overrides)))


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize("path", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
@pytest.mark.slow
def test_the_example_configs_run(path, tmp_path):
    overrides = {"output.path": str(tmp_path / "out")}
    if path.name in ("longformer.yaml", "led.yaml"):  # they have RoBERTa's vocabulary
        overrides["tokenizer.name"] = str(tokenizer_folder("FacebookAI/roberta-base") / "tokenizer.json")
        with pytest.warns(chunker.ChunkerWarning, match="limit of 512"):
            summary = chunker.run(path, overrides=overrides)
    else:
        summary = chunker.run(path, overrides=overrides)
    assert summary["samples"] >= 9
    assert summary["rejected"] == summary["repaired"] == summary["lost_answers"] == 0


def test_all_mistakes_are_reported_together_before_any_work(project):
    text = """
        input: {path: nowhere.jsonl, keep: [labels], on_bad_rows: skip}
        windows: {max_length: 100, stride: 100, question_first: maybe}
        stride: 3
        labels: {negatives: 2}
        output: {path: "${CHUNKER_UNSET}/out"}
    """
    message = project.invoke("run", project.write("bad.yaml", text), code=2).stderr
    for part in (
        "input.path: nothing matches",
        "input.keep: labels would collide",
        "input.on_bad_rows: unknown key; did you mean input.on_bad_row?",
        "stride: unknown key; did you mean windows.stride?",
        "windows.stride: 100 must be less than max_length",
        "windows.question_first: should be a valid boolean",
        "labels.negatives: should be less than or equal to 1",
        "tokenizer.name: missing",
        "output.path: the variable CHUNKER_UNSET is not set",
    ):
        assert part in message
    assert not project.output.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no sections"),
        (MINIMAL + "output:\n  path: other\n", "line 7: output is given twice"),
        (MINIMAL + "windows:\n\tstride: 3\n", "line 8.*indent with spaces"),
        (MINIMAL + "windows: 384\n", "windows: should be a section of keys"),
        (MINIMAL.encode() + b"# caf\xe9\n", "not UTF-8"),
        (MINIMAL + "slurm: &a {again: *a}", "contains itself"),
        ("[" * 5000, "nested too deeply"),
        (MINIMAL.replace("some/model", "./model"), "tokenizer.name: .*model does not exist"),
        (MINIMAL.replace("model", "model\n  special_tokens: {pad_token: [PAD]}"), "quote a token in brackets"),
        (MINIMAL + "splits: {a/b: {}}", "a split's name"),
        (MINIMAL + "splits: {a: {output: {path: x}}}", "splits.a.output.path: cannot differ"),
        (MINIMAL + "splits: {a: {windows: {strid: 1}}}", "splits.a.windows.strid: unknown key"),
        (MINIMAL + "slurm: {array: 1-3}", "array is set by chunker"),
        (MINIMAL + 'slurm: {comment: "a\\nb"}', "must be one line"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_mistakes(project, text, message):
    with pytest.raises(chunker.ConfigError, match=message):
        resolve(project, text)


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + MINIMAL, MINIMAL.replace("\n", "\r\n"), MINIMAL.encode("utf-16"), f"---\n{MINIMAL}windows:\nsplits:\n"],
)
def test_a_config_as_editors_save_it(project, text):
    assert resolve(project, text).splits == resolve(project, MINIMAL).splits


def test_yaml_does_not_guess_at_text(project):
    resolved = resolve(project, MINIMAL.replace("model", "model\n  revision: 0123") + "slurm: {time: 1:30:00}")
    assert (resolved.splits[""].tokenizer.revision, resolved.slurm.time) == ("0123", "1:30:00")


def test_paths_start_at_the_file_but_overrides_at_the_working_folder(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    resolved = resolve(project, MINIMAL, "output.path=here")
    assert (resolved.splits[""].input.path, resolved.output) == ([str(project.folder / "in.jsonl")], tmp_path / "here")


def test_an_overridden_section_leaves_its_other_paths_alone(project):
    assert resolve(project, MINIMAL, "output={offsets: false}", "input={on_bad_row: skip}").output == project.output


def test_an_override_that_every_split_would_undo_is_a_mistake(project):
    with pytest.raises(chunker.ConfigError, match=r"set splits\.NAME\.windows\.stride"):
        resolve(project, MINIMAL + "splits: {a: {windows: {stride: 1}}}", "windows.stride=2")


def test_home_and_variables_expand(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder))
    monkeypatch.setenv("RUN", "seven")
    assert resolve(project, MINIMAL, "output.path=~/${RUN}/$${RUN}").output == project.folder / "seven" / "${RUN}"


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("a.b=1", "1"),
        ("a=null", None),
        ("a=[x, y]", ["x", "y"]),
        ("a=x: y=z", "x: y=z"),
        ("a.pad_token=[PAD]", "[PAD]"),
    ],
)
def test_overrides(argument, value):
    assert parse_override(argument)[1] == value


def test_a_file_a_dict_and_a_config_give_the_same_output(project, monkeypatch):
    project.run([row()])
    monkeypatch.chdir(project.folder)
    chunker.run(project.settings | {"output": {"path": "dict"}})
    paths = {"input": {"path": [project.folder / "in.jsonl"]}, "output": {"path": project.folder / "object"}}
    chunker.run(chunker.Config(**project.settings | paths))
    assert snapshot(project.folder / "dict") == snapshot(project.folder / "object") == snapshot(project.output)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input": {"columns": {"id": "uid"}}}, "input.columns.id: the input has no column uid"),
        ({"input": {"columns": {"answers": "gold"}}}, "input.columns.answers: the input has no column gold"),
        ({"input": {"keep": ["title"]}}, "input.keep: the input has no column title"),
        ({"labels": {"negatives": 0.5}}, "labels.negatives: the input has no answers"),
    ],
)
def test_mistakes_that_the_input_shows(project, settings, message):
    with pytest.raises(chunker.ConfigError, match=message):
        project.run([{"question": "Which?", "context": "this"}], **settings)


@pytest.mark.parametrize(
    ("name", "max_length", "message"),
    [(SHORT_BERT, 513, "limit of 512"), (SHORT_GPT2, 16, "nothing between question and context")],
)
def test_warnings(project, name, max_length, message):
    with pytest.warns(chunker.ChunkerWarning, match=message):
        project.run([row()], name, windows={"max_length": max_length})
