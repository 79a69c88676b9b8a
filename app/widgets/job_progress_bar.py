"""A progress bar that polls a background job."""

from typing import Protocol

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar

_POLL_INTERVAL_MS = 100


class ProgressSource(Protocol):
    """A job's progress counters. A `total` of 0 is indeterminate."""

    completed: int
    total: int


class JobProgressBar(QProgressBar):
    """Visible only while it has a job."""

    def __init__(self) -> None:
        super().__init__(textVisible=False)
        self._job: ProgressSource | None = None
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(lambda: self.set_job(self._job))
        self.setAccessibleName("Progress")
        self.hide()

    def set_job(self, job: ProgressSource | None) -> None:
        self._job = job
        self.setVisible(job is not None)
        if job:
            self.setRange(0, job.total)
            self.setValue(job.completed)
            self._poll_timer.start()
        else:
            self._poll_timer.stop()
