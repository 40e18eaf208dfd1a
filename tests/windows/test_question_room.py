"""`windows.question_room` gives all shorter questions the same passages."""

import pytest

import chunker
from tests.support import NUMBERS, SHORT_BERT, row

QUESTIONS = ["Which", "Which one?", "Which one comes?", "Which one comes back to Bergen?"]  # of 1, 3, 4 and 7 tokens
ROWS = [row(question=each) for each in QUESTIONS]
WINDOWS = {"max_length": 17, "question_room": 4}


def texts(windows):
    passages = list(windows.passages())
    return [[each.text for each in passages if each.question == question] for question in QUESTIONS]


@pytest.mark.parametrize("offsets", [True, False])
@pytest.mark.parametrize("boundaries", ["tokens", "sentences"])
def test_shorter_questions_share_their_passages_and_a_longer_one_stays_whole(either, boundaries, offsets):
    summary = either.run(ROWS, SHORT_BERT, windows=WINDOWS | {"boundaries": boundaries}, output={"offsets": offsets})
    shortest, short, fitting, longer = texts(chunker.open(either.output))
    assert shortest == short == fitting
    assert fitting[:2] == ["1 2 3 4 5 6 7 8 9 10", "7 8 9 10 11 12 13 14 15 16"]
    assert longer[0] == "1 2 3 4 5 6 7"
    assert summary["cut_questions"] == 0
    assert either.invoke_json("verify", "out")["ok"]


def test_an_override_and_a_saved_chunker_cut_alike(project):
    project.run(ROWS, SHORT_BERT, output={"layout": "compact"})
    opened = chunker.open(project.output, overrides={"windows": WINDOWS})
    chunker.Chunker.from_output(opened).save(project.folder / "model")
    live = texts(chunker.Chunker.load(project.folder / "model").chunk(QUESTIONS, NUMBERS))
    assert live == texts(opened)
    assert live[0] == live[2]


@pytest.mark.parametrize(
    ("question", "room", "message"),
    [
        ("Which", 10, r"windows.question_room of 10 tokens leaves room for 3 .* set windows.question_room to 8 or"),
        ("a " * 11, 10, r"its question of 11 .* set windows.max_question_tokens and windows.question_room to 8 or"),
        ("a " * 11, 8, r"its question of 11 .* set windows.max_question_tokens to 8 or"),
    ],
)
def test_a_row_without_room_names_the_settings_that_take_it(project, question, room, message):
    with pytest.raises(chunker.DataError, match=message):
        project.run([row(question=question)], SHORT_BERT, windows={"question_room": room})
