"""Letterboxing: resizes and pads an image to the network input, and maps boxes back."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy import cv2

from model.boxes import FloatArray, Size
from model.images import Pixels
from model.network.model import Preprocessing

PAD_VALUE = 128


@dataclass(frozen=True)
class Letterbox:
    """An image of `image_size`, resized to `scaled_size` and centered on a gray canvas of `input_size`."""

    image_size: Size
    scaled_size: Size
    input_size: Size

    @classmethod
    def from_image_size(cls, image_size: Size, preprocessing: Preprocessing, stride: int) -> Self:
        """Pad only to the next multiple of `stride`, because padding costs as much as image content."""
        width = preprocessing.width
        height = preprocessing.height
        if not preprocessing.stretch:
            scale = min(width / image_size[0], height / image_size[1])
            width = max(round(image_size[0] * scale), 1)
            height = max(round(image_size[1] * scale), 1)
        return cls(image_size, (width, height), (width + -width % stride, height + -height % stride))

    @property
    def offset(self) -> tuple[int, int]:
        """The (left, top) padding in pixels."""
        left = (self.input_size[0] - self.scaled_size[0]) // 2
        top = (self.input_size[1] - self.scaled_size[1]) // 2
        return left, top

    def apply(self, pixels: Pixels, pad_value: int = PAD_VALUE) -> Pixels:
        """Return the network input for the image's `pixels`, which may be downscaled."""
        left, top = self.offset
        width, height = self.scaled_size
        canvas = np.full((self.input_size[1], self.input_size[0], 3), pad_value, np.uint8)
        # Bilinear without antialiasing, as Darknet's models were trained.
        cv2.resize(pixels, self.scaled_size, canvas[top : top + height, left : left + width])
        return canvas

    def to_image_coordinates(self, xyxy: FloatArray) -> FloatArray:
        """Map (N, 4) boxes from input pixels to image pixels, without clipping."""
        scale: FloatArray = np.divide(self.image_size * 2, self.scaled_size * 2)
        return (xyxy - self.offset * 2) * scale
