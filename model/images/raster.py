"""A decoded image in its stored layout, converted to upright 8-bit RGB one region at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.boxes import Size
from model.images.scaling import (
    WHITE_LEVELS,
    IntensityRange,
    IntensityScaling,
    Samples,
    compute_bit_depth_range,
    compute_robust_range,
    scale_to_uint8,
)

Pixels = NDArray[np.uint8]
"""RGB values of shape (height, width, 3)."""

type _Region = tuple[int, int, int, int]

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_BOTTOM_UP_ORIENTATIONS = (3, 4, 7, 8)
"""The first upright row is the last stored row or column."""
_STRIP_PIXELS = 1_000_000
_MAX_UNSPLIT_PIXELS = 25_000_000
"""Converting by strips saves memory, but takes half as long again."""


@dataclass(frozen=True)
class ImageHeader:
    """Image metadata that can be read without decoding the pixels."""

    size: Size
    """After applying `orientation`."""
    orientation: int
    """The EXIF orientation, from 1 (no transform) to 8."""
    format: str = ""
    """By content: JPEG, PNG, BMP, GIF, PPM, WEBP, TIFF, JPEG2000, AVIF or HEIF."""
    needs_scaling: bool = False
    """Whether the header declares more than 8 bits or extra bands, which other programs show differently."""


@dataclass(frozen=True, eq=False)
class SampleArray:
    """The raw (H, W, C) samples of an image, and how to interpret the bands."""

    values: Samples
    has_alpha: bool = False
    """Whether the file declares the last band to be opacity."""
    is_inverted: bool = False
    no_data_value: float | None = None


@dataclass(frozen=True, eq=False)
class Raster:
    """Converts by region, so that a large image never has a second full-size copy in memory."""

    stored_size: Size
    orientation: int
    read_region: Callable[[_Region], Image.Image]
    """Returns the (left, top, right, bottom) region of the stored image in RGB mode."""
    scaling: IntensityScaling | None = None
    """None if the pixels are the same with every scaling."""

    @classmethod
    def from_pillow(cls, image: Image.Image, orientation: int, scaling: IntensityScaling | None) -> Self:
        """Wrap a loaded Pillow image."""
        if image.mode.startswith(("I", "F")):
            samples = SampleArray(np.asarray(image)[..., None])
            return cls.from_samples(samples, orientation, scaling or "robust")

        def read_region(region: _Region) -> Image.Image:
            return _convert_to_rgb(image if region == (0, 0, *image.size) else image.crop(region))

        return cls(image.size, orientation, read_region, scaling)

    @classmethod
    def from_samples(cls, samples: SampleArray, orientation: int, scaling: IntensityScaling) -> Self:
        """Show the first three bands as RGB, or the first as gray if there are fewer."""
        values = samples.values
        color = values[..., :3] if values.shape[2] >= 3 else values[..., :1]
        band_groups = [color]
        ranges = [_compute_range(color, scaling, samples.no_data_value)]
        # Writers often declare a near-infrared band as alpha. A real one reaches a white level.
        if samples.has_alpha and (opaque_value := float(values[..., -1].max())) in WHITE_LEVELS:
            band_groups.append(values[..., -1:])
            ranges.append(IntensityRange(0, opaque_value))

        def read_region(region: _Region) -> Image.Image:
            left, top, right, bottom = region
            pixels = np.dstack(
                [
                    scale_to_uint8(bands[top:bottom, left:right], intensity_range)
                    for bands, intensity_range in zip(band_groups, ranges, strict=True)
                ]
            )
            if samples.is_inverted:
                pixels[..., 0] ^= 255
            return _convert_to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))

        return cls((values.shape[1], values.shape[0]), orientation, read_region, scaling)

    @property
    def size(self) -> Size:
        """The upright size."""
        return orient_size(self.stored_size, self.orientation)

    def iter_strips(self) -> Iterator[tuple[int, Image.Image]]:
        """Yield (top row, RGB image) for consecutive full-width strips of the upright image.

        Each top row is a multiple of 4, so that the strips can be downscaled separately.
        """
        width, height = self.size
        strip_height = max(_STRIP_PIXELS // width // 4, 1) * 4
        for top in range(0, height, strip_height):
            yield top, self._read_rows(top, min(top + strip_height, height))

    def read_pixels(self, downscale_factor: int = 1) -> Pixels:
        """Return the upright image, with each side divided by `downscale_factor`."""
        width, height = (max(side // downscale_factor, 1) for side in self.size)
        if self.size[0] * self.size[1] <= _MAX_UNSPLIT_PIXELS:
            image = self._read_rows(0, self.size[1])
        elif downscale_factor == 1:
            pixels = np.empty((height, width, 3), np.uint8)
            for top, strip in self.iter_strips():
                pixels[top : top + strip.height] = np.asarray(strip)
            return pixels
        else:
            # The box filter is separable, so the strips are first resized horizontally.
            image = Image.new("RGB", (width, self.size[1]))
            for top, strip in self.iter_strips():
                image.paste(strip.resize((width, strip.height), Image.Resampling.BOX), (0, top))
        if downscale_factor > 1:
            image = image.resize((width, height), Image.Resampling.BOX)
        return np.asarray(image)

    def _read_rows(self, top: int, bottom: int) -> Image.Image:
        width, height = self.size
        start = height - bottom if self.orientation in _BOTTOM_UP_ORIENTATIONS else top
        end = start + bottom - top
        is_transposed = self.orientation in _TRANSPOSED_ORIENTATIONS
        image = self.read_region((start, 0, end, width) if is_transposed else (0, start, width, end))
        transpose = _TRANSPOSE_BY_ORIENTATION.get(self.orientation)
        return image if transpose is None else image.transpose(transpose)


def orient_size(stored_size: Size, orientation: int) -> Size:
    """Return the upright size of an image that is stored with the EXIF `orientation`."""
    return stored_size[::-1] if orientation in _TRANSPOSED_ORIENTATIONS else stored_size


def _compute_range(bands: Samples, scaling: IntensityScaling, no_data_value: float | None) -> IntensityRange:
    if bands.dtype == np.uint8:
        return IntensityRange(0, 255)
    if scaling == "bit_depth":
        return compute_bit_depth_range(bands)
    return compute_robust_range(bands, no_data_value)


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
