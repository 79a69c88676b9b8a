"""Metrics that take seconds to compute, and are therefore added after mAP is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from model.errors import ProgressCallback
from model.evaluation.bootstrap import MapIntervals, compute_bootstrap_intervals
from model.evaluation.coco.summary import CocoSummary, compute_coco_summary
from model.evaluation.evaluation import Evaluation


@dataclass(frozen=True)
class ExtendedMetrics:
    """Confidence intervals, which are `None` if there are too few images, and the COCO summary."""

    interval: MapIntervals | None = None
    """Of the first evaluation's mAP."""
    difference_interval: MapIntervals | None = None
    """Of the first evaluation's mAP minus the second's."""
    coco_summary: CocoSummary | None = None

    @classmethod
    def from_bootstrap(cls, evaluations: Sequence[Evaluation], progress: ProgressCallback) -> Self:
        """Compute the intervals for one evaluation, or for two on the same images."""
        metrics = evaluations[0].metrics
        interval = compute_bootstrap_intervals(metrics, progress=progress)
        if len(evaluations) == 1:
            return cls(interval)
        return cls(interval, compute_bootstrap_intervals(metrics, evaluations[1].metrics, progress))

    def add_coco_summary(self, evaluation: Evaluation, progress: ProgressCallback) -> Self:
        """Return a copy with the COCO summary of `evaluation`."""
        return replace(self, coco_summary=compute_coco_summary(evaluation.metrics, progress))
