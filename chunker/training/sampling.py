"""Which windows `resample` draws in an epoch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array, bounds_of
from chunker.training.groups import Groups
from chunker.training.quotas import (
    GroupSizes,
    checked_weights,
    quotas_by_ratio,
    quotas_by_weight,
    warn_of_groups_without_answers,
)
from chunker.windows.source import WindowSource


class Sampling(NamedTuple):
    quotas: GroupSizes
    sample_groups: Array | None  # the group of each `sample_index`; None if all are one
    seed: int
    selected: Array | None = None  # the rows that `select` took of a draw, which are those of epoch 0

    def rows(self, source: WindowSource, among: Array, epoch: int) -> Array:
        random = np.random.default_rng([self.seed, epoch])
        if self.selected is None:
            return self._fill_quotas(source, among, random)
        if epoch == 0:
            return self.selected.copy()
        return self._replace_negatives(source, among, self.selected, random)

    def _fill_quotas(self, source: WindowSource, among: Array, random: np.random.Generator) -> Array:
        has_answer = source.numbers("has_answer", among)
        drawn = []
        for places, answers, negatives in zip(self._places_by_group(source, among), *self.quotas, strict=True):
            drawn.append(_draw_evenly(places[has_answer[places]], answers, random))
            drawn.append(_draw_evenly(places[~has_answer[places]], negatives, random))
        in_order = np.sort(np.concatenate(drawn))
        return np.asarray(among[in_order])

    def _replace_negatives(self, source: WindowSource, among: Array, rows: Array, random: np.random.Generator) -> Array:
        """Draw only from the samples of these rows, since a selection may keep training from evaluation."""
        others = among[~source.numbers("has_answer", among)]
        others = others[np.isin(source.numbers("sample_index", others), source.numbers("sample_index", rows))]
        negatives = np.flatnonzero(~source.numbers("has_answer", rows))
        old_by_group = self._places_by_group(source, rows[negatives])
        new_by_group = self._places_by_group(source, others)
        replaced = rows.copy()
        for old, new in zip(old_by_group, new_by_group, strict=True):
            replaced[negatives[old]] = random.choice(others[new], len(old), replace=len(old) > len(new))
        return replaced

    def _places_by_group(self, source: WindowSource, rows: Array) -> list[Array]:
        """Return for each group the positions of its windows among these rows."""
        numbers = _group_numbers(source, rows, self.sample_groups)
        sizes = np.bincount(numbers, minlength=len(self.quotas.answers))
        return np.split(np.argsort(numbers, kind="stable"), bounds_of(sizes)[1:-1])


def plan_sampling(
    source: WindowSource,
    among: Array,
    negatives_per_answer: float,
    seed: int,
    groups: Groups | None,
    weights: Mapping[Any, float] | None,
) -> Sampling:
    """Settle how many of these rows each group gives to an epoch."""
    sample_groups = groups.numbers if groups else None
    group_count = len(groups.names) if groups else 1
    numbers = _group_numbers(source, among, sample_groups)
    has_answer = source.numbers("has_answer", among)
    available = GroupSizes(
        answers=np.bincount(numbers[has_answer], minlength=group_count),
        negatives=np.bincount(numbers[~has_answer], minlength=group_count),
    )
    quotas = quotas_by_ratio(available, negatives_per_answer)
    if groups and weights is not None:
        quotas = quotas_by_weight(quotas, checked_weights(weights, available, groups), groups)
    elif groups and negatives_per_answer:
        warn_of_groups_without_answers(available, groups)
    return Sampling(quotas, sample_groups, seed)


def _group_numbers(source: WindowSource, rows: Array, sample_groups: Array | None) -> Array:
    if sample_groups is None:
        return np.zeros(len(rows), np.int8)
    return np.asarray(sample_groups[source.numbers("sample_index", rows)])


def _draw_evenly(pool: Array, wanted: int, random: np.random.Generator) -> Array:
    """Draw so that none of the pool is taken again before all have been."""
    if not wanted:
        return pool[:0]
    rounds, rest = divmod(wanted, len(pool))
    return np.concatenate([np.tile(pool, rounds), random.choice(pool, rest, replace=False)])
