"""The real chat templates that TRL ships, against `apply_chat_template`."""

import re
from datetime import datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import trl
from tokenizers import Tokenizer
from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

import chunker
from tests.support import FERRY

TEMPLATES = sorted(Path(trl.__file__).parent.glob("chat_templates/*.jinja"))
# These take only messages that are lists of parts.
FOR_IMAGES = [each for each in TEMPLATES if re.fullmatch(r"(idefics\d|smolvlm|llava_next)(_training)?", each.stem)]
MARKER = re.compile(r"<[|｜][^<>\s'\"]+>|<[^<>\s'\"]+[|｜]>|<(?:start|end)_of_\w+>")


@pytest.fixture(scope="module")
def smollm(short_smollm):
    return AutoTokenizer.from_pretrained(short_smollm)


@pytest.fixture
def project(project, short_smollm):
    return project.configure(name=short_smollm)


def chunk_with(project, path):
    """SmolLM2's vocabulary stands in for the model's own, and gets that model's markers."""
    markers = {"additional_special_tokens": sorted({*MARKER.findall(path.read_text(encoding="utf-8"))})}
    settings = {"chat_template": str(path), "special_tokens": markers, "chat_variables": {"enable_thinking": False}}
    rows = [{"question": "When?", "context": FERRY, "answers": ["At dawn"]}]
    return project.chunk(rows, tokenizer=settings, windows={"max_length": 4096}, labels={"target": "chat"})


@pytest.mark.filterwarnings("ignore:the chat template('s prompt ends in| follows an answer with)")
@pytest.mark.parametrize("path", [each for each in TEMPLATES if each not in FOR_IMAGES], ids=lambda path: path.stem)
def test_a_window_is_what_transformers_renders_and_ends_its_turn(project, smollm, path, monkeypatch):
    monkeypatch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda: datetime(2024, 7, 26)))
    (window,) = chunk_with(project, path)
    (passage,) = chunker.open(project.output).passages()
    options = {"chat_template": path.read_text(encoding="utf-8"), "tokenize": False, "enable_thinking": False}
    render = partial(smollm.apply_chat_template, **options)
    ids, length = window["input_ids"], window["prompt_length"]
    decode = Tokenizer.from_file(str(project.output / "tokenizer/tokenizer.json")).decode
    assert decode(ids[:length], skip_special_tokens=False) == render(passage.messages, add_generation_prompt=True)

    answered = [*passage.messages, {"role": "assistant", "content": "At dawn"}]
    after = render(answered).partition("At dawn")[2] + render([*answered, *passage.messages]).partition("At dawn")[2]
    first_marker = MARKER.search(after)
    reply = decode(ids[length:], skip_special_tokens=False)
    space = re.search(r"(\s*)At dawn", render(answered))[1]
    assert space.endswith(reply.partition("At dawn")[0])  # the prompt may have the rest of it
    assert reply.lstrip().startswith(f"At dawn{first_marker[0] if first_marker else smollm.eos_token}")


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("llama3_1", "At dawn<|eot_id|>"),
        ("gemma3", "At dawn<end_of_turn>"),
        ("phi3", "At dawn<|end|>"),
        ("glm4moe", "\nAt dawn<|user|>"),
        ("mistral", " At dawn<|im_end|>"),
    ],
)
def test_the_ids_of_well_known_templates(project, name, reply):
    (window,) = chunk_with(project, TEMPLATES[0].with_stem(name))
    (passage,) = chunker.open(project.output).passages()
    saved = AutoTokenizer.from_pretrained(project.output / "tokenizer")
    prompt = saved.apply_chat_template(passage.messages, add_generation_prompt=True, enable_thinking=False)
    assert window["input_ids"] == prompt["input_ids"] + saved.encode(reply, add_special_tokens=False)


@pytest.mark.parametrize("path", FOR_IMAGES, ids=lambda path: path.stem)
def test_one_that_cannot_serve_is_refused(project, path):
    with pytest.raises(chunker.ConfigError, match=r"the chat template .*tokenizer\.chat_template"):
        chunk_with(project, path)
