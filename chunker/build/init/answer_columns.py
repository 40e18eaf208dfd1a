"""Guessing the answers: each column is parsed as a run would parse it, and scored by what lies in the contexts."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from chunker.build.init.guess import MOST_ALTERNATIVES, Guess
from chunker.build.init.records import columns_of
from chunker.config.schema import Columns, Input, OffsetUnit
from chunker.inputs.annotations import status_columns
from chunker.inputs.answers import OFFSET_KEYS, GivenAnswer, UnreadableError, parse_answers
from chunker.inputs.columns import USUAL_NAMES, last_name, likely_columns, snake_case
from chunker.inputs.fields import Record, overlap
from chunker.inputs.placing import Context, PlacedAnswer, end_marker, end_words, mentions, place
from chunker.inputs.rows import Roles
from chunker.text import comma_list

_SCORED_ANSWERS = 5  # of each row
# Spans of the context that tools keep beside the answers.
_NOT_ANSWERS = re.compile(r"tokens|candidates|plausible|aliases|title|wrong|incorrect|distractors?")
_OF_A_MODEL = re.compile(
    r"(pred|predict(ion|ed)|suggest(ion|ed)|draft|model|baseline|system|machine|generated|llm|ai|bert|(chat)?gpt.*)s?"
)
_NAMES_ANSWERS = re.compile("answer|annotation|span|label|gold|target|output|response|completion|entities")
_SECONDARY = re.compile("additional|alternat(e|ive)s?|others?|extra|further|secondary")
_NAMES_A_SPAN = re.compile("|".join([*OFFSET_KEYS, ".*(ans|span|char|word|token|byte).*"]))
_NAMES_AN_OFFSET = re.compile("(^|_)(start|begin|end)s?(_|$)")
# The scores of one answer.
_EXACT = 1.0  # its text is at its offset
_WHOLE_WORDS = 0.9  # it has no text, and its span is whole words
_SOMEWHERE = 0.6  # its text is somewhere in the context
_PADDED = 0.3  # it has no text, and its span is whole words with white space round them


@dataclass(frozen=True)
class Trial:
    """How well some columns and an offset unit serve as the answers. Rows without answers do not count."""

    columns: dict[str, str]  # by role: answers, answer_start or answer_end
    offset_unit: str
    scores: dict[int, float]  # by row
    answers: dict[int, tuple[str, PlacedAnswer]]  # by row, its context and its first answer
    has_offsets: bool
    is_named: bool = False  # whether the column's name suggests answers
    other_unit: str | None = None  # one that fits as well, but gives other answers

    @property
    def column(self) -> str:
        return self.columns.get("answers") or self.columns["answer_start"]

    @property
    def share(self) -> float:
        """Return the share of rows in whose context an answer lies."""
        return sum(map(bool, self.scores.values())) / max(len(self.scores), 1)

    @property
    def fits(self) -> bool:
        return self.share > 0.5

    @property
    def score(self) -> float:
        return sum(self.scores.values()) / max(len(self.scores), 1)

    @property
    def has_usual_name(self) -> bool:
        return last_name(self.column).removesuffix("s") in USUAL_NAMES["answers"]

    @property
    def is_called_answer(self) -> bool:
        return self.has_usual_name and "answer" in last_name(self.column)

    @property
    def is_default_column(self) -> bool:
        roles = Roles.of(Input(), False)
        return self.column in (*roles.answers, *roles.starts)

    @property
    def is_secondary(self) -> bool:
        """Tell whether the column's name says that the main answers are elsewhere."""
        return _has_word(self.column, _SECONDARY)

    @property
    def is_credible(self) -> bool:
        """Tell whether the name or the offsets show answers. Text alone does not: a heading lies in its context too."""
        has_right_offsets = self.has_offsets and self.fits and self.score > _SOMEWHERE
        return not _has_word(self.column, _OF_A_MODEL) and (self.is_named or has_right_offsets)

    @property
    def weight(self) -> float:
        """Return the score with bonuses for the name, and for bare offsets, which cannot score as high."""
        bonus = 0.45 * self.is_named + 0.03 * self.has_usual_name
        return self.score + bonus + (0 if "answers" in self.columns else 0.05)

    def agrees_with(self, other: "Trial") -> bool:
        return self._share_where(other, str.__eq__) > 0.8

    def lies_inside(self, other: "Trial") -> bool:
        """Tell whether most answers lie inside the other's, as an answer does in its sentence."""
        return self._share_where(other, lambda ours, theirs: ours in theirs and ours != theirs) > 0.5

    def _share_where(self, other: "Trial", holds: Callable[[str, str], bool]) -> float:
        rows = self.answers.keys() & other.answers.keys()
        matches = [holds(self.answers[row][1].text.strip(), other.answers[row][1].text.strip()) for row in rows]
        return sum(matches) / max(len(matches), 1)


