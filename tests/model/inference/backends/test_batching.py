import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from model.inference.backends.batching import DynamicBatcher


def run_behind_blocked_batch(items, run_batch, max_batch_size):
    """Submit `items`, keyed by parity, while a first batch runs. Return the futures and later batches."""
    batches = []
    has_started = threading.Event()

    def record_batch(batch):
        if has_started.is_set():
            batches.append(batch)
            return run_batch(batch)
        has_started.set()
        while len(batcher._pending) < len(items):
            threading.Event().wait(0.001)
        return batch

    batcher = DynamicBatcher(record_batch)
    with ThreadPoolExecutor(len(items) + 1) as executor:
        executor.submit(batcher.run_item, 0, 0, 1)
        assert has_started.wait(30)
        futures = [executor.submit(batcher.run_item, item, item % 2, max_batch_size) for item in items]
    return futures, batches


def test_waiting_items_form_power_of_two_batches_by_key():
    items = [*range(0, 22, 2), 1, 3]
    futures, batches = run_behind_blocked_batch(items, lambda batch: [-item for item in batch], 6)
    assert [future.result() for future in futures] == [-item for item in items]
    assert sorted((batch[0] % 2, len(batch)) for batch in batches) == [(0, 1), (0, 2), (0, 4), (0, 4), (1, 2)]
    assert all(len({item % 2 for item in batch}) == 1 for batch in batches)


def test_error_reaches_only_the_callers_in_its_batch():
    futures, _ = run_behind_blocked_batch([2, 4, 1, 3], lambda batch: [1 / (item % 2) for item in batch], 4)
    for future in futures[:2]:
        with pytest.raises(ZeroDivisionError):
            future.result()
    assert [future.result() for future in futures[2:]] == [1, 1]


def test_each_caller_gets_its_own_result_and_batches_never_overlap():
    lock = threading.Lock()

    def run_batch(batch):
        assert lock.acquire(blocking=False)
        threading.Event().wait(0.0002)
        lock.release()
        return [-item for item in batch]

    batcher = DynamicBatcher(run_batch)
    items = Random(0).choices(range(1000), k=500)
    with ThreadPoolExecutor(16) as executor:
        results = list(executor.map(lambda item: batcher.run_item(item, item % 3, 8), items))
    assert results == [-item for item in items]
