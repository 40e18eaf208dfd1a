"""What the page says of all answers together: the scores, and what a reader must know to trust them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from chunker import digests
from chunker.answers.answer import unread_note
from chunker.answers.rejected import has_bad_document, rejected_answers
from chunker.inputs.pages import name_pages
from chunker.reports.excerpts import document_name
from chunker.reports.verdicts import JudgedFile, comparison
from chunker.store.input_record import input_state_of
from chunker.text import count
from chunker.training.selection import Selection
from chunker.windows.source import WindowSource

_PART_READ = "only a part of the document was read"


def collection_of(selection: Selection) -> str:
    """Tell these documents from others of the same names, by a digest of where they came from."""
    output = selection.output
    if state := output and input_state_of(output):
        return digests.of_values(state.documents or state.questions)
    return output.manifest.fingerprint if output else ""


def figures_of(source: WindowSource, files: Sequence[JudgedFile]) -> dict[str, Any]:
    figures: dict[str, Any] = {
        "samples": len(files[0].answers),
        "rejected": int((~source.good).sum()),
        "labelled": source.labelled,
        "answers": [{"file": str(file.path), **file.figures, "verdicts": file.counts()} for file in files],
    }
    if len(files) == 2:
        tags = Counter(tag for index in files[0].answers for tag in comparison(files, index))
        figures |= {name: tags[name] for name in ("differ", "a_better", "b_better")}
    return figures


def notes_of(selection: Selection, files: Sequence[JudgedFile], figures: dict[str, Any]) -> list[str]:
    """Return the sentences that stand below the scores."""
    source = selection.source
    notes = []
    if "differ" in figures:
        notes.append(f"The files differ on {count(figures['differ'], 'question')}.")
        if source.labelled and figures["differ"]:
            notes.append(f"A scores higher on {figures['a_better']:,}, and B on {figures['b_better']:,}.")
    checked = {index for file in files for index, answer in file.answers.items() if answer and answer.checked}
    if checked and source.labelled:
        notes.append(f"The scores count {count(len(checked), 'label')} of a person in place of the model's answers.")
    if limit := _window_limit(selection, files):
        notes.append(f"{limit} An answer elsewhere was not seen.")
    if without_row := figures["rejected"] - sum(1 for _ in rejected_answers(source)):
        notes.append(f"The input also has {count(without_row, 'bad row')}, which no model was asked.")
    return notes


def gaps_of(source: WindowSource, file: JudgedFile) -> list[tuple[str, str]]:
    """Name each document or question that was not read, or not whole, with the reason."""
    gaps = []
    for answer in rejected_answers(source):
        if has_bad_document(source, answer.sample_index):
            gaps.append((answer.document_id or answer.example_id, f"could not be read: {answer.problem}"))
        else:
            gaps.append((answer.question, f"was not asked: {answer.problem}"))
    for index, given in file.answers.items():
        if given and given.pages_without_text:
            name = document_name(source.samples.value("document_id", index), source.samples.context(index))
            gaps.append((name, f"has no text on {name_pages(given.pages_without_text)}; a scan needs OCR to be read"))
    return list(dict.fromkeys(gaps))


def _window_limit(selection: Selection, files: Sequence[JudgedFile]) -> str:
    """Say if text was left unread. Whoever is sent the page would take "no answer" for the document's."""
    answers = [answer for file in files for answer in file.answers.values() if answer and not answer.checked]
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
