"""The starter's architecture: a timm ResNet-18 backbone, spatial pyramid pooling and three YOLO heads."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from model.files import compute_file_sha256
from model.network.architectures import build_head_layers
from model.network.layers import Activation, Conv, Layer, MaxPool, Route, Shortcut, Upsample
from model.network.model import Model, Preprocessing
from model.network.weights import Weights, get_weight_key

INPUT_SIZE = 288
_ANCHORS = ((12, 18), (22, 40), (46, 30), (40, 78), (84, 56), (74, 128), (150, 90), (138, 170), (240, 170))
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_BATCH_NORM_KEYS = ("weight", "bias", "running_mean", "running_var")


def build_untrained_starter(backbone_path: Path) -> Model:
    """Return a model that has pretrained backbone weights, but no classes and no head weights."""
    layers, weights, stage_outputs = _convert_backbone(load_file(backbone_path))
    _append_heads(layers, stage_outputs)
    preprocessing = Preprocessing(INPUT_SIZE, INPUT_SIZE)
    fingerprint = compute_file_sha256(backbone_path)
    return Model("resnet18.a1_in1k", tuple(layers), weights, (), preprocessing, fingerprint)


def _convert_backbone(state_dict: Weights) -> tuple[list[Layer], Weights, list[int]]:
    """Convert a ResNet-18 state dict to layers, weights and the layer index of each stage's output."""
    layers: list[Layer] = []
    weights: Weights = {}

    def append_conv(conv_name: str, batch_norm_name: str, stride: int, activation: Activation) -> None:
        kernel = state_dict[f"{conv_name}.weight"]
        weights[get_weight_key(len(layers), "conv.weight")] = kernel
        for key in _BATCH_NORM_KEYS:
            weights[get_weight_key(len(layers), f"norm.{key}")] = state_dict[f"{batch_norm_name}.{key}"]
        layers.append(Conv(len(kernel), kernel.shape[2], stride, activation=activation))

    # The network's input is RGB / 255, so fold ImageNet normalization into the first layer.
    stem_kernel = (state_dict["conv1.weight"] / _IMAGENET_STD[:, None, None]).astype(np.float32)
    state_dict["conv1.weight"] = stem_kernel
    mean_shift = stem_kernel.sum((2, 3)) @ _IMAGENET_MEAN
    state_dict["bn1.running_mean"] = state_dict["bn1.running_mean"] + mean_shift
    append_conv("conv1", "bn1", 2, "relu")
    layers.append(MaxPool(3, 2, (1, 1)))
    stage_outputs = []
    for stage in range(1, 5):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            shortcut_index = len(layers) - 1
            stride = 1
            if f"{block}.downsample.0.weight" in state_dict:
                append_conv(f"{block}.downsample.0", f"{block}.downsample.1", 2, "linear")
                layers.append(Route((shortcut_index,)))
                shortcut_index += 1
                stride = 2
            append_conv(f"{block}.conv1", f"{block}.bn1", stride, "relu")
            append_conv(f"{block}.conv2", f"{block}.bn2", 1, "linear")
            layers.append(Shortcut(shortcut_index, "relu"))
        stage_outputs.append(len(layers) - 1)
    return layers, weights, stage_outputs


def _append_heads(layers: list[Layer], stage_outputs: list[int]) -> None:
    """Append spatial pyramid pooling (SPP) and a top-down feature pyramid (FPN) with three heads."""
    start = len(layers)
    pool = MaxPool(5, 1, (2, 2))
    layers += [Conv(256, 1), pool, pool, Route((start, start + 1, start + 2))]
    for bottleneck_channels, head_channels, lateral_index, anchors in (
        (256, 256, None, _ANCHORS[6:]),
        (128, 256, stage_outputs[2], _ANCHORS[3:6]),
        (64, 128, stage_outputs[1], _ANCHORS[:3]),
    ):
        if lateral_index:
            start = len(layers)
            layers += [Route((start - 3,)), Conv(bottleneck_channels, 1), Upsample()]
            layers.append(Route((start + 2, lateral_index)))
        layers += [Conv(bottleneck_channels, 1), Conv(head_channels, 3), *build_head_layers(anchors, 1)]
