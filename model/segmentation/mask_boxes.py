"""Converts SAM's masks to boxes."""

import cv2
import numpy as np

from model.boxes import FloatArray
from model.segmentation.prompts import INPUT_SIZE, MaskBoxes

_MIN_COMPONENT_FRACTION = 0.25
"""Of the largest connected component's area. Smaller ones are noise, which would inflate the box."""
_MARGIN = 0.004
"""Of the image. Masks lose thin extremities; on validation images this adds about 9 points at IoU 0.7."""
_MAX_RELATIVE_MARGIN = 0.06
"""Of the box's side, so that a small box stays tight."""


def compute_mask_boxes(mask_logits: FloatArray, scores: FloatArray) -> MaskBoxes:
    """Return the boxes, in fractions of the image, of the nonempty masks among (N, H, W) `mask_logits`."""
    xyxy = np.array([_compute_mask_box(logits) for logits in mask_logits])
    is_nonempty = xyxy[:, 2] > xyxy[:, 0]
    margins = np.minimum(_MAX_RELATIVE_MARGIN * (xyxy[:, 2:] - xyxy[:, :2]), _MARGIN)
    xyxy = (xyxy + np.hstack([-margins, margins])).clip(0, 1)
    return MaskBoxes(xyxy[is_nonempty], scores[is_nonempty])


def _compute_mask_box(logits: FloatArray) -> FloatArray:
    # Interpolating the logits locates an edge more finely than the mask's stride of four input pixels.
    mask = (cv2.resize(logits, (INPUT_SIZE, INPUT_SIZE)) > 0).astype(np.uint8)
    statistics = cv2.connectedComponentsWithStats(mask)[2][1:]  # Component 0 is the background.
    if not len(statistics):
        return np.zeros(4)
    areas = statistics[:, cv2.CC_STAT_AREA]
    xywh = statistics[areas >= _MIN_COMPONENT_FRACTION * areas.max(), :4]
    xyxy: FloatArray = np.hstack([xywh[:, :2].min(axis=0), (xywh[:, :2] + xywh[:, 2:]).max(axis=0)])
    return xyxy / INPUT_SIZE
