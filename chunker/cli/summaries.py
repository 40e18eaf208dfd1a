"""The plain lines that most commands end with. They read the same in a log as on a terminal."""

from collections.abc import Iterator
from typing import Any

from chunker.cli.terminal import describe_bad_documents, describe_pages_without_text, other_bad_rows, say
from chunker.text import comma_list, count, describe_lost, size

_WORTHWHILE_SAVING = 3  # times smaller
_ANSWER_COUNTS = (
    ("unused", "unused_answers", "behind another, or cut off, in every window; see labels.answers"),
    ("widened", "widened_answers", "starting or ending inside a token"),
    ("free", "free_answers", "without a place, given to every window"),
    ("cut", "cut_targets", "longer than max_target_tokens"),
    ("unknown", "unknown_targets", "that the tokenizer cannot write"),
)
_LABEL_COUNTS = (
    ("checked", "checked", "answer", "from a person's labels"),
    ("followed", "followed_labels", "label", "of those in a changed document, where each quote stands once"),
    ("outdated", "outdated_labels", "label", "not used, since the document has changed"),
    ("unmatched", "unmatched_labels", "label", "not used, since the document or question is not among those asked"),
)
_REPLY_COUNTS = (
    ("missing", "window", "without a reply"),
    ("failed", "window", "that got no usable reply"),
    ("cut_off", "window", "whose reply reached the limit of tokens, or was stopped"),
    ("unplaced", "window", "with a reply or a line that is no quote, and so has no start or end"),
    ("ambiguous", "window", "with a quote that stands there more than once"),
    ("whole_passage", "window", "whose reply is the whole passage"),
    ("repeated", "line", "for a window that has a reply already"),
    ("conflicting", "line", "with another reply than an earlier line; the later counts"),
    ("unknown", "line", "with an id that no window has at these settings"),
    ("unreadable", "line", "cut or damaged"),
)


def each_split(result: dict[str, Any]) -> list[dict[str, Any]]:
    return list(result["splits"].values()) if "splits" in result else [result]


def count_lines(facts: dict[str, Any], written: bool = True) -> Iterator[tuple[str, str]]:
    """Yield a name and a text for each count. If the output is `written`, they point to the files that tell more."""
    yield from _input_lines(facts, written)
    dropped = f"; {facts['dropped_windows']:,} more dropped" if facts["dropped_windows"] else ""
    yield "windows", f"{facts['windows']:,}, holding {count(facts['tokens'], 'token')}{dropped}"
    if facts.get("outranked_windows"):
        yield "top_k", f"{count(facts['outranked_windows'], 'more window')} left out"
    if facts.get("known_question_samples"):
        yield "ranker", f"knows the question of {facts['known_question_samples']:,} of {count(facts['samples'], 'row')}"
    if facts["labelled"]:
        yield from _label_lines(facts, written)
    else:
        yield "labels", "none: the input is unlabelled"


def _input_lines(facts: dict[str, Any], written: bool) -> Iterator[tuple[str, str]]:
    see = " (see rejected.jsonl)" if written and facts["rejected"] else ""
    unanswerable = f" ({facts['unanswerable']:,} unanswerable)" if facts["labelled"] and facts["unanswerable"] else ""
    yield (
        "rows",
        f"{facts['rows']:,} read, {facts['samples']:,} chunked{unanswerable}, {facts['rejected']:,} rejected{see}",
    )
    if facts.get("documents"):
        unasked = f"; {facts['unasked_documents']:,} more that no question names" if facts["unasked_documents"] else ""
        unknown = f", of which {facts['unknown_tokens']:,} unknown" if facts["unknown_tokens"] else ""
        yield "documents", f"{facts['documents']:,}, with {count(facts['document_tokens'], 'token')}{unknown}{unasked}"
    if facts["pages"]:
        yield "pages", f"{facts['pages']:,} in the whole input"
    if facts["documents_with_pages_without_text"]:
        yield "no text", describe_pages_without_text(facts)
    for each in facts["bad_documents"]:
        yield "unread", f"{each['document']}: {each['problem']}"
    for encoding in dict.fromkeys(facts["encodings"].values()):
        names = [name for name, own in facts["encodings"].items() if own == encoding]
        yield "encoding", f"{encoding} in {comma_list(names)}"
    if skipped := facts["skipped_lines"]:
        yield "left out", f"as headings or comments: {comma_list(skipped, 50)}"
    if facts["cut_questions"]:
        yield "questions", f"{facts['cut_questions']:,} cut to max_question_tokens"


