"""Low-priority daemon threads and worker processes.

Nothing joins the threads, so a slow decoder or model never delays closing the window.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

DEFAULT_NICENESS = 5
_PROCESS_NICENESS = 5
"""Enough to keep the window responsive. At a higher value, any busy program would starve the run."""


def start_thread(name: str, target: Callable[[], None], niceness: int = DEFAULT_NICENESS) -> None:
    """Run `target` on a new daemon thread. `niceness` (0 to 19) applies on Linux only."""

    def run_with_niceness() -> None:
        if sys.platform == "linux":
            # With few cores, the GUI thread must preempt work that saturates all of them.
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
        target()

    threading.Thread(target=run_with_niceness, name=f"boxwright {name}", daemon=True).start()


def lower_process_priority() -> None:
    """Lower the CPU and memory priority. Call it before any thread starts: on Linux threads inherit it."""
    if sys.platform != "win32":
        os.nice(_PROCESS_NICENESS)
    if sys.platform == "linux":
        # Make the OOM killer choose this process instead of the window.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def call_catching[Result](function: Callable[[], Result]) -> Result | Exception:
    """Call `function` and return its result, or the exception that it raised."""
    try:
        return function()
    except Exception as error:
        return error
