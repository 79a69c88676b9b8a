"""Keeps the open dataset's `LabelPriors` current."""

from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from app.state.jobs import JobManager, JobSlot
from model.data.editing.editor import ChangeEvent
from model.review.label_priors import LabelPriors


class LabelPriorsController(QObject):
    """Samples the labels in the background once they are indexed, and then follows each edit."""

    stacked_classes_changed = Signal(object)
    """The new `LabelPriors.stacked_classes`."""

    def __init__(self, session: DatasetSession, jobs: JobManager) -> None:
        super().__init__()
        self.priors = LabelPriors()
        self._session = session
        self._job_slot = JobSlot(jobs)
        self._is_stale = False
        session.opened.connect(self._on_dataset_opened)
        session.indexed.connect(self._start_sampling)
        session.edited.connect(self._on_edited)

    def _on_dataset_opened(self) -> None:
        self._job_slot.discard_job()
        self._set_priors(LabelPriors())

    def _start_sampling(self) -> None:
        if dataset := self._session.dataset:
            self._is_stale = False
            self._job_slot.start_job(
                "Sampling labels",
                lambda progress: dataset.retry_on_class_change(
                    lambda: LabelPriors.from_dataset(dataset, progress)
                ),
                self._on_sampled,
            )

    def _on_sampled(self, priors: LabelPriors) -> None:
        self._set_priors(priors)
        if self._is_stale:
            self._start_sampling()

    def _on_edited(self, change: ChangeEvent) -> None:
        dataset = self._session.dataset
        if dataset is None or not self._session.is_indexed:
            return
        if self._job_slot.is_running:
            self._is_stale = True
        elif change.classes_changed or len(change.images) > 1:
            self._start_sampling()
        else:
            # A removed or moved image has no summary.
            image_ids = filter(dataset.get_summary, change.images)
            self._set_priors(self.priors.update_images(dataset, image_ids))

    def _set_priors(self, priors: LabelPriors) -> None:
        previous_priors = self.priors
        self.priors = priors
        if priors.stacked_classes != previous_priors.stacked_classes:
            self.stacked_classes_changed.emit(priors.stacked_classes)
