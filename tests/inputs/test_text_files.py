"""Documents, lists of questions and CSV, as people save and type them."""

import gzip

import pytest

import chunker
from tests.support import SHORT_MULTILINGUAL_BERT, row

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown token")
GERMAN = "Die Fähre verließ Bergen am Mittag – für 5 €. „Wann“ kommt sie zurück?"
SAVED = [
    (GERMAN, "cp1252"),
    (GERMAN, "utf-16"),
    (GERMAN, "utf-16-le"),
    (GERMAN, "utf-16-be"),
    ("Who?", "utf-16-le"),
    ("Паром вышел из Бергена в полдень и вернулся ночью. Когда он ушёл?", "cp1251"),
    ("渡轮在中午离开了卑尔根，晚上又回到了港口。它是什么时候离开的？", "gb18030"),
    ("フェリーは正午にベルゲンを出て、夜に港へ戻りました。いつ出ましたか？", "cp932"),
]
ALL = {"path": "questions.txt", "documents": {"path": "docs", "pairing": "all"}}


@pytest.fixture
def project(project):
    return project.configure(name=SHORT_MULTILINGUAL_BERT, windows={"max_length": 200})


def texts(project):
    return [(passage.question, passage.text) for passage in chunker.open(project.output).passages()]


@pytest.mark.parametrize(("text", "encoding"), SAVED)
def test_documents_and_questions_in_any_encoding(project, text, encoding):
    project.write("questions.txt", f"{text}\r\n".encode(encoding))
    project.write("docs/a.txt", text.encode(encoding))
    project.write("docs/b.txt", text)
    assert project.run(input=ALL)["encodings"].keys() == {"questions.txt", "a.txt"}
    assert texts(project) == [(text, text)] * 2


@pytest.mark.parametrize(("text", "encoding"), SAVED)
def test_csv_in_any_encoding(project, text, encoding):
    project.write("in.csv.gz", gzip.compress(f"question;context\r\n{text};{text}\r\n".encode(encoding)))
    project.run(input={"path": "in.csv.gz"})
    assert texts(project) == [(text, text)]


def test_a_table_whose_first_accent_comes_late(project):
    french = "Le ferry a quitté Bergen à midi et il est revenu très tard après la fête."
    project.write("in.csv", f"question,context\n{' ' * 5_000_000}\nQuand?,{french}\n".encode("cp1252"))
    assert project.run(input={"path": "in.csv"})["encodings"] == {"in.csv": "cp1252"}
    assert texts(project) == [("Quand?", french)]


def test_the_summary_names_the_encoding_and_the_config_overrules_it(project):
    project.write("questions.txt", "When?")
    project.write("docs/a.txt", GERMAN.encode("cp1252"))
    for _ in range(2):  # also when nothing is built
        assert "cp1252 in a.txt" in project.configure(input=ALL).invoke("run", project.config).stdout
    project.write("docs/a.txt", "Die Fähre".encode("mac_roman"))
    project.run(input={"encoding": "MacRoman"})
    assert texts(project) == [("When?", "Die Fähre")]
    with pytest.raises(chunker.ConfigError, match=r"input\.encoding: 'hex' is no encoding"):
        project.run(input={"encoding": "hex"})


def test_damaged_utf_8_is_not_taken_for_another_encoding(project):
    project.write("questions.txt", "When?")
    project.write("docs/a.txt", GERMAN.encode() + b"\xff")
    with pytest.raises(chunker.DataError, match=r"a\.txt: it is damaged.*input\.encoding"):
        project.run(input=ALL)


def questions_in(project, text):
    project.write("questions.txt", text)
    project.write("docs/a.txt", "Oslo")
    project.run(input=ALL)
    return [question for question, _ in texts(project)]


@pytest.mark.parametrize(
    "mark",
    ["1. ", "12)\t", "(a) ", "b. ", "iv. ", "2.1. ", "Q3: ", "Question 6: ", "8 - ", "• ", "•", "- ", "* ", "3."],
)
def test_a_questions_number_or_bullet_is_not_asked(project, mark):
    assert questions_in(project, f"{mark}Who?\n{mark}Tenant:") == ["Who?", "Tenant:"]


def test_questions_that_only_look_like_that_stay_whole(project):
    asked = ["1.5 million of what?", "-5 degrees where?", "A. Lincoln said what?", "2019. What came next?"]
    assert questions_in(project, "\n".join(asked)) == asked
    assert questions_in(project, "# fields\nTenant:\nLandlord:") == ["Tenant:", "Landlord:"]


def test_a_list_that_was_typed_with_levels_boxes_and_wrapped_lines(project):
    typed = "1.1 Who may\n    end the\n    lease?\n  When?\n[ ] Tenant\n  (a) Why\n\n  Where?"
    assert questions_in(project, typed) == ["Who may end the lease?", "When?", "Tenant", "Why", "Where?"]


def test_a_list_in_markdown(project):
    assert questions_in(project, "Lease\n=====\n**Fees:**\n1. **Who?**\n2.\n// note\nWhen?") == ["Who?", "When?"]


def test_headings_and_comments_are_left_out_and_named(project):
    assert questions_in(project, "Questions:\n-----\n1. Who?\n\n# note\n2. When?") == ["Who?", "When?"]
    project.config.unlink()
    for arguments in (["init", "questions.txt", "--documents", "docs"], ["check", project.config]):
        printed = " ".join(project.invoke(*arguments).stdout.split())
        assert "line 1: 'Questions:'" in printed
        assert "line 5: '# note'" in printed


def test_a_table_of_questions_holds_documents_too_only_if_it_is_named(project):
    project.write("both/qa.jsonl", [{"id": "a", "question": "Who?", "text": "Oslo"}])
    project.write("both/more.jsonl", [{"id": "b", "text": "Bergen"}])
    documents = {"path": ["both/qa.jsonl", "both/more.jsonl"], "pairing": "all"}
    project.run(input={"path": "both/qa.jsonl", "documents": documents})
    assert texts(project) == [("Who?", "Oslo"), ("Who?", "Bergen")]
    with pytest.warns(chunker.ChunkerWarning, match=r"passed over qa\.jsonl among the documents"):
        project.run(input={"documents": documents | {"path": "both"}})
    assert texts(project) == [("Who?", "Bergen")]


@pytest.mark.filterwarnings("ignore:passed over questions.csv")
@pytest.mark.parametrize(("name", "text"), [("questions.txt", "Who?"), ("questions.csv", "question\nWho?")])
def test_the_questions_are_no_document(project, name, text):
    project.write(f"both/{name}", text)
    project.write("both/a.txt", "Oslo")
    project.run(input={"path": f"both/{name}", "documents": {"path": "both", "pairing": "all"}})
    assert texts(project) == [("Who?", "Oslo")]


def test_white_space_at_its_end_makes_no_second_question(project):
    project.run([row("Oslo", ("Oslo", 0), question=each) for each in ("Who?\xa0", "Who?", "Who? ")])
    figures = chunker.score(project.output, dict.fromkeys("012", "Oslo"), by="question")
    assert {question: each["samples"] for question, each in figures["groups"].items()} == {"Who?": 3}
