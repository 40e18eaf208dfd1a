"""Past a limit, a refusal. Below it, work in proportion. Both under caps on memory, processor time and open files."""

import gzip
import itertools
import json
import resource
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ROBERTA, USUAL_WINDOWS, random_rows, row

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory"),
]


def capped_run(project, code=0, **settings):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1500 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    project.configure(windows=USUAL_WINDOWS, **settings)
    return json.loads(project.cli("run", project.config, "--json", "--workers=2", code=code, preexec_fn=cap).stdout)


def swollen(start, filler, megabytes):
    """A small gzip file. The tests make it unpack to more than the cap on memory."""
    return gzip.compress(start) + gzip.compress(filler * (1 << 20)) * megabytes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl.gz", lambda: swollen(b'{"context": "', b"x", 1600), "line 1: longer than the limit of 64 MiB"),
        ("a.csv.gz", lambda: swollen(b"question,context\na,", b"x", 1600), "line 2: longer than the limit of 64 MiB"),
        ("lines.csv.gz", lambda: swollen(b'question,context\na,"', b"x" * 9 + b"\n", 160), "limit of 64 MiB"),
        ("a.json.gz", lambda: swollen(b"[\n{\n", b" ", 2100), "more than 2 GiB"),
        ("deep.json", lambda: "[" * 200_000, "more than 200 levels deep"),
        ("deep.jsonl", lambda: '{"a":' * 200_000, "more than 200 levels deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_past_a_limit(project, name, content, message):
    project.write(name, content())
    error = capped_run(project, code=1, input={"path": name})["error"]
    assert name in error
    assert message in error


def test_a_context_of_20_mb(project):
    context = "one two three four " * (20_000_000 // 19) + "last"
    summary = capped_run(project, rows=[row(context, ("last", len(context) - 4))])
    assert (summary["windows"], summary["answer_windows"]) == (16842, 1)


def test_a_megabyte_without_a_space(project):
    summary = capped_run(project, rows=[row("大阪" * 170_000 + "x", ("x", 340_000))])
    assert (summary["windows"], summary["answer_windows"]) == (1360, 1)


def test_5000_questions_on_one_document(project):
    context = " ".join(map(str, range(1000)))
    questions = [
        {"question": f"Is {n} in it?", "answers": [{"text": "999", "answer_start": 3886}]} for n in range(5000)
    ]
    project.write("a.json", json.dumps({"data": [{"paragraphs": [{"context": context, "qas": questions}]}]}))
    summary = capped_run(project, input={"path": "a.json"})
    assert (summary["samples"], summary["repaired"], summary["lost_answers"]) == (5000, 0, 0)
    stored_text = sum(path.stat().st_size for path in (project.output / "samples").iterdir())
    assert stored_text < 5000 * len(context) / 20


def test_more_small_files_than_may_be_open(project):
    for number, each in enumerate(random_rows(400, 10)):
        project.write(f"data/{number:04}.jsonl", [each])
    assert capped_run(project, input={"path": "data"})["samples"] == 400


@pytest.mark.parametrize("filler", ["大阪。", "QUJD+/"])
def test_60_mib_without_a_space_is_chunked_or_refused(project, filler):
    context = filler * ((60 << 20) // len(filler.encode()))
    result = capped_run(project, code=1, rows=[row(context)], name=ROBERTA)
    assert "more than 8 MiB of text with no place" in result["error"]


def test_parquet_rows_past_the_limit_are_refused_before_they_are_decoded(project):
    table = pa.table({"question": ["a"], "context": ["x" * (70 << 20)]})
    with pq.ParquetWriter(project.folder / "a.parquet", table.schema, compression="zstd") as writer:
        writer.write_table(pa.concat_tables([table.set_column(1, "context", [[c * (70 << 20)]]) for c in "abcd"]))
    assert "limit of 64 MiB" in capped_run(project, code=1, input={"path": "a.parquet"})["error"]


def test_thousands_of_answers_with_miscounted_offsets_in_one_document(project):
    lines = [f"line {number} of the text" for number in range(50_000)]
    starts = list(itertools.accumulate(len(line) + 1 for line in lines))
    answers = [(lines[at], starts[at - 1]) for at in range(10, len(lines), 10)]
    summary = capped_run(project, rows=[row("\r\n".join(lines), *answers)], labels={"answers": "each"})
    assert (summary["repaired"], summary["lost_answers"]) == (4999, 0)
    assert project.invoke_json("verify", "out")["ok"]
