"""`chunker review`, which fills in `page.html`."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from chunker.answers.answer import unread_note
from chunker.errors import ConfigError
from chunker.reports.cards import Card, cards_of
from chunker.reports.metrics import Language
from chunker.reports.verdicts import VERDICTS, JudgedFile, comparison, ranked
from chunker.store.destination import check_destination, claim
from chunker.store.output import Output
from chunker.text import count, text_or_json
from chunker.training.selection import Selection

# Unless a number of samples is asked for. Mail servers take a file of this size, and a browser opens it at once.
_USUAL_SAMPLES = 1000
_USUAL_BYTES = 8_000_000
_PART_READ = "only a part of the document was read"
_LETTER = re.compile(r"[^\W\d_]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# These languages draw the same Chinese characters differently, so a browser must be told which it is.
_SCRIPTS = {"ja": "[\u3040-\u30fa]", "ko": "[\uac00-\ud7a3]", "zh": "[\u4e00-\u9fff]"}


def review_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    paths: Sequence[Path],
    to: Path,
    samples: int | None,
    language: str | None,
) -> dict[str, Any]:
    started = time.monotonic()
    rules = Language.named(language)
    if len(paths) > 2:
        raise ConfigError(f"review shows one file of answers or compares two, but got {len(paths)}")
    if to.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--to {to} must end in .html. For a table, give predict or merge --to answers.csv.")
    check_destination(to, output, paths)
    selection = Selection.open(output, overrides)
    files = [JudgedFile(selection, path, rules) for path in paths]
    order = ranked(files)
    page = _Page(language)
    cards = []
    size = 0
    for card in cards_of(selection, files, order[: samples or _USUAL_SAMPLES]):
        cards.append(page.card(card, len(files) == 2))
        size += len(cards[-1].encode(errors="replace"))
        if size > _USUAL_BYTES and not samples:
            break
    result = {
        "file": str(to),
        "samples": len(order),
        "shown": len(cards),
        "rejected": int((~selection.source.good).sum()),
        "labelled": selection.source.labelled,
        "answers": [{"file": str(file.path), **file.figures, "verdicts": file.counts()} for file in files],
    }
    if len(files) == 2:
        tags = Counter(tag for index in order for tag in comparison(files, index))
        result |= {name: tags[name] for name in ("differ", "a_better", "b_better")}
    limit = _window_limit(selection, files)
    html = page.whole(cards, result=result, names=_short_names(paths), meanings=VERDICTS, limit=limit)
    data = html.encode(errors="replace")
    with claim(to) as destination, destination.open() as file:
        file.write(data)
    return result | {"bytes": len(data), "seconds": round(time.monotonic() - started, 3)}


def _window_limit(selection: Selection, files: Sequence[JudgedFile]) -> str:
    """Say if text was left unread. Whoever is sent the page would take "no answer" for the document's."""
    answers = [answer for file in files for answer in file.answers.values() if answer]
    if all(answer.windows is not None for answer in answers):
        partly_read = len({answer.sample_index for answer in answers if unread_note(answer)})
        return f"For {count(partly_read, 'question')}, {_PART_READ}." if partly_read else ""
    # Answers from elsewhere do not tell, so this goes by the settings.
    settings = selection.source.config.windows
    if settings.top_k and selection.counts.outranked_windows:
        return f"For each question, {_PART_READ}: the {count(settings.top_k, 'window')} that matched it best."
    if settings.max_windows and any(unit.count_unfinished() for unit in selection.source.unit_windows()):
        return f"For each question, {_PART_READ}: the first {count(settings.max_windows, 'window')}."
    return ""


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Name the files for a page that may be sent on: with their folders only if that tells them apart."""
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    shared = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    return [os.path.relpath(path, shared) for path in paths]


class _Page:
    """The template of the page. `language` is that of the data, if it was named."""

    def __init__(self, language: str | None) -> None:
        self._language = language
        # Every value is escaped, so the data stays text.
        jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        jinja.filters |= {"script": self._script_attributes, "lines": _without_blank_lines, "as_text": text_or_json}
        jinja.globals["count"] = count
        template = resources.files(__package__) / "page.html"
        self._template = jinja.from_string(template.read_text(encoding="utf-8"))

    def card(self, card: Card, has_two_files: bool) -> str:
        return str(self._template.module.article(card, has_two_files))  # type: ignore[attr-defined]

    def whole(self, cards: Iterable[str], **facts: Any) -> str:
        return str(self._template.module.page(Markup("".join(cards)), **facts))  # type: ignore[attr-defined]

    def _script_attributes(self, text: str) -> Markup:
        """Give a text its direction and language."""
        # Most letters decide. A browser would go by the first, which may be that of a Latin name.
        is_right_to_left = not text.isascii() and 2 * len(_RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text))
        language = self._language or next((code for code, script in _SCRIPTS.items() if re.search(script, text)), "")
        return Markup('dir="{}" lang="{}"').format("rtl" if is_right_to_left else "ltr", language)


def _without_blank_lines(text: str) -> str:
    """Shrink each run of white space, since documents made from PDFs are mostly blank lines and padding."""
    return re.sub(r"[\s\x00]+", lambda gap: "\n" if {*gap[0]} & {*"\n\r\u2029"} else " ", text)
