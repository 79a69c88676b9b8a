"""A network in memory, with everything needed to run, train or export it."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from model.errors import BoxwrightError
from model.images import IntensityScaling
from model.network.int8_calibration import Int8Calibration
from model.network.layers import (
    MAX_PARAMETERS,
    Layers,
    compute_feature_maps,
    compute_kernel_shapes,
    compute_max_stride,
)
from model.network.weights import Weights

MAX_MODEL_BYTES = 4 * MAX_PARAMETERS
MAX_INPUT_SIZE = 2048
MAX_TILE_COUNT = 16
MAX_ACTIVATIONS = 2_000_000_000
"""The total size of one input's feature maps. YOLOv3 at `MAX_INPUT_SIZE` needs 70 % of this."""

InputSide = Annotated[int, Meta(ge=1, le=MAX_INPUT_SIZE)]


class Preprocessing(Struct, frozen=True, forbid_unknown_fields=True):
    """How an image is resized to the network input, whose values are always RGB / 255."""

    width: InputSide
    height: InputSide
    stretch: bool = False
    """Resize to `width` × `height` regardless of aspect ratio, instead of letterboxing."""
    tile_count: Annotated[int, Meta(ge=1, le=MAX_TILE_COUNT)] = msgspec.field(default=1, name="tiles")
    """The number of overlapping tiles along the image's long side."""
    intensity_scaling: IntensityScaling = "bit_depth"
    """How samples above 8 bits are reduced. The default is that of checkpoints that lack this field."""

    @property
    def input_size(self) -> int:
        """The input's long side, in pixels."""
        return max(self.width, self.height)


@dataclass(frozen=True, eq=False)
class Model:
    """An architecture with its weights, class names and preprocessing."""

    name: str
    layers: Layers
    weights: Weights
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    digest: str
    """The SHA-256 of the weights file."""
    best_threshold: float | None = None
    """The score threshold with the highest validation F1; known for fine-tuned models."""
    training_image_digests: frozenset[str] = frozenset()
    class_thresholds: tuple[float | None, ...] = ()
    """Like `best_threshold`, by class id. None for a class without validation boxes; empty if unknown."""
    int8_calibration: Int8Calibration | None = None
    """Stored in a checkpoint, and valid only for these `weights`."""


def count_forward_macs(layers: Layers, pixel_count: float) -> float:
    """Return the multiply-accumulate operations (MACs) of one forward pass on `pixel_count` input pixels."""
    feature_maps = compute_feature_maps(layers)
    return sum(
        math.prod(shape) * pixel_count / feature_maps[index].stride ** 2
        for index, shape in compute_kernel_shapes(layers).items()
    )


def count_input_macs(model: Model) -> float:
    """Return the MACs of one forward pass at the model's full input size."""
    return count_forward_macs(model.layers, model.preprocessing.width * model.preprocessing.height)


def with_input_size(model: Model, input_size: int) -> Model:
    """Return `model` with its input's long side set to `input_size` pixels, keeping the aspect ratio."""
    stride = compute_max_stride(model.layers)
    if input_size % stride or not stride <= input_size <= MAX_INPUT_SIZE:
        raise BoxwrightError(
            f"{model.name} cannot run at image size {input_size}: "
            f"choose a multiple of {stride} up to {MAX_INPUT_SIZE}"
        )
    activation_count = sum(
        feature_map.channels * (input_size // feature_map.stride) ** 2
        for feature_map in compute_feature_maps(model.layers)
    )
    if activation_count > MAX_ACTIVATIONS:
        raise BoxwrightError(
            f"{model.name} would need too much memory at image size {input_size}: choose a smaller size"
        )
    current = model.preprocessing
    width, height = (
        max(round(side * input_size / current.input_size / stride), 1) * stride
        for side in (current.width, current.height)
    )
    return replace(model, preprocessing=msgspec.structs.replace(current, width=width, height=height))


def validate_tile_count(tile_count: int) -> None:
    if not 1 <= tile_count <= MAX_TILE_COUNT:
        raise BoxwrightError(f"the number of tiles must be from 1 to {MAX_TILE_COUNT}, not {tile_count}")


def with_tile_count(model: Model, tile_count: int) -> Model:
    """Return `model` set to use `tile_count` tiles along an image's long side."""
    validate_tile_count(tile_count)
    return replace(model, preprocessing=msgspec.structs.replace(model.preprocessing, tile_count=tile_count))
