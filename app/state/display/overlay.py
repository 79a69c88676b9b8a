"""Builds the scene from the labels, the predictions and the thresholds, and holds the selection."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.propagation import BoxPropagationController
from app.state.display.scene import BoxSource, ReviewOverlay, Scene
from app.state.display.source import DisplaySource
from app.workers.image_loader import DisplayImage
from model.boxes import Boxes
from model.data.editing.editor import ChangeEvent
from model.data.types import ImageLabels
from model.drawing import assign_distinct_colors, get_class_color
from model.errors import FileError
from model.review.object_predictions import ObjectPredictions
from model.review.propagated_boxes import merge_propagated_boxes
from model.review.proposals import StackedClasses, compare_with_labels, map_model_classes, remove_dismissed

type ReviewProvider = Callable[[str], ReviewOverlay | None]
"""Takes an image id. None keeps the live predictions for that image."""


class OverlayController(QObject):
    """Rebuilds `scene` whenever one of its inputs changes."""

    changed = Signal()
    selection_changed = Signal()

    def __init__(
        self,
        session: DatasetSession,
        display: DisplaySource,
        detection: DetectionController,
        propagation: BoxPropagationController,
    ) -> None:
        super().__init__()
        self.scene = Scene()
        self.labels: ImageLabels | None = None
        """All labels of the displayed image, including those of hidden classes."""
        self.selected_ids: frozenset[int] = frozenset()
        self.hidden_classes: set[str] = set()
        """Names from `Scene.class_names`."""
        self.shows_matched_predictions = False
        self.shows_foreign_classes = False
        """Whether predictions of classes that the dataset does not have are shown."""
        self.stacked_classes: StackedClasses = frozenset()
        self.merge_proposals: Callable[[Boxes], Boxes] = lambda detections: detections
        """Combines the model's predictions for a dataset image with proposals from other sources."""
        self._session = session
        self._display = display
        self._detection = detection
        self._propagation = propagation
        self._review_provider: ReviewProvider | None = None
        self._image_id: str | None = None
        self._is_stale = False
        self._runner_up_ids: dict[int, int] = {}
        """From a proposal's id to the id of the prediction that the user selected for its object."""
        self._class_cache_key: tuple[tuple[str, ...], tuple[str, ...]] | None = None
        """The dataset's and the model's classes, from which the next four attributes were derived."""
        self._class_names: list[str] = []
        self._class_colors: list[str] = []
        self._model_to_scene_class_ids = np.zeros(0, np.int64)
        """-1 for a class that was deleted from the dataset."""
        self._first_foreign_class_id = 0
        session.opened.connect(self._on_dataset_opened)
        session.indexed.connect(self.rebuild_scene)
        session.edited.connect(self._on_edited)
        session.status_changed.connect(self._on_status_changed)
        display.changed.connect(self._on_display_changed)
        propagation.changed.connect(self.rebuild_scene)
        detection.thresholds_changed.connect(self.rebuild_scene)
        detection.model_changed.connect(self._on_model_changed)
        detection.detected.connect(self._on_detected)

    @property
    def selected_boxes(self) -> Boxes:
        return self.scene.boxes[self.scene.get_rows(self.selected_ids)]

    def select_boxes(self, ids: Iterable[int]) -> None:
        """Replace the selection with those of `ids` that are in the scene."""
        selected_ids = frozenset(self.scene.boxes.ids[self.scene.get_rows(ids)].tolist())
        if selected_ids != self.selected_ids:
            self.selected_ids = selected_ids
            self.selection_changed.emit()

    def select_next_box(self, offset: int) -> None:
        """Move the selection by `offset` rows, wrapping around. With no selection, start at either end."""
        if box_count := len(self.scene.boxes):
            rows = self.scene.get_rows(self.selected_ids)
            row = (rows[0] + offset) % box_count if len(rows) else min(offset, 0)
            self.select_boxes([self.scene.boxes.ids[row]])

    def is_class_hidden(self, name: str) -> bool:
        return name in self.hidden_classes

    def set_classes_hidden(self, names: Iterable[str], hidden: bool) -> None:
        keys = set(names)
        hidden_classes = self.hidden_classes | keys if hidden else self.hidden_classes - keys
        if hidden_classes != self.hidden_classes:
            self.hidden_classes = hidden_classes
            self.rebuild_scene()

    def set_matched_predictions_visible(self, is_visible: bool) -> None:
        self.shows_matched_predictions = is_visible
        self.rebuild_scene()

    def set_foreign_classes_visible(self, is_visible: bool) -> None:
        self.shows_foreign_classes = is_visible
        self.rebuild_scene()

    def set_stacked_classes(self, stacked_classes: StackedClasses) -> None:
        self.stacked_classes = stacked_classes
        self.rebuild_scene()

    def show_runner_up(self, proposal_id: int, runner_up_id: int) -> None:
        """Display the prediction `runner_up_id` as the box `proposal_id`, until the image changes."""
        self._runner_up_ids[proposal_id] = runner_up_id
        self.rebuild_scene()

    def set_review_provider(self, provider: ReviewProvider | None) -> None:
        self._review_provider = provider
        self.rebuild_scene()

    def rebuild_scene(self) -> None:
        """Rebuild `scene`. During a background edit, the same image keeps its scene until the edit ends."""
        image_id = self._display.image_id
        self._is_stale = self._session.is_busy
        if self._is_stale and image_id == self._image_id and not self._display.frame:
            return
        self.labels = self._read_labels()
        self._update_classes()
        labels = self.labels.boxes if self.labels else Boxes.from_arrays()
        review = (
            self._review_provider(image_id) if self._review_provider and image_id and self.labels else None
        )
        self.scene = self._build_review_scene(labels, review) if review else self._build_live_scene(labels)
        self._image_id = image_id
        self.select_boxes(self.selected_ids)
        self.changed.emit()

    def _build_review_scene(self, labels: Boxes, review: ReviewOverlay) -> Scene:
        _, _, class_conflicts = compare_with_labels(review.predictions, labels, self.stacked_classes)
        scene = self._create_scene(labels, review.predictions, is_propagated=False)
        return replace(scene, class_conflicts=class_conflicts, highlights=review.highlights)

    def _build_live_scene(self, labels: Boxes) -> Scene:
        detections = self._get_detections()
        if self.labels is None:
            # Nothing can be accepted on a video frame, so it shows the detector's output unchanged.
            return self._create_scene(labels, detections, is_propagated=False)
        detections = self.merge_proposals(detections)
        is_foreign = detections.class_ids >= self._first_foreign_class_id
        hidden_foreign_count = 0 if self.shows_foreign_classes else int(is_foreign.sum())
        # An object's class in the dataset takes priority over a foreign one.
        detections = detections[
            np.argsort(is_foreign, kind="stable")[: len(detections) - hidden_foreign_count]
        ]
        propagated = self._propagation.get_boxes(self._display.display_image)
        object_predictions = ObjectPredictions.from_predictions(
            merge_propagated_boxes(propagated, detections) if len(propagated) else detections,
            self.stacked_classes,
            pinned_count=len(propagated),
        )
        proposals = object_predictions.replace_proposals(
            self._remove_dismissed(object_predictions.proposals), self._runner_up_ids
        )
        is_matched, matched_scores, class_conflicts = compare_with_labels(
            proposals, labels, self.stacked_classes
        )
        is_propagated = np.zeros(len(proposals), bool)
        if len(propagated):
            is_propagated = np.isin(proposals.ids, propagated.ids)
            # A propagated box is a copy of the user's label, so its score is not the model's.
            _, matched_scores, _ = compare_with_labels(self._remove_dismissed(detections), labels)
        keep_mask = ~is_matched
        if self.shows_matched_predictions:
            keep_mask |= ~is_propagated
        return replace(
            self._create_scene(labels, proposals[keep_mask], is_propagated[keep_mask]),
            class_conflicts=class_conflicts,
            matched_scores=matched_scores,
            object_predictions=object_predictions,
            hidden_foreign_count=hidden_foreign_count,
        )

    def _create_scene(
        self, labels: Boxes, predictions: Boxes, is_propagated: NDArray[np.bool_] | bool
    ) -> Scene:
        """Concatenate `labels` and `predictions`, and drop the boxes of hidden classes."""
        boxes = Boxes.concatenate([labels, predictions])
        sources = np.full(len(boxes), BoxSource.LABEL, np.int8)
        sources[len(labels) :] = np.where(is_propagated, BoxSource.PROPAGATION, BoxSource.MODEL)
        if self.hidden_classes:
            is_class_hidden = np.array([self.is_class_hidden(name) for name in self._class_names], bool)
            keep_mask = ~is_class_hidden[boxes.class_ids]
            boxes = boxes[keep_mask]
            sources = sources[keep_mask]
        return Scene(boxes, sources, self._class_names, self._class_colors)

    def _read_labels(self) -> ImageLabels | None:
        dataset = self._session.dataset
        if dataset and self._display.image_id and self._display.display_image and not self._session.is_busy:
            with suppress(FileError):
                return dataset.get_labels(self._display.image_id)
        return None

    def _get_detections(self) -> Boxes:
        """Return the model's predictions for the displayed image, with the scene's class ids."""
        image = self._display.display_image
        detections = self._detection.get_predictions(image) if image else None
        if detections is None:
            return Boxes.from_arrays()
        class_ids = self._model_to_scene_class_ids[detections.class_ids]
        return detections.replace(class_ids=class_ids)[class_ids >= 0]

    def _remove_dismissed(self, predictions: Boxes) -> Boxes:
        dataset = self._session.dataset
        if not (dataset and self._display.image_id):
            return predictions
        dismissed = dataset.get_dismissed_predictions(self._display.image_id)
        return remove_dismissed(predictions, self._class_names, dismissed)

    def _update_classes(self) -> None:
        dataset = self._session.dataset
        dataset_classes = dataset.classes if dataset else ()
        model_classes = self._detection.info.classes if self._detection.info else ()
        if (dataset_classes, model_classes) == self._class_cache_key:
            return
        self._class_cache_key = (dataset_classes, model_classes)
        self._class_names, self._model_to_scene_class_ids = map_model_classes(dataset, model_classes)
        has_classes = dataset and dataset.active_class_ids
        self._first_foreign_class_id = len(dataset_classes if has_classes else self._class_names)
        model_only_classes = self._class_names[len(dataset_classes) :]
        default_colors = [*assign_distinct_colors(dataset_classes), *map(get_class_color, model_only_classes)]
        self._class_colors = [
            (dataset and dataset.get_class_color(name)) or default_color
            for name, default_color in zip(self._class_names, default_colors, strict=True)
        ]

    def _on_dataset_opened(self) -> None:
        self._class_cache_key = None
        self.hidden_classes = set()
        self.shows_foreign_classes = False
        self.rebuild_scene()

    def _on_status_changed(self) -> None:
        if self._is_stale and not self._session.is_busy:
            self.rebuild_scene()

    def _on_edited(self, change: ChangeEvent) -> None:
        # A change to no image may be a change to a class color.
        if change.classes_changed or not change.images:
            self._class_cache_key = None
        self.rebuild_scene()

    def _on_display_changed(self) -> None:
        if self._display.image_id != self._image_id or self._display.frame:
            self.select_boxes(())
            self._runner_up_ids = {}
        self.rebuild_scene()

    def _on_model_changed(self) -> None:
        # Another model reuses the prediction ids for other boxes.
        self._runner_up_ids = {}
        self.select_boxes(self.scene.get_labels(self.selected_ids).ids.tolist())
        self.rebuild_scene()

    def _on_detected(self, image: DisplayImage) -> None:
        if image is self._display.display_image:
            self.rebuild_scene()
