"""The code in docs/onnx.md exports a model that answers as it does in PyTorch."""

import pytest
import transformers

from tests.models.commands import invoke_script
from tests.models.tiny_models import SMALL
from tests.support import code_blocks, like_a_clone, read_jsonl


@pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "config",
    [transformers.BertConfig(**SMALL), transformers.DistilBertConfig(dim=32, n_layers=1, n_heads=2, hidden_dim=32)],
    ids=["with token types", "without token types"],
)
def test_the_manuals_export(project, monkeypatch, config):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.chdir(project.folder)
    like_a_clone(project.folder)
    transformers.set_seed(0)
    transformers.AutoModelForQuestionAnswering.from_config(config).save_pretrained("tiny")
    transformers.AutoTokenizer.from_pretrained(project.tokenizer).save_pretrained("tiny")
    exec(code_blocks("docs/onnx.md", "python")[0].replace("deepset/tinyroberta-squad2", "tiny"), {})
    invoke_script(project, code_blocks("docs/onnx.md", "sh")[0])
    project.invoke("predict", "out/spans", "tiny", "--split=validation", "--to=pytorch.jsonl")
    rounded = read_jsonl(project.folder / "answers.jsonl")
    exact = read_jsonl(project.folder / "pytorch.jsonl")
    # A random model has near ties, and how 8 bits round them depends on the CPU.
    for ours, theirs in zip(rounded, exact, strict=True):
        assert ours["text"] in [each["text"] for each in theirs["candidates"] if each["score"] > theirs["score"] - 0.02]
    assert [each["score"] for each in rounded] == pytest.approx([each["score"] for each in exact], abs=0.01)

    longer = ["--set=windows.max_length=600", "--set=output.path=long"]
    project.configure([{"question": "Who?", "context": "one " * 700}], name=str(project.folder / "tiny"))
    project.invoke("run", "chunker.yaml", *longer)
    refused = project.invoke("predict", "long", "span-model", "--to=long.jsonl", code=1, columns=999)
    assert "failed on a window of 600 tokens" in refused.stderr
