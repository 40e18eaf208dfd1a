"""Scores in languages that have other words, articles and punctuation than English."""

from types import SimpleNamespace

import pytest

import chunker
from tests.support import SHORT_MULTILINGUAL_BERT, label_logits, row


def scored(project, gold, text, **options):
    project.run([row(f"{gold} x", (gold, 0))], windows={"max_length": 64})
    figures = chunker.score(project.output, {"0": text}, **options)
    return figures["exact_match"], round(figures["f1"], 1)


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize(
    ("language", "gold", "text", "expected"),
    [
        ("zh", "北港码头", "从北港码头", (0, 88.9)),
        ("zh", "北港码头", "北港码头。", (100, 100)),
        ("zh-TW", "2024年MV Nord號", "2024年mv", (0, 75)),
        ("ja", "きたみなと", "きたみな", (0, 88.9)),
        ("th", "ท่าเรือ", "ท่าเรื", (0, 92.3)),
        ("en", "the “north” pier", "North pier", (100, 100)),
        ("de", "die Fähre", "eine Fähre", (100, 100)),
        ("de", "a Fähre", "Fähre", (0, 66.7)),
        ("es", "¿el puerto?", "un puerto", (100, 100)),
        ("vi", "chiếc phà", "phà", (100, 100)),
        ("ar", "الميناء", "ميناء،", (100, 100)),
        ("hi", "उत्तरी घाट।", "घाट", (0, 66.7)),
        ("ru", "«северный» причал", "Северный причал", (100, 100)),
        (None, "the “north” pier", "North pier", (0, 50)),
    ],
)
def test_words_are_counted_as_their_language_has_them(project, language, gold, text, expected):
    assert scored(project, gold, text, language=language) == expected


@pytest.mark.filterwarnings("ignore:.*unknown token")
@pytest.mark.parametrize("language", [None, "en", "jp"])
def test_a_script_without_spaces_needs_its_language(project, language):
    with pytest.warns(chunker.ChunkerWarning, match="100% of the gold answers are in a script without spaces"):
        assert scored(project, "北港码头", "从北港码头", language=language) == (0, 0)


@pytest.mark.filterwarnings("ignore:.*unknown token")
def test_the_rules_for_chinese_do_not_serve_thai(project):
    with pytest.warns(chunker.ChunkerWarning, match="100% of the gold answers are in a script without spaces"):
        assert scored(project, "ท่าเรือ", "ท่าเรื", language="zh") == (0, 0)


def test_the_language_reaches_the_command_the_spans_and_trainer(project):
    project.run([row("去北港码头", ("北港码头", 1))], SHORT_MULTILINGUAL_BERT)
    project.write("a.jsonl", [{"example_id": 0, "text": "北港码"}])
    figures = project.invoke_json("score", "out", "a.jsonl", "--language", "zh", "--spans")
    assert (figures["f1"], figures["span_f1"], figures["warnings"]) == (pytest.approx(600 / 7), 100, [])
    assert "by its code" in project.invoke("score", "out", "a.jsonl", "--language", "chinese", code=2).stderr
    (batch,) = chunker.batches(project.output, return_tensors="np")
    batch["end_positions"] -= 1
    prediction = SimpleNamespace(predictions=label_logits(batch), label_ids=None)
    assert chunker.compute_metrics(project.output, language="zh")(prediction)["f1"] == figures["f1"]
