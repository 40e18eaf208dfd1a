"""`chunker predict`, and the manual's ways from files to answers."""

import copy
import json
import re
import shutil
import sys

import openpyxl
import peft
import pytest
import torch
import transformers

import chunker
from tests.models.commands import invoke_script
from tests.models.tiny_models import ROWS, SMALL, tiny
from tests.processes import shell
from tests.reports.pages import read_page
from tests.support import (
    BERT,
    NUMBERS,
    ROBERTA,
    code_blocks,
    like_a_clone,
    read_jsonl,
    row,
    sample_rows,
    tokenizer_folder,
)


@pytest.mark.parametrize("fault", ["tokenizer", "size", "head"])
def test_a_model_that_does_not_fit_is_refused(project, fault):
    project.run([row()])
    kind = transformers.AutoModel if fault == "head" else transformers.AutoModelForQuestionAnswering
    config = transformers.BertConfig(vocab_size=50265 if fault == "size" else 30522, **SMALL)
    kind.from_config(config).save_pretrained(project.folder / "model")
    if fault == "tokenizer":
        shutil.copy(tokenizer_folder(ROBERTA) / "tokenizer.json", project.folder / "model")
    done = project.invoke("predict", "out", "model", "--to", "a.json", code=1 + (fault == "head"))
    assert ("was not trained to answer" if fault == "head" else "is not the one that") in done.stderr


def with_adapter(project, base_kind, **lora):
    transformers.set_seed(0)
    base_kind.from_config(transformers.BertConfig(**SMALL)).save_pretrained(project.folder / "base")
    base = transformers.AutoModelForQuestionAnswering.from_pretrained(project.folder / "base")
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["query"], init_lora_weights=False, **lora))
    model.save_pretrained(project.folder / "adapter")
    project.run(ROWS[:5])
    return model


def test_an_adapter_whose_head_is_saved_nowhere_is_refused(project):
    with_adapter(project, transformers.AutoModel)
    error = project.invoke("predict", "out", "adapter", "--to", "a.jsonl", code=2).stderr
    assert "was not trained to answer questions: it lacks qa_outputs" in error


@pytest.mark.parametrize(
    ("base_kind", "lora"),
    [(transformers.AutoModel, {"task_type": "QUESTION_ANS"}), (transformers.AutoModelForQuestionAnswering, {})],
    ids=["in the adapter", "in the base"],
)
def test_an_adapter_with_a_head_gives_its_own_answers(project, base_kind, lora):
    model = with_adapter(project, base_kind, **lora)
    expected = [each.score for each in chunker.predict(project.output, model)]
    project.invoke("predict", "out", "adapter", "--to", "a.jsonl")
    assert [each["score"] for each in read_jsonl(project.folder / "a.jsonl")] == pytest.approx(expected, abs=1e-6)


def test_without_peft_an_adapter_names_it(project, monkeypatch):
    with_adapter(project, transformers.AutoModelForQuestionAnswering)
    monkeypatch.setitem(sys.modules, "peft", None)
    assert "needs peft" in project.invoke("predict", "out", "adapter", "--to", "a.jsonl", code=1).stderr


def test_a_difference_from_the_saved_chunker_is_named(project):
    project.run(ROWS[:5])
    tiny("bert").save_pretrained(project.folder / "model")
    chunker.Chunker.from_output(project.output).save(project.folder / "model")
    assert project.invoke_json("predict", "out", "model", "--to", "a.jsonl")["warnings"] == []
    project.run(windows={"stride": 2})
    (warning,) = project.invoke_json("predict", "out", "model", "--to", "a.jsonl")["warnings"]
    assert warning.endswith("windows.stride 4, not 2")


