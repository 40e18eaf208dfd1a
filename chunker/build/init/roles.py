"""Which columns mean what. Roles share no column, no list is left half read, and a close second is named."""

import re
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from chunker.build.init.answer_columns import Trial, answer_trials, choose_answers
from chunker.build.init.records import (
    Guess,
    TextColumn,
    columns_of,
    likely_contexts,
    likely_questions,
    lists_beside,
    rows_of,
    text_columns,
)
from chunker.config.schema import Csv, Input
from chunker.errors import DataError
from chunker.inputs.answers import as_text
from chunker.inputs.columns import last_name, likely_columns
from chunker.inputs.fields import Record, is_within, lookup, overlap
from chunker.inputs.files import FileNotes, InputFile
from chunker.inputs.nested import ALIASES, IMPOSSIBLE
from chunker.inputs.parts import Part, read_records

_TRIED_CONTEXTS, _TRIED_ROWS = 3, 300
_SHORTEST_PROSE = 100  # characters that make a column the context, whatever its name
_CLOSE = 0.8  # of the likeliest column's weight
_CONTEXT_WEIGHT = 0.15  # beside what the answers show


class _Attempt(NamedTuple):
    """The records with one column as their context."""

    context: str
    column: TextColumn | None  # None if the contexts come from documents
    weight: float
    lists: list[str]  # that the question and the context lie in
    beside: list[str]  # that run side by side with those
    rows: list[Record]
    trials: list[Trial]

    def is_shared(self, trial: Trial) -> bool:
        """Tell whether several questions of a record would all get the same answers from this column."""
        has_several = any(getattr(row, "number", 0) for row in self.rows)
        return has_several and not any(overlap(trial.column, each) for each in (*self.lists, *self.beside))

    def merit(self, trial: Trial) -> tuple[bool, float]:
        return trial.fits, round(trial.weight + _CONTEXT_WEIGHT * self.weight, 2)


def find_question(records: list[Record], guess: Guess) -> TextColumn | None:
    ranked = likely_questions(text_columns(records))
    whole = [(each, weight) for each, weight in ranked if not each.is_in_pieces]
    if ranked and not whole:
        raise _in_pieces("question", ranked[0][0])
    guess.columns["question"] = str(whole[0][0]) if whole else None
    if not whole:
        return None
    best, *others = (each for each, weight in whole if weight >= _CLOSE * whole[0][1])
    guess.doubt("question", str(best), [{"question": str(each)} for each in others if each.texts != best.texts])
    return best


def find_context_and_answers(records: list[Record], question: TextColumn | None, guess: Guess) -> None:
    attempts = [_attempt(records, question, column, weight) for column, weight in context_columns(records, question)]
    if question and attempts and not attempts[0].rows:  # lists of unequal length
        _check_pairing(question, attempts[0], has_answers=False)
    attempts = [each for each in attempts if each.rows]
    fitting = [(each, trial) for each in attempts for trial in each.trials if trial.is_credible and trial.fits]
    if fitting:
        best, trial = max(fitting, key=lambda pair: pair[0].merit(pair[1]))
        seconds = [each for each, own in fitting if own.column == trial.column and own.score >= trial.score]
    elif seconds := [each for each in attempts if each.column and _looks_like_context(each.column, each.weight)]:
        best, seconds = seconds[0], [each for each in seconds if each.weight >= _CLOSE * min(seconds[0].weight, 2)]
    else:
        guess.columns["context"] = None
        _conclude(_Attempt("", None, 0, question.lists if question else [], [], records, []), guess)
        return
    if question:
        _check_pairing(question, best, has_answers=bool(fitting))
    guess.columns["context"] = best.context
    _conclude(best, guess)
    named = {each.get("answers") for each in guess.seconds.get("answers", ())}
    others = [each.context for each in seconds if _contexts(each) != guess.contexts and each.context not in named]
    guess.doubt("context", best.context, [{"context": each} for each in dict.fromkeys(others)])


def _check_pairing(question: TextColumn, attempt: _Attempt, has_answers: bool) -> None:
    """Stop if the contexts are a list apart from the questions, unless the answers show that they go side by side."""
    own = [each for each in attempt.lists if each not in question.lists]
    if not own or (question.lists and has_answers):
        return
    purpose = "pair them by their order" if question.lists else "ask the question of each"
    raise DataError(
        f"{own[0]} is a list of contexts, and it is unclear which of them {question} is about. If they are parts of "
        f"one document, join them first. To {purpose}, write a config with explode: [{', '.join(attempt.lists)}] and "
        f"columns: {{question: {question}, context: {attempt.context}}} under input."
    )


def find_answers(rows: list[Record], question: TextColumn, context: str, beside: list[str], guess: Guess) -> None:
    """For exploded rows that have been given their documents' texts, as `context`."""
    trials = list(answer_trials(rows, str(question), context, question.lists)) if context else []
    _conclude(_Attempt(context, None, 0, question.lists, beside, rows, trials), guess)


