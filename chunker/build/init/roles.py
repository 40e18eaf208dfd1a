"""Which columns mean what. Roles share no column, no list is left half read, and a close second is named."""

from itertools import product
from typing import NamedTuple

from chunker.build.init.answer_columns import Trial, answer_trials
from chunker.build.init.answer_columns_choosing import choose_answers
from chunker.build.init.text_columns import (
    TextColumn,
    columns_of,
    likely_contexts,
    likely_questions,
    lists_beside,
    rows_of,
    text_columns,
)
from chunker.build.init.text_columns_guess import Guess
from chunker.errors import DataError
from chunker.inputs.columns_names import last_name, likely_columns
from chunker.inputs.fields import Record, is_within, lookup, overlap
from chunker.inputs.nested import ALIASES, IMPOSSIBLE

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
