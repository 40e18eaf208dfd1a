"""Which column holds the answers: each is read as a run would read it, and judged by what it finds in the contexts."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from chunker.build.init.records import NAMED_SECONDS, Guess, columns_of
from chunker.config.schema import Columns, Input, OffsetUnit
from chunker.inputs.annotations import verdict_columns
from chunker.inputs.answers import OFFSET_KEYS, GivenAnswer, UnreadableError, parse_answers
from chunker.inputs.columns import USUAL_NAMES, last_name, likely_columns, snake_case
from chunker.inputs.fields import Record, overlap
from chunker.inputs.placing import Context, PlacedAnswer, end_marker, end_words, mentions, place
from chunker.inputs.rows import Roles
from chunker.text import listing

_JUDGED_ANSWERS = 5  # of each row
# Spans of the context that tools keep beside the answers, and what a model answered.
_NOT_ANSWERS = re.compile(r"tokens|candidates|plausible|aliases|title|wrong|incorrect|distractors?")
_OF_A_MODEL = re.compile(
    r"(pred|predict(ion|ed)|suggest(ion|ed)|draft|model|baseline|system|machine|generated|llm|ai|bert|(chat)?gpt.*)s?"
)
_NAMES_ANSWERS = re.compile("answer|annotation|span|label|gold|target|output|response|completion|entities")
_SECONDARY = re.compile("additional|alternat(e|ive)s?|others?|extra|further|secondary")
_NAMES_A_SPAN = re.compile("|".join([*OFFSET_KEYS, ".*(ans|span|char|word|token|byte).*"]))
# What an answer is worth as evidence: its text is at its offset, its bare span is whole words, its text is somewhere,
# or its bare span is whole words with white space round them.
_EXACT, _WHOLE_WORDS, _SOMEWHERE, _RAGGED = 1.0, 0.9, 0.6, 0.3
_NAME_BONUS, _USUAL_NAME_BONUS, _BARE_OFFSETS_BONUS = 0.45, 0.03, 0.05


@dataclass(frozen=True)
class Trial:
    """How well some settings read the rows. Its dicts have an entry for each row with answers, by its number."""

    columns: dict[str, str]
    offset_unit: str
    evidence: dict[int, float]
    answers: dict[int, tuple[str, PlacedAnswer]]  # the context, and its first answer
    has_offsets: bool
    is_named: bool = False  # whether its column is called as answers are
    other_unit: str | None = None  # one that fits as well, but gives other answers

    @property
    def column(self) -> str:
        return self.columns.get("answers") or self.columns["answer_start"]

    @property
    def share(self) -> float:
        """Of the rows with answers, those in whose context one lies."""
        return sum(map(bool, self.evidence.values())) / max(len(self.evidence), 1)

    @property
    def fits(self) -> bool:
        return self.share > 0.5

    @property
    def score(self) -> float:
        return sum(self.evidence.values()) / max(len(self.evidence), 1)

    @property
    def has_usual_name(self) -> bool:
        return last_name(self.column).removesuffix("s") in USUAL_NAMES["answers"]

    @property
    def is_called_answer(self) -> bool:
        return self.has_usual_name and "answer" in last_name(self.column)

    @property
    def is_read_by_default(self) -> bool:
        roles = Roles.of(Input(), False)
        return self.column in (*roles.answers, *roles.starts)

    @property
    def is_of_a_model(self) -> bool:
        return _has_word(self.column, _OF_A_MODEL)

    @property
    def is_secondary(self) -> bool:
        """Whether its name says that the main answers are elsewhere."""
        return _has_word(self.column, _SECONDARY)

    @property
    def is_credible(self) -> bool:
        """Without a name that says so it takes offsets, since a heading lies in its context too."""
        is_placed = self.has_offsets and self.fits and self.score > _SOMEWHERE
        return not self.is_of_a_model and (self.is_named or is_placed)

    @property
    def weight(self) -> float:
        bonus = _NAME_BONUS * self.is_named + _USUAL_NAME_BONUS * self.has_usual_name
        return self.score + bonus + _BARE_OFFSETS_BONUS * ("answers" not in self.columns)

    def agrees_with(self, other: "Trial") -> bool:
        return self._share_with(other, str.__eq__) > 0.8

    def lies_inside(self, other: "Trial") -> bool:
        """As an answer does in its sentence."""
        return self._share_with(other, lambda ours, theirs: ours in theirs and ours != theirs) > 0.5

    def _share_with(self, other: "Trial", relation: Callable[[str, str], bool]) -> float:
        both = self.answers.keys() & other.answers.keys()
        texts = ([each.answers[row][1].text.strip() for each in (self, other)] for row in both)
        return sum(relation(*pair) for pair in texts) / max(len(both), 1)

    def no_answer_marker(self) -> str | None:
        """A word that ends every context, or the one text that comes without an offset where all others have one."""
        pairs = [(context, answer.text) for context, answer in self.answers.values()]
        marker = end_marker(end_words({context for context, _ in pairs}, pairs))
        loose = Counter(answer.text for _, answer in self.answers.values() if answer.answer_start is None)
        is_nowhere = any(each.answer_start is None and not self.evidence[at] for at, (_, each) in self.answers.items())
        return marker or (min(loose) if self.has_offsets and len(loose) == 1 and is_nowhere else None)


def answer_trials(rows: list[Record], question: str, context: str, exploded: list[str]) -> Iterator[Trial]:
    """The best way to read each column as answers. One that is the question or the context, or holds them, is not."""
    columns = [each for each in columns_of(rows) if not (overlap(each, question) or overlap(each, context))]
    columns = [each for each in columns if not _has_word(each, _NOT_ANSWERS)]
    likely, offsets = likely_columns("answers", columns), list(_offset_columns(columns))
    for answers in dict.fromkeys([*likely, *columns]):
        if overlap(answers, question) or overlap(answers, context):
            continue
        # A model's offsets go only with a model's answers.
        is_of_a_model = _has_word(answers, _OF_A_MODEL)
        own = [each for each in offsets if is_of_a_model or not _has_word(each["answer_start"], _OF_A_MODEL)]
        best = _best_trial(rows, {"question": question, "context": context, "answers": answers}, [{}, *own], exploded)
        is_named = (answers in likely and _NAMES_ANSWERS.search(answers.lower())) or "answer" in answers.lower()
        is_named = is_named or (last_name(question), last_name(answers)) == ("q", "a")
        yield replace(best, is_named=bool(is_named) and not _is_offset(answers))
    # Offsets without a text prove little, so their names must say what they are: `start_page` does not.
    for each in offsets:
        if _NAMES_A_SPAN.fullmatch(last_name(each["answer_start"])):
            best = _best_trial(rows, {"question": question, "context": context}, [each], exploded)
            is_misfit = bool(best.evidence) and not best.fits
            yield replace(best, is_named=best.is_read_by_default and is_misfit)  # so that the misfit is told


def _has_word(column: str, word: re.Pattern[str]) -> bool:
    return any(map(word.fullmatch, re.split("[._]", snake_case(column))))


def _is_offset(column: str) -> bool:
    return bool(re.search(r"(^|_)(start|begin|end)s?(_|$)", last_name(column)))


def _offset_columns(columns: list[str]) -> Iterator[dict[str, str]]:
    """Each column of starts, with that of its ends if there is one."""
    by_name = {column.lower(): column for column in columns}
    for column in columns:
        if last_name(column) in OFFSET_KEYS or re.search("start|begin", last_name(column)):
            end = by_name.get(re.sub("start|begin", "end", column.lower()))
            yield {"answer_start": column} | ({"answer_end": end} if end else {})


def _best_trial(rows: list[Record], roles: dict[str, str], offsets: list[dict[str, str]], exploded: list[str]) -> Trial:
    trials: list[Trial] = []
    for own in offsets:
        settings = Input(columns=Columns(**roles, **own), explode=exploded)
        for unit in _units(rows, roles.get("answers", "")):
            trials.append(_try(rows, roles | own, Roles.of(settings, False), unit))
            if not trials[-1].has_offsets or trials[-1].score >= _EXACT:
                break
        if "answers" in roles and (not trials[0].evidence or trials[-1].score >= _EXACT):
            break
    best = max(trials, key=lambda trial: trial.score)
    rivals = (each for each in trials if each.columns == best.columns and each.score == best.score)
    return replace(best, other_unit=next((each.offset_unit for each in rivals if each.answers != best.answers), None))


def _units(rows: list[Record], answers: str) -> list[str]:
    """The likeliest first. Rows may not show how doccano counts until an emoji comes, so its shapes must."""
    firsts = [cell[0] for row in rows if isinstance(cell := row.get(answers), list) and cell]
    is_doccano = any(
        (answers in ("label", "labels") and isinstance(first, list) and list(map(type, first)) == [int, int, str])
        or (answers == "entities" and isinstance(first, dict) and "start_offset" in first)
        for first in firsts
    )
    return sorted(get_args(OffsetUnit), key=lambda unit: not (is_doccano and unit == "utf16_crlf"))


def _try(rows: list[Record], columns: dict[str, str], roles: Roles, unit: str) -> Trial:
    evidence, answers, has_offsets, context = {}, {}, False, Context("")
    for number, record in enumerate(rows):
        row, text = roles.read(record)
        if row.problem or not text:
            continue
        context = context if context.text == text else Context(text)
        try:
            given = parse_answers(row.answers, row.starts, row.ends, text)[:_JUDGED_ANSWERS]
        except UnreadableError:
            evidence[number] = 0.0
            continue
        if placed := [place(each, context, unit, repair=False) for each in given]:
            worths = [_worth(*pair, text, unit, row.answers, columns) for pair in zip(given, placed, strict=True)]
            evidence[number], answers[number] = sum(worths) / len(worths), (text, placed[0])
            has_offsets |= given[0].start is not None
    return Trial(columns, unit, evidence, answers, has_offsets)


def _worth(
    given: GivenAnswer, placed: PlacedAnswer, context: str, unit: str, cell: Any, columns: dict[str, str]
) -> float:
    if placed.start is None:
        # A rating or a class occurs in many a text, and a copy of the context in its own.
        is_code = len(given.text) < 3 and (given.text.isdigit() or isinstance(cell, int | float))
        text = given.text.strip()
        occurs = not is_code and text in context and text != context.strip() and mentions(context, text)
        return _SOMEWHERE if occurs else 0.0
    if given.text:
        return _EXACT
    # Any two numbers give whole words if they count words, so that is for their names to say.
    names = f"{_start_key(cell)} {columns.get('answer_start', '')}".lower()
    if placed.cuts_word or (unit == "words") != bool(re.search("token|word", names)):
        return 0.0
    return _WHOLE_WORDS if placed.text == placed.text.strip() else _RAGGED


def _start_key(cell: Any) -> str:
    """The one that is read. Prodigy's spans have a token_start beside their start."""
    return next((key for key in OFFSET_KEYS if re.search(f"""['"]{key}['"]""", str(cell))), "")


