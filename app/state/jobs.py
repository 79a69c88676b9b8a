"""Background jobs with progress and cancellation, each on its own thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from PySide6.QtCore import QObject, Signal

from app.state.notifications import Notifications
from app.workers import threads
from app.workers.dispatcher import MainThreadDispatcher
from model.errors import OperationCancelledError, ProgressCallback


@dataclass(eq=False)
class Job:
    """The progress and cancellation state that a task shares with the GUI thread."""

    title: str
    on_cancel: Callable[[], object] | None = None
    completed: int = 0
    total: int = 0
    """0 while unknown."""
    is_cancelled: bool = False
    start_time: float = field(default_factory=time.monotonic)

    def report_progress(self, completed: int, total: int) -> None:
        """Record progress, or raise if cancelled. Views poll the job, so frequent calls are cheap."""
        if self.is_cancelled:
            raise OperationCancelledError
        self.completed = completed
        self.total = total

    def cancel(self) -> None:
        """Cancel on the user's behalf: the task stops at its next progress report."""
        self.is_cancelled = True
        if self.on_cancel:
            self.on_cancel()


class JobManager(QObject):
    """Starts jobs and lists the running ones."""

    changed = Signal()
    """`running_jobs` changed."""

    def __init__(self, notifications: Notifications) -> None:
        super().__init__()
        self.running_jobs: list[Job] = []
        self._notifications = notifications
        self._dispatcher = MainThreadDispatcher()

    def start_job[Result](
        self,
        title: str,
        task: Callable[[ProgressCallback], Result],
        on_success: Callable[[Result], object],
        on_error: Callable[[Exception], object] | None = None,
        on_finished: Callable[[], object] | None = None,
    ) -> Job:
        """Run `task` on a new thread, and the callbacks on the GUI thread.

        `on_finished` runs first, whatever the outcome. `on_error` defaults to an error notification.
        A task that completes despite cancellation still reaches `on_success`, because it may have had side
        effects. Use a `JobSlot` to discard such results.
        """
        job = Job(title)

        def finish_job(result: Result | Exception) -> None:
            self.remove_job(job)
            if on_finished:
                on_finished()
            if not isinstance(result, Exception):
                on_success(result)
            elif not isinstance(result, OperationCancelledError):
                (on_error or self.report_error)(result)

        def run_task() -> None:
            result = threads.call_catching(lambda: task(job.report_progress))
            self._dispatcher.dispatch(lambda: finish_job(result))

        self.add_job(job)
        threads.start_thread(title, run_task)
        return job

    def add_job(self, job: Job) -> None:
        """List a job that runs elsewhere, such as in another process, until `remove_job`."""
        self.running_jobs.append(job)
        self.changed.emit()

    def remove_job(self, job: Job) -> None:
        if job in self.running_jobs:
            self.running_jobs.remove(job)
            self.changed.emit()

    def report_error(self, error: Exception) -> None:
        self._notifications.show_error(error)

    def close(self) -> None:
        """Cancel every job and suppress all further callbacks."""
        self._dispatcher.close()
        for job in self.running_jobs:
            job.is_cancelled = True


class JobSlot:
    """Holds at most one job. Starting another cancels the previous one and discards its result."""

    def __init__(self, jobs: JobManager) -> None:
        self.job: Job | None = None
        self._jobs = jobs

    @property
    def is_running(self) -> bool:
        return self.job is not None

    def start_job[Result](
        self,
        title: str,
        task: Callable[[ProgressCallback], Result],
        on_success: Callable[[Result], object],
        on_error: Callable[[Exception], object] | None = None,
        on_finished: Callable[[], object] | None = None,
        on_cancel: Callable[[], object] | None = None,
    ) -> Job:
        """Discard the current job, and start `task` as `JobManager.start_job` does.

        When the task ends, or as soon as the user cancels it, the slot is emptied, `on_finished` runs, and
        then exactly one of `on_success`, `on_error` and `on_cancel`. A discarded job runs no callback.
        """
        self.discard_job()

        def finish_job(callback: Callable[[], object] | None) -> None:
            if job is not self.job:
                return
            self.job = None
            if on_finished:
                on_finished()
            if callback:
                callback()

        job = self.job = self._jobs.start_job(
            title,
            task,
            on_success=lambda result: finish_job(lambda: on_success(result)),
            on_error=lambda error: finish_job(lambda: (on_error or self._jobs.report_error)(error)),
        )
        job.on_cancel = lambda: finish_job(on_cancel)
        return job

    def discard_job(self) -> None:
        """Cancel the current job, if any, without running its callbacks."""
        if self.job:
            self.job.is_cancelled = True
            self.job = None