def answer_trials(rows: list[Record], question: str, context: str, exploded: list[str]) -> Iterator[Trial]:
    """Yield the best trial of each column that may hold the answers."""

    def is_free(column: str) -> bool:
        return not (overlap(column, question) or overlap(column, context))

    def best_trial(choices: list[dict[str, str]]) -> Trial:
        return _best_trial(rows, {"question": question, "context": context}, choices, exploded)

    columns = [each for each in columns_of(rows) if is_free(each) and not _has_word(each, _NOT_ANSWERS)]
    likely = likely_columns("answers", columns)
    offsets = list(_offset_columns(columns))
    human_offsets = [each for each in offsets if not _has_word(each["answer_start"], _OF_A_MODEL)]
    for column in filter(is_free, dict.fromkeys(likely + columns)):
        own_offsets = offsets if _has_word(column, _OF_A_MODEL) else human_offsets
        best = best_trial([{"answers": column} | each for each in ({}, *own_offsets)])
        is_named = (
            "answer" in column.lower()
            or (column in likely and bool(_NAMES_ANSWERS.search(column.lower())))
            or (last_name(question), last_name(column)) == ("q", "a")
        )
        yield replace(best, is_named=is_named and not _NAMES_AN_OFFSET.search(last_name(column)))
    # Offsets without a text prove little, so their names must say what they are: `start_page` does not.
    for each in offsets:
        if _NAMES_A_SPAN.fullmatch(last_name(each["answer_start"])):
            best = best_trial([each])
            is_misfit = bool(best.scores) and not best.fits
            yield replace(best, is_named=best.is_default_column and is_misfit)  # so that the user is warned of it


def _has_word(column: str, word: re.Pattern[str]) -> bool:
    return any(map(word.fullmatch, re.split("[._]", snake_case(column))))


def _offset_columns(columns: list[str]) -> Iterator[dict[str, str]]:
    """Yield each column of starts, with that of its ends if there is one."""
    by_name = {column.lower(): column for column in columns}
    for column in columns:
        if last_name(column) in OFFSET_KEYS or re.search("start|begin", last_name(column)):
            end = by_name.get(re.sub("start|begin", "end", column.lower()))
            yield {"answer_start": column, "answer_end": end} if end else {"answer_start": column}


def _best_trial(rows: list[Record], texts: dict[str, str], choices: list[dict[str, str]], exploded: list[str]) -> Trial:
    """Try each choice of answer columns with each offset unit. `texts` names the question and the context."""
    trials: list[Trial] = []
    for columns in choices:
        roles = Roles.of(Input(columns=Columns(**texts, **columns), explode=exploded), False)
        for unit in _offset_units(rows, columns.get("answers", "")):
            trials.append(_try(rows, columns, roles, unit))
            if not trials[-1].has_offsets or trials[-1].score >= _EXACT:
                break
        if not trials[0].scores or trials[-1].score >= _EXACT:
            break
    best = max(trials, key=lambda trial: trial.score)
    equals = [each for each in trials if each.columns == best.columns and each.score == best.score]
    other_unit = next((each.offset_unit for each in equals if each.answers != best.answers), None)
    return replace(best, other_unit=other_unit)


