"""Compares the detections of a quantized network with those of the original, without labels."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from model.boxes import Boxes, FloatArray, box_iou
from model.inference.nms import non_max_suppression
from model.iou_thresholds import DEFAULT_NMS_IOU

MIN_AGREEMENT = 0.9
MAX_MAP_LOSS = 0.01
"""In mAP50:95, as a fraction."""
CANDIDATE_SCORE_THRESHOLD = 0.05
"""The score threshold with which to decode the candidates that are compared."""
_DETECTION_SCORE_THRESHOLD = 0.15
_MAX_DETECTIONS = 100
_MIN_MATCH_IOU = 0.8
_MAX_SCORE_DIFFERENCE = 0.1
_LOCALIZATION_ERRORS = (0.4, 0.1)
"""The assumed 1 - IoU between a correct detection and its label, at the scores 0 and 1."""


class Agreement(Struct, frozen=True):
    """How the INT8 detections in some images compare with the FP32 ones."""

    agreeing_box_count: int
    box_count: int
    """The FP32 and the INT8 detections together."""
    estimated_map_loss: float

    @property
    def rejection_reason(self) -> str:
        """Why INT8 differs too much, or an empty string."""
        if self.agreeing_box_count < MIN_AGREEMENT * self.box_count:
            percentage = 100 * self.agreeing_box_count // self.box_count
            return f"only {percentage} % of the boxes agree with FP32, and {100 * MIN_AGREEMENT:.0f} % must"
        if self.estimated_map_loss > MAX_MAP_LOSS:
            return f"it would lose an estimated {format_map_loss(self.estimated_map_loss)}"
        return ""


def format_map_loss(loss: float) -> str:
    return f"{100 * loss:.2f} mAP50:95, and the limit is {100 * MAX_MAP_LOSS:.1f}"


def measure_agreement(fp32_candidates: Sequence[Boxes], int8_candidates: Sequence[Boxes]) -> Agreement:
    """Compare the two networks' candidates, which are given per image and before NMS."""
    fp32_matches = np.hstack(list(map(_match_detections, fp32_candidates, int8_candidates, strict=True)))
    int8_matches = np.hstack(list(map(_match_detections, int8_candidates, fp32_candidates, strict=True)))
    scores, other_scores, ious = np.hstack([fp32_matches, int8_matches])
    is_agreeing = (ious >= _MIN_MATCH_IOU) & (np.abs(scores - other_scores) <= _MAX_SCORE_DIFFERENCE)
    return Agreement(int(is_agreeing.sum()), len(is_agreeing), _estimate_map_loss(*fp32_matches))


def _match_detections(candidates: Boxes, other_candidates: Boxes) -> FloatArray:
    """Return (3, N): each detection's score, and the score and IoU of the nearest other box of its class."""
    detections = non_max_suppression(
        candidates, score_threshold=_DETECTION_SCORE_THRESHOLD, iou_threshold=DEFAULT_NMS_IOU
    )[:_MAX_DETECTIONS]
    # Match against the other side before NMS, since a tiny score difference can change which box it keeps.
    others = other_candidates[other_candidates.scores >= CANDIDATE_SCORE_THRESHOLD]
    if not len(others):
        return np.pad(detections.scores[None], ((0, 2), (0, 0)))
    ious = box_iou(detections.xyxy, others.xyxy) * (detections.class_ids[:, None] == others.class_ids)
    nearest = (ious - np.abs(detections.scores[:, None] - others.scores)).argmax(axis=1)
    return np.stack([detections.scores, others.scores[nearest], ious[np.arange(len(ious)), nearest]])


def _estimate_map_loss(fp32_scores: FloatArray, int8_scores: FloatArray, ious: FloatArray) -> float:
    """Estimate the loss in mAP50:95, taking each FP32 score as the probability that its box is correct.

    The quantization error, 1 - `ious`, is independent of the box's own error, so they add in quadrature.
    """

    def compute_expected_ap(ranking_scores: FloatArray, errors: FloatArray) -> float:
        order = np.argsort(-ranking_scores, kind="stable")
        probabilities = fp32_scores[order]
        precisions = probabilities.cumsum() / np.arange(1, len(order) + 1)
        # The fraction of the IoU thresholds from 0.5 to 0.95 that a box reaches.
        hit_rates = np.clip(1 - 2 * errors[order], 0, 1)
        return float((probabilities * precisions * hit_rates).sum() / (probabilities.sum() + 1e-9))

    fp32_errors = np.interp(fp32_scores, (0, 1), _LOCALIZATION_ERRORS)
    int8_errors = np.hypot(fp32_errors, 1 - ious)
    return compute_expected_ap(fp32_scores, fp32_errors) - compute_expected_ap(int8_scores, int8_errors)
