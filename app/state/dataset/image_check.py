"""Decodes every image of the open dataset in the background, to find the corrupt ones."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.dataset.session import DatasetSession
from app.state.jobs import JobManager
from app.workers import threads
from model.data.dataset import Dataset
from model.data.types import Problem
from model.errors import OperationCancelledError
lazy from model.data.image_check import check_images

_PROGRESS_INTERVAL_MILLISECONDS = 300
_PAUSE_SECONDS = 0.1


@dataclass(eq=False)
class _CheckRun:
    """What the checking thread shares with the GUI thread."""

    checked_count: int = 0
    problems: list[Problem] = field(default_factory=list)
    is_cancelled: bool = False
    is_finished: bool = False


class ImageCheckController(QObject):
    """Starts once the labels are read, at the lowest priority, and pauses while any job runs."""

    changed = Signal()

    def __init__(self, session: DatasetSession, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._jobs = jobs
        self._run = _CheckRun()
        self._progress_timer = QTimer(self, interval=_PROGRESS_INTERVAL_MILLISECONDS)
        self._progress_timer.timeout.connect(self._report_progress)
        session.opened.connect(self.reset_state)
        session.images_changed.connect(self.reset_state)
        session.indexed.connect(self._start_check)

    @property
    def problems(self) -> list[Problem]:
        return list(self._run.problems)

    @property
    def progress(self) -> tuple[int, int] | None:
        """The number of checked images and of all images, or None if none is left to check."""
        dataset = self._session.dataset
        return (
            None
            if dataset is None or self._run.is_finished
            else (self._run.checked_count, len(dataset.images))
        )

    def reset_state(self) -> None:
        """Stop the check and discard its results."""
        self._run.is_cancelled = True
        self._run = _CheckRun()
        self._progress_timer.stop()
        self.changed.emit()

    def _start_check(self) -> None:
        if dataset := self._session.dataset:
            self.reset_state()
            run = self._run
            threads.start_thread("image check", lambda: self._check_images(dataset, run), niceness=19)
            self._progress_timer.start()

    def _check_images(self, dataset: Dataset, run: _CheckRun) -> None:
        def wait_for_jobs() -> None:
            while self._jobs.running_jobs and not run.is_cancelled:
                time.sleep(_PAUSE_SECONDS)
            if run.is_cancelled:
                raise OperationCancelledError

        with suppress(OperationCancelledError):
            for problem in check_images(dataset.root, dataset.images, wait_for_jobs):
                if run.is_cancelled:
                    return
                run.checked_count += 1
                if problem:
                    run.problems.append(problem)
                self._session.yield_to_painting()
            run.is_finished = True

    def _report_progress(self) -> None:
        if self._run.is_finished:
            self._progress_timer.stop()
        self.changed.emit()