def _offset_units(rows: list[Record], column: str) -> list[str]:
    """List the units, the likeliest first. doccano is known by its shapes, since its unit may matter in no row here."""
    units = list(get_args(OffsetUnit))
    cells = [row.get(column) for row in rows]
    for first in (cell[0] for cell in cells if isinstance(cell, list) and cell):
        is_triple = isinstance(first, list) and list(map(type, first)) == [int, int, str]
        is_entity = isinstance(first, dict) and "start_offset" in first
        if (column in ("label", "labels") and is_triple) or (column == "entities" and is_entity):
            return sorted(units, key=lambda unit: unit != "utf16_crlf")
    return units


def _try(rows: list[Record], columns: dict[str, str], roles: Roles, unit: str) -> Trial:
    scores = {}
    answers = {}
    has_offsets = False
    context = Context("")
    for number, record in enumerate(rows):
        row, text = roles.parse(record)
        if row.problem or not text:
            continue
        if context.text != text:
            context = Context(text)
        try:
            given = parse_answers(row.answers, row.starts, row.ends, text)[:_SCORED_ANSWERS]
        except UnreadableError:
            scores[number] = 0.0
            continue
        if placed := [place(each, context, unit, repair=False) for each in given]:
            total = sum(_score(*pair, text, unit, row.answers, columns) for pair in zip(given, placed, strict=True))
            scores[number] = total / len(placed)
            answers[number] = (text, placed[0])
            has_offsets |= given[0].start is not None
    return Trial(columns, unit, scores, answers, has_offsets)


def _score(
    given: GivenAnswer, placed: PlacedAnswer, context: str, unit: str, cell: Any, columns: dict[str, str]
) -> float:
    if placed.start is None:
        # A rating or a class occurs in many a text, and a copy of the context occurs in its own.
        is_code = len(given.text) < 3 and (given.text.isdigit() or isinstance(cell, int | float))
        text = given.text.strip()
        occurs = not is_code and text in context and text != context.strip() and mentions(context, text)
        return _SOMEWHERE if occurs else 0.0
    if given.text:
        return _EXACT
    # Any two numbers give whole words if they count words, so only their names can show that they do.
    # A run takes the first of these keys: Prodigy's spans have a token_start beside their start.
    start_key = next((key for key in OFFSET_KEYS if re.search(f"""['"]{key}['"]""", str(cell))), "")
    counts_words = bool(re.search("token|word", f"{start_key} {columns.get('answer_start', '')}".lower()))
    if placed.cuts_word or counts_words != (unit == "words"):
        return 0.0
    return _WHOLE_WORDS if placed.text == placed.text.strip() else _PADDED


def choose_answers(ranked: list[Trial], guess: Guess) -> dict[str, str]:
    """Take or propose answers, and return their columns. `ranked` has the likeliest trial first."""
    credible = [each for each in ranked if each.is_credible]
    main = [each for each in credible if not each.is_secondary]
    if any(each.scores and (each.fits or each.is_called_answer) for each in main):
        credible = main
    doubtful = [] if any(each.fits for each in credible) else _doubtful_answers(ranked, guess)
    if doubtful:
        best = doubtful[0]
        if best.is_default_column or (guess.takes_free_answers and best.is_credible):  # a run takes the former anyway
            guess.columns |= best.columns
        else:
            guess.alternatives["answers"] = [each.columns for each in doubtful]
        return best.columns
    if not credible:
        _propose_free_answers(ranked, guess)
        return {}
    best = credible[0]
    for other in credible[1:]:  # of an answer and the sentence that holds it, the shorter is meant
        is_named_as_well = other.is_named >= best.is_named and other.is_called_answer >= best.is_called_answer
        if is_named_as_well and other.lies_inside(best) and other.share >= best.share - 0.1:
            best = other
    _take(best, guess)
    guess.add_alternatives("answers", best.column, [each.columns for each in _alternatives(best, ranked)])
    return best.columns


