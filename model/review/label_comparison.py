"""A dataset's labels beside a model's predictions, and the overlaps that issue scoring builds on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray
from model.evaluation.matching import BatchedBoxes, BoxPairs, IndexArray, find_overlapping_pairs
from model.inference.nms import non_max_suppression
from model.iou_thresholds import SAME_OBJECT_IOU

_MIN_RELIABLE_RECALL = 0.5


@dataclass(frozen=True, eq=False)
class LabelComparison:
    """Labels and predictions for the same images, sorted by image index, with one class list."""

    labels: BatchedBoxes
    predictions: BatchedBoxes
    is_top_prediction: NDArray[np.bool_]
    """(predictions,) whether each survives class-agnostic NMS, and so represents one object."""
    image_sizes: FloatArray
    """(images, 2) width and height in pixels."""
    is_known_class: NDArray[np.bool_]
    """(classes,) whether the model has each class."""

    @classmethod
    def from_images(
        cls,
        labels: Sequence[Boxes],
        predictions: Sequence[Boxes],
        image_sizes: FloatArray,
        is_known_class: NDArray[np.bool_],
    ) -> Self:
        is_top_per_image = [np.zeros(0, bool)]
        for boxes in predictions:
            indices = np.arange(len(boxes))
            top_boxes = non_max_suppression(
                boxes.replace(ids=indices), 0, SAME_OBJECT_IOU, class_agnostic=True
            )
            is_top_per_image.append(np.bincount(top_boxes.ids, minlength=len(boxes)) > 0)
        return cls(
            labels=BatchedBoxes.from_images(labels),
            predictions=BatchedBoxes.from_images(predictions),
            is_top_prediction=np.concatenate(is_top_per_image),
            image_sizes=image_sizes,
            is_known_class=is_known_class,
        )

    def select_images(self, image_indices: IndexArray) -> Self:
        """Return the comparison of `image_indices`, which may repeat, renumbered from 0."""
        _, labels = _select_images(self.labels, image_indices)
        prediction_indices, predictions = _select_images(self.predictions, image_indices)
        return type(self)(
            labels=labels,
            predictions=predictions,
            is_top_prediction=self.is_top_prediction[prediction_indices],
            image_sizes=self.image_sizes[image_indices],
            is_known_class=self.is_known_class,
        )

    @cached_property
    def pairs(self) -> BoxPairs:
        """Every (prediction, label) pair that overlaps."""
        return find_overlapping_pairs(self.labels, self.predictions)

    @cached_property
    def assigned_pairs(self) -> BoxPairs:
        """Each prediction with one label: a match of its own class, or else the closest."""
        pairs = self.pairs
        is_match = self.has_same_class(pairs) & (pairs.iou >= SAME_OBJECT_IOU)
        best_indices = scatter_argmax(pairs.prediction_indices, pairs.iou + is_match, len(self.predictions))
        return pairs.select(best_indices[best_indices >= 0])

    @cached_property
    def is_auditable(self) -> NDArray[np.bool_]:
        """(labels,) whether the model should detect each label: a known class, not crowd or difficult."""
        boxes = self.labels.boxes
        is_auditable: NDArray[np.bool_] = self.is_known_class[boxes.class_ids] & (boxes.flags == 0)
        return is_auditable

    @cached_property
    def own_class_scores(self) -> FloatArray:
        """(labels,) the highest score with which each label is detected in its own class, or 0."""
        pairs = self.assigned_pairs
        pairs = pairs.select(self.has_same_class(pairs) & (pairs.iou >= SAME_OBJECT_IOU))
        return scatter_max(pairs.label_indices, self.get_scores(pairs), len(self.labels))

    @cached_property
    def recall(self) -> float:
        """The fraction of the auditable labels that are detected at any score, or 1 if there are none."""
        is_detected = self.own_class_scores[self.is_auditable] > 0
        return float(is_detected.mean()) if len(is_detected) else 1.0

    @property
    def is_model_reliable(self) -> bool:
        return self.recall >= _MIN_RELIABLE_RECALL

    def has_same_class(self, pairs: BoxPairs) -> NDArray[np.bool_]:
        """Return (pairs,) whether the prediction and the label have the same class."""
        predicted_class_ids = self.predictions.boxes.class_ids[pairs.prediction_indices]
        return np.equal(predicted_class_ids, self.labels.boxes.class_ids[pairs.label_indices])

    def get_scores(self, pairs: BoxPairs) -> FloatArray:
        """Return the (pairs,) scores of the predictions."""
        return self.predictions.boxes.scores[pairs.prediction_indices]


def scatter_max(indices: IndexArray, values: FloatArray, size: int) -> FloatArray:
    """Return a (size,) array of the maximum of the non-negative `values` at each index, or 0."""
    maxima = np.zeros(size)
    np.maximum.at(maxima, indices, values)
    return maxima


def scatter_argmax(indices: IndexArray, values: FloatArray, size: int) -> IndexArray:
    """Return a (size,) array of the row of the first maximum of `values` at each index, or -1."""
    rows = np.flatnonzero(values == scatter_max(indices, values, size)[indices])
    best_rows = np.full(size, len(values))
    np.minimum.at(best_rows, indices[rows], rows)
    return np.where(best_rows < len(values), best_rows, -1)


def _select_images(batch: BatchedBoxes, image_indices: IndexArray) -> tuple[IndexArray, BatchedBoxes]:
    """Return the rows of `batch` in `image_indices`, and those boxes with their images renumbered."""
    starts = batch.image_indices.searchsorted(image_indices)
    counts = batch.image_indices.searchsorted(image_indices, "right") - starts
    rows = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
    return rows, BatchedBoxes(batch.boxes[rows], np.repeat(np.arange(len(image_indices)), counts))
