"""Average precision (AP): the area under a precision-recall curve, as COCO and Pascal VOC define it."""

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray
from model.evaluation.matching import VOC_RULE_INDEX, MatchType

# Computed as in pycocotools, because rounding decides whether a recall of 7 / 100 reaches 0.07.
COCO_RECALL_THRESHOLDS = np.linspace(0, 1, 101)
_VOC_RECALL_THRESHOLDS = np.arange(11) / 10

AP_COLUMN_COUNT = VOC_RULE_INDEX + 2
"""The columns are COCO AP at each IoU threshold, VOC all-point AP and VOC 11-point AP."""


def compute_average_precisions(match_types: NDArray[np.int8], label_count: int) -> FloatArray:
    """Return one class's (`AP_COLUMN_COUNT`,) AP values, which are NaN if it has no labels.

    `match_types` has shape (rules, predictions), with predictions sorted by descending score.
    """
    if not label_count:
        return np.full(AP_COLUMN_COUNT, np.nan)
    aps = np.empty(AP_COLUMN_COUNT)
    for rule_index, rule_types in enumerate(match_types):
        # Precision peaks only at true positives, so the far more numerous false positives are only counted.
        true_positive_indices = np.flatnonzero(rule_types == MatchType.TRUE_POSITIVE.value)
        ignored_indices = np.flatnonzero(rule_types == MatchType.IGNORED.value)
        true_positive_counts = np.arange(1, len(true_positive_indices) + 1)
        prediction_counts = true_positive_indices + 1 - ignored_indices.searchsorted(true_positive_indices)
        envelope = compute_precision_envelope(true_positive_counts / prediction_counts)
        recall = true_positive_counts / label_count
        if rule_index == VOC_RULE_INDEX:
            aps[rule_index] = envelope.sum() / label_count
            aps[rule_index + 1] = compute_interpolated_ap(envelope, recall, _VOC_RECALL_THRESHOLDS)
        else:
            aps[rule_index] = compute_interpolated_ap(envelope, recall, COCO_RECALL_THRESHOLDS)
    return aps


def compute_precision_envelope(precision: FloatArray) -> FloatArray:
    """Return the interpolated precision: along the last axis, the maximum at equal or higher recall."""
    return np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]


def compute_interpolated_ap(
    envelope: FloatArray, recall: FloatArray, recall_thresholds: FloatArray
) -> FloatArray:
    """Average `envelope` over `recall_thresholds`, along the last axis. It is 0 past the last recall."""
    thresholds_per_point = recall_thresholds.searchsorted(recall, "right")
    thresholds_per_point[..., 1:] -= thresholds_per_point[..., :-1]
    ap: FloatArray = (envelope * thresholds_per_point).sum(axis=-1) / len(recall_thresholds)
    return ap
