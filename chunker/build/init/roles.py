"""Guessing which columns hold the questions, the contexts and the ids, and which lists to explode."""

import math
import re
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from chunker.build.init.answer_columns import Trial, answer_trials, choose_answers
from chunker.build.init.guess import Guess
from chunker.build.init.records import TextColumn, all_records, columns_of, parallel_lists, peek, rows_of, text_columns
from chunker.config.schema import Csv, Input
from chunker.errors import DataError
from chunker.inputs.answers import as_text
from chunker.inputs.columns import USUAL_NAMES, last_name, likely_columns
from chunker.inputs.conversion import converted, needs_conversion
from chunker.inputs.fields import Record, is_within, lookup, overlap
from chunker.inputs.files import InputFile
from chunker.inputs.labels import is_saved_label
from chunker.inputs.nested import ALIASES, IMPOSSIBLE
from chunker.inputs.text_folder import TextFolder
from chunker.reporter import Reporter
from chunker.text import comma_list
from chunker.workers import usable_cpus

_TRIED_CONTEXTS = 3
_TRIED_ROWS = 300
_CONVERTED_DOCUMENTS = 4
_SHORTEST_PROSE = 100  # characters that make a column the context, whatever its name
_CLOSE = 0.8  # a column with this share of the best one's weight is named as an alternative
_CONTEXT_WEIGHT = 0.15  # how much a context's own weight counts beside that of its answers
_VAGUE_NAMES = ("text", "body", "content", "input")  # an answer or a question may have a field of such a name too
_SURELY_NAMES_A_DOCUMENT = re.compile("(doc|document|context|passage)_?id|file(_?name)?")
_NAMES_A_DOCUMENT = re.compile(".*(doc|context|passage|article|paper|contract|source|story|file|text).*")
_JOINED_TEXT = "the document"  # the field in which a question gets its document's text


class _Attempt(NamedTuple):
    """The rows that result from taking one column as the context, and the trials of answer columns on them."""

    context: str
    lists: list[str]  # those that the question and the context lie in
    parallel: list[str]  # other lists with an item for each row
    rows: list[Record]
    trials: list[Trial]
    weight: float = 0
    looks_like_context: bool = False

    def gives_same_answers(self, trial: Trial) -> bool:
        """Tell whether several questions of a record would all get the same answers from the trial's column."""
        has_several = any(getattr(row, "number", 0) for row in self.rows)
        return has_several and not any(overlap(trial.column, each) for each in (*self.lists, *self.parallel))

    def rank(self, trial: Trial) -> tuple[bool, float]:
        return trial.fits, round(trial.weight + _CONTEXT_WEIGHT * self.weight, 2)


def guess_input(files: list[InputFile], settings: Input, takes_free_answers: bool) -> Guess:
    """Guess the `input` section from the first records of these local files."""
    records, csv, _, skipped_lines, loaded = peek([file for file in files if not file.holds_documents], settings)
    guess = Guess(takes_free_answers, files[0].format, skipped_lines=skipped_lines, records=loaded)
    if csv != Csv():
        guess.options["csv"] = csv.model_dump(exclude_defaults=True)
    question = _guess_question(records, guess)
    if documents := [file for file in files if file.holds_documents]:
        _guess_with_documents(records, question, documents, settings, guess)
    else:
        _guess_with_context(records, question, guess)
    if missing := [role for role, column in guess.columns.items() if not column]:
        advice = "; if the contexts are in other files, name those with --documents" if "context" in missing else ""
        columns = comma_list(columns_of(records), 30)
        guess.warnings.append(f"no column looks like the {' or the '.join(missing)}. Choose from: {columns}{advice}")
    return guess


def _guess_question(records: list[Record], guess: Guess) -> TextColumn | None:
    ranked = []
    for column in text_columns(records):
        by_name = _name_weight("question", column.path)
        by_marks = 1 if last_name(column.path) == "question" else column.question_mark_share  # that name needs no marks
        has_phrases = column.phrase_share > 0.5 or column.needs_joining
        if by_name > 0.5 or by_marks > 0.5 or (by_name and has_phrases):
            ranked.append((column, by_name + 0.8 * by_marks + 0.2 * column.phrase_share))
    ranked.sort(key=lambda each: -each[1])
    if not ranked:
        guess.columns["question"] = None
        return None
    usable = [(column, weight) for column, weight in ranked if not column.needs_joining]
    if not usable:
        raise _needs_joining_error("question", ranked[0][0])
    best, best_weight = usable[0]
    guess.columns["question"] = best.path
    others = [column for column, weight in usable if weight >= _CLOSE * best_weight and column.texts != best.texts]
    guess.add_alternatives("question", best.path, [{"question": column.path} for column in others])
    return best


