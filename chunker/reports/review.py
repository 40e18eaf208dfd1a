"""`chunker review`."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chunker.answers.answer import unread_note
from chunker.errors import ConfigError
from chunker.reports.cards import cards_of
from chunker.reports.review_page import Page
from chunker.reports.score_score_command import language_option
from chunker.reports.verdicts import VERDICTS, JudgedFile, comparison, ranked
from chunker.store.destination import check_destination, claim
from chunker.store.output import Output
from chunker.text import count
from chunker.training.selection import Selection

# Unless a number of samples is asked for. Mail servers take a file of this size, and a browser opens it at once.
_USUAL_SAMPLES, _USUAL_BYTES = 1000, 8_000_000
_PART_READ = "only a part of the document was read"


def review_to_file(
    output: Output,
    overrides: Mapping[str, Any],
    paths: Sequence[Path],
    to: Path,
    samples: int | None,
    language: str | None,
) -> dict[str, Any]:
    started, rules = time.monotonic(), language_option(language)
    if len(paths) > 2:
        raise ConfigError(f"review shows one file of answers or compares two, but got {len(paths)}")
    if to.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"--to {to} must end in .html. For a table, give predict or merge --to answers.csv.")
    check_destination(to, output, paths)
    selection = Selection.open(output, overrides)
    files = [JudgedFile(selection, path, rules) for path in paths]
    order, page, cards, size = ranked(files), Page(language), [], 0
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
    facts = {
        "result": result,
        "names": _short_names(paths),
        "meanings": VERDICTS,
        "limit": _window_limit(selection, files),
    }
    data = page.whole(cards, **facts).encode(errors="replace")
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
    """The page is for sending, so it names folders only to tell two files apart."""
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    shared = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    return [os.path.relpath(path, shared) for path in paths]