# Which of the columns that were tried as answers `init` takes, and which it names beside that.


def choose_answers(ranked: list[Trial], guess: Guess) -> dict[str, str]:
    """`ranked` has the likeliest first. Returns the columns of the answers that it takes or proposes."""
    credible = [each for each in ranked if each.is_credible]
    main = [each for each in credible if each.evidence and not each.is_secondary]
    if any(each.fits or each.is_called_answer for each in main):
        credible = [each for each in credible if not each.is_secondary]
    if not any(trial.fits for trial in credible) and (doubtful := _doubt_answers(ranked, guess)):
        # A run takes the usual column anyway.
        if doubtful[0].is_read_by_default or (guess.takes_free_answers and doubtful[0].is_credible):
            guess.columns |= _answer_roles(doubtful[0])
        else:
            guess.seconds["answers"] = list(map(_answer_roles, doubtful))
        return _answer_roles(doubtful[0])
    if not credible:
        _name_free_texts(ranked, guess)
        return {}
    best = credible[0]
    for other in credible[1:]:  # of an answer and the sentence that holds it, the shorter is meant
        is_named_as_well = other.is_named >= best.is_named and other.is_called_answer >= best.is_called_answer
        if is_named_as_well and other.lies_inside(best) and other.share >= best.share - 0.1:
            best = other
    _take(best, guess)
    guess.doubt("answers", best.column, list(map(_answer_roles, _rivals(best, ranked))))
    return _answer_roles(best)


