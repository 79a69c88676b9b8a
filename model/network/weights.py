"""Network weights, as NumPy arrays keyed like the PyTorch module's state dict."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from model.network.layers import BATCH_NORM_EPSILON, Conv, Layers, VisionTransformer, compute_kernel_shapes
from model.network.transformer.forward import compute_parameter_shapes

Weights = dict[str, NDArray[np.float32]]

_BATCH_NORM_PARAMETERS = ("norm.bias", "norm.weight", "norm.running_mean", "norm.running_var")
_MAX_MAGNITUDE = 1e12
"""Far above any trained weight, and low enough that fusing batch norm cannot overflow."""


def get_weight_key(layer_index: int, parameter_name: str) -> str:
    """Return a state dict key, such as `blocks.3.conv.weight`."""
    return f"blocks.{layer_index}.{parameter_name}"


def get_layer_index(key: str) -> int:
    """Return the layer index in a state dict key."""
    return int(key.split(".")[1])


def get_layer_weights(weights: Weights, layer_index: int) -> Weights:
    """Return the arrays of one layer, by parameter name."""
    prefix = get_weight_key(layer_index, "")
    return {key.removeprefix(prefix): values for key, values in weights.items() if key.startswith(prefix)}


def compute_weight_shapes(layers: Layers) -> dict[str, tuple[int, ...]]:
    """Return the shape of every array that `layers` needs, in the order of a Darknet .weights file."""
    shapes: dict[str, tuple[int, ...]] = {}
    kernel_shapes = compute_kernel_shapes(layers)
    for index, layer in enumerate(layers):
        if isinstance(layer, Conv):
            for name in _BATCH_NORM_PARAMETERS if layer.batch_norm else ("conv.bias",):
                shapes[get_weight_key(index, name)] = (layer.filters,)
            shapes[get_weight_key(index, "conv.weight")] = kernel_shapes[index]
        elif isinstance(layer, VisionTransformer):
            for name, shape in compute_parameter_shapes(layer).items():
                shapes[get_weight_key(index, name)] = shape
    return shapes


def find_weight_error(weights: Weights) -> str | None:
    """Return an error message for the first non-finite, huge or negative-variance array, if any."""
    for key, values in weights.items():
        minimum, maximum = values.min(), values.max()
        if not np.isfinite([minimum, maximum]).all():
            return f"{key} has values that are not finite: the file is damaged, or training diverged"
        is_variance = key.endswith("running_var")
        if not is_variance and max(-minimum, maximum) > _MAX_MAGNITUDE:
            return f"{key} holds numbers over {_MAX_MAGNITUDE:g}: the file is damaged, or training diverged"
        if is_variance and minimum + BATCH_NORM_EPSILON <= 0:
            return f"{key} is negative: the file is damaged, or was made for another architecture"
    return None


def fuse_conv_batch_norm(
    layers: Layers, weights: Weights, layer_count: int | None = None
) -> tuple[Layers, Weights]:
    """Return an equivalent network with batch norm folded into the convolutions.

    Only the first `layer_count` layers are fused, or all if it is None.
    """
    fused_layers = list(layers)
    fused_weights = dict(weights)
    for index, layer in enumerate(layers[:layer_count]):
        if isinstance(layer, Conv) and layer.batch_norm:
            beta, gamma, mean, variance = (
                fused_weights.pop(get_weight_key(index, name)) for name in _BATCH_NORM_PARAMETERS
            )
            scale = np.asarray(gamma / np.sqrt(variance + BATCH_NORM_EPSILON), np.float32)
            kernel_key = get_weight_key(index, "conv.weight")
            fused_weights[kernel_key] = weights[kernel_key] * scale[:, None, None, None]
            fused_weights[get_weight_key(index, "conv.bias")] = beta - mean * scale
            fused_layers[index] = replace(layer, batch_norm=False)
    return tuple(fused_layers), fused_weights
