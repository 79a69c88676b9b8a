"""Turns a detector's candidates into detections: score thresholds, then NMS."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from model.boxes import Boxes
from model.errors import BoxwrightError
from model.inference.config import DetectorInfo
from model.inference.nms import non_max_suppression


@dataclass(frozen=True)
class DetectionFilter:
    """The thresholds and the NMS mode for one model."""

    score_threshold: float
    iou_threshold: float
    class_agnostic: bool = False
    class_thresholds: tuple[float, ...] = ()
    """Score thresholds by class id, which replace `score_threshold` unless empty."""

    @classmethod
    def from_detector_info(
        cls,
        info: DetectorInfo,
        *,
        score_threshold: float,
        iou_threshold: float,
        class_agnostic: bool = False,
        use_class_thresholds: bool = False,
    ) -> Self:
        """Create the filter for a model. A class without a stored threshold uses `score_threshold`."""
        class_thresholds: tuple[float, ...] = ()
        if use_class_thresholds:
            if not info.class_thresholds:
                raise BoxwrightError(
                    f"{info.name} stores no per-class thresholds; "
                    "training computes one for each class that has enough validation boxes"
                )
            class_thresholds = tuple(
                score_threshold if threshold is None else threshold for threshold in info.class_thresholds
            )
        if not class_agnostic:
            iou_threshold = info.resolve_iou_threshold(iou_threshold)
        return cls(score_threshold, iou_threshold, class_agnostic, class_thresholds)

    @property
    def min_score(self) -> float:
        """The lowest score that can pass the filter."""
        return min(self.class_thresholds, default=self.score_threshold)

    def apply(self, candidates: Boxes) -> Boxes:
        """Return the detections among `candidates`, sorted by descending score."""
        if self.class_thresholds:
            candidates = candidates[candidates.scores >= np.take(self.class_thresholds, candidates.class_ids)]
        return non_max_suppression(
            candidates,
            score_threshold=self.min_score,
            iou_threshold=self.iou_threshold,
            class_agnostic=self.class_agnostic,
        )
