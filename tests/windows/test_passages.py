"""Windows as text."""

import pytest

import chunker
from tests.chat import SHORT_CHAT, prompts
from tests.reference import plain_tokenizer
from tests.support import FERRY, NUMBERS, ROOT, SHORT_ROBERTA, SHORT_SMOLLM, row, sample_rows


def passages(project, *rows, **settings):
    project.run(list(rows) or None, **settings)
    return list(chunker.open(project.output).passages())


@pytest.mark.parametrize("offsets", [True, False])
def test_a_passage_is_its_windows_part_of_the_context(either, offsets):
    asked = row(NUMBERS, ("9 10", 16), ("16 17", 36), ("9 10", 16), id="a", title="T")
    first, second, *_ = passages(either, asked, input={"keep": "title"}, output={"offsets": offsets})
    assert (first.text, first.start, first.end) == ("1 2 3 4 5 6 7 8 9 10", 0, 20)
    assert (second.text, second.start, second.window_index) == ("7 8 9 10 11 12 13 14 15 16", 12, 1)
    assert [(each.text, each.start, each.end) for each in second.answers] == [("9 10", 16, 20)]
    assert (second.example_id, second.question, second.kept) == ("a", "Which one?", {"title": "T"})
    assert second.document_id is second.messages is None


@pytest.mark.parametrize("settings", [{"name": SHORT_ROBERTA, "windows": {"max_length": 30}}, SHORT_CHAT])
def test_a_selection_has_its_own_passages_in_its_own_order(either, settings):
    rows = [each | {"question": "Which?"} for each in sample_rows()]
    everything, windows = passages(either, *rows, **settings), chunker.open(either.output)
    assert len(everything) == len(windows) > 512  # more than are made at once
    assert all(each.text == rows[each.sample_index]["context"][each.start : each.end] for each in everything)
    assert [bool(each.answers) for each in everything] == windows.column("has_answer").tolist()
    assert list(windows.select([500, 3, 500]).passages()) == [everything[at] for at in (500, 3, 500)]
    assert list(windows.select([]).passages()) == []


@pytest.mark.parametrize("settings", [{}, SHORT_CHAT])
def test_a_window_id_depends_only_on_what_a_model_is_shown(project, settings):
    def ids(*rows, **more):
        return [each.window_id for each in passages(project, *rows, **more)]

    project.configure(**settings)
    own = ids(row(FERRY, ("at night", 54), id="a"))
    assert len(set(own)) == len(own) == 2
    assert ids(row("Other"), row(FERRY, id="b"), row(FERRY), output={"layout": "compact"})[1:] == own * 2
    assert ids(input={"columns": {"answers": None}})[1:] == own * 2
    assert not {*own} & {*ids(row(FERRY, question="Which two?"))}
    assert not {*own} & {*ids(row(FERRY), windows={"template": "Q\n{question} C\n{context} NO ANSWER"})}


def test_messages_tokenize_to_the_prompt(either):
    found = passages(
        either.configure(**SHORT_CHAT), *sample_rows()[:10], windows={"max_length": 128, "max_question_tokens": 6}
    )
    turns = ("".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in each.messages) for each in found)
    encode = plain_tokenizer(SHORT_SMOLLM, match_special_text=True).encode
    assert [encode(f"{each}<|im_start|>assistant\n").ids for each in turns] == prompts(chunker.open(either.output))


def test_every_stored_format_has_the_same_passages():
    oldest, *later = (list(chunker.open(path).passages()) for path in sorted(ROOT.glob("tests/stored/*/out/train")))
    assert [each.text for each in oldest[:2]] == ["The boat is in Oslo", "in Oslo [ROW] and not"]
    assert later == [oldest] * len(later)
