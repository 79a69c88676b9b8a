"""Prequential evaluation: counts the actions that proposals save on each image, before it is trained on."""

from dataclasses import dataclass

import numpy as np

from model.boxes import Boxes
from model.review.labeling_cost import ACTION_COSTS, compute_total_cost, count_actions

_THRESHOLDS = np.array([0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6])
_INITIAL_THRESHOLD = 0.15
_DECAY = 0.85
"""Per image. The model improves quickly, so older images say little about it."""
_WEAK_FEATURES_IMAGE_COUNT = 15
_WEAK_FEATURES_SAVED_FRACTION = 0.1


@dataclass(frozen=True)
class Savings:
    """Exponentially weighted fractions of the actions that drawing every box would take."""

    image_count: int = 0
    """The number of images that were scored."""
    saved_fraction: float = 0
    """Negative if the proposals cost more actions than they save."""
    baseline_saved_fraction: float = 0
    """For the predictions that the proposals would replace."""

    @property
    def is_beneficial(self) -> bool:
        return self.saved_fraction > max(self.baseline_saved_fraction, 0)

    @property
    def has_weak_features(self) -> bool:
        """Whether little is saved after enough images, so that a stronger backbone is worth trying."""
        saved_fraction = max(self.saved_fraction, self.baseline_saved_fraction)
        has_enough_images = self.image_count >= _WEAK_FEATURES_IMAGE_COUNT
        return has_enough_images and saved_fraction < _WEAK_FEATURES_SAVED_FRACTION


class SavingsTracker:
    """Selects the threshold that saved the most, and scores each image at the one selected before it."""

    def __init__(self) -> None:
        self.savings = Savings()
        self.threshold = _INITIAL_THRESHOLD
        self._saved_by_threshold = np.zeros(len(_THRESHOLDS))
        self._totals = np.zeros(3)
        """Decayed sums of actions: to draw every box, saved by the proposals, and saved by the baseline."""

    def record_image(self, proposals: Boxes, labels: Boxes, baseline: Boxes) -> None:
        """Score one image's uncalibrated `proposals`, and the `baseline` predictions that were displayed."""
        drawing_cost = ACTION_COSTS["draw"] * len(labels)

        def count_saved(boxes: Boxes) -> int:
            return drawing_cost - compute_total_cost(count_actions(boxes, labels))

        saved_counts = [count_saved(proposals[proposals.scores >= threshold]) for threshold in _THRESHOLDS]
        saved_count = saved_counts[_THRESHOLDS.searchsorted(self.threshold)]
        self._totals = _DECAY * self._totals + (drawing_cost, saved_count, count_saved(baseline))
        saved_fraction, baseline_saved_fraction = (self._totals[1:] / max(self._totals[0], 1)).tolist()
        self.savings = Savings(self.savings.image_count + 1, saved_fraction, baseline_saved_fraction)

        self._saved_by_threshold = _DECAY * self._saved_by_threshold + saved_counts
        smoothed = np.convolve(np.pad(self._saved_by_threshold, 1, "edge"), (1, 2, 1), "valid")
        # Ties go to the threshold that is nearest to the current one.
        self.threshold = float(_THRESHOLDS[np.lexsort((abs(_THRESHOLDS - self.threshold), -smoothed))[0]])
