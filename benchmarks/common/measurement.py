"""Measures wall-clock time and peak memory."""

import resource
import sys
import time
from collections.abc import Callable


def time_call[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Call `function` and return the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def measure_seconds(function: Callable[[], object]) -> float:
    """Call `function` and return the elapsed seconds."""
    return time_call(function)[0]


def get_peak_memory_megabytes() -> float:
    """Return this process's peak resident set size."""
    # ru_maxrss is in bytes on macOS and in kilobytes on Linux.
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte
