"""The network as a PyTorch module."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.network.forward import compute_layer_outputs, find_head_indices
from model.network.layers import (
    BATCH_NORM_EPSILON,
    LEAKY_SLOPE,
    Activation,
    Conv,
    Layers,
    MaxPool,
    VisionTransformer,
    compute_kernel_shapes,
    find_transformer_index,
)
from model.network.transformer.torch_module import TransformerModule
from model.network.weights import Weights, compute_weight_shapes, get_layer_index, get_layer_weights

_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "linear": lambda features: features,
    "leaky": partial(functional.leaky_relu, negative_slope=LEAKY_SLOPE, inplace=True),
    "relu": partial(functional.relu, inplace=True),
    "logistic": torch.sigmoid,
    "mish": functional.mish,
    "swish": functional.silu,
}


class Network(nn.Module):
    """Implements `BackendOps` on tensors. `blocks[i]` holds layer i's `conv` and `norm`.

    Parameters that are missing from `weights` keep PyTorch's random initialization.
    """

    def __init__(self, layers: Layers, weights: Weights) -> None:
        super().__init__()
        self.layers = layers
        kernel_shapes = compute_kernel_shapes(layers)
        self.blocks = nn.ModuleList(
            _build_conv_block(layer, kernel_shapes[index][1] * layer.groups)
            if isinstance(layer, Conv)
            else nn.Identity()
            for index, layer in enumerate(layers)
        )
        transformer_index = find_transformer_index(layers)
        self._transformer_index = transformer_index
        conv_weights = {
            key: torch.tensor(values)
            for key, values in weights.items()
            if get_layer_index(key) != transformer_index
        }
        self.load_state_dict(conv_weights, strict=False)
        if transformer_index is not None:
            self.blocks[transformer_index] = TransformerModule(get_layer_weights(weights, transformer_index))

    def forward(self, images: Tensor, transformer_features: Tensor | None = None) -> list[Tensor]:
        """Map (N, 3, H, W) RGB / 255 to each head's (N, anchors × (5 + classes), H / stride, W / stride).

        `transformer_features` is the precomputed output of the vision transformer.
        """
        known_outputs = {-1: images}
        if transformer_features is not None and self._transformer_index is not None:
            known_outputs[self._transformer_index] = transformer_features
        return compute_layer_outputs(self.layers, known_outputs, find_head_indices(self.layers), self)

    def get_weights(self) -> Weights:
        """Return a float32 copy of the current weights."""
        state_dict = self.state_dict()
        return {
            key: state_dict[key].float().cpu().numpy().copy() for key in compute_weight_shapes(self.layers)
        }

    def convolve(self, features: Tensor, layer: Conv, index: int) -> Tensor:
        output: Tensor = self.blocks[index](features)
        return output

    def run_transformer(self, images: Tensor, layer: VisionTransformer, index: int) -> Tensor:
        output: Tensor = self.blocks[index](images, layer)
        return output

    def activate(self, features: Tensor, activation: Activation) -> Tensor:
        return _ACTIVATIONS[activation](features)

    def max_pool(self, features: Tensor, layer: MaxPool) -> Tensor:
        before, after = layer.padding
        # Symmetric padding is equivalent when the last window does not reach the extra trailing padding.
        if layer.kernel_size - layer.stride <= 2 * before < layer.kernel_size:
            return functional.max_pool2d(features, layer.kernel_size, layer.stride, before)
        padded = functional.pad(features, (before, after) * 2, value=-math.inf)
        return functional.max_pool2d(padded, layer.kernel_size, layer.stride)

    def upsample(self, features: Tensor, factor: int) -> Tensor:
        return functional.interpolate(features, scale_factor=factor)

    def split(self, features: Tensor, groups: int) -> Sequence[Tensor]:
        return features.chunk(groups, dim=1)

    def concatenate(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, dim=1)

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second


def _build_conv_block(layer: Conv, in_channels: int) -> nn.Module:
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    modules["conv"] = nn.Conv2d(
        in_channels=in_channels,
        out_channels=layer.filters,
        kernel_size=layer.kernel_size,
        stride=layer.stride,
        padding=layer.padding,
        groups=layer.groups,
        bias=not layer.batch_norm,
    )
    if layer.batch_norm:
        modules["norm"] = nn.BatchNorm2d(layer.filters, eps=BATCH_NORM_EPSILON)
    return nn.Sequential(modules)
