"""Turns candidates into proposals, and scales their scores to the default confidence threshold."""

from model.boxes import Boxes, box_iou
from model.inference.nms import non_max_suppression

MIN_SCORE = 0.03
BREAK_EVEN_SCORE = 0.25
"""The default confidence threshold. A proposal with this score saves as many actions as it costs."""
_NMS_IOU = 0.45
_VOTING_IOU = 0.6
_MAX_PROPOSAL_COUNT = 500


def select_proposals(candidates: Boxes) -> Boxes:
    """Apply class-agnostic NMS, then box voting: each box becomes a weighted mean of those it overlaps."""
    proposals = non_max_suppression(candidates, MIN_SCORE, _NMS_IOU, class_agnostic=True)[
        :_MAX_PROPOSAL_COUNT
    ]
    weights = (box_iou(proposals.xyxy, candidates.xyxy) > _VOTING_IOU) * candidates.scores**2
    return proposals.replace(xyxy=weights @ candidates.xyxy / weights.sum(axis=1, keepdims=True))


def calibrate_scores(proposals: Boxes, threshold: float) -> Boxes:
    """Scale the odds of each score, so that `threshold` becomes `BREAK_EVEN_SCORE`."""
    odds_ratio = BREAK_EVEN_SCORE / (1 - BREAK_EVEN_SCORE) * (1 - threshold) / threshold
    scaled_scores = odds_ratio * proposals.scores
    return proposals.replace(scores=scaled_scores / (scaled_scores + 1 - proposals.scores))
