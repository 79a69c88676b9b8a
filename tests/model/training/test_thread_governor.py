from contextlib import closing

import pytest
import torch

from model.training import thread_governor
from model.training.thread_governor import CpuTimes, ThreadGovernor


@pytest.fixture(autouse=True)
def use_four_threads():
    original_count = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(original_count)


def collect_thread_counts(monkeypatch, readings):
    monkeypatch.setattr(thread_governor, "read_cpu_times", map(CpuTimes._make, readings).__next__)
    counts = []
    with closing(ThreadGovernor()) as governor:
        for _ in readings[1:]:
            governor.update_thread_count()
            counts.append(torch.get_num_threads())
    return counts


def test_thread_count_follows_the_free_cores_and_is_restored(monkeypatch):
    readings = [(0, 0, 100), (1, 3, 101), (2, 5, 101), (2.1, 5, 101), (3, 7, 110), (4, 7.1, 110)]
    assert collect_thread_counts(monkeypatch, readings) == [4, 2, 2, 4, 1]
    assert torch.get_num_threads() == 4


def test_thread_count_is_unchanged_where_idle_time_is_unknown(monkeypatch):
    assert collect_thread_counts(monkeypatch, [(0, 0, 0), (1, 1, 0)]) == [4]
