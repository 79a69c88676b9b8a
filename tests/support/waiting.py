"""Polls a condition with a timeout, while running Qt's event loop if there is one."""

import threading
import time
from collections.abc import Callable

from PySide6.QtCore import QCoreApplication, QEvent


def wait_until(
    condition: Callable[[], object], timeout_seconds: float = 30, *, poll_seconds: float = 0.003
) -> bool:
    """Return True as soon as `condition()` is truthy, or False after `timeout_seconds`.

    Sleeps between polls, because Qt's own wait functions hold the GIL and starve the worker threads.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        if QCoreApplication.instance():
            QCoreApplication.processEvents()
            QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if condition():
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(poll_seconds)


def wait_for_worker_threads(timeout_seconds: float = 30) -> bool:
    """Return True as soon as all of the window's worker threads have exited, or False on timeout."""
    return wait_until(
        lambda: not any(thread.name.startswith("boxwright") for thread in threading.enumerate()),
        timeout_seconds,
    )