def _doubtful_answers(ranked: list[Trial], guess: Guess) -> list[Trial]:
    """Return the best trials that are only credible, or else those that only fit, and warn of them."""
    if credible := [each for each in ranked if each.is_credible and each.scores]:
        credible.sort(key=lambda each: (each.is_secondary, not each.has_usual_name))
        if guess.takes_free_answers:
            guess.add_alternatives("answers", credible[0].column, [each.columns for each in credible[1:]])
        else:
            shares = comma_list([f"{each.column} in {each.share:.0%}" for each in credible], 8)
            guess.warnings.append(
                f"no column's answers lie in most of their contexts: {shares}. Name the right one in "
                "input.columns.answers; if its answers are not spans, also set labels.target: text"
            )
        return credible[:1]
    fitting = [each for each in ranked if each.fits and "answers" in each.columns]
    proposed: list[Trial] = []
    for at, trial in enumerate(fitting):
        is_repeated = any(overlap(trial.column, earlier.column) for earlier in fitting[:at])
        if not is_repeated and len(proposed) < MOST_ALTERNATIVES:
            proposed.append(trial)
    if proposed:
        guess.warnings.append(
            f"no answers are taken, but {' or '.join(each.column for each in proposed)} lies in the contexts. "
            "If it holds the right answers, and not a model's, name it in input.columns.answers"
        )
    return proposed


def _propose_free_answers(ranked: list[Trial], guess: Guess) -> None:
    """Propose columns of phrases, if the model writes its answers."""
    phrases = [each.column for each in ranked if any(" " in answer.text for _, answer in each.answers.values())]
    if phrases and guess.takes_free_answers:
        guess.alternatives["answers"] = [{"answers": column} for column in phrases[:MOST_ALTERNATIVES]]
        names = " or ".join(phrases[:MOST_ALTERNATIVES])
        guess.warnings.append(f"no answers are taken. If {names} holds them, name it in input.columns.answers")


def _alternatives(best: Trial, ranked: list[Trial]) -> list[Trial]:
    """Return the trials that give other answers than the best, and could be meant as well."""
    found: list[Trial] = []
    for trial in ranked:
        is_offsets_of_best = "answers" not in trial.columns and overlap(trial.column, best.column)
        if is_offsets_of_best or _has_word(trial.column, _OF_A_MODEL):
            continue
        is_related = trial.fits and (trial.lies_inside(best) or best.lies_inside(trial))
        is_free_text = trial.is_called_answer and trial.answers and trial.column not in status_columns(best.column)
        is_likely = trial.is_credible and (trial.fits or is_free_text)
        is_new = not any(trial.agrees_with(each) for each in (best, *found))
        if is_new and (is_related or is_likely):
            found.append(trial)
    return found


def _take(trial: Trial, guess: Guess) -> None:
    guess.columns |= trial.columns
    if trial.offset_unit != "characters" or trial.other_unit:
        guess.options["offset_unit"] = trial.offset_unit
    if trial.other_unit:
        guess.add_alternatives("offset_unit", trial.offset_unit, [{"offset_unit": trial.other_unit}])
    marker = _no_answer_marker(trial)
    if marker:
        guess.options["no_answer"] = [marker]
    marked = {row for row, (_, answer) in trial.answers.items() if answer.text == marker}
    misplaced = [row for row, score in trial.scores.items() if not score and row not in marked]
    if misplaced and not guess.takes_free_answers:
        guess.warnings.append(
            f"the answers of {len(misplaced):,} of {len(trial.scores):,} rows tried seem out of place; "
            "`chunker check` shows them. If they are not meant as spans, set labels.target: text"
        )


def _no_answer_marker(trial: Trial) -> str | None:
    """Find a word that ends every context, or the one text that has no offset where all others have one."""
    pairs = [(context, answer.text) for context, answer in trial.answers.values()]
    if marker := end_marker(end_words({context for context, _ in pairs}, pairs)):
        return marker
    without_offset = {row: answer.text for row, (_, answer) in trial.answers.items() if answer.answer_start is None}
    texts = set(without_offset.values())
    is_nowhere = any(not trial.scores[row] for row in without_offset)
    return texts.pop() if trial.has_offsets and len(texts) == 1 and is_nowhere else None
