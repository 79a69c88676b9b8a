"""Runs a Qt application inside a benchmark's own process."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from app.launch import GIL_SWITCH_INTERVAL_SECONDS
from app.settings import Settings
from tests.support.waiting import wait_for_worker_threads


@contextmanager
def create_application(*qt_options: str) -> Iterator[Path]:
    """Create the `QApplication`, and yield a temporary directory that also holds its settings and cache.

    Detection is disabled in the settings, so a window loads a model only if one is passed explicitly.
    """
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    QApplication(["boxwright", "-style", "fusion", *qt_options])
    with tempfile.TemporaryDirectory() as temporary_name:
        os.environ["BOXWRIGHT_CACHE"] = f"{temporary_name}/cache"
        os.environ["BOXWRIGHT_SETTINGS"] = f"{temporary_name}/settings.json"
        Settings(is_detection_enabled=False).save()
        yield Path(temporary_name)
        assert wait_for_worker_threads(), "worker threads are still running after the window closed"


def run_event_loop(milliseconds: int) -> None:
    """Run a real event loop, which reacts to each event at once rather than by polling."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()
