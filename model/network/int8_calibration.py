"""The INT8 calibration that a checkpoint stores, and its layout as tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from model.network.layers import Conv, Layers, compute_kernel_shapes

METHOD_VERSION = 1
"""Increment when the meaning of `ActivationStatistics` changes. Other versions are ignored on reading."""

_RANGES_KEY = "int8.ranges"
_SCALES_KEY = "int8.equalization_scales"
_MEANS_KEY = "int8.input_means"
_MAX_MAGNITUDE = 1e12

type _Fraction = Annotated[float, Meta(ge=0, le=1)]


class ActivationStatistics(Struct, frozen=True):
    """Statistics over the calibration images, keyed by layer index."""

    equalization_scales: dict[int, list[float]]
    """For each convolution, per-filter factors that give low-magnitude channels more of the 256 levels."""
    ranges: dict[int, tuple[float, float]]
    """The (minimum, maximum) of each quantized output, after equalization."""
    input_means: dict[int, list[float]]
    """The mean of each input channel of a convolution, before equalization; used for bias correction."""


class Int8Check(Struct, frozen=True):
    """How the quantized network compared with FP32 on labeled images. The field names are JSON keys."""

    image_count: int
    fp32_map50_95: _Fraction
    int8_map50_95: _Fraction
    rejection_reason: str = ""
    """Empty if INT8 passed."""


@dataclass(frozen=True)
class Int8Calibration:
    """The activation statistics of one set of weights, and the result of checking them."""

    statistics: ActivationStatistics
    check: Int8Check


def pack_statistics(statistics: ActivationStatistics, layers: Layers) -> dict[str, NDArray[np.float32]]:
    """Return `statistics` as tensors: a range per layer, and the convolutions' vectors concatenated."""
    indices = compute_kernel_shapes(layers)
    tensors = {
        _RANGES_KEY: [statistics.ranges.get(index, (0, 0)) for index in range(len(layers))],
        _SCALES_KEY: np.concatenate([statistics.equalization_scales[index] for index in indices]),
        _MEANS_KEY: np.concatenate([statistics.input_means[index] for index in indices]),
    }
    # A network with exploding activations must not produce a file that `unpack_statistics` rejects.
    return {
        key: np.nan_to_num(np.array(values)).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE).astype(np.float32)
        for key, values in tensors.items()
    }


def unpack_statistics(
    read_tensor: Callable[[str, tuple[int, ...]], NDArray[np.float32]], layers: Layers
) -> ActivationStatistics:
    """Invert `pack_statistics`, calling `read_tensor(key, shape)`. Raise `ValueError` for invalid values."""

    def read_values(key: str, shape: tuple[int, ...], minimum: float) -> NDArray[np.float32]:
        values = read_tensor(key, shape)
        if not ((values >= minimum) & (values <= _MAX_MAGNITUDE)).all():
            raise ValueError(f"{key} has values outside {minimum:g} to {_MAX_MAGNITUDE:g}")
        return values

    def read_vectors(key: str, lengths: list[int], minimum: float) -> dict[int, list[float]]:
        vectors = np.split(read_values(key, (sum(lengths),), minimum), np.cumsum(lengths)[:-1])
        return {index: vector.tolist() for index, vector in zip(convolutions, vectors, strict=True)}

    kernel_shapes = compute_kernel_shapes(layers)
    convolutions = {index: layer for index, layer in enumerate(layers) if isinstance(layer, Conv)}
    filter_counts = [layer.filters for layer in convolutions.values()]
    input_counts = [kernel_shapes[index][1] * layer.groups for index, layer in convolutions.items()]
    ranges = read_values(_RANGES_KEY, (len(layers), 2), -_MAX_MAGNITUDE)
    return ActivationStatistics(
        equalization_scales=read_vectors(_SCALES_KEY, filter_counts, 1 / _MAX_MAGNITUDE),
        ranges={index: (minimum, maximum) for index, (minimum, maximum) in enumerate(ranges.tolist())},
        input_means=read_vectors(_MEANS_KEY, input_counts, -_MAX_MAGNITUDE),
    )
