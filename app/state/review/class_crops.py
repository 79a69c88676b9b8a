"""The labels of one class, sorted for review, and the selection among them."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QKeySequence

from app.state.dataset.session import DatasetSession
from app.state.jobs import Job, JobManager, JobSlot
from app.state.notifications import Notifications
from app.state.review.label_analysis import LabelAnalysis
from app.text_format import format_count
from model.boxes import FloatArray
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.errors import ProgressCallback, check_cancelled
from model.evaluation.matching import IndexArray
from model.review.label_statistics import LabelStatistics
from model.review.outliers import compute_appearance_outlier_scores, compute_shape_outlier_scores
from model.review.relabel import relabel_boxes


class CropOrder(StrEnum):
    APPEARANCE_OUTLIERS = "Outliers first"
    SHAPE_OUTLIERS = "Shape outliers first"
    SMALLEST = "Smallest first"
    BY_IMAGE = "By image"


class _OutlierScores(NamedTuple):
    label_ids: IndexArray
    """Ascending."""
    scores: FloatArray


class ClassCropsController(QObject):
    """Lists the labels of `class_name` in `order`, and relabels or deletes the selected ones."""

    changed = Signal()
    query_changed = Signal()
    """`class_name` or `order` changed."""

    def __init__(self, session: DatasetSession, jobs: JobManager, notifications: Notifications) -> None:
        super().__init__()
        self.statistics = LabelAnalysis[LabelStatistics](session, jobs, update_title="Counting labels")
        self.class_name: str | None = None
        """None lists all classes."""
        self.order = CropOrder.APPEARANCE_OUTLIERS
        self.rows: IndexArray = np.zeros(0, np.int64)
        """Indices into the labels of `statistics`, sorted by `order`."""
        self.selection_mask: NDArray[np.bool_] = np.zeros(0, bool)
        """One element per element of `rows`. The view modifies it in place."""
        self._session = session
        self._notifications = notifications
        self._outlier_slot = JobSlot(jobs)
        self._label_ids = self.rows
        self._needs_outlier_scores = False
        self._is_class_selected = False
        self._appearance_scores: _OutlierScores | None = None
        """Not invalidated by edits, so that crops keep their positions."""
        self._sorted_statistics: LabelStatistics | None = None
        """The value that `rows` indexes."""
        self.statistics.changed.connect(self._on_statistics_changed)
        session.opened.connect(self._on_dataset_opened)

    @property
    def outlier_job(self) -> Job | None:
        return self._outlier_slot.job

    @property
    def can_edit(self) -> bool:
        return bool(self.statistics.is_up_to_date and self._session.can_edit and self.selection_mask.any())

    @property
    def placeholder_text(self) -> str:
        """The reason that no labels are listed, or an empty string if some are."""
        if self._session.dataset is None:
            return "Open a folder of labeled images to see its labels side by side."
        if statistics := self.statistics.value:
            return "" if len(statistics.labels) else "There are no labels yet. Drag on an image to draw one."
        if self.statistics.job:
            return "Reading the labels."
        return (
            self.statistics.error_message
            or "Reading the labels was cancelled. Come back to this page to start again."
        )

    def set_active(self, is_active: bool, needs_outlier_scores: bool) -> None:
        """Enable background work, and compute the statistics if there are none."""
        self._needs_outlier_scores = needs_outlier_scores
        self.statistics.set_active(is_active)
        dataset = self._session.dataset
        if is_active and dataset and not (self.statistics.value or self.statistics.job):
            self.statistics.compute(
                "Counting labels", lambda progress: LabelStatistics.from_dataset(dataset, progress)
            )
        self._update_outlier_job()

    def set_query(self, class_name: str | None, order: CropOrder) -> None:
        """List `class_name` in `order`, and clear the selection."""
        if class_name != self.class_name:
            self._discard_outlier_job()
            self._appearance_scores = None
        self.class_name = class_name
        self.order = order
        self._is_class_selected = True
        self.selection_mask[:] = False
        self._sort_rows()
        self._update_outlier_job()
        self.query_changed.emit()

    def relabel_selected(self, class_name: str | None) -> None:
        """Assign `class_name` to the selected labels, or delete them for None, as one undo step."""
        dataset = self._session.dataset
        statistics = self.statistics.value
        if dataset is None or statistics is None or not self.can_edit:
            return
        boxes = statistics.labels.boxes
        rows = self.rows[self.selection_mask]
        if class_name in statistics.classes:
            rows = rows[boxes.class_ids[rows] != statistics.classes.index(class_name)]
        if not len(rows):
            return
        ids_by_image = {
            image_id: boxes.ids[image_rows]
            for image_id, image_rows in statistics.group_by_image(rows).items()
        }
        count_text = format_count(len(rows), "box", "boxes")
        description = f"Delete {count_text}" if class_name is None else f"Change {count_text} to {class_name}"
        reloaded_images: list[str] = []

        def apply_relabeling(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent | None:
            revision = dataset.revision
            for image_id in ids_by_image:
                # A reload must be announced, so the job cannot be cancelled after the first one.
                if not reloaded_images:
                    check_cancelled(progress)
                if editor.reload_image(image_id):
                    reloaded_images.append(image_id)
            if reloaded_images:
                return ChangeEvent("Reload", tuple(reloaded_images), dataset.revision != revision)
            relabel_boxes(dataset, editor, ids_by_image, class_name, description, progress)
            return editor.next_undo

        def on_success() -> None:
            if reloaded_images:
                self._notifications.show_error(
                    "Another program has changed some of these labels. Check them again."
                )
                return
            summary = f"Deleted {count_text}" if class_name is None else f"{count_text} now {class_name}"
            undo_keys = QKeySequence("Ctrl+Z").toString(QKeySequence.SequenceFormat.NativeText)
            self._notifications.show_info(f"{summary}. {undo_keys} undoes it.")

        self._session.apply_edit_in_background(description, apply_relabeling, on_success)

    def _on_dataset_opened(self) -> None:
        self._discard_outlier_job()
        self._appearance_scores = None
        self._is_class_selected = False
        self.set_active(self.statistics.is_active, self._needs_outlier_scores)
        self.query_changed.emit()

    def _on_statistics_changed(self) -> None:
        statistics = self.statistics.value
        if statistics is self._sorted_statistics:
            self.changed.emit()
        elif statistics and not (self._is_class_selected and self.class_name in (None, *statistics.classes)):
            self._appearance_scores = None
            largest_class = (
                statistics.classes[statistics.class_counts.argmax()] if len(statistics.labels) else None
            )
            self.set_query(largest_class, self.order)
        else:
            self._sort_rows()
            self._update_outlier_job()

    def _get_class_rows(self, statistics: LabelStatistics) -> IndexArray:
        class_id = None if self.class_name is None else statistics.classes.index(self.class_name)
        return statistics.get_label_indices(class_id)

    def _sort_rows(self) -> None:
        """Rebuild `rows`, and keep the same labels selected."""
        selected_ids = self._label_ids[self.selection_mask]
        self._sorted_statistics = statistics = self.statistics.value
        self.rows = self._label_ids = np.zeros(0, np.int64)
        if statistics:
            rows = self._get_class_rows(statistics)
            self.rows = rows[self._compute_sort_keys(statistics, rows).argsort(kind="stable")]
            self._label_ids = statistics.labels.boxes.ids[self.rows]
        self.selection_mask = np.isin(self._label_ids, selected_ids)
        self.changed.emit()

    def _compute_sort_keys(self, statistics: LabelStatistics, rows: IndexArray) -> FloatArray:
        """Return one ascending key per row. Shape scores substitute until appearance scores are ready."""
        if self._appearance_scores and self.order is CropOrder.APPEARANCE_OUTLIERS:
            scored_ids, scores = self._appearance_scores
            label_ids = statistics.labels.boxes.ids[rows]
            indices = scored_ids.searchsorted(label_ids).clip(max=len(scored_ids) - 1)
            # Labels added to the class after scoring sort last.
            return np.where(scored_ids[indices] == label_ids, -scores[indices], 0)
        if self.order in (CropOrder.APPEARANCE_OUTLIERS, CropOrder.SHAPE_OUTLIERS):
            return -compute_shape_outlier_scores(statistics, rows)
        return statistics.relative_sizes[rows] if self.order is CropOrder.SMALLEST else np.zeros(len(rows))

    def _update_outlier_job(self) -> None:
        """Start computing appearance scores if they are needed and missing; stop if they are not needed."""
        if not (self._needs_outlier_scores and self.order is CropOrder.APPEARANCE_OUTLIERS):
            self._discard_outlier_job()
            return
        dataset = self._session.dataset
        statistics = self.statistics.value
        if dataset is None or statistics is None or not len(self.rows):
            return
        if self._appearance_scores or self._outlier_slot.is_running:
            return
        rows = self._get_class_rows(statistics)

        def on_success(scores: FloatArray) -> None:
            label_ids = statistics.labels.boxes.ids[rows]
            self._appearance_scores = _OutlierScores(np.sort(label_ids), scores[label_ids.argsort()])
            self._sort_rows()

        def on_cancel() -> None:
            self.order = CropOrder.SHAPE_OUTLIERS
            self.changed.emit()

        self._outlier_slot.start_job(
            "Finding outliers",
            lambda progress: compute_appearance_outlier_scores(dataset, statistics, rows, progress),
            on_success,
            on_finished=self.changed.emit,
            on_cancel=on_cancel,
        )
        self.changed.emit()

    def _discard_outlier_job(self) -> None:
        if self._outlier_slot.is_running:
            self._outlier_slot.discard_job()
            self.changed.emit()
