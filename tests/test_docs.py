"""The commands and snippets in the docs are run. Those that need PyTorch or Slurm are run beside their tests."""

import json
import re
import subprocess
import sys

import pytest
import yaml

import chunker
from chunker.config.schema import Config
from tests.processes import shell
from tests.support import BERT, ROOT, code_blocks, jsonl, labels, like_a_clone, row

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
def test_the_readme(tmp_path):
    setting_up, *others = code_blocks("README.md", "sh")
    ci_script = (ROOT / ".ci/run").read_text()
    for target in re.findall(r"^make (\S+)", setting_up, re.MULTILINE):  # CI runs these
        assert re.search(rf"^[^#\n]*\bmake {target}( |$)", ci_script, re.MULTILINE)
    main_job = re.findall(r"^chunker run .*\n", setting_up, re.MULTILINE)
    assert "⟦forty crossings⟧" in shell("".join([*main_job, *others]), tmp_path, like_a_clone(tmp_path))
    assert len(chunker.open(tmp_path / "out/bert", split="validation")) >= 9
    printed = subprocess.check_output([sys.executable, "-c", code_blocks("README.md", "python")[0]], cwd=tmp_path)
    assert printed.startswith(b"(32, 384)")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["config", "inspecting", "batch-jobs", "learning"])
def test_the_manuals_commands(tmp_path, page):
    shell("".join(code_blocks(f"docs/{page}.md", "sh")), tmp_path, like_a_clone(tmp_path))
    assert list(tmp_path.glob("out/*/manifest.json"))


def test_the_listed_config_has_every_key_at_its_default():
    listed, defaults = yaml.safe_load(code_blocks("docs/config.md", "yaml")[0]), Config().model_dump()
    for section, required in (("input", "path"), ("tokenizer", "name"), ("output", "path")):
        listed[section][required] = defaults[section][required]
    assert Config(**listed).model_dump() == defaults
    assert all(listed[name].keys() == keys.keys() for name, keys in defaults.items() if name not in ("splits", "slurm"))


@pytest.mark.slow
def test_the_listed_config_runs_and_means_what_one_without_the_defaults_does(project):
    like_a_clone(project.folder)
    listed = code_blocks("docs/config.md", "yaml")[0].replace("data/train-*.jsonl", "sample_data/train.jsonl")
    assert project.invoke_json("run", project.write("listed.yaml", listed))["rows"] == 20
    short = {"input": {"path": "sample_data/train.jsonl"}, "tokenizer": {"name": BERT}, "output": {"path": "out/train"}}
    assert project.invoke_json("status", project.write("short.yaml", yaml.safe_dump(short)))["current"]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
def test_the_config_with_splits_and_the_slurm_section(project):
    like_a_clone(project.folder)
    project.write(
        "chunker.yaml", code_blocks("docs/config.md", "yaml")[1] + code_blocks("docs/batch-jobs.md", "yaml")[0]
    )
    assert chunker.run(project.config)["rows"] == 29


@pytest.mark.slow
def test_rows_from_a_generator(tmp_path):
    like_a_clone(tmp_path)
    subprocess.run([sys.executable, "-c", code_blocks("docs/input.md", "python")[0]], cwd=tmp_path, check=True)
    counts = json.loads((tmp_path / "out/mine/manifest.json").read_bytes())["counts"]
    assert (counts["samples"], counts["repaired"]) == (20, 0)


@pytest.mark.filterwarnings("ignore:.*most answers needed repair")
def test_the_list_of_questions(project):
    project.write("in.jsonl", code_blocks("docs/input.md", "json")[0])
    windows = project.chunk(**yaml.safe_load(code_blocks("docs/input.md", "yaml")[0]))
    assert [(each["example_id"], each["has_answer"]) for each in windows] == [("a/0", True), ("a/1", True)]


def test_the_listed_answer_shapes(project):
    pair = {"question": "Which one?", "context": "The boat is in Oslo"}
    shapes = [pair | json.loads(line) for line in code_blocks("docs/input.md", "json")[1].splitlines()]
    assert labels(project.chunk(shapes)) == [(0, 9, 9)] * len(shapes)


def test_the_crontab_line_is_silent_in_a_bare_environment(project, tmp_path):
    project.configure([row()]).folder.rename(tmp_path / "qa")
    (tmp_path / "venv").symlink_to(sys.prefix)
    command = code_blocks("docs/batch-jobs.md", "crontab")[0].split(maxsplit=5)[5]
    assert shell(command, "/", {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}) == ""
    assert len(chunker.load(tmp_path / "qa/out")) == 10


@pytest.mark.slow
def test_the_make_rule_sees_any_change_and_is_satisfied_by_a_run_that_has_nothing_to_do(project):
    data, env = project.write("data/papers/a: b.jsonl", [row()]), like_a_clone(project.folder) | {"MAKEFLAGS": ""}
    project.write("data/b.jsonl", [row()])
    project.configure(input={"path": "data"}, output={"path": "out/train"})
    project.write("Makefile", code_blocks("docs/batch-jobs.md", "make")[0])
    for change in (lambda: data.write_bytes(jsonl([row("a")])), data.unlink, data.parent.rmdir, lambda: None):
        assert "chunker run" in shell("make", project.folder, env)
        assert "chunker run" not in shell("make", project.folder, env)
        change()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text(encoding="utf-8").lower().replace(
            ",", ""
        ), anchor
