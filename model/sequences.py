"""Sampling and ranking of sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def sample_evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Return at most `count` evenly spaced items, starting with the first."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def rank_within_groups(groups: NDArray[Any], scores: NDArray[Any] | None = None) -> NDArray[np.intp]:
    """Return each row's zero-based rank among the rows with the same value in `groups`, shape (N,).

    Rows are ranked by descending `scores`. Ties, and all rows if `scores` is None, rank in row order.
    """
    order = np.argsort(groups, kind="stable") if scores is None else np.lexsort((-scores, groups))
    sorted_groups = groups[order]
    positions = np.arange(len(order))
    group_starts = positions.copy()
    group_starts[1:] *= sorted_groups[1:] != sorted_groups[:-1]
    ranks = np.empty_like(order)
    ranks[order] = positions - np.maximum.accumulate(group_starts)
    return ranks