def context_columns(
    records: list[Record], question: TextColumn | None, role: str = "context"
) -> list[tuple[TextColumn, float]]:
    """The likeliest ones, with their weights."""
    columns = [each for each in text_columns(records) if not question or each.steps != question.steps]
    ranked = likely_contexts(columns, role)
    # A table of documents cannot be exploded.
    whole = [(each, weight) for each, weight in ranked if (each.is_single if role == "text" else not each.is_in_pieces)]
    if ranked and ranked[0] not in whole and not any(weight > ranked[0][1] / 2 for _, weight in whole):
        raise _in_pieces("context", ranked[0][0])
    return whole[:_TRIED_CONTEXTS]


def id_column(rows: list[Record], lists: list[str]) -> str | None:
    """An exploded item's own, if that tells the rows apart, and otherwise that of its record."""
    paths = [column for column in columns_of(rows) if "*" not in column]
    of_lists = [each for each in lists if last_name(each).endswith("ids") and "doc" not in last_name(each)]
    columns = [*likely_columns("id", paths), *of_lists]
    inner = [column for column in columns if any(is_within(column, each) for each in lists)]
    distinct = [column for column in columns if len({str(lookup(row, column)) for row in rows}) == len(rows)]
    # An id inside another object, such as `document.id`, is that object's.
    outer = [column for column in columns if column not in inner and ("." not in column or lists or column in distinct)]
    return next(iter([*(column for column in inner if column in distinct), *outer]), None)


