"""How each sample's windows rank for `windows.top_k`, with 0 for the best. Ties go to the earlier window."""

from collections.abc import Sequence

import numpy as np

from chunker.arrays import Array, bounds_of, in_groups, pair_keys, ranges, run_starts, to_arrow, to_numpy
from chunker.windows.bm25 import SCORE_SCALE, Queries, Stretches, bm25_scores
from chunker.windows.cutting import Cuts
from chunker.windows.ranker import Lesson, part_bounds
from chunker.windows.samples import Samples
from chunker.windows.words import split_words

_WORST_RANK_OF_FIRST = 2  # since titles, names and dates stand at the start, in words that no question has
_WINDOWS_AT_ONCE = 1 << 13


class WordRanking:
    """Ranks one unit's windows by the words that they hold."""

    def __init__(self, samples: Samples) -> None:
        contexts = samples.batch["context"]
        used, document = np.unique(to_numpy(contexts.indices), return_inverse=True)
        documents = contexts.dictionary.take(to_arrow(used)).to_pylist()
        questions: dict[str, int] = {}
        self._question = np.array([questions.setdefault(each, len(questions)) for each in samples.values("question")])
        self._words = split_words([*documents, *questions])
        self._question_places = self._words.text_places[len(documents) :]
        self._context_place = self._words.text_places[document]
        self._context_length = np.array(list(map(len, documents)), np.int64)[document]

    def ranks(self, cuts: Cuts, edges: Array, lessons: Sequence[Lesson | None]) -> Array:
        """Rank windows that start and end at these characters. A sample without a lesson goes by its question."""
        distinct = list({id(lesson): lesson for lesson in lessons if lesson}.values())
        numbers = {id(lesson): number for number, lesson in enumerate(distinct)}
        lesson_number = np.array([numbers.get(id(lesson), -1) for lesson in lessons], np.int64)

        start, stop = edges.T + self._context_place[cuts.sample]
        windows = Stretches(cuts.sample, start, stop, cuts.size)
        scores = bm25_scores(self._words.numbers, self._words.places, self._queries(distinct, lesson_number), windows)

        parts = np.array([lesson.parts for lesson in distinct])
        for batch in in_groups(np.flatnonzero(lesson_number[cuts.sample] >= 0), _WINDOWS_AT_ONCE):
            sample = cuts.sample[batch]
            scores[batch] += _place_scores(edges[batch], self._context_length[sample], parts[lesson_number[sample]])
        return _with_first_window_high(cuts, _ranks(cuts, scores))

    def _queries(self, lessons: list[Lesson], lesson_number: Array) -> Queries:
        """List the words of each sample's lesson, or else those of its question."""
        words = self._words
        word_bounds = words.places.searchsorted(self._question_places)
        of_questions = _distinct_terms(words.numbers[word_bounds[0] :], np.diff(word_bounds))
        sizes = np.bincount(of_questions.sample, minlength=len(word_bounds) - 1).tolist()
        terms = of_questions.term.tolist()
        weights = of_questions.weight.tolist()
        for lesson in lessons:
            present = [word for word in lesson.words if word in words.vocabulary]
            sizes.append(len(present))
            terms += [words.vocabulary[word] for word in present]
            weights += [lesson.words[word] for word in present]

        first_lesson = len(sizes) - len(lessons)
        query = np.where(lesson_number < 0, self._question, first_lesson + lesson_number).astype(np.int64)
        per_sample = np.array(sizes, np.int64)[query]
        chosen = ranges(bounds_of(sizes)[query], per_sample)
        sample = np.repeat(np.arange(len(query)), per_sample)
        return Queries(sample, np.array(terms, np.int64)[chosen], np.array(weights)[chosen])


def ranks_by_tokens(samples: Samples, ids: Array, cuts: Cuts) -> Array:
    """Rank as outputs up to format 5 do: by the ids that a window shares with its question."""
    question_length = samples.array("question_length")
    queries = _distinct_terms(ids[ranges(samples.array("question_at"), question_length)], question_length)
    start = samples.array("context_at")[cuts.sample] + cuts.first
    windows = Stretches(cuts.sample, start, start + cuts.size, cuts.size)
    return _ranks(cuts, bm25_scores(ids, np.arange(len(ids)), queries, windows))


def _distinct_terms(terms: Array, lengths: Array) -> Queries:
    """Make a query of each text, whose terms lie end to end. Each distinct term has the weight 1."""
    keys = np.sort(pair_keys(np.repeat(np.arange(len(lengths)), lengths), terms))
    text, term = np.divmod(keys[run_starts(keys)], 1 << 32)
    return Queries(text, term, np.ones(len(term)))


def _place_scores(edges: Array, context_lengths: Array, parts: Array) -> Array:
    """Score windows by the logarithm of the mean of `parts` over their characters."""
    start = edges[:, :1]
    stop = edges[:, 1:]
    shared = np.diff(part_bounds(context_lengths).clip(start, stop))
    total = shared.sum(axis=1)
    mean = np.divide((shared * parts).sum(axis=1), total, out=np.ones(len(total)), where=total > 0)
    return np.asarray(np.rint(SCORE_SCALE * np.log(mean)))


def _ranks(cuts: Cuts, scores: Array) -> Array:
    ranks = np.empty_like(cuts.sample)
    ranks[np.lexsort([-scores, cuts.sample])] = cuts.window_index
    return ranks


def _with_first_window_high(cuts: Cuts, ranks: Array) -> Array:
    rank_of_first = ranks[np.arange(len(ranks)) - cuts.window_index]
    is_passed = (ranks >= _WORST_RANK_OF_FIRST) & (ranks < rank_of_first)
    return np.where(cuts.window_index == 0, np.minimum(ranks, _WORST_RANK_OF_FIRST), ranks + is_passed)
