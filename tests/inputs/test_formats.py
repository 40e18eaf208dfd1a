"""Every form of a file gives the windows of clean JSONL, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
from codecs import BOM_UTF8

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import chunker
from tests.support import BERT, NUMBERS, SHORT_BERT, Project, jsonl, random_rows, read_jsonl, read_table, row, spans

TRICKY = 'He said "no";\r\nthen,\tleft\u2028for Köln.\x85 Yes'
ROWS = [
    row(NUMBERS, ("10", 18), ("58", 162), id="a"),
    row(NUMBERS, question="And none?", id="b"),
    row(TRICKY, ("Köln", TRICKY.index("Köln")), question="Where to?", id="c"),
]
CLEAN = jsonl(ROWS)
TABLE = pa.Table.from_pylist(ROWS)


def pairs(each):
    return zip(each["answers"]["text"], each["answers"]["answer_start"], strict=True)


def squad():
    def question(each):
        answers = [{"text": text, "answer_start": start} for text, start in pairs(each)]
        # The published files give unanswerable questions a plausible answer.
        extra = {"is_impossible": not answers, "plausible_answers": [{"text": "1", "answer_start": 0}]}
        return {"id": each["id"], "question": each["question"], "answers": answers, **extra}

    paragraphs = [
        {"context": NUMBERS, "qas": [question(ROWS[0]), question(ROWS[1])]},
        {"context": TRICKY, "qas": [question(ROWS[2])]},
    ]
    return {"version": "v2.0", "data": [{"title": "T", "paragraphs": paragraphs}]}


def mrqa():
    def question(each):
        found = [{"text": text.upper(), "char_spans": [[at, at + len(text) - 1]]} for text, at in pairs(each)]
        return {"qid": each["id"], "question": each["question"], "detected_answers": found, "answers": ["other"]}

    contexts = [{"context": each["context"], "context_tokens": [], "qas": [question(each)]} for each in ROWS]
    return jsonl([{"header": {"dataset": "T", "split": "dev"}}, *contexts])


def sheet(header=("id", "question", "context", "answers"), cell=json.dumps, between=(), **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **dialect)
    writer.writerow(header)
    for each in ROWS:
        writer.writerows([[each["id"], each["question"], each["context"], cell(each["answers"])], *between])
    return text.getvalue().encode()


def parquet(table=TABLE, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def arrow(new_writer, table=TABLE):
    sink = io.BytesIO()
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue()


def with_strings(convert):
    return pa.table({name: TABLE[name] if name == "answers" else convert(TABLE[name]) for name in TABLE.column_names})


FORMS = {
    "bom.jsonl": lambda: BOM_UTF8 + CLEAN,
    "joined-boms.jsonl": lambda: b"".join(BOM_UTF8 + jsonl([each]) for each in ROWS),
    "crlf.jsonl": lambda: CLEAN.replace(b"\n", b"\r\n"),
    "blank-lines.jsonl": lambda: b"\n" + CLEAN.replace(b"\n", b"\n \r\n\n"),
    "no-last-newline.jsonl": lambda: CLEAN.rstrip(),
    "upper.NDJSON": lambda: CLEAN,
    "lines.json": lambda: CLEAN,
    "a.jsonl.gz": lambda: gzip.compress(CLEAN),
    "members.JSONL.GZ": lambda: b"".join(gzip.compress(jsonl([each])) for each in ROWS),
    "a.jsonl.zst": lambda: pa.compress(CLEAN, "zstd", asbytes=True),
    "a.jsonl.bz2": lambda: bz2.compress(CLEAN),
    "array.json": lambda: json.dumps(ROWS),
    "indented.json": lambda: BOM_UTF8 + json.dumps(ROWS, indent=2).encode(),
    "data.json": lambda: json.dumps({"data": ROWS}),
    "squad.json": lambda: json.dumps(squad(), indent=1),
    "squad.json.gz": lambda: gzip.compress(json.dumps(squad()).encode()),
    "mrqa.jsonl": mrqa,
    "mrqa.jsonl.gz": lambda: gzip.compress(mrqa()),
    "plain.csv": sheet,
    "excel.csv": lambda: BOM_UTF8 + sheet(delimiter=";"),
    "declared.csv": lambda: b"sep=;\r\n" + sheet(delimiter=";"),
    "quoted.csv": lambda: sheet(quoting=csv.QUOTE_ALL, lineterminator="\n"),
    "empty-rows.csv": lambda: b",,,\r\n" + sheet(between=[[], ["", "", "", ""]]),
    "headers.csv": lambda: sheet([" ID", "Question ", "CONTEXT", " Answers "]),
    "pandas.csv": lambda: sheet(cell=repr),
    "arrays.csv": lambda: TABLE.to_pandas().to_csv(),
    "flattened.csv": lambda: TABLE.flatten().to_pandas().to_csv(),
    "flattened.parquet": lambda: parquet(TABLE.flatten()),
    "a.csv.gz": lambda: gzip.compress(sheet()),
    "plain.tsv": lambda: sheet(delimiter="\t"),
    "plain.parquet": parquet,
    "small-groups.parquet": lambda: parquet(row_group_size=1),
    "large.parquet": lambda: parquet(with_strings(lambda column: column.cast(pa.large_string()))),
    "dictionary.parquet": lambda: parquet(with_strings(lambda column: column.dictionary_encode())),
    "view.parquet": lambda: parquet(with_strings(lambda column: column.cast(pa.string_view()))),
    "file.arrow": lambda: arrow(pa.ipc.new_file),
    "stream.arrow": lambda: arrow(pa.ipc.new_stream),
    "view.arrow": lambda: arrow(pa.ipc.new_stream, with_strings(lambda column: column.cast(pa.string_view()))),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("clean")).chunk(ROWS, SHORT_BERT)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_windows_of_clean_jsonl(project, clean, name):
    if name == "view.parquet" and int(pa.__version__.split(".")[0]) < 21:
        pytest.skip("this pyarrow cannot write string views to Parquet")
    project.write(name, FORMS[name]())
    summary = project.run(input={"path": name})
    assert (summary["rows"], summary["repaired"]) == (3, 0)
    assert project.windows() == clean


def test_a_saved_dataset_is_read_without_its_caches(project, clean):
    datasets.Dataset.from_list(ROWS).save_to_disk(str(project.folder / "saved"), num_shards=2)
    datasets.load_from_disk(str(project.folder / "saved")).map(lambda _: {"extra": 1})
    assert project.chunk(input={"path": "saved"}) == clean


def test_the_format_can_be_named(project, clean):
    project.write("data.txt", CLEAN)
    with pytest.raises(chunker.ConfigError, match=r"input\.format: the name of"):
        project.run(input={"path": "data.txt"})
    assert project.chunk(input={"format": "jsonl"}) == clean


@pytest.mark.filterwarnings("ignore:passed over 1 file .*hidden")
@pytest.mark.parametrize("path", ["d[1]", "d[1]/**/*.*l", ["d[1]/a.jsonl", "d[1]/*/b.jsonl", "d[1]/c.jsonl"]])
def test_folders_globs_and_lists(project, clean, path):
    for name, each in zip(["a", "b/b", "c"], ROWS, strict=True):
        project.write(f"d[1]/{name}.jsonl", [each])
    project.write("d[1]/.hidden.jsonl", ROWS)
    assert project.chunk(input={"path": path}) == clean


def test_unknown_files_in_a_folder_are_named(project):
    project.write("data/a.jsonl", ROWS)
    project.write("data/b.xlsx", "")
    with pytest.warns(chunker.ChunkerWarning, match=r"passed over 1 file.*b\.xlsx"):
        project.run(input={"path": "data"})


def test_an_output_below_the_input_folder_is_not_read(project):
    project.write("data/a.jsonl", ROWS)
    first = project.run(input={"path": "data"}, output={"path": "data/out"})
    assert (first["rows"], project.run()["built_units"]) == (3, 0)


@pytest.mark.parametrize("group_size", [1, 5000])
def test_thousands_of_row_groups_or_one(project, group_size):
    rows = random_rows(2000, 8)
    project.run(rows)
    expected = read_table(project.output)
    project.write("a.parquet", parquet(pa.Table.from_pylist(rows), row_group_size=group_size))
    project.run(input={"path": "a.parquet"})
    assert read_table(project.output).equals(expected)


def test_a_csv_field_of_megabytes(project):
    project.write("a.csv", 'question,context\nWhich?,"' + "word\n" * 600_000 + '"\n')
    assert project.run(name=BERT, input={"path": "a.csv"}, windows={"max_length": 505, "stride": 0})["windows"] == 1200


MANY = random_rows(300, 30)
DAMAGED = {
    "cut.jsonl.gz": (lambda: gzip.compress(jsonl(MANY))[:-900], "cut or damaged"),
    "no-checksum.jsonl.gz": (lambda: gzip.compress(jsonl(MANY))[:-4], "cut or damaged"),
    "empty.jsonl.gz": (bytes, "cut or damaged"),
    "cut.jsonl.zst": (lambda: pa.compress(jsonl(MANY), "zstd", asbytes=True)[:-900], "cut or damaged"),
    "cut.parquet": (lambda: parquet()[:-30], "cut or damaged"),
    "cut.arrow": (lambda: arrow(pa.ipc.new_stream)[:-8], "end marker"),
    "cut.json": (lambda: json.dumps(ROWS)[:-30], "not valid JSON"),
    "cut.csv": (lambda: sheet()[:-5], "cut, or a quote is out of place"),
    "text.parquet": (lambda: CLEAN, "set input.format"),
    "latin.jsonl": (lambda: CLEAN.replace("ö".encode(), b"\xf6"), "line 3: not UTF-8"),
    "latin.json": (lambda: json.dumps(ROWS).encode().replace(b"\\u00f6", b"\xf6"), "not UTF-8"),
    "mixed.csv": (lambda: sheet().replace("ö".encode(), "ööö".encode() + b"\xf6"), "damaged, or its encoding"),
    "latin.parquet": (lambda: parquet(compression="none").replace("ö".encode(), b"\xf6\xf6"), "UTF-?8"),
    "wide.jsonl": (lambda: CLEAN.decode().encode("utf-16"), "not UTF-8"),
    "by-index.json": (lambda: json.dumps(dict(enumerate(ROWS))), 'orient="records"'),
    "by-column.json": (lambda: TABLE.to_pandas().to_json(), 'orient="records"'),
    "twice.csv": (lambda: sheet(["id", "question", "context", "context"]), "two columns named context"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_named_and_never_passes_as_a_shorter_one(project, name):
    content, message = DAMAGED[name]
    project.write(name, content())
    with pytest.raises(chunker.DataError, match=f"{name}.*{message}"):
        project.run(input={"path": name, "on_bad_row": "skip"})
    assert not (project.output / "state.json").exists()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (r'{"question": "a", "context": "bad \ud83d text"}', "half of a surrogate pair"),
        ('{"question": "a", "context": "b"', "not valid JSON"),
        ('["a", "b"]', "not a JSON object"),
        ('{"context": "b"}', "has no question"),
        ('{"question": "a", "context": null}', "has no context"),
        ('{"question": " ", "context": "b"}', "question is blank"),
        ('{"question": "a", "context": ["b"]}', "context is not text"),
        ('{"question": "a", "context": "b", "x": ' + "[" * 300 + "]" * 300 + "}", "more than 200 levels"),
    ],
)
@pytest.mark.parametrize("name", ["in.jsonl", "in.jsonl.gz"])
def test_a_bad_row_stops_the_run_or_is_listed(project, name, line, reason):
    content = jsonl([row()]) + f"\n{line}\n".encode() + jsonl([row()])
    project.write(name, gzip.compress(content) if name.endswith(".gz") else content)
    with pytest.raises(chunker.DataError, match=f"{name}, line 3: .*{reason}"):
        project.run(input={"path": name})
    summary = project.run(input={"on_bad_row": "skip"})
    (entry,) = read_jsonl(project.output / "rejected.jsonl")
    assert (summary["rows"], summary["samples"], summary["rejected"]) == (3, 2, 1)
    assert (entry["file"], entry["line"], entry["sample_index"]) == (name, 3, 1)
    assert reason in entry["reason"]


def test_half_a_surrogate_pair_spoils_one_row_of_a_json_array(project):
    project.write("a.json", json.dumps([row(), row("bad \ud83d text")]))
    assert project.run(input={"path": "a.json", "on_bad_row": "skip"})["rejected"] == 1


def test_a_csv_row_is_found_by_its_first_line(project):
    project.write("a.csv", 'question,context\na,"b\nc"\nd,e,f\n')
    with pytest.raises(chunker.DataError, match=r"a\.csv, line 4: it has 3 fields"):
        project.run(input={"path": "a.csv"})


@pytest.mark.parametrize(
    ("content", "message"), [("", "no row in"), ("\n\n", "no row in"), ("{\n}\n", "every row is bad")]
)
def test_a_run_without_a_good_row_fails(project, content, message):
    with pytest.raises(chunker.DataError, match=message):
        project.run(content, input={"on_bad_row": "skip"})


@pytest.mark.parametrize("name", ["in.jsonl", "in.json"])
def test_a_column_named_like_a_level_of_squad_is_just_a_column(project, name):
    extras = [{"data": [{"x": 1}, {"x": 2}]}, {"data": []}, {"paragraphs": [{}]}, {"qas": []}]
    rows = [*({"query": "Which?", "context": "this"} | extra for extra in extras), {"context": "bad", "data": []}]
    project.write(name, rows if name == "in.jsonl" else json.dumps(rows))
    summary = project.run(input={"path": name, "columns": {"question": "query"}, "on_bad_row": "skip"})
    assert (summary["rows"], summary["samples"]) == (5, 4)


@pytest.mark.parametrize("title", [b"Our questions", b"Our questions,,,"])
def test_a_title_above_a_header_is_explained(project, title):
    project.write("a.csv", title + b"\r\n" + sheet())
    with pytest.raises(chunker.ChunkerError, match="delete any rows above the header"):
        project.run(input={"path": "a.csv"})


def test_a_csv_file_that_was_typed_with_spaces(project):
    project.write("in.csv", 'question, context, answer_start, answer_end\n"Where, then?", "Well, to Bergen", 9, 15\n')
    project.run(input={"path": "in.csv"})
    assert spans(project.output) == [(9, 15)]


def test_below_a_typed_header_a_program_may_have_written_spaces_that_count(project):
    project.write("in.csv", "question, context, answer_start, answer_end\nWhere?, To Bergen,4,10\n")
    project.run(input={"path": "in.csv"})
    assert spans(project.output) == [(4, 10)]


@pytest.mark.parametrize("codec", ["gzip", "zstd", "snappy"])
def test_parquet_that_is_named_for_the_codec_inside_it(project, codec):
    expected = project.chunk(ROWS)
    project.write(f"data/df.parquet.{codec}", parquet(compression=codec))
    assert project.chunk(input={"path": "data"}) == expected


def test_a_csv_row_that_breaks_off_is_bad(project):
    frame = pd.DataFrame({"question": "Who?", "context": ["a\rb c", "d"], "answer_text": ["c", "d"], "answer_start": 0})
    project.write("in.csv", frame.to_csv(index=False).replace('"', ""))
    with pytest.warns(chunker.ChunkerWarning, match="most rows are bad"):
        summary = project.run(input={"path": "in.csv", "on_bad_row": "skip"})
    assert (summary["samples"], summary["unanswerable"]) == (1, 0)


def test_raw_tsv_needs_its_setting(project):
    project.write("in.tsv", 'question\tcontext\nWho?\t"a b\nWhy?\tc d"\n')
    with pytest.raises(chunker.DataError, match=r"input\.csv\.quote: null"):
        project.run(input={"path": "in.tsv"})
    assert project.run(input={"csv": {"quote": None}})["samples"] == 2


def test_gzip_with_trailing_zeros(project):
    project.write("in.jsonl.gz", gzip.compress(jsonl([row()])) + bytes(512))
    assert project.run(input={"path": "in.jsonl.gz"})["samples"] == 1