def some_rows(records: list[Record], lists: list[str]) -> list[Record]:
    rows = rows_of(records, lists)
    return rows[:: -(-len(rows) // _TRIED_ROWS) or 1]


def _attempt(records: list[Record], question: TextColumn | None, column: TextColumn, weight: float) -> _Attempt:
    asked = question.lists if question else []
    takes_first = column.is_single and not set(column.lists) & set(asked)  # a run warns if a later list has more
    context = column.first_item if takes_first else str(column)
    lists = list(dict.fromkeys([*asked, *([] if takes_first else column.lists)]))
    beside = [each for each in lists_beside(records, asked or lists) if not overlap(each, context) or each in lists]
    rows = some_rows(records, list(dict.fromkeys([*lists, *beside])))
    trials = list(answer_trials(rows, str(question), context, lists)) if question else []
    return _Attempt(context, column, weight, lists, beside, rows, trials)


def _looks_like_context(column: TextColumn, weight: float) -> bool:
    """A weight above 1 takes a name that suits."""
    is_of_answers = "answer" in ".".join(column.steps[:-1]).lower()
    return not is_of_answers and (weight > 1 or max(map(len, column.texts)) >= _SHORTEST_PROSE)


def _contexts(attempt: _Attempt) -> list[str]:
    return list(dict.fromkeys(text for row in attempt.rows if isinstance(text := lookup(row, attempt.context), str)))


def _conclude(attempt: _Attempt, guess: Guess) -> None:
    """Settles the answers, and with them the lists to explode and the id."""
    guess.contexts = guess.contexts or _contexts(attempt)
    trials = sorted(attempt.trials, key=attempt.merit, reverse=True)
    shared = [each for each in trials if attempt.is_shared(each)]
    answers = choose_answers([each for each in trials if not attempt.is_shared(each)], guess)
    likely = [each.column for each in shared if each.is_credible and each.evidence]
    if likely and not guess.answers:
        raise DataError(
            f"{likely[0]} looks like answers, but has no item for each of {attempt.lists[-1]}. Give each question its "
            f"own answers. Or write a config with explode: [{', '.join(attempt.lists)}] under input, and in its "
            f"columns answers: {likely[0]} to give all questions the same, or answers: null for none."
        )
    id = id_column(attempt.rows, attempt.lists + attempt.beside)
    used = [*answers.values(), id or "", guess.columns.get("document_id") or "", IMPOSSIBLE, ALIASES]
    lists = [*attempt.lists, *(each for each in attempt.beside if any(overlap(each, column) for column in used))]
    if lists:
        guess.options["explode"] = list(dict.fromkeys(lists))
    if id:
        guess.columns = {"id": id} | guess.columns
    if link := _link_out_of_step(attempt.rows, attempt.lists, lists[len(attempt.lists) :]):
        raise DataError(
            f"{link[0]} seems to name each item's question, but is not always its {link[1]}. Lists go side by side by "
            "their order, so sort them alike first."
        )


def _link_out_of_step(rows: list[Record], lists: list[str], beside: list[str]) -> tuple[str, str] | None:
    """An id in a list beside the questions that has the values of one of theirs, but in another order."""
    paths = [path for path in columns_of(rows) if last_name(path).endswith("id")]
    ids = {path: [str(lookup(row, path)) for row in rows] for path in paths}
    links = [path for path in ids if any(is_within(path, each) for each in beside) and last_name(path) != "id"]
    own = [path for path in ids if any(is_within(path, each) for each in lists)]
    for link, other in product(links, own):
        if ids[link] != ids[other] and 2 * len({*ids[link]} & {*ids[other]}) > len({*ids[link]}):
            return link, other
    return None


def _in_pieces(role: str, column: TextColumn) -> DataError:
    pieces = "words" if column.phrase_share <= 0.5 else "texts"
    return DataError(
        f"{column} seems to be the {role}, but it is a list of {pieces}, and chunker needs one text. Join them with "
        "spaces, and save the file again or pass the rows to chunker.run(data=...). If the answers' offsets count "
        "words, set input.offset_unit: words."
    )


# The first records of an input whose columns are not known yet.


_READ_RECORDS, _READ_CHARACTERS, _TRIED_RECORDS = 2000, 32 << 20, 200
_CSV_STYLES = (Csv(), Csv(escape="\\"), Csv(quote=None))
_TELLS_THE_UNIT = re.compile(r"\\r\\n|[\U00010000-\U0010ffff]")  # tools count these in different ways
_SURELY_NAMES_A_DOCUMENT = re.compile("(doc|document|context|passage)_?id|file(_?name)?")
_NAMES_A_DOCUMENT = re.compile(".*(doc|context|passage|article|paper|contract|source|story|file|text).*")
JOINED_TEXT = "the document"  # the field in which a question gets its document's text


class Peek(NamedTuple):
    records: list[Record]
    csv: Csv
    faults: int
    notes: dict[str, FileNotes]  # by file name


def peek(files: list[InputFile], settings: Input) -> Peek:
    """CSV is read in the usual style, unless another one gives fewer broken rows."""
    peeks, errors = [], []
    for style in _CSV_STYLES if files[0].format in ("csv", "tsv") else _CSV_STYLES[:1]:
        try:
            peeks.append(_peek(files, settings.model_copy(update={"csv": style})))
        except DataError as error:
            errors.append(error)
    best = min(peeks, key=lambda each: each.faults, default=None)
    # Without quotes any file can be read, so that must go without a fault to be believed.
    if not best or (errors and best.faults):
        raise errors[0]
    if not best.records:
        raise DataError(
            f"no row of {files[0]} can be read. Check that it holds QA pairs in the format that its name says."
        )
    return best


def _records(files: list[InputFile], settings: Input, notes: dict[str, FileNotes]) -> Iterator[Record | str]:
    for file in files:
        notes[file.name] = FileNotes()
        yield from (record for _, record in read_records(Part(0, file, file.size), settings, None, notes[file.name]))


def _peek(files: list[InputFile], settings: Input) -> Peek:
    records, faults, characters = [], 0, 0
    notes: dict[str, FileNotes] = {}
    for record in _records(files, settings, notes):
        if isinstance(record, str):
            faults += 1
        else:
            records.append(record)
            characters += sum(len(value) for value in record.values() if isinstance(value, str | list))
        if len(records) + faults >= _READ_RECORDS or characters >= _READ_CHARACTERS:
            break
    spread = range(0, len(records), -(-len(records) // _TRIED_RECORDS) or 1)
    telling = (at for at, record in enumerate(records) if _TELLS_THE_UNIT.search(repr(record)))
    tried = sorted({*spread, *islice(telling, _TRIED_RECORDS // 4)})
    return Peek([records[at] for at in tried], settings.csv, faults, notes)


def join_documents(
    questions: list[Record], files: list[InputFile], settings: Input
) -> tuple[dict[str, str], str | None, list[str]]:
    """The documents' columns, the one in which questions name their document, and some texts.

    Each question that names a document gets its text.
    """
    first = peek(files, settings).records
    text = next((column.first_item for column, _ in context_columns(first, None, "text")), "text")
    ids = [column for column in (id_column(first, []), *columns_of(first)) if column and column != text]
    cells = {column: [_id(question, column) for question in questions] for column in columns_of(questions)}
    wanted = {cell for values in cells.values() for cell in values if cell}
    texts: dict[str, dict[str | None, str]] = {column: {} for column in ids}
    for record in _records(files, settings, {}):
        for column in ids if isinstance(record, dict) else ():
            if (id := _id(record, column)) in wanted:
                texts[column][id] = lookup(record, text)

    def evidence(ours: str, theirs: str) -> tuple[bool, int]:
        """Numbers match by chance, so they count only in a column whose name says that it names documents."""
        is_named = bool(_NAMES_A_DOCUMENT.fullmatch(last_name(theirs))) or theirs == ours != "id"
        found = [cell for cell in cells[theirs] if cell in texts[ours] and (is_named or not str(cell).isdigit())]
        is_sure = bool(_SURELY_NAMES_A_DOCUMENT.fullmatch(last_name(theirs)))
        return is_sure or 2 * len(found) > len(questions), len(found)

    some = [each for record in first if isinstance(each := lookup(record, text), str)]
    link = max(product(texts, cells), key=lambda link: evidence(*link), default=None)
    if not link or not evidence(*link)[0]:
        return {"id": ids[0] if ids else "id", "text": text}, None, some
    for question, cell in zip(questions, cells[link[1]], strict=True):
        question[JOINED_TEXT] = texts[link[0]].get(cell)
    return {"id": link[0], "text": text}, link[1], some


def _id(record: Record | str, column: str) -> str | None:
    value = lookup(record, column)
    return as_text(value) if isinstance(value, str | int | float) else None
