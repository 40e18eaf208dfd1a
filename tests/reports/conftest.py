import pytest

import chunker
from chunker.reports.answer_files import as_line
from tests.support import FERRY, NUMBERS, SHORT_BERT, Project, row

LONG = "The harbour is calm. " * 40 + "\n\nThe ferry leaves at noon.\n" + "The sea is grey. " * 60
TOO_LONG = " ".join(NUMBERS.split()[4:30])  # for a window
# Each sample's row, and the text and probability of its answer. Its id is the verdict that this deserves.
SAMPLES = {
    "right": (row(FERRY, ("at noon", 22), question="When?"), "at noon", 0.9),
    "partly_right": (row(LONG, ("at noon", LONG.index("at noon")), question="When?"), "leaves at", 0.8),
    "in_no_window": (row(NUMBERS, (TOO_LONG, 8), question="When?"), "55", 0.99),
    "wrong": (row(FERRY, ("Bergen", 15), question="Where?"), "night", 0.7),
    "missed": (row(LONG, ("harbour", 4), question="Where?"), "", 0.2),
    "needless": (row(NUMBERS, question="Where?"), "60", 0.5),
    "not_in_file": (row(FERRY, ("ferry", 4), question="What?"), None, 0),
}


def answer_line(index, id, context, text, probability):
    start, end = (context.index(text), context.index(text) + len(text)) if text else (None, None)
    return as_line(chunker.Answer(index, id, text, start, end, 0.0, 0.0, [], probability=probability))


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """In b.jsonl, `wrong` is mended, `right` is partly spoilt, and `needless` has another needless answer."""
    project = Project(tmp_path_factory.mktemp("judged"), SHORT_BERT)
    project.run([each | {"id": id} for id, (each, _, _) in SAMPLES.items()])
    given = [(id, each["context"], text, chance) for id, (each, text, chance) in SAMPLES.items() if text is not None]
    project.write("a.jsonl", b"".join(answer_line(index, *each) for index, each in enumerate(given)))
    texts = {id: text for id, _, text, _ in given} | {"wrong": "Bergen", "right": "noon", "needless": "59"}
    project.write("b.jsonl", [{"example_id": id, "text": text} for id, text in texts.items()])
    return project
