"""`chunker predict`, and the manual's ways from files to answers."""

import json
import shutil
import time

import pytest
import transformers

import chunker
from tests.models.test_training import SMALL, tiny
from tests.support import (
    ROBERTA,
    code_blocks,
    like_a_clone,
    random_rows,
    read_jsonl,
    row,
    sample_rows,
    tokenizer_folder,
)
from tests.test_docs import shell


def test_a_killed_prediction_resumes_and_tasks_share_the_work(project):
    project.run(random_rows(600, 60), output={"layout": "compact"})
    (model := tiny("bert")).save_pretrained(project.folder / "model")
    command, target = ["predict", "out", "model", "--to", "a.jsonl"], project.folder / "a.jsonl"
    process = project.start(*command)
    while not any(project.folder.glob(".a.jsonl.parts/*.part")):
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    process.communicate()
    assert not target.exists()
    assert 0 < project.ask(*command)["predicted_windows"] < len(chunker.open(project.output))
    resumed = target.read_bytes()
    assert [line["sample_index"] for line in read_jsonl(target)] == list(range(600))
    assert read_jsonl(target)[7]["text"] == list(chunker.predict(project.output, model))[7].text

    target.unlink()
    assert [project.ask(*command, f"--task={task}/2")["complete"] for task in (1, 0)] == [False, True]
    assert (target.read_bytes(), list(project.folder.glob(".a.*"))) == (resumed, [])


@pytest.mark.parametrize("fault", ["tokenizer", "size", "head"])
def test_a_model_that_does_not_fit_is_refused(project, fault):
    project.run([row()])
    kind = transformers.AutoModel if fault == "head" else transformers.AutoModelForQuestionAnswering
    config = transformers.BertConfig(vocab_size=50265 if fault == "size" else 30522, **SMALL)
    kind.from_config(config).save_pretrained(project.folder / "model")
    if fault == "tokenizer":
        shutil.copy(tokenizer_folder(ROBERTA) / "tokenizer.json", project.folder / "model")
    done = project.cli("predict", "out", "model", "--to", "a.json", code=1 + (fault == "head"))
    assert ("was not trained to answer" if fault == "head" else "is not the one that") in done.stderr


def test_the_readmes_way_from_a_folder_to_answers(tmp_path):
    shell(code_blocks("README.md", "bash")[0], tmp_path, like_a_clone(tmp_path))
    answers = {line["example_id"]: line["text"] for line in read_jsonl(tmp_path / "answers.jsonl")}
    assert (len(answers), "420 crowns" in answers["boathouse/0"], answers["orchard/1"]) == (9, True, "twelve years")


def test_the_manuals_way_from_a_raw_file_to_scores(tmp_path, monkeypatch):
    paragraphs = [{"context": each.pop("context") + " " * n, "qas": [each]} for n, each in enumerate(sample_rows())]
    (tmp_path / "CUADv1.json").write_text(json.dumps({"data": [{"title": "T", "paragraphs": paragraphs}]}))
    (tmp_path / "cuad.yaml").write_text(code_blocks("docs/long-documents.md", "yaml")[0])
    # A folder of the model's name takes its place, with random weights that train quickly.
    stand_in = tmp_path / "deepset/tinyroberta-squad2"
    config = transformers.RobertaConfig(max_position_embeddings=514, **SMALL)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(stand_in)
    shutil.copy(tokenizer_folder(ROBERTA) / "tokenizer.json", stand_in)
    before, after = code_blocks("docs/long-documents.md", "sh")
    env = like_a_clone(tmp_path)
    shell(before, tmp_path, env)
    monkeypatch.chdir(tmp_path)
    exec(code_blocks("docs/long-documents.md", "python")[0], {})
    assert "aupr" in shell(after, tmp_path, env)
