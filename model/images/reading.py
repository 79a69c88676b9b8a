"""Reads an image file as upright 8-bit RGB pixels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from model.boxes import Size
from model.images.decoding import open_raster
from model.images.raster import Pixels
from model.images.scaling import IntensityScaling

PREVIEW_LONG_SIDE = 1400
"""Enough pixels for both a screen and common network inputs, so that they share one downscaled decode."""


@dataclass(frozen=True, eq=False)
class DecodedImage:
    """An image with its EXIF orientation applied.

    `pixels` may be downscaled; box coordinates always refer to the full-resolution `size`.
    """

    pixels: Pixels
    size: Size
    path: Path | None = None
    scaling: IntensityScaling | None = None
    """How the samples were reduced to 8 bits, or None if they had no more."""

    @classmethod
    def from_array(cls, pixels: Pixels) -> Self:
        """Wrap full-resolution `pixels` without copying them."""
        return cls(pixels, (pixels.shape[1], pixels.shape[0]))

    @property
    def is_downscaled(self) -> bool:
        return bool(self.pixels.shape[1] < self.size[0])

    def ensure_resolution(self, min_long_side: int) -> DecodedImage:
        """Return this image, decoded again from `path` if it was downscaled below `min_long_side` pixels."""
        if self.path and self.is_downscaled and max(self.pixels.shape) < min_long_side:
            return read_image(self.path, min_long_side, scaling=self.scaling or "robust")
        return self

    def ensure_scaling(self, scaling: IntensityScaling) -> DecodedImage:
        """Return this image, decoded again from `path` if it was reduced to 8 bits with another scaling."""
        if self.path and self.scaling not in (None, scaling):
            return read_image(self.path, max(self.pixels.shape[:2]), scaling=scaling)
        return self


def read_image(
    path: Path, min_long_side: int | None = None, *, scaling: IntensityScaling = "robust"
) -> DecodedImage:
    """Decode an image to RGB and apply its EXIF orientation.

    With `min_long_side`, the pixels may be downscaled by an integer factor that keeps at least that many.
    `scaling` applies to images with more than 8 bits per sample.
    """
    with open_raster(path, min_long_side, scaling) as (header, raster):
        downscale_factor = max(max(raster.size) // min_long_side, 1) if min_long_side else 1
        return DecodedImage(raster.read_pixels(downscale_factor), header.size, path, raster.scaling)
