"""AP, mAP and precision-recall curves for a set of images, with incremental updates after label edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray
from model.evaluation.average_precision import AP_COLUMN_COUNT, compute_average_precisions
from model.evaluation.matching import (
    NO_MATCH,
    VOC_RULE_INDEX,
    BatchedBoxes,
    IndexArray,
    Matches,
    MatchType,
    compute_max_detections,
    match_predictions,
)

SCORE_THRESHOLDS = np.arange(1001) / 1000
"""The score thresholds at which curves are sampled."""
SLIDER_THRESHOLD_INDICES = np.arange(10, len(SCORE_THRESHOLDS), 10)
"""The indices of the thresholds that the confidence slider can select: multiples of 0.01."""


@dataclass(frozen=True, eq=False)
class PrecisionRecallCurve:
    """Counts and metrics at each of `SCORE_THRESHOLDS`."""

    true_positive_counts: IndexArray
    prediction_counts: IndexArray
    label_count: int

    @property
    def precision(self) -> FloatArray:
        """NaN at thresholds that no prediction reaches."""
        return self.true_positive_counts / np.where(
            self.prediction_counts > 0, self.prediction_counts, np.nan
        )

    @property
    def recall(self) -> FloatArray:
        return self.true_positive_counts / max(self.label_count, 1)

    @property
    def f1(self) -> FloatArray:
        return 2 * self.true_positive_counts / np.maximum(self.prediction_counts + self.label_count, 1)

    @property
    def best_threshold(self) -> float:
        """The slider threshold with the highest F1, or the median of a tie."""
        f1 = self.f1[SLIDER_THRESHOLD_INDICES]
        best_indices = SLIDER_THRESHOLD_INDICES[f1 == f1.max()]
        return float(SCORE_THRESHOLDS[best_indices[(len(best_indices) - 1) // 2]])


@dataclass(frozen=True, eq=False)
class DetectionMetrics:
    """Matched boxes and their AP values, from `compute_metrics`. Immutable, and so thread-safe."""

    image_count: int
    labels: BatchedBoxes
    """Sorted by image index."""
    predictions: BatchedBoxes
    """Sorted by class, and then by descending score."""
    threshold_indices: NDArray[np.int16]
    """For each prediction, the index of the highest of `SCORE_THRESHOLDS` that its score reaches."""
    matches: Matches
    max_detections: int
    """The number of predictions per image and class that COCO's rules score."""
    aps: FloatArray
    """Shape (classes, `AP_COLUMN_COUNT`). NaN for classes without labels."""
    excluded_images: frozenset[int] = frozenset()
    """The indices of images that have since become unlabeled, and do not affect any metric."""

    @property
    def class_count(self) -> int:
        return len(self.aps)

    @cached_property
    def label_counts(self) -> IndexArray:
        """The number of labels of each class, excluding crowd regions and difficult objects."""
        boxes = self.labels.boxes
        return np.bincount(boxes.class_ids[boxes.flags == 0], minlength=self.class_count)

    @cached_property
    def mean_aps(self) -> FloatArray:
        """The (`AP_COLUMN_COUNT`,) means over the classes that have labels, or 0 if none has."""
        labeled_aps = self.aps[self.label_counts > 0]
        means: FloatArray = labeled_aps.sum(axis=0) / max(len(labeled_aps), 1)
        return means

    @property
    def map50(self) -> float:
        return float(self.mean_aps[0])

    @property
    def map50_95(self) -> float:
        return float(self.mean_aps[:VOC_RULE_INDEX].mean())

    @property
    def voc_map(self) -> float:
        return float(self.mean_aps[VOC_RULE_INDEX])

    @property
    def voc_map_11pt(self) -> float:
        return float(self.mean_aps[VOC_RULE_INDEX + 1])

    @cached_property
    def best_threshold(self) -> float:
        """The score threshold with the highest F1 over all classes pooled, at IoU 0.5."""
        return self.compute_curve().best_threshold

    @cached_property
    def best_precision_and_recall(self) -> tuple[float, float]:
        """The values at `best_threshold`, over all classes pooled. Precision is 0 without predictions."""
        curve = self.compute_curve()
        threshold_index = SCORE_THRESHOLDS.searchsorted(self.best_threshold)
        return float(np.nan_to_num(curve.precision[threshold_index])), float(curve.recall[threshold_index])

    def compute_curve(self, class_id: int | None = None, rule_index: int = 0) -> PrecisionRecallCurve:
        """Return the curve of one class or, for `None`, of all classes pooled."""
        class_slice = slice(None) if class_id is None else self.get_class_slice(class_id)
        threshold_indices = self.threshold_indices[class_slice]
        match_types = self.matches.match_types[rule_index, class_slice]
        ignored_counts = _count_per_threshold(threshold_indices[match_types == MatchType.IGNORED.value])
        is_true_positive = match_types == MatchType.TRUE_POSITIVE.value
        return PrecisionRecallCurve(
            true_positive_counts=_count_per_threshold(threshold_indices[is_true_positive]),
            prediction_counts=_count_per_threshold(threshold_indices) - ignored_counts,
            label_count=int(self.label_counts.sum() if class_id is None else self.label_counts[class_id]),
        )

    def get_class_slice(self, class_id: int) -> slice:
        """Return the slice of `predictions` that has one class."""
        return slice(*self.predictions.boxes.class_ids.searchsorted([class_id, class_id + 1]))

    def get_label_slice(self, image_index: int) -> slice:
        """Return the slice of `labels` that is in one image."""
        return slice(*self.labels.image_indices.searchsorted([image_index, image_index + 1]))

    def get_prediction_indices(self, image_index: int) -> IndexArray:
        """Return the indices of the `predictions` that are in one image."""
        return np.flatnonzero(self.predictions.image_indices == image_index)

    def replace_labels(self, image_index: int, boxes: Boxes | None) -> Self:
        """Return the metrics with one image's labels replaced, rematching only that image.

        A `boxes` of `None` excludes the image.
        """
        is_excluded = boxes is None
        excluded_images = self.excluded_images - {image_index}
        if is_excluded:
            excluded_images |= {image_index}
        boxes = boxes or Boxes.from_arrays()
        label_slice = self.get_label_slice(image_index)
        prediction_indices = self.get_prediction_indices(image_index)
        image_labels = BatchedBoxes(boxes, np.full(len(boxes), image_index))
        image_matches = match_predictions(
            image_labels, self.predictions[prediction_indices], self.max_detections
        )
        labels = BatchedBoxes.concatenate(
            [self.labels[: label_slice.start], image_labels, self.labels[label_slice.stop :]]
        )
        if (max_detections := compute_max_detections(labels)) != self.max_detections:
            return replace(self, labels=labels, excluded_images=excluded_images)._rematch_all(max_detections)
        # The appended element maps NO_MATCH, which is index -1, to itself.
        global_indices = np.append(prediction_indices, NO_MATCH).astype(np.int32)

        def splice_columns(columns: NDArray[np.int32], image_columns: NDArray[np.int32]) -> NDArray[np.int32]:
            return np.hstack(
                [
                    columns[:, : label_slice.start],
                    global_indices[image_columns],
                    columns[:, label_slice.stop :],
                ]
            )

        match_types = self.matches.match_types.copy()
        match_types[:, prediction_indices] = MatchType.IGNORED if is_excluded else image_matches.match_types
        matches = Matches(
            match_types,
            splice_columns(self.matches.matched_prediction, image_matches.matched_prediction),
            splice_columns(self.matches.confused_prediction, image_matches.confused_prediction),
        )
        # A class with no label in this image, before or after, has only false positives there either way.
        changed_class_ids = np.union1d(self.labels.boxes.class_ids[label_slice], boxes.class_ids)
        if excluded_images != self.excluded_images:
            predicted_class_ids = self.predictions.boxes.class_ids[prediction_indices]
            changed_class_ids = np.union1d(changed_class_ids, predicted_class_ids)
        updated = replace(self, labels=labels, matches=matches, excluded_images=excluded_images)
        return updated._recompute_aps(changed_class_ids)

    def _rematch_all(self, max_detections: int) -> Self:
        """Return a copy with every image matched again under a new limit."""
        matches = match_predictions(self.labels, self.predictions, max_detections)
        is_excluded = np.isin(self.predictions.image_indices, list(self.excluded_images))
        matches.match_types[:, is_excluded] = MatchType.IGNORED
        updated = replace(self, matches=matches, max_detections=max_detections)
        return updated._recompute_aps(np.union1d(np.arange(self.class_count), self.labels.boxes.class_ids))

    def _recompute_aps(self, class_ids: IndexArray) -> Self:
        """Return a copy with the AP of `class_ids` recomputed, adding rows for new classes."""
        added_count = max(int(class_ids.max(initial=-1)) + 1 - self.class_count, 0)
        updated = replace(self, aps=np.pad(self.aps, ((0, added_count), (0, 0)), constant_values=np.nan))
        for class_id in class_ids:
            match_types = self.matches.match_types[:, self.get_class_slice(class_id)]
            updated.aps[class_id] = compute_average_precisions(match_types, updated.label_counts[class_id])
        return updated


