"""Ranks unlabeled images by the model's uncertainty, using only otherwise idle CPU time."""

import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from app.state.dataset.image_filter import UNCERTAINTY_ORDER
from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.playback import PlaybackController
from app.state.jobs import JobManager, JobSlot
from app.state.notifications import Notifications
from app.workers.dispatcher import MainThreadDispatcher
from model.data.storage.base import SIDECAR_DIRECTORY
from model.errors import ProgressCallback, check_cancelled
from model.review.retraining import needs_labeling
lazy from model.inference.detector_factory import load_detector
lazy from model.review.active_learning import Ranking, rank_images

_TOPIC = "active learning"
_JOB_TITLE = "Ranking images by uncertainty"
_INTERACTION_PAUSE_MILLISECONDS = 400
_CANCEL_POLL_SECONDS = 0.05


class ActiveLearningController(QObject):
    """Supplies the navigator's ranking while the image list is sorted by uncertainty.

    Ranking pauses during playback, during any other job, and briefly after each user interaction.
    """

    def __init__(
        self,
        session: DatasetSession,
        navigator: ImageNavigator,
        playback: PlaybackController,
        detection: DetectionController,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._session = session
        self._navigator = navigator
        self._playback = playback
        self._detection = detection
        self._jobs = jobs
        self._notifications = notifications
        self._dispatcher = MainThreadDispatcher()
        self._slot = JobSlot(jobs)
        self._ranking_key: object = None
        """The dataset and model of the current or running ranking."""
        self._was_order_used = False
        """In the open dataset. From then on, only the user selects the order."""
        self._may_run = threading.Event()
        self._pause_timer = QTimer(self, singleShot=True, interval=_INTERACTION_PAUSE_MILLISECONDS)
        self._pause_timer.timeout.connect(self._update_throttle)
        jobs.changed.connect(self._update_throttle)
        playback.changed.connect(self._update_throttle)
        session.opened.connect(self._on_dataset_opened)
        navigator.list_changed.connect(self._update_ranking)
        navigator.image_loaded.connect(self._apply_default_order)
        detection.model_changed.connect(self._apply_default_order)
        detection.model_changed.connect(self._update_ranking)
        for signal in (
            navigator.current_image_changed,
            session.edited,
            detection.detected,
            detection.thresholds_changed,
        ):
            signal.connect(self.pause_background_work)

    def pause_background_work(self, *_: object) -> None:
        self._may_run.clear()
        self._pause_timer.start()

    def close(self) -> None:
        self._pause_timer.stop()
        self._dispatcher.close()

    def _on_dataset_opened(self) -> None:
        self._was_order_used = False

    def _apply_default_order(self) -> None:
        """Sort by uncertainty when labeling with a model trained on this dataset, where it beats random."""
        dataset = self._session.dataset
        config = self._detection.config
        if self._was_order_used or self._navigator.filter.order:
            return
        if not (dataset and config and self._detection.info):
            return
        image_id = self._navigator.current_image_id
        is_trained_here = Path(config.source).is_relative_to(dataset.root / SIDECAR_DIRECTORY)
        if is_trained_here and image_id and needs_labeling(dataset, image_id):
            self._was_order_used = True
            self._navigator.set_filter(replace(self._navigator.filter, order=UNCERTAINTY_ORDER))

    def _update_ranking(self) -> None:
        """Restart or stop the ranking job if the dataset, the model or the sort order changed."""
        dataset = self._session.dataset
        detection = self._detection
        is_enabled = dataset is not None and self._navigator.filter.order == UNCERTAINTY_ORDER
        self._was_order_used |= is_enabled
        ranking_key = (dataset, detection.info, detection.is_loading) if is_enabled else None
        if ranking_key == self._ranking_key:
            return
        self._ranking_key = ranking_key
        self._notifications.clear_topic(_TOPIC)
        self._slot.discard_job()
        if is_enabled and detection.info:
            self._start_ranking()
        elif is_enabled and not detection.is_loading:
            self._notifications.show_info(
                "Choose a model, to sort the images by its uncertainty.", topic=_TOPIC
            )

    def _start_ranking(self) -> None:
        dataset = self._session.dataset
        config = self._detection.config
        assert dataset is not None and config is not None
        may_run = self._may_run

        def compute_ranking(progress: ProgressCallback) -> Ranking:
            def report_throttled(completed: int, total: int) -> None:
                while not may_run.wait(_CANCEL_POLL_SECONDS):
                    progress(completed, total)
                progress(completed, total)

            def report_partial_ranking(ranking: Ranking) -> None:
                self._dispatcher.dispatch(lambda: on_partial_ranking(ranking))

            check_cancelled(report_throttled)
            with closing(load_detector(config)) as detector:
                return rank_images(dataset, detector, report_throttled, report_partial_ranking)

        def on_partial_ranking(ranking: Ranking) -> None:
            if not job.is_cancelled:
                self._navigator.set_ranking(ranking.pending, ranking.completed)

        may_run.clear()
        job = self._slot.start_job(
            _JOB_TITLE, compute_ranking, self._on_ranking_finished, on_cancel=self._on_ranking_cancelled
        )
        self._update_throttle()

    def _on_ranking_finished(self, ranking: Ranking) -> None:
        self._navigator.set_ranking(ranking.pending, ranking.completed)
        if not ranking.pending:
            self._notifications.show_info("No image is waiting for labels.", topic=_TOPIC)

    def _on_ranking_cancelled(self) -> None:
        self._notifications.show_info(
            "The ranking is unfinished.", ("Resume", self._restart_ranking), topic=_TOPIC
        )

    def _restart_ranking(self) -> None:
        self._ranking_key = None
        self._update_ranking()

    def _update_throttle(self) -> None:
        """Pause or resume the ranking thread, and show that state in the job's title."""
        if (ranking_job := self._slot.job) is None:
            return
        is_preempted = self._playback.is_playing or any(
            job is not ranking_job and not job.is_cancelled for job in self._jobs.running_jobs
        )
        ranking_job.title = f"{_JOB_TITLE} (paused)" if is_preempted else _JOB_TITLE
        if is_preempted or self._pause_timer.isActive():
            self._may_run.clear()
        else:
            self._may_run.set()