def _guess_with_context(records: list[Record], question: TextColumn | None, guess: Guess) -> None:
    """Take as the context the column in which the answers lie, or else the one that looks most like a context."""
    attempts = [_attempt(records, question, column, weight) for column, weight in _context_columns(records, question)]
    if question and attempts and not attempts[0].rows:  # lists of unequal length
        _check_pairing(question, attempts[0], has_answers=False)
    attempts = [each for each in attempts if each.rows]
    fitting = [(each, trial) for each in attempts for trial in each.trials if trial.is_credible and trial.fits]
    if fitting:
        best, answers = max(fitting, key=lambda pair: _Attempt.rank(*pair))
        close = [each for each, trial in fitting if trial.column == answers.column and trial.score >= answers.score]
    elif likely := [each for each in attempts if each.looks_like_context]:
        best = likely[0]
        close = [each for each in likely if each.weight >= _CLOSE * min(best.weight, 2)]
    else:
        guess.columns["context"] = None
        _guess_answers_and_id(_Attempt("", question.lists if question else [], [], records, []), guess)
        return
    if question:
        _check_pairing(question, best, has_answers=bool(fitting))
    guess.columns["context"] = best.context
    guess.contexts = _context_texts(best)
    _guess_answers_and_id(best, guess)
    other_answers = {each.get("answers") for each in guess.alternatives.get("answers", ())}
    differing = dict.fromkeys(each.context for each in close if _context_texts(each) != guess.contexts)
    others = [{"context": column} for column in differing if column not in other_answers]
    guess.add_alternatives("context", best.context, others)


def _context_columns(
    records: list[Record], question: TextColumn | None, role: str = "context"
) -> list[tuple[TextColumn, float]]:
    """Return the few likeliest contexts by name and size, with their weights. For documents, the role is "text"."""
    columns = [each for each in text_columns(records) if not question or each.steps != question.steps]
    largest = max((column.size for column in columns), default=1)
    ranked = []
    for column in columns:
        exact_name_bonus = 1 if last_name(column.path) == role else 0
        ranked.append((column, 1.2 * _name_weight(role, column.path) + exact_name_bonus + column.size / largest))
    ranked.sort(key=lambda each: -each[1])
    if role == "text":  # a table of documents cannot be exploded
        usable = [(column, weight) for column, weight in ranked if column.is_single]
    else:
        usable = [(column, weight) for column, weight in ranked if not column.needs_joining]
    if ranked and ranked[0] not in usable:
        best, best_weight = ranked[0]
        if not any(weight > best_weight / 2 for _, weight in usable):
            raise _needs_joining_error("context", best)
    return usable[:_TRIED_CONTEXTS]


def _name_weight(role: str, path: str) -> float:
    """Return about 1 for a usual name of the role, about 0.5 for a vague or similar one, and otherwise 0."""
    names = USUAL_NAMES[role]
    for name in (last_name(path), last_name(path.rpartition(".")[2])):
        for usual in (name, name.removesuffix("s")):
            if usual in names:
                weight = 0.5 if usual in _VAGUE_NAMES and role != "text" else 1
                return weight - 0.01 * (names.index(usual) + path.count("."))  # earlier and less nested names win
    words = "question" if role == "question" else "context|passage|document"
    return 0.5 if re.search(words, path.lower()) else 0


def _attempt(records: list[Record], question: TextColumn | None, column: TextColumn, weight: float) -> _Attempt:
    question_lists = question.lists if question else []
    if column.is_single and set(column.lists).isdisjoint(question_lists):
        context = column.first_item  # a run warns if a later list has more
        lists = question_lists
    else:
        context = column.path
        lists = list(dict.fromkeys(question_lists + column.lists))
    parallel = parallel_lists(records, question_lists or lists)
    parallel = [each for each in parallel if each in lists or not overlap(each, context)]
    rows = _some_rows(records, list(dict.fromkeys(lists + parallel)))
    trials = list(answer_trials(rows, question.path, context, lists)) if question else []
    is_inside_answers = "answer" in ".".join(column.steps[:-1]).lower()
    is_prose = max(map(len, column.texts)) >= _SHORTEST_PROSE
    looks_like_context = not is_inside_answers and (is_prose or weight > 1)  # size alone gives a weight of at most 1
    return _Attempt(context, lists, parallel, rows, trials, weight, looks_like_context)