def test_the_readmes_way_from_a_folder_to_a_grid_and_a_page(tmp_path):
    command = code_blocks("README.md", "bash")[0]
    printed = shell(command * 2, tmp_path, like_a_clone(tmp_path))
    assert re.findall(r"The model read (\d+) of", printed) == ["16", "0"]
    grid = {row[0]: row for row in openpyxl.load_workbook(tmp_path / "answers.xlsx")["Grid"].values}
    assert re.match(r"six months.* \(page 2\)", grid["boathouse-lease"][3])
    assert "Ireland" in grid["apple-supply"][4]
    assert grid["lamp-service"][4] == "none"
    shown = read_page(tmp_path / "page.html").samples["lamp-service/0"]["answers"][0]
    assert shown["quotes"][0]["text"] == "eighteen months"


def test_the_manuals_loop_from_asking_to_correcting_to_training(tmp_path):
    ask, ask_with_labels, ask_fewer, make_windows, ask_the_new_model = code_blocks("docs/correcting.md", "bash")
    (tmp_path / "labels.jsonl").write_text(code_blocks("docs/correcting.md", "json")[0], encoding="utf-8")
    (tmp_path / "train.py").write_text(code_blocks("docs/correcting.md", "python")[0])
    steps = [ask, ask_with_labels, ask_fewer, make_windows, f"{sys.executable} train.py\n", ask_the_new_model]
    printed = shell("".join(steps), tmp_path, like_a_clone(tmp_path))
    assert re.findall(r"The model read (\d+) of", printed) == ["16", "0", "0", "16"]
    assert "The model read 0 of 12 windows" in printed
    assert "2 chunked (1 unanswerable), 0 rejected" in printed
    assert "1 placed, 0 repaired" in printed
    grid = {row[0]: row for row in openpyxl.load_workbook(tmp_path / "answers.xlsx")["Grid"].values}
    assert grid["boathouse-lease"][2] == "£9,600 a year (page 1)\nchecked by a person"
    assert read_page(tmp_path / "page.html").samples["lamp-service/3"]["label"] == []


def test_the_manuals_makefile_redoes_only_what_changed(tmp_path):
    def make():
        printed = shell("make MODEL=model", tmp_path, env)
        return int(found[1]) if (found := re.search(r"predicted (\d+) window", printed)) else printed

    env = like_a_clone(tmp_path) | {"MAKEFLAGS": ""}
    (papers := tmp_path / "papers").mkdir()
    for name in ("boathouse", "mill", "orchard"):
        (papers / f"{name}.txt").write_text(f"The {name} is let for twelve years.")
    (questions := tmp_path / "questions.txt").write_text("Who pays?\nHow long?\n")
    (makefile := tmp_path / "Makefile").write_text(code_blocks("docs/batch-jobs.md", "make")[1])
    tiny("bert").save_pretrained(tmp_path / "model")
    shell(f"chunker init questions.txt --documents papers --tokenizer {tokenizer_folder(BERT)}", tmp_path, env)
    assert make() == 6
    assert "up to date" in make()
    (papers / "barn.txt").write_text("The barn is let for a year.")
    assert make() == 2
    questions.write_text("How long?\n")
    assert make() == 0
    assert len(read_jsonl(tmp_path / "answers.jsonl")) == 4
    makefile.write_text(makefile.read_text().replace("--to $@", "--to $@ --null-threshold -100"))
    assert make() == 0
    assert [each["text"] for each in read_jsonl(tmp_path / "answers.jsonl")] == [""] * 4


def test_the_manuals_way_from_a_raw_file_to_scores(project, monkeypatch):
    paragraphs = [{"context": each.pop("context") + " " * n, "qas": [each]} for n, each in enumerate(sample_rows())]
    project.write("CUADv1.json", json.dumps({"data": [{"title": "T", "paragraphs": paragraphs}]}))
    project.write("cuad.yaml", code_blocks("docs/loading.md", "yaml")[0])
    # A folder of the model's name takes its place, with random weights that train quickly.
    stand_in = project.folder / "deepset/tinyroberta-squad2"
    config = transformers.RobertaConfig(max_position_embeddings=514, **SMALL)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(stand_in)
    shutil.copy(tokenizer_folder(ROBERTA) / "tokenizer.json", stand_in)
    before, after = code_blocks("docs/loading.md", "sh")
    invoke_script(project, before)
    monkeypatch.chdir(project.folder)
    exec(code_blocks("docs/loading.md", "python")[0], {})
    assert (project.folder / "out/model/tokenizer.json").exists()
    assert "aupr" in invoke_script(project, after)
    assert "f1" in read_page(project.folder / "page.html").summary["scores"][0]


