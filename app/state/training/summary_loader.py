"""The summary of what a training run would use from the open dataset."""

import time
from typing import override

from app.state.dataset.session import DatasetSession
from app.state.incremental_result import IncrementalResult, Invalidation, Task
from app.state.jobs import JobManager
from app.workers.threads import call_catching
from model.data.dataset import Dataset
from model.errors import ProgressCallback, check_cancelled
from model.training.data.snapshot import DatasetSnapshot, SnapshotSummary, create_snapshot, estimate_summary

_EDIT_DELAY_MILLISECONDS = 500
_COOLDOWN_FACTOR = 5
"""The pause after a recount, as a multiple of its duration. Otherwise edits would keep a core busy."""
_BUSY_POLL_SECONDS = 0.02


class TrainingSummaryLoader(IncrementalResult[SnapshotSummary]):
    """Recounts the whole dataset in the background after edits, while the training panel is visible."""

    def __init__(self, session: DatasetSession, jobs: JobManager) -> None:
        super().__init__(session, jobs, update_title="Counting labels")
        self._jobs = jobs
        self._job_start_time = 0.0
        self._cooldown_end_time = 0.0
        self._background_edit_count = 0
        session.status_changed.connect(self._count_background_edits)
        self.invalidate_all()

    @property
    def summary(self) -> SnapshotSummary | None:
        """None until the labels have been read."""
        return self.value

    def create_snapshot(self, dataset: Dataset, progress: ProgressCallback) -> DatasetSnapshot:
        """Take a snapshot on a worker thread, retrying whenever a background edit overlaps the read."""
        while True:
            edit_count = self._background_edit_count
            if not self._session.is_busy:
                result = call_catching(
                    lambda: dataset.retry_on_class_change(lambda: create_snapshot(dataset, progress))
                )
                if edit_count == self._background_edit_count:
                    if isinstance(result, Exception):
                        raise result
                    return result
            check_cancelled(progress)
            time.sleep(_BUSY_POLL_SECONDS)

    @override
    def set_active(self, is_active: bool) -> None:
        if is_active == self.is_active:
            return
        self.is_active = is_active
        if is_active:
            self.update_now()
        else:
            self._abort_job()

    @override
    def reset_state(self) -> None:
        super().reset_state()
        self._cooldown_end_time = 0.0
        self.invalidate_all()
        self.update_now()

    @property
    @override
    def _is_updatable(self) -> bool:
        return True

    @override
    def _create_update_task(
        self, dataset: Dataset, changes: Invalidation, *, is_inline: bool
    ) -> Task[SnapshotSummary]:
        self._job_start_time = time.monotonic()

        def summarize_dataset(progress: ProgressCallback) -> SnapshotSummary:
            estimate = dataset.retry_on_class_change(lambda: estimate_summary(dataset, progress))
            return estimate or self.create_snapshot(dataset, progress).summary

        return summarize_dataset

    @override
    def _get_update_delay_ms(self) -> int:
        return max(_EDIT_DELAY_MILLISECONDS, round((self._cooldown_end_time - time.monotonic()) * 1000))

    @override
    def _on_job_succeeded(self, value: SnapshotSummary) -> None:
        now = time.monotonic()
        self._cooldown_end_time = now + (now - self._job_start_time) * _COOLDOWN_FACTOR
        self._update_timer.stop()
        super()._on_job_succeeded(value)

    @override
    def _on_job_interrupted(self, error: Exception | None = None) -> None:
        super()._on_job_interrupted()
        if error:
            self._jobs.report_error(error)

    def _count_background_edits(self) -> None:
        if self._session.is_busy:
            self._background_edit_count += 1