def _label_lines(facts: dict[str, Any], written: bool) -> Iterator[tuple[str, str]]:
    partial = "" if facts["partial_windows"] is None else f", {facts['partial_windows']:,} with only part of one"
    yield "labelled", f"{count(facts['answer_windows'], 'window')} with an answer{partial}"
    see = " (see repaired.jsonl)" if written and (facts["repaired"] or facts["dropped_answers"]) else ""
    mended = f"{facts['repaired']:,} repaired, {facts['dropped_answers']:,} dropped{see}"
    yield "answers", f"{facts['answers']:,} placed, {mended}"
    samples = f"; {count(facts['lost_samples'], 'question')} left without any" if facts.get("lost_samples") else ""
    yield "lost", f"{count(facts['lost_answers'], 'answer')} in no window{samples}"
    for name, key, meaning in _ANSWER_COUNTS:
        if facts.get(key):
            yield name, f"{count(facts[key], 'target' if name == 'cut' else 'answer')} {meaning}"


def saving_lines(facts: dict[str, Any], nbytes: int) -> Iterator[tuple[str, str]]:
    compact = facts.get("compact_bytes", nbytes)
    if nbytes >= _WORTHWHILE_SAVING * compact and nbytes - compact >= 1_000_000:
        yield "compact", f"output.layout: compact would take about {size(compact)}"


def size_lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "size", f"{size(facts['bytes'])} in {count(facts['units'], 'shard')}"
    yield from saving_lines(facts, facts["bytes"])


def print_run(result: dict[str, Any]) -> None:
    if not result["complete"]:
        say(f"Built {count(result['built_units'], 'unit')}. The task that finds all units done commits the output.")
        return
    for split in each_split(result):
        say(split["output"])
        lines = [*count_lines(split), *size_lines(split)]
        if split["new_tokens"]:
            lines.append(("vocabulary", f"{split['vocab_size']:,} tokens; resize the model's embeddings to match"))
        for name, text in lines:
            say(f"  {name:<11}{text}")
    if built := result.get("built_units"):
        say(f"Built {built:,} of {count(result['units'], 'unit')} in {result['seconds']:.1f} s.")
    elif built == 0:
        say("Up to date: the stored units serve these settings, so none had to be built.")


def print_submit(result: dict[str, Any]) -> None:
    if result["job_id"]:
        say(f"Submitted job {result['job_id']} with {count(len(result['submitted_tasks']), 'task')}.")
        say(f"Logs: {result['logs']}")
    if result["complete"]:
        print_run(result)
    elif result["queued_tasks"]:
        say(f"Still in the queue from before: task {comma_list(list(map(str, result['queued_tasks'])), 10)}.")
    if not result["job_id"]:
        say("Nothing to submit.")


def print_status(result: dict[str, Any]) -> None:
    for split in each_split(result):
        say(f"{split['output']}: {'complete and current' if split['current'] else 'needs a run'}")
        states = ", ".join(f"{split[state]:,} {state}" for state in ("done", "pending", "stale"))
        say(f"  {count(split['units'], 'unit')}: {states}")
        for reason in split["reasons"]:
            say(f"  {reason}")
    if not result["current"] and not result["pending"]:
        say("No unit is pending, but a run must still commit the output.")


def print_verify(result: dict[str, Any]) -> None:
    for split in each_split(result):
        checked = f"{count(split['files'], 'file')} and {count(split['windows'], 'window')}"
        state = f"{checked} are sound" if split["ok"] else count(len(split["faults"]), "fault")
        say(f"{split['output']}: {state}")
        for fault in split["faults"]:
            say(f"  {fault}")


def _files(result: dict[str, Any]) -> str:
    return ", ".join(result["files"])


def print_predict(result: dict[str, Any]) -> None:
    done = f"{count(result['predicted_windows'], 'window')} in {result['seconds']:.1f} s"
    if result["written"]:
        kept = result["windows"] - result["failed"] - result["missing"]
        say(f"Wrote {count(result['samples'], 'answer')} to {_files(result)}; predicted {done}.")
        say(f"The readings of {count(kept, 'window')} are kept in {result['readings']}.")
        if result.get("null_threshold") is not None:
            say(f"With --null-threshold {result['null_threshold']:g}, a question may get no answer.")
        elif "null_threshold" in result:
            say("With --null-threshold inf, every question gets a span.")
    elif result["failed"]:
        say(f"Did not write {_files(result)}; predicted {done}.")
    else:
        say(f"Predicted {done}. The last task to end writes {_files(result)}.")
    print_reading(result)


