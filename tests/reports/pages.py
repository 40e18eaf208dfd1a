"""Reads what a page holds, without a browser."""

import base64
import json
import re
import zlib
from typing import NamedTuple


class Page(NamedTuple):
    summary: dict
    documents: list[dict]
    texts: list[str]

    @property
    def samples(self):
        """By their ids, in the order of the list."""
        samples = [sample for each in self.documents for sample in each["samples"]]
        return {sample["id"]: sample for sample in sorted(samples, key=lambda each: each["rank"])}


def read_page(path):
    parts = dict(re.findall(r'<script id="(\w+)-data"[^>]*>([^<]*)</script>', path.read_text("utf-8")))
    documents = [json.loads(line) for line in unpack(parts["records"]).split("\n") if line]
    return Page(json.loads(parts["summary"]), documents, [unpack(each) for each in parts["texts"].split()])


def unpack(packed):
    return zlib.decompress(base64.b64decode(packed)).decode()
