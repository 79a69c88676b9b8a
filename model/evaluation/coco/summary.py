"""The twelve standard COCO metrics, computed by pycocotools.

pycocotools holds the GIL for many seconds, so it runs in a worker process.
"""

import numpy as np

from model.boxes import FloatArray
from model.errors import ProgressCallback, ignore_progress
from model.evaluation.matching import BatchedBoxes
from model.evaluation.metrics import DetectionMetrics
from model.worker_process import run_in_worker_process

COCO_METRIC_TITLES = {
    "ap": "AP, IoU 0.50:0.95",
    "ap50": "AP, IoU 0.50",
    "ap75": "AP, IoU 0.75",
    "ap_small": "AP, small objects",
    "ap_medium": "AP, medium objects",
    "ap_large": "AP, large objects",
    "ar1": "AR, 1 prediction",
    "ar10": "AR, 10 predictions",
    "ar100": "AR, 100 predictions",
    "ar_small": "AR, small objects",
    "ar_medium": "AR, medium objects",
    "ar_large": "AR, large objects",
}
"""By JSON key, in the order of `COCOeval.stats`."""

type CocoSummary = dict[str, float | None]
"""By the keys of `COCO_METRIC_TITLES`. A value is `None` if no label is in its area range."""


def compute_coco_summary(
    metrics: DetectionMetrics, progress: ProgressCallback = ignore_progress
) -> CocoSummary:
    """Run pycocotools on the boxes of `metrics`. Blocks, calling `progress` so that it can cancel."""
    is_excluded = np.isin(metrics.predictions.image_indices, list(metrics.excluded_images))
    request = (_to_rows(metrics.labels), _to_rows(metrics.predictions[~is_excluded]))
    stats = run_in_worker_process("model.evaluation.coco.cocoeval", request, progress)
    return {key: None if value < 0 else value for key, value in zip(COCO_METRIC_TITLES, stats, strict=True)}


def _to_rows(batch: BatchedBoxes) -> FloatArray:
    """Return the (N, 8) array that `run_cocoeval` takes."""
    boxes = batch.boxes
    top_left = boxes.xyxy[:, :2]
    sizes = boxes.xyxy[:, 2:] - top_left
    is_crowd = boxes.flags != 0
    return np.column_stack([boxes.class_ids, batch.image_indices, top_left, sizes, boxes.scores, is_crowd])
