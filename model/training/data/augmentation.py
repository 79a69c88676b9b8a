"""Data augmentation: random affine transforms of images and their boxes, and color jitter."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from model.boxes import DIFFICULT, Boxes, FloatArray, Size, box_area, clip_boxes_to_image
from model.images import Pixels
from model.inference.letterbox import PAD_VALUE

# At strength 1, each quantity is multiplied by a log-uniform factor in [1 / limit, limit].
_MAX_SCALE_FACTOR = 1.45
_MAX_ASPECT_RATIO_FACTOR = 1.1
_MAX_SATURATION_FACTOR = 1.7
_MAX_CONTRAST_FACTOR = 1.33
_MAX_BRIGHTNESS_FACTOR = 1.33
_MAX_CHANNEL_GAIN = 1.06

_MAX_TRANSLATION_FRACTION = 0.15
_MIN_VISIBLE_FRACTION = 0.3
_MIN_BOX_SIDE = 1


@dataclass(frozen=True)
class AffineTransform:
    """Maps image coordinates to output coordinates: point × scale + offset. A negative scale is a flip."""

    scale: tuple[float, float]
    offset: tuple[float, float]

    @classmethod
    def sample_random(
        cls,
        image_size: Size,
        scaled_size: Size,
        output_size: Size,
        *,
        horizontal_flip: bool,
        strength: float,
        rng: Generator,
    ) -> Self:
        """Sample a random scale, aspect ratio, translation and, if `horizontal_flip`, flip.

        `scaled_size` is the size to which inference would resize an image of `image_size`.
        """
        scale_factor = _MAX_SCALE_FACTOR ** rng.uniform(-strength, strength)
        aspect_factors = _MAX_ASPECT_RATIO_FACTOR ** (
            rng.uniform(-strength, strength) * np.array([0.5, -0.5])
        )
        extent = scale_factor * aspect_factors * scaled_size
        offset = (output_size - extent) * rng.random(2)
        offset += _MAX_TRANSLATION_FRACTION * rng.uniform(-strength, strength, 2) * output_size
        if horizontal_flip and rng.random() < 0.5:
            offset[0] += extent[0]
            extent[0] *= -1
        return cls(tuple(extent / image_size), tuple(offset))

    def translate_to_include(
        self, point: FloatArray, image_size: Size, output_size: Size, rng: Generator
    ) -> Self:
        """Return a transform that maps the (2,) `point` to a random output position, with minimal padding."""
        extent = np.multiply(self.scale, image_size)
        offset = output_size * rng.random(2) - point * self.scale
        offset_limits = np.sort([-np.minimum(extent, 0), output_size - np.maximum(extent, 0)], axis=0)
        return type(self)(self.scale, tuple(np.clip(offset, *offset_limits)))

    def apply_to_image(self, pixels: Pixels, image_size: Size, output_size: Size) -> Pixels:
        """Warp `pixels`, which may be a downscaled copy of an image of `image_size`, to `output_size`."""
        scale = np.multiply(self.scale, image_size) / pixels.shape[1::-1]
        # OpenCV's origin is the center of the first pixel, whereas the boxes' origin is its corner.
        matrix = np.column_stack([np.diag(scale), self.offset + (scale - 1) / 2])
        return np.asarray(cv2.warpAffine(pixels, matrix, output_size, borderValue=(PAD_VALUE,) * 3), np.uint8)

    def apply_to_boxes(self, boxes: Boxes, output_size: Size) -> Boxes:
        """Transform `boxes`, clip them to `output_size` and drop those outside it.

        A mostly clipped box is flagged `DIFFICULT`, so the loss treats it as neither object nor background.
        """
        xyxy = np.sort(boxes.xyxy.reshape(-1, 2, 2) * self.scale + self.offset, axis=1).reshape(-1, 4)
        clipped_xyxy = clip_boxes_to_image(xyxy, output_size)
        is_mostly_clipped = box_area(clipped_xyxy) < _MIN_VISIBLE_FRACTION * box_area(xyxy)
        flags = np.where(is_mostly_clipped, DIFFICULT, boxes.flags)
        keep_mask = (clipped_xyxy[:, 2:] - clipped_xyxy[:, :2]).min(axis=1) >= _MIN_BOX_SIDE
        return boxes.replace(xyxy=clipped_xyxy, flags=flags)[keep_mask]


def apply_color_jitter(pixels: Pixels, strength: float, rng: Generator) -> Pixels:
    """Randomize saturation, contrast, brightness and white balance with a single 3 × 4 color matrix."""
    max_factors = (_MAX_SATURATION_FACTOR, _MAX_CONTRAST_FACTOR, _MAX_BRIGHTNESS_FACTOR)
    saturation, contrast, brightness = np.power(max_factors, rng.uniform(-strength, strength, 3))
    channel_gains = brightness * _MAX_CHANNEL_GAIN ** rng.uniform(-strength, strength, (3, 1))
    channel_mixing = contrast * (saturation * np.eye(3) + (1 - saturation) / 3)
    matrix = channel_gains * np.column_stack([channel_mixing, np.full(3, PAD_VALUE * (1 - contrast))])
    return np.asarray(cv2.transform(pixels, matrix), np.uint8)
