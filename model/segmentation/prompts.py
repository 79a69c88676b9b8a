"""What SAM is asked, and the boxes that it answers with."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from model.boxes import FloatArray
from model.data.types import Corners

INPUT_SIZE = 768
"""The side in pixels of the square that each image or region is stretched to.

SAM's own is 1024. At 512, one click matched 61 % of a sample of chess's validation labels, against 83 %.
"""


class PointLabel(IntEnum):
    """The values are SAM's."""

    BACKGROUND = 0
    OBJECT = 1
    TOP_LEFT = 2
    BOTTOM_RIGHT = 3


@dataclass(frozen=True)
class Prompt:
    """Points on or beside one object, and optionally the corners of a rough box, which come first."""

    points: tuple[tuple[float, float], ...]
    labels: tuple[PointLabel, ...]

    @classmethod
    def from_click(cls, point: tuple[float, float]) -> Self:
        return cls((point,), (PointLabel.OBJECT,))

    @classmethod
    def from_box(cls, xyxy: Corners) -> Self:
        return cls((xyxy[:2], xyxy[2:]), (PointLabel.TOP_LEFT, PointLabel.BOTTOM_RIGHT))

    def add_point(self, point: tuple[float, float], label: PointLabel) -> Self:
        return type(self)((*self.points, point), (*self.labels, label))

    def normalize_to_region(self, region: Corners) -> Self:
        """Return the prompt with its points as fractions of the xyxy `region`."""
        left, top, right, bottom = region
        points = tuple(((x - left) / (right - left), (y - top) / (bottom - top)) for x, y in self.points)
        return replace(self, points=points)


@dataclass(frozen=True, eq=False)
class MaskBoxes:
    """The bounding boxes of SAM's nonempty masks for one prompt. There are at most three."""

    xyxy: FloatArray
    scores: FloatArray
    """SAM's estimate of each mask's IoU with the object."""

    def scale_to_region(self, region: Corners) -> Self:
        """Convert `xyxy` from fractions of the xyxy `region` to its coordinates."""
        origin = np.tile(region[:2], 2)
        return replace(self, xyxy=origin + self.xyxy * (np.tile(region[2:], 2) - origin))