def _some_rows(records: list[Record], lists: list[str]) -> list[Record]:
    rows = rows_of(records, lists)
    return rows[:: math.ceil(len(rows) / _TRIED_ROWS) or 1]


def _context_texts(attempt: _Attempt) -> list[str]:
    return list(dict.fromkeys(_strings(attempt.rows, attempt.context)))


def _strings(records: list[Record], column: str) -> list[str]:
    cells = (lookup(record, column) for record in records)
    return [cell for cell in cells if isinstance(cell, str)]


def _check_pairing(question: TextColumn, attempt: _Attempt, has_answers: bool) -> None:
    """Stop if the contexts are a list apart from the questions, unless the answers show that they go side by side."""
    context_lists = [each for each in attempt.lists if each not in question.lists]
    if not context_lists or (question.lists and has_answers):
        return
    purpose = "pair them by their order" if question.lists else "ask the question of each"
    raise DataError(
        f"{context_lists[0]} is a list of contexts, and it is unclear which of them {question.path} is about. If they "
        f"are parts of one document, join them first. To {purpose}, write a config with explode: "
        f"[{', '.join(attempt.lists)}] and columns: {{question: {question.path}, context: {attempt.context}}} "
        "under input."
    )


def _needs_joining_error(role: str, column: TextColumn) -> DataError:
    items = "words" if column.phrase_share <= 0.5 else "texts"
    return DataError(
        f"{column.path} seems to be the {role}, but it is a list of {items}, and chunker needs one text. Join them "
        "with spaces, and save the file again or pass the rows to chunker.run(data=...). If the answers' offsets count "
        "words, set input.offset_unit: words."
    )


def _guess_with_documents(
    records: list[Record], question: TextColumn | None, files: list[InputFile], settings: Input, guess: Guess
) -> None:
    lists = question.lists if question else []
    parallel = parallel_lists(records, lists)
    rows = _some_rows(records, lists + parallel)
    with TemporaryDirectory(prefix="chunker-") as scratch:
        link = _join_documents(rows, _tried_documents(rows, files, settings, Path(scratch)), settings, guess)
    is_joined = bool(link) and any(row[_JOINED_TEXT] for row in rows)
    if link:
        guess.columns["document_id"] = link
    if link and not is_joined:
        guess.warnings.append(
            f"{link} seems to name the documents, but holds none of their ids; `chunker check` shows some"
        )
    if link and any(map(is_saved_label, guess.records)):
        # Their columns are known. Trials would mislead, since the offsets do not fit a document that has changed.
        guess.columns |= {"answers": "answers", "digest": "digest"}
    elif question:
        trials = list(answer_trials(rows, question.path, _JOINED_TEXT, lists)) if is_joined else []
        _guess_answers_and_id(_Attempt(_JOINED_TEXT, lists, parallel, rows, trials), guess)


def _tried_documents(
    questions: list[Record], files: list[InputFile], settings: Input, scratch: Path
) -> list[InputFile]:
    """Converting is slow. So of the files that need it, take only the first few, and those that a question names."""
    named = {_id_in(question, column) for column in columns_of(questions) for question in questions}
    tried = [
        file
        for at, file in enumerate(files)
        if not needs_conversion(file) or at < _CONVERTED_DOCUMENTS or file.document_id in named
    ]
    return converted(tried, settings, TextFolder(scratch), scratch, usable_cpus(), Reporter())


