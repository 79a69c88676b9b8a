"""The light base's architecture: a MobileNetV4 backbone, a feature pyramid (FPN) and three YOLOv3 heads."""

from dataclasses import dataclass

import numpy as np

from model.network.layers import (
    BOX_FIELD_COUNT,
    Activation,
    Conv,
    Head,
    Layer,
    Layers,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
)
from model.network.weights import Weights, get_weight_key

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
HEAD_FEATURE_COUNT = 192
HEAD_CONV_OFFSETS = (0, 1, 3)
_PYRAMID_WIDTH = 96
_COARSE_SKIP_WIDTH = 160
_ANCHOR_SIDE_IN_CELLS = 4
_SCALE_XY = 4
"""Lets the 3 × 3 cells around an object's center all predict it."""
_BATCH_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
_BLOCKS_PER_STAGE = 6


@dataclass(frozen=True)
class Architecture:
    """Layer specs, the backbone's pretrained weights, and the layers that pretraining treats specially."""

    layers: Layers
    backbone_weights: Weights
    backbone_layer_count: int
    skip_projection_indices: tuple[int, ...]
    """The convolutions through which the heads' outputs read the backbone."""
    head_starts: tuple[int, ...]
    """The first of each head's three convolutions. The heads share their kernels, as in FCOS."""


def build_architecture(timm_weights: Weights, class_count: int) -> Architecture:
    """Build the network around the state dict of timm's `mobilenetv4_conv_small`."""
    layers, weights, (stride_8, stride_16, stride_32) = _convert_backbone(timm_weights)

    def append(*new_layers: Layer) -> int:
        layers.extend(new_layers)
        return len(layers) - 1

    def create_projection(activation: Activation) -> Conv:
        return Conv(_PYRAMID_WIDTH, 1, activation=activation)

    def append_merge(source: int, lateral: int) -> int:
        """Add layer `lateral`, projected, to layer `source`, and refine the sum with a residual block."""
        total = append(Route((lateral,)), create_projection("linear"), Shortcut(source, "relu"))
        depthwise = Conv(_PYRAMID_WIDTH, 3, groups=_PYRAMID_WIDTH, activation="linear")
        return append(depthwise, create_projection("linear"), Shortcut(total, "relu"))

    # Spatial pyramid pooling (SPP) widens the receptive field to the whole image.
    reduced = append(Conv(128, 1, activation="relu"))
    pool = MaxPool(5, 1, (2, 2))
    top = append(pool, pool, Route((reduced, reduced + 1, reduced + 2)), create_projection("relu"))
    append_merge(append(Upsample()), stride_16)
    middle = append(Conv(_PYRAMID_WIDTH, 3, activation="relu"))
    bottom = append_merge(append(Upsample()), stride_8)
    # The bottom-up path (PAN) gives large objects the finer level's edges.
    top = append_merge(append(Route((middle,)), Conv(_PYRAMID_WIDTH, 3, stride=2, activation="linear")), top)

    # The output convolutions also read the backbone directly. The pyramid's features are specialized to the
    # pretraining classes, whereas ImageNet's separate new classes linearly.
    coarse = append(Route((stride_32,)), Conv(_COARSE_SKIP_WIDTH, 1, activation="linear"))
    fine = append(Route((stride_16,)), create_projection("linear"))
    top_skip = append(MaxPool(1, 2, (0, 0)), Route((coarse, fine + 1)))
    middle_skip = append(Route((append(Route((coarse,)), Upsample()), fine)))
    bottom_skip = append(Upsample())

    head_starts = []
    for stride, source, skip in ((32, top, top_skip), (16, middle, middle_skip), (8, bottom, bottom_skip)):
        head_starts.append(append(Route((source,))) + 1)
        anchor_side = float(_ANCHOR_SIDE_IN_CELLS * stride)
        append(
            Conv(_PYRAMID_WIDTH, 3, activation="relu"),
            Conv(HEAD_FEATURE_COUNT, 1, activation="relu"),
            Route((head_starts[-1] + 1, skip)),
            Conv(BOX_FIELD_COUNT + class_count, 1, batch_norm=False, activation="linear"),
            Head(((anchor_side, anchor_side),), class_count, _SCALE_XY),
        )
    return Architecture(tuple(layers), weights, stride_32 + 1, (coarse, fine), tuple(head_starts))


def _convert_backbone(tensors: Weights) -> tuple[list[Layer], Weights, list[int]]:
    """Return the backbone's layers, its weights, and the indices of its outputs at strides 8, 16 and 32."""
    layers: list[Layer] = []
    weights: Weights = {}

    def append_conv(conv_name: str, norm_name: str, stride: int, activation: Activation) -> None:
        kernel = tensors[f"{conv_name}.weight"]
        weights[get_weight_key(len(layers), "conv.weight")] = kernel
        for part in _BATCH_NORM_PARTS:
            weights[get_weight_key(len(layers), f"norm.{part}")] = tensors[f"{norm_name}.{part}"]
        groups = len(kernel) if kernel.shape[1] == 1 else 1
        layers.append(Conv(len(kernel), kernel.shape[2], stride, groups, activation=activation))

    def append_module(name: str, stride: int = 1, activation: Activation = "relu") -> None:
        if f"{name}.conv.weight" in tensors:
            norm_name = f"{name}.bn" if f"{name}.bn.weight" in tensors else f"{name}.bn1"
            append_conv(f"{name}.conv", norm_name, stride, activation)

    # The network's input is RGB / 255, so ImageNet's normalization is folded into the first layer.
    stem = tensors["conv_stem.weight"] / np.array(_IMAGENET_STD, np.float32)[:, None, None]
    stem_mean = tensors["bn1.running_mean"] + stem.sum(axis=(2, 3)) @ np.array(_IMAGENET_MEAN, np.float32)
    tensors = tensors | {"conv_stem.weight": stem, "bn1.running_mean": stem_mean}
    append_conv("conv_stem", "bn1", 2, "relu")
    for stage in (0, 1):
        append_module(f"blocks.{stage}.0", stride=2)
        append_module(f"blocks.{stage}.1")
    output_indices = [len(layers) - 1]
    for stage in (2, 3):
        for block in range(_BLOCKS_PER_STAGE):
            name = f"blocks.{stage}.{block}"
            block_input = len(layers) - 1
            append_module(f"{name}.dw_start", activation="linear")
            append_module(f"{name}.pw_exp")
            append_module(f"{name}.dw_mid", stride=1 if block else 2)
            append_module(f"{name}.pw_proj", activation="linear")
            if block:
                layers.append(Shortcut(block_input))
        output_indices.append(len(layers) - 1)
    append_module("blocks.4.0")
    output_indices[-1] = len(layers) - 1
    return layers, weights, output_indices
