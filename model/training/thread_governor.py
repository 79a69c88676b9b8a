"""Matches PyTorch's thread count to the cores that other programs leave free.

On Linux, OpenMP threads busy-wait at each barrier. With two threads and one free core, a training step took
nine times as long as with one thread. Shorter busy-waits cost 15% on idle cores, and recover only part.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch

_MIN_INTERVAL_SECONDS = 0.5


class CpuTimes(NamedTuple):
    """Cumulative seconds."""

    wall: float
    process: float
    idle: float
    """Summed over all cores. 0 if the system does not report it."""


def read_cpu_times() -> CpuTimes:
    idle_seconds = 0.0
    with suppress(OSError):
        idle_seconds = float(Path("/proc/uptime").read_text().split()[1])
    return CpuTimes(time.monotonic(), time.process_time(), idle_seconds)


class ThreadGovernor:
    """Never exceeds the thread count at construction. Changing it affects floating-point rounding."""

    def __init__(self) -> None:
        self._max_count = torch.get_num_threads()
        self._last_times = read_cpu_times()

    def update_thread_count(self) -> None:
        """Use as many threads as there were cores either idle or running this process, lately."""
        times = read_cpu_times()
        last = self._last_times
        if times.idle and times.wall - last.wall >= _MIN_INTERVAL_SECONDS:
            self._last_times = times
            core_count = (times.process - last.process + times.idle - last.idle) / (times.wall - last.wall)
            self._set_thread_count(min(max(round(core_count), 1), self._max_count))

    def close(self) -> None:
        """Restore the original thread count."""
        self._set_thread_count(self._max_count)

    def _set_thread_count(self, count: int) -> None:
        if count != torch.get_num_threads():
            torch.set_num_threads(count)