def _join_documents(questions: list[Record], files: list[InputFile], settings: Input, guess: Guess) -> str | None:
    """Guess the `documents` section, and return the column in which questions name their document, if there is one.

    If there is, each question gets its document's text.
    """
    documents = peek(files, settings).records
    likely_texts = _context_columns(documents, None, "text")
    text_column = likely_texts[0][0].first_item if likely_texts else "text"
    guess.contexts = _strings(documents, text_column)
    id_columns = [each for each in (_id_column(documents, []), *columns_of(documents)) if each and each != text_column]
    cells = {column: [_id_in(question, column) for question in questions] for column in columns_of(questions)}
    wanted = {cell for values in cells.values() for cell in values if cell}
    texts: dict[str, dict[str | None, str]] = {column: {} for column in id_columns}  # by id column, then by id
    for record in all_records(files, settings, {}):
        for column in id_columns if isinstance(record, dict) else ():
            id = _id_in(record, column)
            if id in wanted:
                texts[column][id] = lookup(record, text_column)

    matches = {}  # by a column of the documents and one of the questions
    for id_column, link in product(texts, cells):
        found = [cell for cell in cells[link] if cell in texts[id_column]]
        is_named = _NAMES_A_DOCUMENT.fullmatch(last_name(link)) or (link == id_column and link != "id")
        if not is_named:  # numbers match by chance
            found = [cell for cell in found if not str(cell).isdigit()]
        if _SURELY_NAMES_A_DOCUMENT.fullmatch(last_name(link)) or 2 * len(found) > len(questions):
            matches[id_column, link] = len(found)
    first_id_column = id_columns[0] if id_columns else "id"
    id_column, best_link = max(matches, key=matches.__getitem__, default=(first_id_column, ""))
    guess.documents = {"columns": {"id": id_column, "text": text_column}, "pairing": "by_id" if best_link else "all"}
    if best_link:
        for question, cell in zip(questions, cells[best_link], strict=True):
            question[_JOINED_TEXT] = texts[id_column].get(cell)
    return best_link or None


def _id_in(record: Record | str, column: str) -> str | None:
    value = lookup(record, column)
    return as_text(value) if isinstance(value, str | int | float) else None


def _guess_answers_and_id(attempt: _Attempt, guess: Guess) -> None:
    """Choose the answers and the id, and then the lists that must be exploded to reach them."""
    trials = sorted(attempt.trials, key=attempt.rank, reverse=True)
    answers = choose_answers([each for each in trials if not attempt.gives_same_answers(each)], guess)
    shared = [each.column for each in trials if attempt.gives_same_answers(each) and each.is_credible and each.scores]
    if shared and not guess.answers:
        raise DataError(
            f"{shared[0]} looks like answers, but has no item for each of {attempt.lists[-1]}. Give each question its "
            f"own answers. Or write a config with explode: [{', '.join(attempt.lists)}] under input, and in its "
            f"columns answers: {shared[0]} to give all questions the same, or answers: null for none."
        )
    id = _id_column(attempt.rows, attempt.lists + attempt.parallel)
    if id:
        guess.columns = {"id": id} | guess.columns
    used = [*answers.values(), id or "", guess.columns.get("document_id") or "", IMPOSSIBLE, ALIASES]
    used_parallel = [each for each in attempt.parallel if any(overlap(each, column) for column in used)]
    if attempt.lists or used_parallel:
        guess.options["explode"] = list(dict.fromkeys(attempt.lists + used_parallel))
    _check_same_order(attempt.rows, attempt.lists, used_parallel)


def _id_column(rows: list[Record], lists: list[str]) -> str | None:
    """Return the id column of the exploded items if it tells the rows apart, and otherwise that of their record."""
    paths = [column for column in columns_of(rows) if "*" not in column]
    id_lists = [each for each in lists if last_name(each).endswith("ids") and "doc" not in last_name(each)]
    of_records = []
    for column in (*likely_columns("id", paths), *id_lists):
        is_distinct = len({str(lookup(row, column)) for row in rows}) == len(rows)
        if _is_within_any(column, lists):
            if is_distinct:
                return column
        elif "." not in column or lists or is_distinct:  # otherwise it is another object's id, such as `document.id`
            of_records.append(column)
    return of_records[0] if of_records else None


def _check_same_order(rows: list[Record], lists: list[str], parallel: list[str]) -> None:
    """Stop if a parallel list holds the ids of the questions in another order."""
    paths = [path for path in columns_of(rows) if last_name(path).endswith("id")]
    ids = {path: [str(lookup(row, path)) for row in rows] for path in paths}
    links = [path for path in paths if _is_within_any(path, parallel) and last_name(path) != "id"]
    question_ids = [path for path in paths if _is_within_any(path, lists)]
    for link, question_id in product(links, question_ids):
        linked = set(ids[link])
        if ids[link] != ids[question_id] and 2 * len(linked.intersection(ids[question_id])) > len(linked):
            raise DataError(
                f"{link} seems to name each item's question, but is not always its {question_id}. Lists go side by "
                "side by their order, so sort them alike first."
            )


def _is_within_any(column: str, lists: list[str]) -> bool:
    return any(is_within(column, each) for each in lists)
