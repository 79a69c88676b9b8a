"""Synthetic images of red discs on a noisy background."""

import cv2
import numpy as np
from PIL import Image

from model.boxes import Boxes
from model.training.data.sample import TrainingSample

IMAGE_SIZE = (256, 192)
_RADIUS = 24


def write_disc_image(path, seed, disc_count=3):
    """Write an image with discs in random cells of a 4 × 3 grid, and return its sample."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(90, 140, (*IMAGE_SIZE[::-1], 3), np.uint8)
    rows, columns = np.divmod(rng.permutation(12)[:disc_count], 4)
    centers = 64 * np.column_stack([columns, rows]) + 32 + rng.integers(-5, 6, (disc_count, 2))
    for center in centers.tolist():
        cv2.circle(pixels, center, _RADIUS, (220, 30, 30), cv2.FILLED)
    Image.fromarray(pixels).save(path)
    boxes = Boxes.from_arrays(np.hstack([centers - _RADIUS, centers + _RADIUS]))
    return TrainingSample(path.name, path, IMAGE_SIZE, boxes)