def test_predict_reads_only_the_best_windows_and_says_what_that_loses(project):
    rows = [row(NUMBERS, ("41", 111), question="x y 41"), row(NUMBERS, ("5", 8), question="x y 41")]
    project.run(rows, output={"layout": "compact"})
    tiny("bert").save_pretrained(project.folder / "model")
    done = project.invoke("predict", "out", "model", "--to", "answers.jsonl", "--set", "windows.top_k=1")
    assert "predicted 1 window " in done.stdout  # which both rows share
    assert "no window holds 1 gold answer, which leaves 1 question without any" in done.stdout
    assert all(answer["start"] >= NUMBERS.index("37") for answer in read_jsonl(project.folder / "answers.jsonl"))


def scores(windows, model, **options):
    return [answer.score for answer in chunker.predict(windows, model, **options)]


@pytest.mark.parametrize("wrapper", ["peft", "compiled", "compiled peft", "parallel"])
def test_a_wrapped_model_gets_what_trainer_would_pass(project, wrapper):
    project.run(ROWS[-3:], ROBERTA, windows={"max_length": 64, "global_attention": "cls"})
    model = tiny("longformer")
    expected = scores(project.output, model)
    if "peft" in wrapper:
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="QUESTION_ANS", target_modules=["query"]))
    model = torch.compile(model, backend="eager") if "compiled" in wrapper else model
    model = torch.nn.DataParallel(model) if wrapper == "parallel" else model
    # Tracing takes ten seconds, so only one case does it.
    with torch.compiler.set_stance("default" if wrapper == "compiled" else "force_eager"):
        assert scores(project.output, model, batch_size=2) == pytest.approx(expected, abs=1e-6)
    project.run(windows={"global_attention": "none"}, output={"path": "local"})
    assert scores(project.folder / "local", lambda batch: tiny("longformer").eval()(**batch)) != expected


def test_bigbird_answers_the_same_in_any_order_and_stays_as_it_was(project):
    project.run([row("one " * size) for size in (5, 90, 60, 8, 70)], windows={"max_length": 128})
    config = transformers.BigBirdConfig(block_size=4, num_random_blocks=1, initializer_range=0.5, **SMALL)
    transformers.set_seed(0)
    model, windows = transformers.AutoModelForQuestionAnswering.from_config(config), chunker.open(project.output)
    alone = [scores(windows.select([at]), copy.deepcopy(model))[0] for at in range(len(windows))]
    assert [scores(windows.select([at]), model)[0] for at in range(len(windows))] == alone
    assert scores(windows, model) == pytest.approx(alone, abs=1e-4)
    assert model.bert.attention_type == "block_sparse"


def test_a_checkpoint_may_lack_a_special_token_that_no_window_holds(project):
    """As facebook/bart-large-cnn lacks the mask."""
    config = transformers.RobertaConfig(vocab_size=50264, **SMALL)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained(project.folder / "model")
    shutil.copy(tokenizer_folder(ROBERTA) / "tokenizer.json", project.folder / "model")
    project.run([row("a <mask>")], ROBERTA)
    assert project.invoke_json("predict", "out", "model", "--to", "a.json")["complete"]
    project.run(tokenizer={"match_special_text": True})
    assert "resize its embeddings" in project.invoke("predict", "out", "model", "--to", "a.json", code=1).stderr
