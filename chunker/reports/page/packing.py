"""Packs documents, answers, script and styles into one HTML file, or into several if they are too many for one."""

import base64
import hashlib
import html
import json
import zlib
from collections import ChainMap
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from chunker.files.disk import HashingFile
from chunker.reports.page.records import Document
from chunker.store.destination import Destination, numbered_files, numbered_names

# A browser opens this much at once, and mail servers take it.
MOST_BYTES = 16_000_000
MOST_ANSWERS = 50_000
_SPARE_BYTES = 200_000  # for the script, the styles and the names of the pages

# Each may use those before it.
_SCRIPT_FILES = (
    "elements",
    "text",
    "offsets",
    "data",
    "labels",
    "storage",
    "saving",
    "view",
    "quotes",
    "summary",
    "grid",
    "document",
    "list",
    "search",
    "selection",
    "reader",
    "overview",
    "commands",
    "main",
)
_STYLE_FILES = ("base", "bars", "grid", "list", "reader")


class _Page:
    """Some documents. Each text is compressed alone, so that the browser unpacks only the one that it shows."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.answers = 0
        self._size = _SPARE_BYTES + len(_json(summary))
        self._texts: list[bytes] = []
        self._text_numbers: dict[str, int] = {}
        self._question_numbers: dict[str, int] = {}
        self._compressor = zlib.compressobj()
        self._records: list[bytes] = []

    def add_if_it_fits(self, document: Document) -> bool:
        """Add a document with all its answers. An empty page takes any."""
        digest = document.record["digest"]
        text = b"" if digest in self._text_numbers else base64.b64encode(zlib.compress(document.text.encode()))
        samples = document.record["samples"]
        asked = dict.fromkeys(sample["question"] for sample in samples)
        new = [question for question in asked if question not in self._question_numbers]
        new_numbers = {question: number for number, question in enumerate(new, len(self._question_numbers))}
        numbers = ChainMap(self._question_numbers, new_numbers)
        record = document.record | {
            "text": self._text_numbers.get(digest, len(self._texts)),
            "new_questions": new,
            "samples": [sample | {"question": numbers[sample["question"]]} for sample in samples],
        }
        compressor = self._compressor.copy()
        line = compressor.compress(_json(record).encode() + b"\n") + compressor.flush(zlib.Z_SYNC_FLUSH)
        size = self._size + len(text) + 1 + len(line) * 4 // 3 + 1
        if self.answers and (size > MOST_BYTES or self.answers + len(samples) > MOST_ANSWERS):
            return False

        self.answers += len(samples)
        self._size = size
        self._question_numbers |= new_numbers
        self._compressor = compressor
        self._records.append(line)
        if text:
            self._text_numbers[digest] = len(self._texts)
            self._texts.append(text)
        return True

    def as_html(self, summary: dict[str, Any]) -> bytes:
        script = _joined("script", _SCRIPT_FILES, ".js")
        page = Template(_source("page.html")).substitute(
            title=html.escape(summary["title"]),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            styles=_joined("styles", _STYLE_FILES, ".css"),
            summary=_json(summary).replace("<", "\\u003c"),  # so that no text can end its element
            records=base64.b64encode(b"".join([*self._records, self._compressor.flush()])).decode(),
            texts=b"\n".join(self._texts).decode(),
            script=script,
        )
        return page.encode(errors="replace")


class Drafts(NamedTuple):
    """Pages that are whole, but not yet in their places."""

    destination: Destination
    files: dict[Path, HashingFile]
    documents: int
    size: int

    def publish(self) -> dict[str, Any]:
        """Put the first page at the destination and any others beside it, and return their names and size."""
        self.destination.publish(self.files, outdated=numbered_files(self.destination.path))
        return {"files": list(map(str, self.files)), "documents": self.documents, "bytes": self.size}


def draft_pages(destination: Destination, documents: Iterable[Document], summary: dict[str, Any]) -> Drafts:
    pages = [_Page(summary)]
    document_count = 0
    for document in documents:
        document_count += 1
        while not pages[-1].add_if_it_fits(document):
            pages.append(_Page(summary))
    to = destination.path
    paths = [to, *numbered_names(to, len(pages))[1:]]
    drafts = {path: destination.draft() for path in paths}
    size = 0
    for number, (page, draft) in enumerate(zip(pages, drafts.values(), strict=True)):
        size += draft.write(page.as_html(summary | {"pages": [path.name for path in paths], "page": number}))
    return Drafts(destination, drafts, document_count, size)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _joined(folder: str, names: Iterable[str], ending: str) -> str:
    return "\n".join(_source(f"{folder}/{name}{ending}") for name in names)


def _source(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
