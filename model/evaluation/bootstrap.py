"""Bootstrap confidence intervals of mAP, from resampling the images with replacement."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray
from model.errors import ProgressCallback, ignore_progress
from model.evaluation.average_precision import (
    COCO_RECALL_THRESHOLDS,
    compute_interpolated_ap,
    compute_precision_envelope,
)
from model.evaluation.matching import VOC_RULE_INDEX, MatchType
from model.evaluation.metrics import DetectionMetrics

RESAMPLE_COUNT = 200
MIN_IMAGE_COUNT = 5
"""With fewer images, the resamples vary so little that the interval would be misleadingly narrow."""
_RESAMPLE_BATCH_SIZE = 10

type ConfidenceInterval = tuple[float, float]


@dataclass(frozen=True)
class MapIntervals:
    """95 % confidence intervals. The field names are JSON keys."""

    map50: ConfidenceInterval
    map50_95: ConfidenceInterval


def compute_bootstrap_intervals(
    metrics: DetectionMetrics,
    baseline: DetectionMetrics | None = None,
    progress: ProgressCallback = ignore_progress,
) -> MapIntervals | None:
    """Return intervals of mAP, or `None` if there are too few images.

    With `baseline`, which must cover the same images, use a paired bootstrap of `metrics` minus `baseline`.
    """
    image_indices = np.setdiff1d(np.arange(metrics.image_count), list(metrics.excluded_images))
    if len(image_indices) < MIN_IMAGE_COUNT:
        return None
    rng = np.random.default_rng(0)
    batches = []
    for completed_count in range(0, RESAMPLE_COUNT, _RESAMPLE_BATCH_SIZE):
        progress(completed_count, RESAMPLE_COUNT)
        resamples = rng.choice(image_indices, (_RESAMPLE_BATCH_SIZE, len(image_indices)))
        weights = np.array([np.bincount(row, minlength=metrics.image_count) for row in resamples], np.int32)
        maps = compute_weighted_maps(metrics, weights)
        if baseline:
            maps -= compute_weighted_maps(baseline, weights)
        batches.append(maps)
    maps = np.concatenate(batches)
    maps = maps[~np.isnan(maps[:, 0])]
    if not len(maps):
        return None
    estimate = np.array([metrics.map50, metrics.map50_95])
    if baseline:
        estimate -= [baseline.map50, baseline.map50_95]
    lower, median, upper = np.quantile(maps, [0.025, 0.5, 0.975], axis=0)
    # Resamples have fewer distinct images, which biases AP upward, so recenter them on the point estimate.
    bounds = (estimate + np.array([lower, upper]) - median).clip(-1 if baseline else 0, 1)
    return MapIntervals(*map(tuple, bounds.T.tolist()))


def compute_weighted_maps(metrics: DetectionMetrics, weights: NDArray[np.int32]) -> FloatArray:
    """Return the (resamples, 2) mAP50 and mAP50:95, which are NaN for a resample without labels.

    `weights` has shape (resamples, images), and holds the number of copies of each image.
    """
    ap_sums = np.zeros((len(weights), VOC_RULE_INDEX))
    class_counts = np.zeros(len(weights))
    labels = metrics.labels[metrics.labels.boxes.flags == 0]
    for class_id in np.flatnonzero(metrics.label_counts).tolist():
        image_indices = labels.image_indices[labels.boxes.class_ids == class_id]
        label_counts = weights.take(image_indices, axis=1).sum(axis=1)
        class_counts += label_counts > 0
        class_slice = metrics.get_class_slice(class_id)
        prediction_weights = weights.take(metrics.predictions.image_indices[class_slice], axis=1)
        cumulative_weights = prediction_weights.cumsum(axis=1, dtype=np.int32)
        for rule_index, match_types in enumerate(metrics.matches.match_types[:VOC_RULE_INDEX, class_slice]):
            true_positives = np.flatnonzero(match_types == MatchType.TRUE_POSITIVE.value)
            ignored = np.flatnonzero(match_types == MatchType.IGNORED.value)
            # Precision never falls within a run of true positives, so only the last of each run affects AP.
            run_ends = np.flatnonzero(np.diff(true_positives, append=-1) != 1)
            peaks = true_positives[run_ends]
            true_positive_weights = prediction_weights.take(true_positives, axis=1)
            true_positive_counts = true_positive_weights.cumsum(axis=1, dtype=np.int32).take(run_ends, axis=1)
            prediction_counts = cumulative_weights.take(peaks, axis=1)
            if len(ignored):
                ignored_counts = np.pad(prediction_weights[:, ignored].cumsum(axis=1), ((0, 0), (1, 0)))
                prediction_counts = prediction_counts - ignored_counts[:, ignored.searchsorted(peaks)]
            envelope = compute_precision_envelope(true_positive_counts / np.maximum(prediction_counts, 1))
            recall = true_positive_counts / np.maximum(label_counts, 1)[:, None]
            ap_sums[:, rule_index] += compute_interpolated_ap(envelope, recall, COCO_RECALL_THRESHOLDS)
    maps = ap_sums / np.where(class_counts > 0, class_counts, np.nan)[:, None]
    return np.column_stack([maps[:, 0], maps.mean(axis=1)])