def _doubt_answers(ranked: list[Trial], guess: Guess) -> list[Trial]:
    """Where no column is both credible and fitting, those that are either are proposed."""
    if named := [each for each in ranked if each.is_credible and each.evidence]:
        named.sort(key=lambda each: (each.is_secondary, not each.has_usual_name))
        if guess.takes_free_answers:
            guess.doubt("answers", named[0].column, list(map(_answer_roles, named[1:])))
            return named[:1]
        guess.warnings.append(
            "no column's answers lie in most of their contexts: "
            f"{listing([f'{each.column} in {each.share:.0%}' for each in named], 8)}. "
            "Name the right one in input.columns.answers; if its answers are not spans, also set labels.target: text"
        )
        return named[:1]
    lying = [each for each in ranked if each.fits and "answers" in each.columns]
    outermost = [each for at, each in enumerate(lying) if not any(overlap(each.column, o.column) for o in lying[:at])]
    if fitting := outermost[:NAMED_SECONDS]:
        guess.warnings.append(
            f"no answers are taken, but {' or '.join(each.column for each in fitting)} lies in the contexts. "
            "If it holds the right answers, and not a model's, name it in input.columns.answers"
        )
    return fitting


def _name_free_texts(ranked: list[Trial], guess: Guess) -> None:
    """For a model that writes its answers, any other column of phrases may hold them."""
    phrases = [each.column for each in ranked if any(" " in answer.text for _, answer in each.answers.values())]
    if phrases and guess.takes_free_answers:
        guess.seconds["answers"] = [{"answers": column} for column in phrases[:NAMED_SECONDS]]
        names = " or ".join(phrases[:NAMED_SECONDS])
        guess.warnings.append(f"no answers are taken. If {names} holds them, name it in input.columns.answers")


