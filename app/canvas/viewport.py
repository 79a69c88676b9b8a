"""The scale and translation between image coordinates and canvas coordinates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from model.boxes import FloatArray, Size

type Point = tuple[float, float]

_FIT_MARGIN = 12
_MAX_FIT_SCALE = 8.0
_MAX_SCALE = 48.0
# Panning keeps at least this many canvas pixels of the image visible on each axis.
_MIN_VISIBLE_EXTENT = 60


@dataclass(frozen=True)
class Viewport:
    """An immutable transform: canvas position = image position * `scale` + (`x`, `y`)."""

    image_size: Size
    canvas_size: Size
    scale: float
    x: float
    y: float

    @classmethod
    def create_fitted(cls, image_size: Size, canvas_size: Size) -> Self:
        """Center the whole image in the canvas."""
        image_width, image_height = image_size
        canvas_width, canvas_height = canvas_size
        scale = min(
            max(canvas_width - 2 * _FIT_MARGIN, 1) / image_width,
            max(canvas_height - 2 * _FIT_MARGIN, 1) / image_height,
            _MAX_FIT_SCALE,
        )
        x = (canvas_width - image_width * scale) // 2
        y = (canvas_height - image_height * scale) // 2
        return cls(image_size, canvas_size, scale, x, y)

    @property
    def fitted(self) -> Self:
        """The fit-to-window viewport for the same sizes."""
        return self.create_fitted(self.image_size, self.canvas_size)

    @property
    def image_rect(self) -> tuple[float, float, float, float]:
        """The image's x, y, width and height in canvas coordinates."""
        return self.x, self.y, self.image_size[0] * self.scale, self.image_size[1] * self.scale

    @property
    def visible_xyxy(self) -> FloatArray:
        """The canvas's extent in image coordinates, shape (4,). It may exceed the image."""
        return np.array([*self.to_image((0, 0)), *self.to_image(self.canvas_size)])

    def to_canvas(self, xyxy: FloatArray) -> FloatArray:
        """Map boxes of shape (..., 4) from image to canvas coordinates."""
        return np.asarray(xyxy * self.scale + [self.x, self.y, self.x, self.y])

    def to_image(self, point: Point) -> Point:
        """Map a point from canvas to image coordinates."""
        return (point[0] - self.x) / self.scale, (point[1] - self.y) / self.scale

    def zoom_by(self, factor: float, anchor: Point) -> Self:
        """Zoom about the canvas point `anchor`. Zooming out stops at the fitted viewport."""
        scale = min(self.scale * factor, _MAX_SCALE)
        if scale <= self.fitted.scale * 1.001 and factor < 1:
            return self.fitted
        image_x, image_y = self.to_image(anchor)
        return self._clamp_transform(scale, anchor[0] - image_x * scale, anchor[1] - image_y * scale)

    def pan_by(self, dx: float, dy: float) -> Self:
        """Translate the image by (`dx`, `dy`) canvas pixels."""
        return self._clamp_transform(self.scale, self.x + dx, self.y + dy)

    def scroll_to_box(self, xyxy: FloatArray) -> Self:
        """Center a box of shape (4,), in image coordinates, unless its center is already visible."""
        left, top, right, bottom = self.to_canvas(xyxy)
        center_x = (left + right) / 2
        center_y = (top + bottom) / 2
        width, height = self.canvas_size
        if 0 <= center_x <= width and 0 <= center_y <= height:
            return self
        return self.pan_by(width / 2 - center_x, height / 2 - center_y)

    def _clamp_transform(self, scale: float, x: float, y: float) -> Self:
        """Return a copy with this transform, its translation limited to keep the image visible."""
        x, y = (
            min(max(offset, _MIN_VISIBLE_EXTENT - image_extent * scale), canvas_extent - _MIN_VISIBLE_EXTENT)
            for offset, image_extent, canvas_extent in zip(
                (x, y), self.image_size, self.canvas_size, strict=True
            )
        )
        return replace(self, scale=scale, x=x, y=y)
