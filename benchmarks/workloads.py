"""The benchmarks' inputs, made from published data sets. usage: workloads.py PUBLIC_DATA FOLDER"""

import gzip
import json
import random
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

Row = dict[str, Any]


def published(folder: Path, name: str) -> list[Row]:
    articles = json.loads(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))["data"]
    questions = ((each, part, qa) for each in articles for part in each["paragraphs"] for qa in part["qas"])
    return [
        {"id": str(qa["id"]), "title": article.get("title", ""), "context": part["context"], "question": qa["question"]}
        | {
            "answers": {
                "text": [a["text"] for a in qa["answers"]],
                "answer_start": [a["answer_start"] for a in qa["answers"]],
            }
        }
        for article, part, qa in questions
    ]


def answered_with(context: str, text: str) -> Row:
    return {"context": context, "answers": {"text": [text], "answer_start": [context.find(text)]}}


def with_shuffled_lines(row: Row, copy: int, chance: random.Random) -> Row:
    chance.shuffle(lines := row["context"].split("\n"))
    answer = max(lines, key=len).strip()[:80].strip()
    return row | {"id": f"{row['id']}#{copy}"} | answered_with("\n".join(lines), answer)


def chinese(paragraphs: list[str], number: int, chance: random.Random) -> Row:
    text = "".join(word for paragraph in chance.sample(paragraphs, 60) for word in paragraph.split())
    return {"id": str(number), "title": "", "context": text, "question": "这是什么？"} | answered_with(text, text[:5])


def write_workloads(data: Path, folder: Path) -> None:
    cuad, squad = published(data, "cuad"), published(data, "squad1-dev")
    contracts: dict[str, Row] = {}
    for row in filter(lambda row: row["answers"]["text"], cuad):
        contracts.setdefault(row["title"], row)
    paragraphs = sorted({row["context"] for row in published(data, "xquad-zh")})
    of_lines, of_paragraphs = random.Random(0), random.Random(0)
    tenth = set(list(contracts)[::10])
    workloads = {
        "squad1": squad,
        "squad1-x20": (
            r | {"id": f"{r['id']}#{n}", "context": f"{r['context']} ({n})"} for n in range(20) for r in squad
        ),
        "squad2": published(data, "squad2-dev-half"),
        "papers": published(data, "covidqa"),
        "papers-part": published(data, "covidqa")[::14],
        "contracts": contracts.values(),
        "contracts-x10": (with_shuffled_lines(row, copy, of_lines) for copy in range(10) for row in contracts.values()),
        "chinese": (chinese(paragraphs, number, of_paragraphs) for number in range(200)),
        "cuad-tenth": (row for row in cuad if row["title"] in tenth),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in workloads.items():
        with (folder / f"{name}.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    pq.write_table(pa.Table.from_pylist(cuad), folder / "cuad.parquet", row_group_size=1000, compression="zstd")


if __name__ == "__main__":
    write_workloads(*map(Path, sys.argv[1:]))
