"""Measures the steps of a scripted session in a real window."""

import time
from collections.abc import Callable

from app.cli.console import print_table
from benchmarks.common.measurement import get_peak_memory_megabytes, measure_seconds, time_call
from benchmarks.common.stalls import measure_longest_stall


class StepRecorder:
    """Collects each step's duration, CPU time, longest stall of the GUI thread, and peak memory so far."""

    def __init__(self, poll_seconds: float = 0.001) -> None:
        self._poll_seconds = poll_seconds
        self._rows: list[tuple[str, ...]] = []

    def measure_step(
        self,
        title: str,
        *,
        action: Callable[[], object] = lambda: None,
        until: Callable[[], object] = lambda: True,
    ) -> None:
        """Call `action`, then run the event loop until `until()` is truthy."""
        start_cpu_seconds = time.process_time()
        action_seconds = measure_seconds(action)
        wait_seconds, stall_seconds = time_call(
            lambda: measure_longest_stall(until, poll_seconds=self._poll_seconds)
        )
        self.add_row(
            title,
            action_seconds + wait_seconds,
            stall_seconds=max(action_seconds, stall_seconds),
            cpu_seconds=time.process_time() - start_cpu_seconds,
        )

    def add_row(
        self, title: str, seconds: float, stall_seconds: float | None = None, cpu_seconds: float | None = None
    ) -> None:
        texts = (
            "" if value is None else f"{1000 * value:,.0f}" for value in (seconds, cpu_seconds, stall_seconds)
        )
        self._rows.append((title, *texts, f"{get_peak_memory_megabytes():,.0f}"))

    def print_results(self, title: str) -> None:
        print_table((title, "ms", "CPU ms", "Longest stall, ms", "Peak memory, MB"), self._rows)