def compute_metrics(
    labels: Sequence[Boxes], predictions: Sequence[Boxes], class_count: int
) -> DetectionMetrics:
    """Match each image's `predictions` to its `labels`, and compute AP.

    The predictions should have passed NMS and a low score threshold. All class ids index one list of
    `class_count` classes. Equal scores are ranked in the order given.
    """
    if len(labels) != len(predictions):
        raise ValueError(
            f"labels and predictions must have equal lengths, got {len(labels)} and {len(predictions)}"
        )
    label_batch = BatchedBoxes.from_images(labels)
    prediction_batch = BatchedBoxes.from_images(predictions)
    order = np.lexsort((-prediction_batch.boxes.scores, prediction_batch.boxes.class_ids))
    prediction_batch = prediction_batch[order]
    threshold_indices = SCORE_THRESHOLDS.searchsorted(prediction_batch.boxes.scores, "right") - 1
    max_detections = compute_max_detections(label_batch)
    metrics = DetectionMetrics(
        image_count=len(labels),
        labels=label_batch,
        predictions=prediction_batch,
        threshold_indices=threshold_indices.astype(np.int16),
        matches=match_predictions(label_batch, prediction_batch, max_detections),
        max_detections=max_detections,
        aps=np.full((class_count, AP_COLUMN_COUNT), np.nan),
    )
    return metrics._recompute_aps(np.unique(label_batch.boxes.class_ids))


def _count_per_threshold(threshold_indices: IndexArray) -> IndexArray:
    """Return how many predictions reach each of `SCORE_THRESHOLDS`."""
    return np.bincount(threshold_indices, minlength=len(SCORE_THRESHOLDS))[::-1].cumsum()[::-1]
