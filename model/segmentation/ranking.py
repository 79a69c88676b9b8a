"""Orders SAM's masks for a prompt, which may be a part of an object, the object, or a group."""

import numpy as np

from model.boxes import FloatArray, Size
from model.segmentation.prompts import MaskBoxes, Prompt

_SIZE_BANDWIDTH = 0.3
"""Of the kernel density estimate, in natural-log width and height."""
_MIN_SIZE_DENSITY = 0.001
"""Keeps an object of a size that no label has yet selectable."""
_SIZE_WEIGHT = 0.2
"""On validation images, this size prior raised the fraction of clicks at IoU 0.7 from 64 % to 70 %."""


def rank_mask_boxes(
    boxes: MaskBoxes, prompt: Prompt, image_size: Size, label_sizes: FloatArray
) -> FloatArray:
    """Return the boxes' xyxy, best first.

    `label_sizes` holds the (N, 2) widths and heights of the class's labels as fractions of their images. They
    apply to a single click only, because further points or a rough box already determine the size.
    """
    scores = boxes.scores.astype(np.float64)
    if len(label_sizes) and len(prompt.points) == 1:
        sizes = (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]) / image_size
        distances = np.linalg.norm(np.log(sizes[:, None] / label_sizes), axis=2) / _SIZE_BANDWIDTH
        densities = np.exp(-0.5 * distances**2).mean(axis=1)
        scores += _SIZE_WEIGHT * np.log(densities + _MIN_SIZE_DENSITY)
    return boxes.xyxy[np.argsort(-scores, kind="stable")]
