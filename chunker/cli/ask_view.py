"""Prints the result of `chunker ask`."""

from collections import defaultdict
from typing import Any

from chunker.cli.summaries import print_labels, print_reading
from chunker.cli.terminal import describe_pages_without_text, say
from chunker.reports.answer_rows import CHECKED, OUTDATED, describe_label, one_line
from chunker.text import comma_list, count

_STATUS_WORDS = {"unplaced": "not a quote", "none": "without an answer", "unread": "not read"}
_MOST_NAMES = 20


def print_ask(result: dict[str, Any]) -> None:
    if result.get("dry_run"):
        _print_dry_run(result)
        return
    read = f"The model read {result['predicted_windows']:,} of {count(result['windows'], 'window')}"
    if not result["written"]:
        say(f"There are no answers yet, since {count(result['failed'], 'window')} failed.")
    elif result["files"]:
        say(f"Wrote {count(result['samples'], 'answer')} to {', '.join(result['files'])}: {_kinds(result)}.")
    say(f"{read}; the whole job took {result['seconds']:.1f} s. The windows are in {result['output']}.")
    print_reading(result)


def _kinds(result: dict[str, Any]) -> str:
    statuses = result["statuses"]
    quotes = count(statuses.get("found", 0) + statuses.get("ambiguous", 0), "quote")
    others = (f"{statuses[status]:,} {words}" for status, words in _STATUS_WORDS.items() if status in statuses)
    return ", ".join([quotes, *others])


def _print_dry_run(result: dict[str, Any]) -> None:
    windows = f"{result['windows_to_read']:,} of {count(result['windows'], 'window')}"
    documents = f"{result['documents_to_read']:,} of {count(result['documents'], 'document')}"
    pages = f" ({count(result['pages_to_read'], 'page')})" if result["pages_to_read"] else ""
    say(f"Still to read: {windows}, with {count(result['tokens_to_read'], 'token')}, in {documents}{pages}.")
    print_labels(result)
    if result["documents_with_pages_without_text"]:
        say(describe_pages_without_text(result))


def print_answers(answers: list[dict[str, Any]]) -> None:
    """Print each question with its answers: the checked ones, and then the surest first."""
    by_question = defaultdict(list)
    for answer in answers:
        by_question[answer["question"]].append(answer)
    for question, own in by_question.items():
        say(one_line(question))
        given = [answer for answer in own if answer["text"]]
        for answer in sorted(given, key=_rank):
            sureness = "" if answer["probability"] is None else f"{answer['probability']:.0%}"
            say(f"  {sureness:>4}  {_place(answer)}: {one_line(answer['text'])}")
            if answer["checked"]:
                for span in answer["spans"][1:]:
                    say(f"{'':8}also: {one_line(span['text'])}")
        without = [answer for answer in own if answer["status"] == "none"]
        for answer in filter(_has_label, without):
            say(f"  none  {_place(answer)}")
        if none := [_place(answer) for answer in without if not _has_label(answer)]:
            say(f"  none  {comma_list(none, _MOST_NAMES)}")
        for answer in own:
            if answer["status"] == "unread":
                say(f"     ?  {_place(answer)} could not be read: {answer['problem'] or 'a reply is lacking'}")
        say("")


def _rank(answer: dict[str, Any]) -> tuple[bool, bool, float]:
    return not answer["checked"], answer["start"] is None, -(answer["probability"] or 0)


def _has_label(answer: dict[str, Any]) -> bool:
    return bool(answer["checked"]) or answer["outdated_label"] is not None


def _place(answer: dict[str, Any]) -> str:
    notes = []
    if answer["page"]:
        notes.append(f"page {answer['page']}")
    if answer["status"] == "unplaced":
        notes.append("not a quote")
    if answer["coverage"]:
        notes.append(answer["coverage"])
    if answer["checked"]:
        notes.append(CHECKED)
    if answer["outdated_label"] is not None:
        notes.append(f"{OUTDATED}: {describe_label(answer['outdated_label'])}")
    return one_line(answer["document_id"]) + (f" ({'; '.join(notes)})" if notes else "")
