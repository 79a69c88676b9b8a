"""The box container that every package exchanges, and box geometry named as in `torchvision.ops`."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.floating[Any]]
Size = tuple[int, int]
"""(width, height) in pixels."""

CROWD = 1
DIFFICULT = 2
NO_ID = -1


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes as columns of equal length, never modified in place. Create one with `from_arrays`."""

    xyxy: NDArray[np.float64]
    """(N, 4) coordinates, in pixels of the image after EXIF orientation."""
    class_ids: NDArray[np.int64]
    """Indices into the class list of the dataset or model that produced the boxes."""
    scores: NDArray[np.float64]
    """Confidence from 0 to 1; exactly 1 for labels."""
    flags: NDArray[np.uint8]
    """Bit mask of `CROWD` and `DIFFICULT`."""
    ids: NDArray[np.int64]
    """Identifies a label's row in its label file; `NO_ID` for predictions and unsaved boxes."""

    def __post_init__(self) -> None:
        count = len(self.xyxy)
        if self.xyxy.shape != (count, 4):
            raise ValueError(f"xyxy must have shape {(count, 4)}, got {self.xyxy.shape}")
        for name in ("class_ids", "scores", "flags", "ids"):
            if (shape := getattr(self, name).shape) != (count,):
                raise ValueError(f"{name} must have shape {(count,)}, got {shape}")

    @classmethod
    def from_arrays(
        cls,
        xyxy: ArrayLike = (),
        class_ids: ArrayLike = 0,
        scores: ArrayLike = 1.0,
        flags: ArrayLike = 0,
        ids: ArrayLike = NO_ID,
    ) -> Self:
        """Copy the arguments into columns, broadcasting scalars. Without arguments the result is empty."""
        coordinates = np.array(xyxy, np.float64).reshape(-1, 4)
        count = len(coordinates)
        return cls(
            coordinates,
            np.full(count, class_ids, np.int64),
            np.full(count, scores, np.float64),
            np.full(count, flags, np.uint8),
            np.full(count, ids, np.int64),
        )

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Return all rows of `parts`, in order. `parts` may be empty."""
        parts = [cls.from_arrays(), *parts]
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: slice | list[int] | NDArray[Any]) -> Self:
        """Select rows with a slice, a boolean mask or indices."""
        return type(self)(
            self.xyxy[rows], self.class_ids[rows], self.scores[rows], self.flags[rows], self.ids[rows]
        )

    def replace(self, **columns: ArrayLike) -> Self:
        """Return a copy with the given columns replaced, broadcasting scalars."""
        return self.from_arrays(**{**vars(self), **columns})


def box_area(xyxy: FloatArray) -> FloatArray:
    """Return the areas, shape (...), of boxes of shape (..., 4)."""
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def elementwise_intersection_area(boxes1: FloatArray, boxes2: FloatArray) -> FloatArray:
    """Return the intersection areas, shape (...), of two xyxy arrays that broadcast to (..., 4)."""
    width = np.minimum(boxes1[..., 2], boxes2[..., 2]) - np.maximum(boxes1[..., 0], boxes2[..., 0])
    height = np.minimum(boxes1[..., 3], boxes2[..., 3]) - np.maximum(boxes1[..., 1], boxes2[..., 1])
    intersection: FloatArray = np.maximum(width, 0) * np.maximum(height, 0)
    return intersection


def elementwise_iou(boxes1: FloatArray, boxes2: FloatArray) -> FloatArray:
    """Return the intersection over union, shape (...), of two xyxy arrays that broadcast to (..., 4).

    The IoU of two zero-area boxes is 0.
    """
    intersection = elementwise_intersection_area(boxes1, boxes2)
    return intersection / np.maximum(box_area(boxes1) + box_area(boxes2) - intersection, 1e-12)


def box_iou(boxes1: FloatArray, boxes2: FloatArray) -> FloatArray:
    """Return the pairwise IoU, shape (N, M), of xyxy arrays of shapes (N, 4) and (M, 4)."""
    return elementwise_iou(boxes1[:, None], boxes2[None])


def clip_boxes_to_image(xyxy: FloatArray, size: Size) -> FloatArray:
    """Clip boxes of shape (..., 4) to an image whose `size` is (width, height)."""
    # `np.clip` takes twice as long on the few boxes of one image.
    clipped: FloatArray = np.minimum(np.maximum(xyxy, 0), np.array(size * 2, xyxy.dtype))
    return clipped