def print_reading(result: dict[str, Any]) -> None:
    """Say what a server used, and what went wrong while a model read."""
    if result.get("prompt_tokens"):
        cached = f" ({result['cached_tokens']:,} from its cache)" if result.get("cached_tokens") else ""
        read = count(result["prompt_tokens"], "token")
        say(f"The server read {read}{cached} and wrote {result['completion_tokens']:,}.")
    _print_problems(result)
    if result["failed"]:
        partial = "" if result["written"] else " With --partial, it uses the replies that there are."
        say(f"The same command asks again for the windows that failed.{partial}")


def print_export(result: dict[str, Any]) -> None:
    first, *more = result["files"]
    files = f"{count(len(result['files']), 'file')}, {first} to {more[-1]}," if more else first
    written = count(result["windows"], result["holds"].removesuffix("s"))
    say(f"Wrote {written} to {files} in {result['seconds']:.1f} s.")
    _print_problems(result)


def print_merge(result: dict[str, Any]) -> None:
    replied = result["windows"] - result["missing"] - result["failed"]
    replies = f"replies to {replied:,} of {count(result['windows'], 'window')}"
    if result["written"]:
        say(f"Wrote {count(result['samples'], 'answer')} to {_files(result)}, from {replies}.")
    else:
        say(f"Did not write {_files(result)}: there are {replies}.")
    _print_problems(result)
    if result["first_failure"]:
        say(f"The first failure is {result['first_failure']}")
    if not result["written"]:
        say(
            "If --split and --set are those of the export, `chunker export --missing` writes the windows that are left."
        )
        say("With --partial, merge uses the replies that there are.")


def print_review(result: dict[str, Any]) -> None:
    shown = f"{result['shown']:,} of {count(result['samples'], 'question')}"
    say(f"Wrote {result['file']}, with {shown} in {size(result['bytes'])}. Open it in a browser.")
    _print_page(result)
    for each in result["answers"]:
        verdicts = ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in each["verdicts"].items())
        f1 = f"F1 {each['f1']:.2f}; " if "f1" in each else ""
        say(f"  {each['file']}: {f1}{verdicts}")
    if "differ" in result:
        say(f"The two differ on {count(result['differ'], 'question')}.")
    print_labels(result)


def _print_page(page: dict[str, Any]) -> None:
    first, *more = page["files"]
    documents = count(page["documents"], "document")
    if more:
        say(f"The answers are too many for one page, so {first} goes on in {comma_list(more)}.")
        say(f"These hold the full text of {documents}. Send them only to people who may read that.")
    else:
        say(f"{first} holds the full text of {documents}. Send it only to people who may read that.")


def print_labels(result: dict[str, Any]) -> None:
    """Say how many labels were used, and how many were not."""
    for name, key, noun, meaning in _LABEL_COUNTS:
        if result.get(key):
            say(f"  {name:<15}{count(result[key], noun)} {meaning}")


def _print_problems(result: dict[str, Any]) -> None:
    if "page" in result:
        _print_page(result["page"])
    print_labels(result)
    for key, noun, meaning in _REPLY_COUNTS:
        if result.get(key):
            say(f"  {key:<15}{count(result[key], noun)} {meaning}")
    if result.get("unread_samples") and result.get("written", True):
        say(f"  {'unread':<15}{count(result['unread_samples'], 'question')} with no answer and a reply lacking")
    if result.get("bad_document_samples"):
        say(f"  {'bad documents':<15}{describe_bad_documents(result)}")
    if result.get("omitted_samples"):
        say(f"  {'omitted':<15}{count(result['omitted_samples'], 'unread question')}, which a .json file cannot mark")
    if rejected := other_bad_rows(result):
        say(f"  {'rejected':<15}{count(rejected, 'bad row')} of the input, which no model was asked")
    if result.get("documents_with_pages_without_text"):
        say(f"  {'no text':<15}{describe_pages_without_text(result)}")
    if "lost_answers" in result:
        say(f"At these settings, {describe_lost(result['lost_answers'], result.get('lost_samples', 0))}.")
