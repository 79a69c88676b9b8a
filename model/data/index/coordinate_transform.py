"""Conversion between a label file's coordinates and pixels of the EXIF-oriented image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Size
from model.images import ImageHeader

# For each EXIF orientation that transposes the image: whether x and y are flipped after the transposition.
_FLIPS_BY_ORIENTATION = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


@dataclass(frozen=True)
class CoordinateTransform:
    """An invertible mapping of (N, 4) xyxy arrays from file coordinates to image pixels."""

    image_size: Size
    scale: Size = (1, 1)
    orientation: int | None = None
    """The EXIF orientation to apply, if the boxes were drawn on the unrotated image."""
    warning: str = ""

    @classmethod
    def from_header(cls, header: ImageHeader, declared_size: Size | None, is_normalized: bool) -> Self:
        """Infer the transform by comparing the image's size with the size that its label file declares."""
        size = header.size
        if is_normalized:
            return cls(size, scale=size)
        if declared_size is None or declared_size == size:
            return cls(size)
        if declared_size == size[::-1] and header.orientation in _FLIPS_BY_ORIENTATION:
            warning = "the image was labeled without its EXIF rotation, so its boxes are rotated with it"
            return cls(size, orientation=header.orientation, warning=warning)
        sizes = "{} × {}, but the image is {} × {}".format(*declared_size, *size)
        return cls(size, warning=f"the size is given as {sizes}; check that the boxes still fit")

    def to_image(self, file_xyxy: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.orientation:
            return self._flip_axes(file_xyxy[:, [1, 0, 3, 2]], self.orientation)
        return file_xyxy * (self.scale * 2)

    def to_file(self, image_xyxy: NDArray[np.float64]) -> NDArray[np.float64]:
        if self.orientation:
            return self._flip_axes(image_xyxy, self.orientation)[:, [1, 0, 3, 2]]
        return image_xyxy / (self.scale * 2)

    def _flip_axes(self, xyxy: NDArray[np.float64], orientation: int) -> NDArray[np.float64]:
        flipped_xyxy = np.array(self.image_size * 2) - xyxy[:, [2, 3, 0, 1]]
        return np.where(_FLIPS_BY_ORIENTATION[orientation] * 2, flipped_xyxy, xyxy)
