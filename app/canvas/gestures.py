"""Drag gestures, each of which maps the pointer position to box coordinates. All in image coordinates."""

from dataclasses import dataclass

import numpy as np

from app.canvas.viewport import Point
from app.state.display.box_geometry import MIN_BOX_SIDE, translate_within_image
from model.boxes import Boxes, FloatArray, Size, clip_boxes_to_image


@dataclass(frozen=True)
class DrawGesture:
    """Drags out a rectangle from `start`."""

    start: Point
    image_size: Size
    is_rubber_band: bool = False
    """The rectangle selects boxes instead of becoming one."""

    def compute_xyxy(self, point: Point) -> FloatArray:
        """Return the rectangle from `start` to `point`, shape (1, 4), clipped to the image."""
        return clip_boxes_to_image(_sort_corners(np.array([[*self.start, *point]])), self.image_size)


@dataclass(frozen=True)
class TransformGesture:
    """Moves or resizes existing boxes."""

    start: Point
    image_size: Size
    boxes: Boxes
    edges: tuple[int, ...]
    """The xyxy columns that follow the pointer; empty to translate the boxes."""

    def compute_xyxy(self, point: Point) -> FloatArray:
        """Return the boxes' coordinates, shape (N, 4), after a drag from `start` to `point`."""
        dx, dy = np.subtract(point, self.start)
        if not self.edges:
            return translate_within_image(self.boxes.xyxy, dx, dy, self.image_size)
        xyxy = self.boxes.xyxy.copy()
        columns = list(self.edges)
        xyxy[:, columns] = clip_boxes_to_image(xyxy + np.array([dx, dy, dx, dy]), self.image_size)[:, columns]
        return _sort_corners(xyxy)


def has_area(xyxy: FloatArray) -> bool:
    """Return whether every box of shape (N, 4) is at least one pixel wide and high."""
    return bool((xyxy[:, 2:] - xyxy[:, :2] >= MIN_BOX_SIDE).all())


def _sort_corners(xyxy: FloatArray) -> FloatArray:
    """Restore x1 <= x2 and y1 <= y2 after an edge has been dragged past the opposite edge."""
    return np.hstack([np.minimum(xyxy[:, :2], xyxy[:, 2:]), np.maximum(xyxy[:, :2], xyxy[:, 2:])])
