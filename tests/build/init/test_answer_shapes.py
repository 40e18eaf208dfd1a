"""`init` and `check` find their way to answers as tools and people write them."""

import json
from contextlib import nullcontext

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import chunker
from chunker.build.init.config_file import write_config
from tests.support import FERRY, SAMPLE_DATA, row, spans

ASKED = {"question": "Where to?"}
PAIR = ASKED | {"context": FERRY}
SPAN = {"start": 47, "end": 53}
HEAD, LINE = "question,context", f"Where to?,{FERRY}"
OFFSETS = "answer_start,answer_end"
WORDS = [{"text": word, "start": FERRY.index(word), "end": FERRY.index(word) + len(word)} for word in FERRY.split()]
SHAPES = {
    "label-studio.json": json.dumps(
        [
            {"id": n, "data": {"text": FERRY, **ASKED}, "annotations": [{"id": 9, "result": result}]}
            for n, result in enumerate([[], [{"value": SPAN | {"text": "Bergen"}}]])
        ]
    ),
    "prodigy.jsonl": [ASKED | {"text": FERRY, "tokens": WORDS, "spans": [SPAN | {"label": "ANS"}], "answer": "accept"}],
    "doccano.jsonlines": [ASKED | {"id": 1, "text": FERRY, "label": [[47, 53, "ANSWER"]]}],
    "haystack.csv": f"answer_id,document_id,question_id,text,{OFFSETS},{HEAD}\n1,2,3,Bergen,47,53,{LINE}\n",
    "offsets.csv": f"{HEAD},rating,answer_start,answer_end\n{LINE},4,47,53\n",
    "headings.csv": f"Question,Context,Answer Start,Answer End\n{LINE},47,53\n",
    "sheet.csv": f"{HEAD},answer,start,end\n{LINE},Bergen,47,53\n",
    "cell.csv": f'{HEAD},answer\n{LINE},"(47, 53)"\n',
    "annotators.jsonl": [PAIR | {"labels": [[SPAN | {"string": "Bergen"}], []], "answer_rating": 4}],
    "natural.jsonl": [
        {
            "document_text": FERRY,
            "question_text": "Where to?",
            "long_answer_candidates": [{"start_token": 0, "end_token": 6}],
            "annotations": [
                {
                    "long_answer": {"start_token": 6, "end_token": 13},
                    "short_answers": [{"start_token": 10, "end_token": 11}],
                }
            ],
        }
    ],
    "spark.csv": f'{HEAD},answer_text,answer_start\n"To \\"where\\", then?",{FERRY},Bergen,47\n',
    "raw.tsv": f'question\tcontext\tanswer_text\tanswer_start\n"Where\t{FERRY}\tBergen\t47\nWho"\t{FERRY}\t\t\n',
    "utf16.jsonl": [ASKED | {"context": FERRY.replace("The", "\U0001f6a2" * 3), "spans": [{"start": 50, "end": 56}]}],
    "bytes.jsonl": [
        ASKED | {"context": FERRY.replace("The", "Thé"), "answers": [{"text": "Bergen", "answer_start": 48}]}
    ],
    "passages.jsonl": [ASKED | {"passages": [{"text": FERRY}], "answer": {"text": "Bergen", "answer_start": 47}}],
    "marker.jsonl": [
        row(f"{FERRY} CANNOTANSWER", answer) for answer in [("Bergen", 47), ("CANNOTANSWER", len(FERRY) + 1)]
    ],
}


def init(project, data, documents=None):
    project.config.unlink()
    paths = (path and str(project.folder / path) for path in (data, documents))
    write_config(*paths, project.tokenizer, project.config)
    return yaml.safe_load(project.config.read_text())["input"]


@pytest.mark.filterwarnings("ignore:.*tokens are the tokenizer's unknown token")
@pytest.mark.parametrize("name", SHAPES)
def test_init_and_run_give_the_right_span(project, name):
    project.write(name, SHAPES[name])
    with pytest.warns(chunker.ChunkerWarning, match="long_answer would fit") if "natural" in name else nullcontext():
        init(project, name)
    summary = chunker.run(project.config)
    assert (spans(summary["output"]), summary["repaired"]) == ([(47, 53)], 0)


def test_init_on_partitioned_parquet(project):
    table = pa.Table.from_pylist([PAIR | {"answer_start": 47, "answer_end": 53, "split": "train"}])
    pq.write_to_dataset(table, project.folder / "data", partition_cols=["split"])
    init(project, "data")
    assert spans(chunker.run(project.config)["output"]) == [(47, 53)]


def test_init_takes_no_column_for_answers_by_chance(project):
    project.write("a.jsonl", [PAIR | {"title": "ferry"}])
    assert "answers" not in init(project, "a.jsonl")["columns"]
    project.write("a.jsonl", [ASKED | {"context": "4 or 5 ferries", "answer_rating": 4, "answer": "Yes"}])
    with pytest.warns(chunker.ChunkerWarning, match=r"no column's answers lie .*answer in 0%.*labels.target: text"):
        assert "answers" not in init(project, "a.jsonl")["columns"]


def test_init_says_what_it_found_and_where_the_output_will_be(project):
    project.write("My Papers/a.txt", "The ferry leaves at noon.")
    options = "--documents", "My Papers", "--tokenizer", project.tokenizer, "--config", "new.yaml"
    said = project.invoke("init", project.write("questions.txt", "When?\n"), *options).stdout
    assert "a question on each line" in said
    assert "which writes 'out/My Papers'" in said


def test_init_with_documents(project):
    assert init(project, SAMPLE_DATA / "questions.txt", SAMPLE_DATA / "papers")["documents"]["pairing"] == "all"
    assert chunker.run(project.config)["samples"] == 15
    project.write("corpus.csv", f"key,body\n0,Nothing\n1,{FERRY}\n")
    project.write("asked.jsonl", [ASKED | {"id": 0, "source": 1, "span": [47, 53]}])
    init(project, "asked.jsonl", "corpus.csv")
    assert spans(chunker.run(project.config)["output"]) == [(47, 53)]


def test_check_proposes_the_marker_and_nested_answers_are_noticed(project):
    project.configure(SHAPES["marker.jsonl"], windows={"max_length": 64})
    assert "input.no_answer: ['CANNOTANSWER']" in project.invoke_json("check", project.config)["warnings"][0]
    with pytest.warns(chunker.ChunkerWarning, match=r"If annotations\.\*\.value holds the answers"):
        project.run([PAIR | {"annotations": [{"value": SPAN}]}])


def test_init_takes_no_numbers_for_offsets_or_ids_by_chance(project):
    project.write("a.csv", f"{HEAD},start_page,end_page\n{LINE},0,3\n")
    assert init(project, "a.csv")["columns"] == {"question": "question", "context": "context"}
    project.write("corpus.csv", "doc_id,text\n1,One\n2,Two\n")
    project.write("a.csv", "id,priority,question\n1,2,Who?\n2,2,Why?\n")
    assert init(project, "a.csv", "corpus.csv")["documents"]["pairing"] == "all"
    project.write("a.csv", "id,rating,article,question\n1,2,2,Who?\n2,2,1,Why?\n")
    assert init(project, "a.csv", "corpus.csv")["columns"]["document_id"] == "article"
