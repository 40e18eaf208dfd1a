"""`page.html`, filled in."""

import re
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from chunker.reports.cards import Card
from chunker.text import count, text_or_json

_LETTER = re.compile(r"[^\W\d_]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# These languages draw the same Chinese characters differently, so a browser must be told which it is.
_SCRIPTS = {"ja": "[\u3040-\u30fa]", "ko": "[\uac00-\ud7a3]", "zh": "[\u4e00-\u9fff]"}


class Page:
    """`language` is that of the data, if it was named."""

    def __init__(self, language: str | None) -> None:
        self._language = language
        # Every value is escaped, so the data stays text.
        jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        jinja.filters |= {"script": self._script_attributes, "lines": _without_blank_lines, "as_text": text_or_json}
        jinja.globals["count"] = count
        self._template = jinja.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))

    def card(self, card: Card, has_two_files: bool) -> str:
        return str(self._template.module.article(card, has_two_files))  # type: ignore[attr-defined]

    def whole(self, cards: Iterable[str], **facts: Any) -> str:
        return str(self._template.module.page(Markup("".join(cards)), **facts))  # type: ignore[attr-defined]

    def _script_attributes(self, text: str) -> Markup:
        """Most letters decide the direction. A browser would go by the first, which may be that of a Latin name."""
        is_right_to_left = not text.isascii() and 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text))
        language = self._language or next((code for code, script in _SCRIPTS.items() if re.search(script, text)), "")
        return Markup('dir="{}" lang="{}"').format("rtl" if is_right_to_left else "ltr", language)


def _without_blank_lines(text: str) -> str:
    """Documents made from PDFs are mostly blank lines and padding."""
    return re.sub(r"[\s\x00]+", lambda gap: "\n" if {*gap[0]} & {*"\n\r\u2029"} else " ", text)
