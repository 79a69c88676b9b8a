"""Layer specs: the description of an architecture from which every backend builds its graph.

A layer's input is the previous layer's output, unless it names sources by absolute index.
Checkpoints store `Layers` as JSON, tagged by class name, so class names and encoded field names are fixed.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Activation = Literal["linear", "leaky", "relu", "logistic", "mish", "swish"]
Count = Annotated[int, Meta(ge=1, le=65_536)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
WindowSize = Annotated[int, Meta(ge=1, le=64)]
AnchorSide = Annotated[float, Meta(gt=0, le=100_000)]

LEAKY_SLOPE = 0.1
BATCH_NORM_EPSILON = 1e-5
BOX_FIELD_COUNT = 5
"""x, y, width, height and objectness precede each anchor's class logits."""

MAX_LAYERS = 2000
MAX_PARAMETERS = 500_000_000
MAX_STRIDE = 128
TRANSFORMER_STRIDE = 16
TRANSFORMER_WIDTH = 384
TRANSFORMER_DEPTH = 12


class Conv(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A square convolution, followed by batch norm or a bias, then an activation."""

    filters: Count
    kernel_size: WindowSize = field(name="size")
    stride: WindowSize = 1
    groups: Count = 1
    batch_norm: bool = True
    activation: Activation = "leaky"

    @property
    def padding(self) -> int:
        """The padding on each side that makes the output exactly 1 / `stride` of the input."""
        return (self.kernel_size - 1) // 2


class MaxPool(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Square max pooling."""

    kernel_size: WindowSize = field(name="size")
    stride: WindowSize
    padding: tuple[NonNegativeInt, NonNegativeInt]
    """(before, after) on both axes, filled with negative infinity."""


class Upsample(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Nearest-neighbor upsampling."""

    factor: WindowSize = 2


class Route(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Concatenates the channels of earlier layers, taking chunk `group_id` of `groups` from each."""

    sources: Annotated[tuple[NonNegativeInt, ...], Meta(min_length=1, max_length=64)]
    groups: Count = 1
    group_id: NonNegativeInt = 0


class Shortcut(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A residual connection: adds an earlier layer's output, then applies the activation."""

    source: NonNegativeInt
    activation: Activation = "linear"


class Identity(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Keeps the index of a layer that has no effect at inference time, such as dropout."""


class Head(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Marks the previous layer as an output with `len(anchors)` × (5 + `class_count`) channels."""

    anchors: Annotated[tuple[tuple[AnchorSide, AnchorSide], ...], Meta(min_length=1)]
    """(width, height) in input pixels."""
    class_count: Count = field(name="classes")
    scale_xy: Annotated[float, Meta(gt=0, le=4)] = 1.0


class VisionTransformer(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """DINOv2's ViT-S/14, which reads the network input and is never trained.

    Its output is the normalized patch tokens after each of `output_blocks`, at `TRANSFORMER_STRIDE`.
    """

    output_blocks: Annotated[
        tuple[Annotated[int, Meta(ge=0, lt=TRANSFORMER_DEPTH)], ...],
        Meta(min_length=1, max_length=TRANSFORMER_DEPTH),
    ]
    max_grid_size: WindowSize
    """The most patches along the input's long side. A larger input is downscaled, which bounds the cost."""


Layer = Conv | MaxPool | Upsample | Route | Shortcut | Identity | Head | VisionTransformer
Layers = tuple[Layer, ...]


class LayerError(ValueError):
    """The layers do not form a supported network."""


@dataclass(frozen=True)
class FeatureMap:
    """The shape of a layer's output, independent of the input size."""

    channels: int
    stride: int
    """Input pixels per cell."""


INPUT_FEATURE_MAP = FeatureMap(3, 1)


def get_heads(layers: Layers) -> list[Head]:
    return [layer for layer in layers if isinstance(layer, Head)]


def find_transformer_index(layers: Layers) -> int | None:
    return next((index for index, layer in enumerate(layers) if isinstance(layer, VisionTransformer)), None)


def has_transformer(layers: Layers) -> bool:
    return find_transformer_index(layers) is not None


def get_input_indices(layer: Layer, index: int) -> tuple[int, ...]:
    """Return the indices of the layers that `layer`, at `index`, reads. Index -1 is the network input."""
    if isinstance(layer, Route):
        return layer.sources
    if isinstance(layer, VisionTransformer):
        return (-1,)
    return (index - 1, layer.source) if isinstance(layer, Shortcut) else (index - 1,)


def compute_feature_maps(layers: Layers) -> list[FeatureMap]:
    """Infer each layer's output shape. Raise `LayerError` if the shapes are incompatible."""
    if len(layers) > MAX_LAYERS:
        raise LayerError(f"there are {len(layers):,} layers, over the limit of {MAX_LAYERS:,}")
    feature_maps: list[FeatureMap] = []
    for index, layer in enumerate(layers):
        sources = get_input_indices(layer, index)
        try:
            if any(source >= index for source in sources):
                raise LayerError("it reads a layer that does not come before it")
            if any(source >= 0 and isinstance(layers[source], Head) for source in sources):
                raise LayerError("it reads the output of a [yolo] layer, which is not supported")
            inputs = [feature_maps[source] if source >= 0 else INPUT_FEATURE_MAP for source in sources]
            feature_maps.append(_infer_output(layer, inputs))
        except LayerError as error:
            raise LayerError(f"layer {index} ({type(layer).__name__.lower()}): {error}") from None
    return feature_maps


def compute_max_stride(layers: Layers) -> int:
    """Return the largest stride, of which an input's width and height must be multiples."""
    return max(feature_map.stride for feature_map in compute_feature_maps(layers))


def compute_kernel_shapes(layers: Layers) -> dict[int, tuple[int, int, int, int]]:
    """Return each convolution's (out_channels, in_channels / groups, height, width), by layer index."""
    inputs = [INPUT_FEATURE_MAP, *compute_feature_maps(layers)]
    return {
        index: (layer.filters, inputs[index].channels // layer.groups, layer.kernel_size, layer.kernel_size)
        for index, layer in enumerate(layers)
        if isinstance(layer, Conv)
    }


def validate_detector_layers(layers: Layers) -> None:
    """Raise `LayerError` unless `layers` is a complete detector within the size limits."""
    parameter_count = sum(map(math.prod, compute_kernel_shapes(layers).values()))
    if parameter_count > MAX_PARAMETERS:
        raise LayerError(
            f"the network has {parameter_count:,} parameters, over the limit of {MAX_PARAMETERS:,}"
        )
    if not layers or not isinstance(layers[0], Conv):
        raise LayerError("the first layer must be a convolution")
    if sum(isinstance(layer, VisionTransformer) for layer in layers) > 1:
        raise LayerError("there is more than one vision transformer")
    class_counts = {head.class_count for head in get_heads(layers)}
    if not class_counts:
        raise LayerError("there is no [yolo] layer, so this is not a YOLOv3 detector")
    if not isinstance(layers[-1], Head):
        raise LayerError("the last layer must be a [yolo] layer")
    if len(class_counts) > 1:
        raise LayerError(f"the [yolo] layers disagree on the number of classes: {sorted(class_counts)}")


def _infer_output(layer: Layer, inputs: list[FeatureMap]) -> FeatureMap:
    channels = inputs[0].channels
    stride = inputs[0].stride
    if any(other.stride != stride for other in inputs):
        raise LayerError("its inputs are feature maps of different sizes")
    match layer:
        case Conv():
            if channels % layer.groups or layer.filters % layer.groups:
                raise LayerError(f"groups={layer.groups} does not divide its channels")
            return FeatureMap(layer.filters, _compute_output_stride(stride, layer, 2 * layer.padding))
        case MaxPool():
            return FeatureMap(channels, _compute_output_stride(stride, layer, sum(layer.padding)))
        case VisionTransformer():
            return FeatureMap(TRANSFORMER_WIDTH * len(layer.output_blocks), TRANSFORMER_STRIDE)
        case Upsample():
            if stride % layer.factor:
                raise LayerError(f"a feature map of stride {stride} cannot be upsampled by {layer.factor}")
            return FeatureMap(channels, stride // layer.factor)
        case Route():
            if layer.group_id >= layer.groups or any(other.channels % layer.groups for other in inputs):
                raise LayerError(f"its inputs have no group_id={layer.group_id} of groups={layer.groups}")
            return FeatureMap(sum(other.channels for other in inputs) // layer.groups, stride)
        case Shortcut() if inputs[1].channels != channels:
            raise LayerError(f"it adds {inputs[1].channels} channels to {channels}")
        case Head() if channels != (expected := len(layer.anchors) * (BOX_FIELD_COUNT + layer.class_count)):
            raise LayerError(
                f"{layer.class_count} classes need filters={expected} in the previous layer, "
                f"which has {channels}"
            )
    return inputs[0]


def _compute_output_stride(input_stride: int, layer: Conv | MaxPool, total_padding: int) -> int:
    if not layer.kernel_size - layer.stride <= total_padding < layer.kernel_size:
        raise LayerError("its size and padding would crop or grow the feature map, which is not supported")
    if MAX_STRIDE % (input_stride * layer.stride):
        raise LayerError(f"the total stride must be a power of two up to {MAX_STRIDE}")
    return input_stride * layer.stride
