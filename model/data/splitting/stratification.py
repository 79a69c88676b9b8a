"""Stratified assignment of groups to splits: a greedy pass, then local search on a chi-squared cost."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.errors import ProgressCallback

_SIZE_WEIGHT = 3.0
"""The weight of the image count, relative to all class counts together."""
_ABSENCE_COST = 2.0
"""The cost of a split that lacks a class, if the class is in enough groups to be in every split."""
_MOVE_COST = 0.05
"""The least decrease in cost for which a group leaves its current split."""
_MIN_IMPROVEMENT = 1e-3
_MAX_PASSES = 20
_SIZE_COLUMN = 0


class Group(NamedTuple):
    """Images that must be in one split."""

    class_ids: Sequence[Sequence[int]]
    """The class id of each box of each image."""
    current_split: int | None
    """The index of the split that the group should preferably stay in."""


def stratify_groups(
    groups: Sequence[Group], fractions: Sequence[float], progress: ProgressCallback
) -> list[int]:
    """Return the split index of each group, so that each split has its fraction of the images and classes.

    `fractions` are positive and sum to 1; the first is the training split's. The order of `groups` breaks
    ties, so shuffle them for a random split.
    """
    table = _ContingencyTable(groups, fractions)
    splits = [group.current_split or 0 for group in groups]
    for index, group in enumerate(groups):
        if group.current_split is not None:
            table.add_group(index, group.current_split, 1)
    # Large groups and rare classes have the fewest good choices, so they go first.
    new_indices = [index for index, group in enumerate(groups) if group.current_split is None]
    for index in sorted(new_indices, key=table.get_dominance, reverse=True):
        splits[index] = int(np.argmin(table.compute_costs(index)))
        table.add_group(index, splits[index], 1)
    for _ in range(_MAX_PASSES):
        previous_splits = splits.copy()
        for index, group in enumerate(groups):
            progress(index, len(groups))
            table.add_group(index, splits[index], -1)
            costs = table.compute_costs(index)
            costs[splits[index]] -= _MIN_IMPROVEMENT
            if group.current_split is not None:
                costs[group.current_split] -= _MOVE_COST
            splits[index] = costs.index(min(costs))
            table.add_group(index, splits[index], 1)
        if splits == previous_splits:
            break
    return splits


class _ContingencyTable:
    """Counts by split and column. The columns are all images, and each class's images and boxes."""

    def __init__(self, groups: Sequence[Group], fractions: Sequence[float]) -> None:
        self._rows = [list(_count_columns(group).items()) for group in groups]
        totals = Counter[int]()
        group_counts = Counter[int]()
        for row in self._rows:
            for column, count in row:
                totals[column] += count
                group_counts[column] += 1
        self._totals = totals
        image_count = totals[_SIZE_COLUMN]
        # Scaling a column by its count per image makes dense and sparse classes matter equally.
        weights = {
            column: totals[column - 1] / total if _is_box_column(column) else 1.0
            for column, total in totals.items()
        }
        class_total = sum(weights[column] * total for column, total in totals.items()) - image_count
        weights[_SIZE_COLUMN] = _SIZE_WEIGHT * max(class_total / image_count, 1)
        self._counts = [dict.fromkeys(totals, 0) for _ in fractions]
        self._scales = [
            {column: weights[column] / (fraction * total) for column, total in totals.items()}
            for fraction in fractions
        ]
        self._absence_costs = [
            {column: _ABSENCE_COST if group_counts[column] >= len(fractions) else 0.0 for column in totals}
            for _ in fractions
        ]
        # No class may be missing from training, and no split may be empty, whatever that costs.
        prohibitive_cost = 10 * weights[_SIZE_COLUMN] * image_count / min(fractions)
        self._absence_costs[0] = dict.fromkeys(totals, prohibitive_cost)
        for costs in self._absence_costs[1:]:
            costs[_SIZE_COLUMN] = prohibitive_cost

    def get_dominance(self, index: int) -> float:
        """Return the largest fraction of any column that group `index` holds."""
        return max(count / self._totals[column] for column, count in self._rows[index])

    def add_group(self, index: int, split: int, sign: int) -> None:
        """Add group `index` to `split`, or remove it if `sign` is -1."""
        counts = self._counts[split]
        for column, count in self._rows[index]:
            counts[column] += sign * count

    def compute_costs(self, index: int) -> list[float]:
        """Return the cost of adding group `index` to each split, up to a constant that they share."""
        costs = []
        for counts, scales, absence_costs in zip(
            self._counts, self._scales, self._absence_costs, strict=True
        ):
            cost = 0.0
            for column, count in self._rows[index]:
                present_count = counts[column]
                cost += scales[column] * count * (2 * present_count + count)
                if not present_count:
                    cost -= absence_costs[column]
            costs.append(cost)
        return costs


def _count_columns(group: Group) -> Counter[int]:
    """Return the group's counts: class c has columns 2c + 3 and 2c + 4, and background images column 1."""
    counts = Counter({_SIZE_COLUMN: len(group.class_ids)})
    for class_ids in group.class_ids:
        counts.update([2 * class_id + 3 for class_id in set(class_ids)] or [1])
        counts.update(2 * class_id + 4 for class_id in class_ids)
    return counts


def _is_box_column(column: int) -> bool:
    return column != _SIZE_COLUMN and column % 2 == 0