def _rivals(best: Trial, ranked: list[Trial]) -> list[Trial]:
    """Those that give other answers, and could be meant as well."""
    rivals: list[Trial] = []
    for trial in ranked:
        is_related = trial.fits and (trial.lies_inside(best) or best.lies_inside(trial))
        is_written = trial.is_called_answer and trial.answers and trial.column not in verdict_columns(best.column)
        is_likely = trial.is_credible and (trial.fits or is_written)  # the latter in free words
        is_part = "answers" not in trial.columns and overlap(trial.column, best.column)
        is_new = not any(trial.agrees_with(each) for each in (best, *rivals))
        if (is_related or is_likely) and is_new and not (is_part or trial.is_of_a_model):
            rivals.append(trial)
    return rivals


def _answer_roles(trial: Trial) -> dict[str, str]:
    return {role: name for role, name in trial.columns.items() if role.startswith("answer")}


def _take(trial: Trial, guess: Guess) -> None:
    guess.columns |= _answer_roles(trial)
    if trial.offset_unit != "characters" or trial.other_unit:
        guess.options["offset_unit"] = trial.offset_unit
    guess.doubt("offset_unit", trial.offset_unit, [{"offset_unit": trial.other_unit}] if trial.other_unit else [])
    if marker := trial.no_answer_marker():
        guess.options["no_answer"] = [marker]
    misplaced = [at for at, worth in trial.evidence.items() if not worth]
    misplaced = [at for at in misplaced if at not in trial.answers or trial.answers[at][1].text != marker]
    if misplaced and not guess.takes_free_answers:
        guess.warnings.append(
            f"the answers of {len(misplaced):,} of {len(trial.evidence):,} rows tried seem out of place; "
            "`chunker check` shows them. If they are not meant as spans, set labels.target: text"
        )
