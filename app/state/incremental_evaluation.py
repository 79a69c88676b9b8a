"""Rescores an evaluation's stored predictions after label edits, without running the model again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import override

from app.state.dataset.session import DatasetSession
from app.state.file_monitor import FileMonitor
from app.state.incremental_result import IncrementalResult, Invalidation, Task
from app.state.jobs import JobManager
from model.class_names import is_placeholder_class
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.errors import ProgressCallback, ignore_progress
from model.evaluation.evaluation import Evaluation
from model.evaluation.predictions import ClassMapping, Predictions
from model.evaluation.subset import GroundTruth
from model.inference.config import DetectorConfig

_UPDATE_DELAY_MILLISECONDS = 10


@dataclass(frozen=True)
class EvaluationRun:
    """The evaluations of one or two models on the same images."""

    models: Sequence[DetectorConfig | Predictions]
    evaluations: Sequence[Evaluation]
    """One per model, in the same order."""
    requested_split: str | None
    has_new_labels: bool = False
    """An image of the split that was excluded has since become eligible."""


class IncrementalEvaluation(IncrementalResult[EvaluationRun]):
    """Keeps an `EvaluationRun` consistent with the labels, the files on disk and the class mapping."""

    def __init__(self, session: DatasetSession, jobs: JobManager, file_monitor: FileMonitor) -> None:
        super().__init__(session, jobs, update_title="Scoring")
        self.class_mapping: ClassMapping = {}
        self._mapped_classes: tuple[str, ...] = ()
        """The dataset's classes when `class_mapping` was last updated."""
        self._file_monitor = file_monitor
        file_monitor.image_invalidated.connect(self._on_file_changed)
        session.indexed.connect(self.schedule_update)

    def set_class_mapping(self, class_mapping: ClassMapping) -> None:
        self._mapped_classes = self._session.dataset.classes if self._session.dataset else ()
        self.class_mapping = class_mapping
        self.invalidate_all()
        self.update_now()

    @override
    def reset_state(self) -> None:
        self.class_mapping = {}
        self._file_monitor.set_baseline(None)
        super().reset_state()

    @override
    def _create_update_task(
        self, dataset: Dataset, changes: Invalidation, *, is_inline: bool
    ) -> Task[EvaluationRun]:
        run = self.value
        assert run is not None
        subset = run.evaluations[0].subset
        class_mapping = self.class_mapping
        edited_ids = frozenset(changes.image_ids)
        # Predictions do not apply to a replaced image, so it is excluded like an unlabeled one.
        replaced_ids = frozenset(self._file_monitor.replaced_images)
        if is_inline:
            scored_ids: Sequence[str] = [key for key in edited_ids if key in subset.index_by_image_id]
        else:
            scored_ids = subset.image_ids

        def recompute_metrics(progress: ProgressCallback) -> EvaluationRun:
            has_new_labels = run.has_new_labels or any(
                subset.is_newly_eligible(dataset, image_id) for image_id in edited_ids
            )
            ground_truth = GroundTruth.load(
                dataset, [image_id for image_id in scored_ids if image_id not in replaced_ids], progress
            )
            evaluations = run.evaluations
            if is_inline:
                for image_id in scored_ids:
                    boxes = ground_truth.get_boxes(image_id)
                    evaluations = [evaluation.replace_labels(image_id, boxes) for evaluation in evaluations]
            else:
                evaluations = [
                    Evaluation.from_predictions(subset, ground_truth, evaluation.predictions, class_mapping)
                    for evaluation in evaluations
                ]
            return replace(run, evaluations=evaluations, has_new_labels=has_new_labels)

        return recompute_metrics

    @override
    def _can_update_inline(self, dataset: Dataset) -> bool:
        return self.value is not None and self.value.evaluations[0].classes == dataset.classes

    @override
    def _get_update_delay_ms(self) -> int:
        return _UPDATE_DELAY_MILLISECONDS

    @override
    def _on_edited(self, change: ChangeEvent) -> None:
        if self.class_mapping:
            self._apply_class_renames()
        super()._on_edited(change)

    def _apply_class_renames(self) -> None:
        """Point the mapping at renamed classes. An entry for a deleted class stays, and scoring skips it."""
        old_classes = self._mapped_classes
        new_classes = self._mapped_classes = self._session.dataset.classes if self._session.dataset else ()
        renames: dict[str | None, str] = {
            old_name: new_name
            for old_name, new_name in zip(old_classes, new_classes, strict=False)
            if old_name not in new_classes
            and new_name not in old_classes
            and not is_placeholder_class(new_name)
        }
        self.class_mapping = {
            name: renames.get(target, target) for name, target in self.class_mapping.items()
        }

    def _on_file_changed(self, image_id: str) -> None:
        if self.value and not self._has_unchanged_labels(self.value.evaluations[0], image_id):
            self.invalidate_images([image_id])

    def _has_unchanged_labels(self, evaluation: Evaluation, image_id: str) -> bool:
        """Distinguish this process's save from an external change: only a reload assigns new label ids."""
        dataset = self._session.dataset
        index = evaluation.subset.index_by_image_id.get(image_id)
        if dataset is None or index is None or self._session.is_busy:
            return False
        if image_id in self._file_monitor.replaced_images:
            return False
        boxes = GroundTruth.load(dataset, [image_id], ignore_progress).get_boxes(image_id)
        scored_ids = evaluation.metrics.labels.boxes.ids[evaluation.metrics.get_label_slice(index)]
        return bool(boxes and boxes.ids.tolist() == scored_ids.tolist())
