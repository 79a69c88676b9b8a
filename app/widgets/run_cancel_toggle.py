"""A button that starts a background job, and cancels it while it runs."""

from collections.abc import Callable
from typing import Protocol

from app.widgets.controls import create_push_button, set_style_role
from app.widgets.job_progress_bar import JobProgressBar, ProgressSource


class CancellableJob(ProgressSource, Protocol):
    def cancel(self) -> None: ...


class RunCancelToggle:
    """Keeps a `button` and a `progress_bar` in step with the job that `get_job` returns.

    The caller adds both widgets to its own layout, and calls `refresh` when the job starts or ends.
    """

    def __init__(
        self, start_job: Callable[[], object], get_job: Callable[[], CancellableJob | None], tooltip: str
    ) -> None:
        self._start_job = start_job
        self._get_job = get_job
        self.button = create_push_button("", self._on_clicked, tooltip)
        self.progress_bar = JobProgressBar()

    def refresh(self, idle_text: str, *, can_start: bool, is_primary: bool = True) -> None:
        """Update both widgets. The arguments apply only while no job is running."""
        job = self._get_job()
        self.button.setText("Cancel" if job else idle_text)
        self.button.setEnabled(job is not None or can_start)
        set_style_role(self.button, "primary" if is_primary and job is None else "")
        self.progress_bar.set_job(job)

    def _on_clicked(self) -> None:
        if job := self._get_job():
            job.cancel()
        else:
            self._start_job()
