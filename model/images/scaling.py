"""Maps high-bit-depth and floating-point samples to 8 bits."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import cv2

type Samples = NDArray[np.number[Any]]

IntensityScaling = Literal["bit_depth", "robust"]
"""`bit_depth` divides by the smallest standard white level that holds the maximum, and keeps the high byte
of 16-bit color. `robust` ignores outliers and stretches a narrow range.

Trained models depend on both definitions, so a change to either needs a new name.
"""

WHITE_LEVELS = (1, 255, 4095, 65535)

_MAX_STATISTICS_PIXELS = 1 << 19
"""A 640 × 512 thermal frame is measured whole, and a larger image on a grid."""
_MAX_PERCENTILE_SAMPLES = 1 << 13
_TAIL_PERCENT = 0.5
_MIN_RANGE_FRACTION = 1 / 3
"""Samples that span less of their standard range are stretched."""
_NO_DATA_VALUES = (-9999, -32767, -32768)
_MAX_VALID_MAGNITUDE = 1e30
"""GIS software marks missing data with the extremes of float32."""
_FILL_VALUES = (0, 65535)
_MIN_DISTINCT_VALUE_COUNT = 16
"""With fewer other values the image is a graphic, in which `_FILL_VALUES` are content."""


class IntensityRange(NamedTuple):
    """The sample values that map to 0 and 255."""

    black: float
    white: float


def compute_bit_depth_range(samples: Samples) -> IntensityRange:
    """Return the smallest standard range that holds the largest finite value of `samples`."""
    maximum = float(samples.max(initial=0, where=np.isfinite(samples)))
    return IntensityRange(0, _find_white_level(maximum) or maximum)


def compute_robust_range(samples: Samples, no_data_value: float | None = None) -> IntensityRange:
    """Return a range for (H, W, C) `samples` that missing data and outliers do not affect.

    It is a standard range if the samples fill enough of one, so that such images keep their brightness.
    """
    stride = math.ceil(math.sqrt(samples.shape[0] * samples.shape[1] / _MAX_STATISTICS_PIXELS))
    with np.errstate(over="ignore", invalid="ignore"):
        grid = np.array(samples[::stride, ::stride], np.float32, order="C")
    values = _subsample(grid.ravel())
    invalid_values: list[float] = [*_NO_DATA_VALUES, *([] if no_data_value is None else [no_data_value])]
    # The constant border of a rectified or stitched image is missing data too.
    content = values[_compute_valid_mask(values, [*invalid_values, *_FILL_VALUES])]
    if len(np.unique(content)) >= _MIN_DISTINCT_VALUE_COUNT:
        invalid_values += _FILL_VALUES
    is_valid = _compute_valid_mask(grid, invalid_values)
    if not is_valid.all():
        values = _subsample(grid[is_valid])
    if not values.size:
        return IntensityRange(0, 1)
    low, median, high = np.percentile(values, (_TAIL_PERCENT, 50, 100 - _TAIL_PERCENT)).tolist()
    # A median filter removes hot and dead pixels but keeps small objects, which percentiles would clip.
    grid[~is_valid] = median
    filtered = cv2.medianBlur(grid, 3)
    # The margin limits how far a very hot object, such as the sun, compresses the rest of the scene.
    margin = high - low or math.inf
    black = max(float(filtered.min()), low - margin)
    white = min(float(filtered.max()), high + margin)
    white_level = _find_white_level(white)
    is_constant = white - black < 1 / _MAX_VALID_MAGNITUDE
    if black >= 0 and white_level and (is_constant or white - black >= _MIN_RANGE_FRACTION * white_level):
        return IntensityRange(0, white_level)
    return IntensityRange(black, black + max(abs(black), 1) if is_constant else white)


def scale_to_uint8(samples: Samples, intensity_range: IntensityRange) -> NDArray[np.uint8]:
    """Map `intensity_range` linearly to 0 to 255, with clipping. Values that are not finite become 0."""
    black, white = intensity_range
    with np.errstate(over="ignore", invalid="ignore"):
        values = samples.astype(np.float32)
        if samples.dtype.kind == "f":
            values[~np.isfinite(values)] = black
        values -= black
        values *= 255 / (white - black)
    return np.asarray(np.rint(values.clip(0, 255, out=values), out=values), np.uint8)


def _find_white_level(maximum: float) -> int | None:
    return next((level for level in WHITE_LEVELS if maximum <= level), None)


def _compute_valid_mask(values: NDArray[np.float32], invalid_values: Sequence[float]) -> NDArray[np.bool_]:
    """Return False where `values` is not finite, is extreme, or is one of `invalid_values`."""
    low = float(values.min())
    high = float(values.max())
    if -_MAX_VALID_MAGNITUDE < low <= high < _MAX_VALID_MAGNITUDE:
        is_valid = np.ones(values.shape, bool)
    else:
        is_valid = np.abs(values) < _MAX_VALID_MAGNITUDE
    for value in invalid_values:
        is_absent = value < low or value > high
        if not is_absent and abs(value) < _MAX_VALID_MAGNITUDE:
            is_valid &= values != value
    return is_valid


def _subsample(values: NDArray[np.float32]) -> NDArray[np.float32]:
    stride = len(values) // _MAX_PERCENTILE_SAMPLES + 1
    # Coprime with 6, so that it samples every channel and does not follow the columns.
    while math.gcd(stride, 6) > 1:
        stride += 1
    return values[::stride]
