"""How many windows `resample` takes of each group. These numbers hold for every epoch."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from chunker.arrays import Array
from chunker.errors import warn
from chunker.text import comma_list, count, quote
from chunker.training.groups import Groups, group_name

_MOST_GROWTH = 100  # of an epoch by weights; more is surely a mistake, and may not fit in memory


class GroupSizes(NamedTuple):
    """For each group, a number of windows with an answer, and one of windows without."""

    answers: Array
    negatives: Array

    @property
    def windows(self) -> Array:
        return np.asarray(self.answers + self.negatives)


def quotas_by_ratio(available: GroupSizes, negatives_per_answer: float) -> GroupSizes:
    """Take every answer, and so many negatives for each, if its group has them."""
    # The running sum is rounded, or a ratio such as 0.1 would give small groups no negatives at all.
    running_sum = np.round(float(negatives_per_answer) * np.cumsum(available.answers))
    wanted = np.diff(running_sum, prepend=0)
    return GroupSizes(available.answers, np.minimum(wanted, available.negatives).astype(int))


def warn_of_groups_without_answers(available: GroupSizes, groups: Groups) -> None:
    left_out = (available.answers == 0) & (available.negatives > 0)
    if left_out.any():
        negatives = int(available.negatives[left_out].sum())
        warn(
            f"resample by {groups.by} leaves out {count(negatives, 'negative')} in "
            f"{count(int(left_out.sum()), 'group')} without any answer: {_list_names(groups, left_out, limit=3)}. "
            "To draw from such a group, give weights, or leave out by="
        )


def quotas_by_weight(quotas: GroupSizes, weights: Array, groups: Groups) -> GroupSizes:
    """Enlarge the quotas to the shortest epoch in which each group has its share, and keeps all its answers."""
    has_weight = weights > 0
    usual = np.where(has_weight, quotas.windows, 0)
    if not usual.any():
        raise ValueError("no group with a weight above 0 has an answer, so an epoch would be empty. Raise a weight.")
    windows_per_weight = np.divide(usual, weights, out=np.zeros(len(usual)), where=has_weight)
    sizes = np.round(weights * windows_per_weight.max())
    if not sizes.sum() <= _MOST_GROWTH * usual.sum():
        name = groups.names[windows_per_weight.argmax()]
        raise ValueError(
            f"these weights make an epoch over {_MOST_GROWTH} times as long, since it keeps every answer of "
            f"{quote(name)}. Raise that group's weight, or select a part of it first."
        )
    sizes = np.maximum(sizes, has_weight).astype(int)  # so that no share is rounded to nothing
    answers = np.round(sizes * quotas.answers / np.maximum(usual, 1)).astype(int)
    return GroupSizes(answers, sizes - answers)


def checked_weights(given: Mapping[Any, float], available: GroupSizes, groups: Groups) -> Array:
    """Return a weight for each group. Those that have windows need one, and no other may have one."""
    if not hasattr(given, "items"):
        raise ValueError(f"weights must be a dict with a number for each group, not a {type(given).__name__}")
    has_windows = available.windows > 0
    positions = {groups.names[at]: at for at in np.flatnonzero(has_windows).tolist()}
    weights = np.where(has_windows, np.nan, 0)
    for key, weight in given.items():
        name = group_name(groups.by, key)
        if name not in positions:
            raise ValueError(
                f"weights names {quote(key, 200)}, but no window has that {groups.by}. "
                f"The groups are {_list_names(groups, has_windows)}"
            )
        if not (isinstance(weight, Real) and 0 <= weight < math.inf):
            raise ValueError(f"the weight of {quote(key)} must be a number from 0 up, not {quote(weight)}")
        if not np.isnan(weights[positions[name]]):
            raise ValueError(f"weights names the group {quote(name, 200)} twice. Remove one of the two.")
        weights[positions[name]] = weight
    missing = np.isnan(weights)
    if missing.any():
        raise ValueError(f"weights lacks {_list_names(groups, missing)}. Give every group one; 0 leaves a group out.")
    return weights


def _list_names(groups: Groups, is_meant: Array, limit: int = 20) -> str:
    return comma_list([quote(groups.names[at], 200) for at in np.flatnonzero(is_meant).tolist()], limit)
