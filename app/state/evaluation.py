"""Runs evaluations, and derives the error analysis and extended metrics of the latest one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.source import DisplaySource
from app.state.file_monitor import FileMonitor, FileSignatures
from app.state.incremental_evaluation import EvaluationRun, IncrementalEvaluation
from app.state.jobs import Job, JobManager, JobSlot
from app.state.notifications import Notifications
from app.workers.timers import CoalescingTimer
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback
from model.evaluation.error_analysis import ErrorAnalysis
from model.evaluation.evaluation import Evaluation
from model.evaluation.extended_metrics import ExtendedMetrics
from model.evaluation.predictions import ClassMapping, Predictions
from model.evaluation.reporting.plots import get_class_colors
from model.evaluation.runner import EvaluationRequest, evaluate
from model.evaluation.subset import ALL_SPLITS
from model.inference.config import DetectorConfig

_EXTENDED_METRICS_DELAY_MILLISECONDS = 400


@dataclass(frozen=True)
class EvaluationResult:
    evaluations: Sequence[Evaluation]
    """The primary model's, then the comparison model's, if any."""
    error_analysis: ErrorAnalysis
    """Of the primary model, at the current score threshold."""
    dataset: Dataset

    @property
    def class_colors(self) -> list[str]:
        return get_class_colors(self.dataset, self.primary_evaluation.classes)

    @property
    def primary_evaluation(self) -> Evaluation:
        return self.evaluations[0]


class EvaluationController(QObject):
    """Holds the latest evaluation, kept consistent with the labels and the score threshold."""

    changed = Signal()
    """`result` changed."""
    status_changed = Signal()
    """`job`, `error_message`, `extended_metrics`, `has_new_labels` or `is_split_outdated` changed."""
    models_changed = Signal()

    def __init__(
        self,
        session: DatasetSession,
        display: DisplaySource,
        detection: DetectionController,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self.result: EvaluationResult | None = None
        self.extended_metrics: ExtendedMetrics | None = None
        """None until computed for the current labels."""
        self.file_monitor = FileMonitor(session, display)
        self._session = session
        self._detection = detection
        self._notifications = notifications
        self._run = IncrementalEvaluation(session, jobs, self.file_monitor)
        self._selected_split: str | None = None
        self._iou_index = 0
        self._needs_coco_summary = False
        self._metrics_slot = JobSlot(jobs)
        self._metrics_timer = CoalescingTimer(
            self, self._compute_extended_metrics, _EXTENDED_METRICS_DELAY_MILLISECONDS
        )
        self._run.changed.connect(self._on_run_changed)
        self._run.computed.connect(self.models_changed)
        session.opened.connect(self._on_dataset_opened)
        detection.thresholds_changed.connect(self._on_thresholds_changed)

    @property
    def job(self) -> Job | None:
        return self._run.job

    @property
    def error_message(self) -> str:
        return self._run.error_message

    @property
    def class_mapping(self) -> ClassMapping:
        return self._run.class_mapping

    @property
    def models(self) -> Sequence[DetectorConfig | Predictions]:
        """The models of `result`, in the same order."""
        return self._run.value.models if self._run.value else ()

    @property
    def has_new_labels(self) -> bool:
        """Whether an image that the evaluation excluded has since become eligible."""
        return bool(self._run.value and self._run.value.has_new_labels)

    @property
    def is_split_outdated(self) -> bool:
        """Whether `result` is for a split other than the selected one."""
        run = self._run.value
        return bool(
            run and self._selected_split not in (run.requested_split, run.evaluations[0].subset.split)
        )

    def start_evaluation(self, models: Sequence[DetectorConfig | Predictions], split: str | None) -> None:
        """Evaluate `models` on `split` in the background. The previous result stays until that succeeds."""
        if (dataset := self._session.dataset) is None:
            return
        self._selected_split = split
        request = EvaluationRequest(models, split, self.class_mapping)
        read_errors: list[FileError] = []
        signatures: FileSignatures | None = None
        monitored_ids: list[str] = []

        def run_evaluation(progress: ProgressCallback) -> EvaluationRun:
            nonlocal signatures
            signatures = FileSignatures.from_dataset(dataset, dataset.images, progress)
            evaluations = evaluate(dataset, request, read_errors.append, progress)
            subset = evaluations[0].subset
            monitored_ids.extend(
                image_id
                for image_id in signatures.image_signatures
                if image_id in subset.index_by_image_id
                or subset.split in (ALL_SPLITS, dataset.get_split(image_id))
            )
            return EvaluationRun(models, evaluations, split)

        def on_success() -> None:
            self.file_monitor.set_baseline(signatures, monitored_ids)
            self._notifications.show_error_summary("Not scored", read_errors)

        self._run.compute("Evaluating", run_evaluation, on_success)

    def set_active(self, is_active: bool, needs_coco_summary: bool) -> None:
        """Enable rescoring and extended metrics, which run only while the panel is visible."""
        self._needs_coco_summary = needs_coco_summary
        self.file_monitor.set_active(is_active)
        self._run.set_active(is_active)
        if not is_active:
            self._metrics_slot.discard_job()
        self._metrics_timer.schedule()

    def set_iou_index(self, iou_index: int) -> None:
        self._iou_index = iou_index
        self._update_result()

    def set_split(self, split: str | None) -> None:
        self._selected_split = split
        self.status_changed.emit()

    def set_class_mapping(self, class_mapping: ClassMapping) -> None:
        self._run.set_class_mapping(class_mapping)

    def swap_models(self) -> None:
        """Make the comparison model the primary one."""
        if (run := self._run.value) and not self.job:
            self._run.set_value(replace(run, models=run.models[::-1], evaluations=run.evaluations[::-1]))
            self.models_changed.emit()

    def close(self) -> None:
        self._metrics_timer.stop()
        self._run.close()
        self.file_monitor.close()

    def _on_dataset_opened(self) -> None:
        self._update_result()
        self.models_changed.emit()

    def _on_run_changed(self) -> None:
        evaluations = self._run.value.evaluations if self._run.value else None
        if evaluations is not (self.result.evaluations if self.result else None):
            self._metrics_slot.discard_job()
            self.extended_metrics = None
            self._metrics_timer.start()
            self._update_result()
        self.status_changed.emit()

    def _on_thresholds_changed(self) -> None:
        if self.result and self.result.error_analysis.score_threshold != self._detection.score_threshold:
            self._update_result()

    def _update_result(self) -> None:
        self.result = None
        if (run := self._run.value) and (dataset := self._session.dataset):
            analysis = ErrorAnalysis(
                run.evaluations[0].metrics, self._detection.score_threshold, self._iou_index
            )
            self.result = EvaluationResult(run.evaluations, analysis, dataset)
        self.changed.emit()

    def _compute_extended_metrics(self) -> None:
        """Start the next missing step: the bootstrap intervals, then the COCO summary if it is needed."""
        if self.result is None or self._metrics_slot.is_running or not self._run.is_active:
            return
        metrics = self.extended_metrics
        if metrics is None:
            task = partial(ExtendedMetrics.from_bootstrap, self.result.evaluations)
            self._metrics_slot.start_job("Estimating intervals", task, self._on_extended_metrics_computed)
        elif self._needs_coco_summary and not metrics.coco_summary:
            task = partial(metrics.add_coco_summary, self.result.primary_evaluation)
            self._metrics_slot.start_job("COCO summary", task, self._on_extended_metrics_computed)

    def _on_extended_metrics_computed(self, metrics: ExtendedMetrics) -> None:
        self.extended_metrics = metrics
        self.status_changed.emit()
        self._compute_extended_metrics()
