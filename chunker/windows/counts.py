"""What happened to rows, answers and windows. Counts of parts add up to those of the whole."""

from pydantic import BaseModel


class Counts(BaseModel, frozen=True):
    rows: int = 0  # read: always samples + rejected
    samples: int = 0
    rejected: int = 0
    unanswerable: int = 0
    answers: int = 0  # placed, in the rows that were chunked
    repaired: int = 0
    dropped_answers: int = 0  # not placed, from a row that keeps another
    lost_answers: int = 0  # placed, but in no window
    windows: int = 0
    answer_windows: int = 0
    partial_windows: int = 0  # before any are dropped
    dropped_windows: int = 0
    tokens: int = 0
    cut_questions: int = 0
    special_text_rows: int = 0
    offset_drift_rows: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(**{name: value + getattr(other, name) for name, value in self})
