"""Which of the columns that were tried as answers `init` takes, and which it names beside that."""

from chunker.build.init.answer_columns import Trial
from chunker.build.init.text_columns_guess import NAMED_SECONDS, Guess
from chunker.inputs.annotations import verdict_columns
from chunker.inputs.fields import overlap
from chunker.text import listing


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
