"""Measures how long the main thread is blocked while other threads work."""

import time
from collections.abc import Callable

from tests.support.waiting import wait_until

_TIMEOUT_SECONDS = 300


def measure_longest_stall(condition: Callable[[], object], *, poll_seconds: float = 0.001) -> float:
    """Wait until `condition()` is truthy, and return the longest interval between two polls, in seconds.

    Qt's event loop runs meanwhile, if there is one. Raises `TimeoutError`.
    """
    longest_seconds = 0.0
    last_poll_time = time.perf_counter()

    def poll_condition() -> object:
        nonlocal longest_seconds, last_poll_time
        now = time.perf_counter()
        longest_seconds = max(longest_seconds, now - last_poll_time)
        last_poll_time = now
        return condition()

    if not wait_until(poll_condition, _TIMEOUT_SECONDS, poll_seconds=poll_seconds):
        raise TimeoutError(f"the condition was still false after {_TIMEOUT_SECONDS} s")
    return longest_seconds
