"""The evidence for label issues, as feature vectors of labels, unlabeled predictions and label pairs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray, box_area, elementwise_intersection_area
from model.evaluation.matching import NO_MATCH, BatchedBoxes, IndexArray, find_overlapping_pairs
from model.evaluation.predictions import EVALUATION_SCORE_THRESHOLD
from model.iou_thresholds import SAME_BOX_IOU, SAME_OBJECT_IOU
from model.review.label_comparison import LabelComparison, scatter_argmax, scatter_max

_CLASS_PRIOR_LABEL_COUNT = 5
"""A class's mean score is shrunk toward the dataset's, with the weight of this many labels."""


class LabelEvidence(NamedTuple):
    """For every label, its features and the predictions that would correct it, or `NO_MATCH`."""

    features: FloatArray
    other_class_predictions: IndexArray
    other_box_predictions: IndexArray


class MissingLabelEvidence(NamedTuple):
    """One prediction for each predicted object, and its features."""

    features: FloatArray
    prediction_indices: IndexArray
    is_unlabeled: NDArray[np.bool_]


class DuplicateEvidence(NamedTuple):
    """For every label, its features and the label that it may duplicate, or `NO_MATCH`."""

    features: FloatArray
    original_indices: IndexArray


def compute_class_log_scores(comparison: LabelComparison) -> FloatArray:
    """Return (classes,) the mean log score with which the model detects each class's labels."""
    class_ids = comparison.labels.boxes.class_ids[comparison.is_auditable]
    log_scores = _to_log_score(comparison.own_class_scores[comparison.is_auditable])
    class_count = len(comparison.is_known_class)
    prior_sum = _CLASS_PRIOR_LABEL_COUNT * log_scores.sum() / max(len(log_scores), 1)
    label_counts = np.bincount(class_ids, minlength=class_count)
    return (np.bincount(class_ids, log_scores, class_count) + prior_sum) / (
        label_counts + _CLASS_PRIOR_LABEL_COUNT
    )


def compute_label_evidence(comparison: LabelComparison, class_log_scores: FloatArray) -> LabelEvidence:
    """Describe what the model predicts at each label: in which class, how confidently and how tightly."""
    pairs = comparison.assigned_pairs
    label_count = len(comparison.labels)
    scores = comparison.get_scores(pairs)
    is_other_class = ~comparison.has_same_class(pairs) & (pairs.iou >= SAME_OBJECT_IOU)

    def compute_max_log_score(mask: NDArray[np.bool_]) -> FloatArray:
        return _to_log_score(scatter_max(pairs.label_indices, scores * mask, label_count))

    def find_best_predictions(mask: NDArray[np.bool_], ranks: FloatArray) -> IndexArray:
        rows = scatter_argmax(pairs.label_indices[mask], ranks[mask], label_count)
        return np.append(pairs.prediction_indices[mask], NO_MATCH)[rows]

    top_rows = scatter_argmax(pairs.label_indices, scores * pairs.iou, label_count)
    score_sums = np.bincount(pairs.label_indices, scores, label_count)
    weighted_iou_sums = np.bincount(pairs.label_indices, scores * pairs.iou, label_count)
    features = [
        _to_log_score(comparison.own_class_scores),
        compute_max_log_score(is_other_class),
        compute_max_log_score(pairs.iou >= SAME_BOX_IOU),
        compute_max_log_score(pairs.iou < SAME_OBJECT_IOU),
        _to_log_score(weighted_iou_sums),
        weighted_iou_sums / (score_sums + EVALUATION_SCORE_THRESHOLD),
        np.append(pairs.iou, 0)[top_rows],
        _compute_log_sizes(comparison.labels, comparison.image_sizes),
        class_log_scores[comparison.labels.boxes.class_ids],
    ]
    return LabelEvidence(
        features=np.column_stack(features),
        other_class_predictions=find_best_predictions(is_other_class, scores),
        other_box_predictions=find_best_predictions(pairs.iou < SAME_BOX_IOU, scores * pairs.iou),
    )


def compute_missing_label_evidence(comparison: LabelComparison) -> MissingLabelEvidence:
    """Describe how each predicted object outside the ignore regions relates to the labels.

    Size and class are omitted, because annotators often skip one class or small objects throughout.
    """
    predictions = comparison.predictions
    pairs = comparison.pairs
    predicted_xyxy = predictions.boxes.xyxy[pairs.prediction_indices]
    label_xyxy = comparison.labels.boxes.xyxy[pairs.label_indices]
    intersections = elementwise_intersection_area(predicted_xyxy, label_xyxy)
    inside_fractions = intersections / box_area(predicted_xyxy)
    is_ignore_region = comparison.labels.boxes.flags[pairs.label_indices] != 0

    def compute_maxima(values: FloatArray) -> FloatArray:
        return scatter_max(pairs.prediction_indices, values, len(predictions))

    max_ious = compute_maxima(pairs.iou)
    is_ignored = compute_maxima(inside_fractions * is_ignore_region) >= SAME_OBJECT_IOU
    indices = np.flatnonzero(comparison.is_top_prediction & ~is_ignored)
    features = [
        _to_log_score(predictions.boxes.scores),
        max_ious,
        compute_maxima(inside_fractions),
        compute_maxima(intersections / box_area(label_xyxy)),
    ]
    return MissingLabelEvidence(
        np.column_stack([column[indices] for column in features]),
        indices,
        max_ious[indices] < SAME_OBJECT_IOU,
    )


def compute_duplicate_evidence(comparison: LabelComparison) -> DuplicateEvidence:
    """Describe each label's largest overlap with one that has more support or, at a tie, comes earlier."""
    labels = comparison.labels
    support = comparison.own_class_scores
    pairs = find_overlapping_pairs(labels, labels)
    first, second, _ = pairs
    is_weaker = (support[first] < support[second]) | ((support[first] == support[second]) & (first > second))
    is_unflagged = (labels.boxes.flags[first] == 0) & (labels.boxes.flags[second] == 0)
    pairs = pairs.select(is_weaker & is_unflagged)
    rows = scatter_argmax(pairs.prediction_indices, pairs.iou, len(labels))
    max_ious = np.append(pairs.iou, 0)[rows]
    originals = np.append(pairs.label_indices, NO_MATCH)[rows]
    is_same_class = labels.boxes.class_ids == labels.boxes.class_ids[originals]
    features = np.column_stack([max_ious, max_ious * is_same_class])
    return DuplicateEvidence(features, np.where(max_ious >= SAME_OBJECT_IOU, originals, NO_MATCH))


def _to_log_score(scores: FloatArray) -> FloatArray:
    """Scores below the evaluation threshold are unknown, so it is the floor."""
    return np.log(scores + EVALUATION_SCORE_THRESHOLD)


def _compute_log_sizes(batch: BatchedBoxes, image_sizes: FloatArray) -> FloatArray:
    """Return the logarithm of each box's area as a fraction of its image's."""
    log_sizes: FloatArray = np.log(
        (box_area(batch.boxes.xyxy) + 1) / image_sizes.prod(axis=1)[batch.image_indices]
    )
    return log_sizes
