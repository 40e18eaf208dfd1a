"""Made-up leases, whose clauses do not use the words of the questions."""

import random

from tests.support import row

LAW, MONEY = "Whose rules apply?", "How much?"
WINDOWS = {"max_length": 96, "stride": 32}
COUNTRIES = ["Norway", "Spain", "Wales", "Peru", "Japan", "Kenya"]
FILLER = "the tenant shall keep house garden door window roof clean dry and in good order at all times"


def lease(number, clauses=50):
    """Its text, and for each question the answer with its offset."""
    chance = random.Random(number)
    answers = {
        LAW: f"governed by the law of {chance.choice(COUNTRIES)}",
        MONEY: f"{chance.randrange(100, 999)} crowns",
    }
    lines = [" ".join(chance.choices(FILLER.split(), k=14)) + "." for _ in range(clauses)]
    lines.insert(chance.randrange(20, clauses), f"This lease is {answers[LAW]}.")
    lines.insert(chance.randrange(20, clauses), f"Monthly rent: {answers[MONEY]}.")
    text = "\n".join([f"Lease {number}", *lines])
    return text, {question: (answer, text.index(answer)) for question, answer in answers.items()}


def lease_rows(numbers):
    return [
        row(text, answer, question=question, id=f"{number} {question}")
        for number in numbers
        for text, answers in [lease(number)]
        for question, answer in answers.items()
    ]
