import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from model.sequences import rank_within_groups, sample_evenly


def test_sample_evenly_returns_at_most_count_items():
    assert sample_evenly(range(10), 4) == [0, 2, 5, 7]
    assert sample_evenly("ab", 5) == ["a", "b"]
    assert sample_evenly([], 5) == []


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 4)), max_size=20))
def test_rank_within_groups_counts_preceding_rows(rows):
    groups, scores = np.array(rows, int).reshape(-1, 2).T
    expected_by_order = [np.sum(groups[:index] == group) for index, group in enumerate(groups)]
    expected_by_score = [
        np.sum((groups == group) & (scores > score)) + rows[:index].count((group, score))
        for index, (group, score) in enumerate(rows)
    ]
    assert rank_within_groups(groups).tolist() == expected_by_order
    assert rank_within_groups(groups, scores).tolist() == expected_by_score
