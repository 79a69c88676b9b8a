"""Structured channel pruning inside residual blocks, with least-squares reconstruction of their output."""

from dataclasses import replace

import msgspec
import numpy as np
import torch
from torch import Tensor

from model.boxes import FloatArray
from model.network.layers import Conv, Shortcut
from model.network.model import Model
from model.network.torch_module import Network
from model.network.weights import get_layer_index, get_weight_key

_RIDGE_FACTOR = 1e-4


def prune_channels(model: Model, images: Tensor, keep_fraction: float) -> Model:
    """Keep `keep_fraction` of the channels between the two convolutions of each residual block.

    The second convolution is refitted to reconstruct the pruned channels from the kept ones, using their
    statistics on the (N, 3, height, width) `images`.
    """
    layers = list(model.layers)
    weights = dict(model.weights)
    conv_indices = [index - 1 for index, layer in enumerate(layers) if isinstance(layer, Shortcut)]
    for index, (mean, covariance) in _collect_input_statistics(model, images, conv_indices).items():
        kernel_key = get_weight_key(index, "conv.weight")
        mean_key = get_weight_key(index, "norm.running_mean")
        running_std = np.sqrt(weights[get_weight_key(index, "norm.running_var")])
        output_scales = weights[get_weight_key(index, "norm.weight")] / running_std
        kernel = weights[kernel_key]
        keep_count = round(keep_fraction * len(mean))
        kept_channels, pruned_kernel = _prune_kernel_inputs(kernel, output_scales, covariance, keep_count)
        weights[kernel_key] = pruned_kernel.astype(np.float32)
        mean_shift = pruned_kernel.sum((2, 3)) @ mean[kept_channels] - kernel.sum((2, 3)) @ mean
        weights[mean_key] = (weights[mean_key] + mean_shift).astype(np.float32)

        weights |= {
            key: array[kept_channels] for key, array in weights.items() if get_layer_index(key) == index - 1
        }
        first_conv = layers[index - 1]
        assert isinstance(first_conv, Conv)
        layers[index - 1] = msgspec.structs.replace(first_conv, filters=keep_count)
    return replace(model, layers=tuple(layers), weights=weights)


def _collect_input_statistics(
    model: Model, images: Tensor, layer_indices: list[int]
) -> dict[int, tuple[FloatArray, FloatArray]]:
    """Return the (channels,) mean and (channels, channels) covariance of each layer's input."""
    network = Network(model.layers, model.weights).eval()
    statistics = {}

    def record_statistics(index: int, features: Tensor) -> None:
        channels = features.transpose(0, 1).flatten(1)
        statistics[index] = channels.mean(1).double().numpy(), channels.cov().double().numpy()

    for index in layer_indices:
        network.blocks[index].register_forward_pre_hook(
            lambda _, inputs, index=index: record_statistics(index, *inputs)
        )
    with torch.no_grad():
        network(images)
    return statistics


def _prune_kernel_inputs(
    kernel: FloatArray, output_scales: FloatArray, covariance: FloatArray, keep_count: int
) -> tuple[list[int], FloatArray]:
    """Return the `keep_count` input channels to keep, and the refitted kernel.

    As in Optimal Brain Surgeon, each iteration removes the channel that adds the least output error, and
    updates the remaining weights to compensate.
    """
    channel_count = len(covariance)
    kept_channels = list(range(channel_count))
    ridge = _RIDGE_FACTOR * covariance.diagonal().mean() * np.eye(channel_count)
    precision_matrix = np.linalg.inv(covariance + ridge)
    weights_by_input = kernel.transpose(1, 0, 2, 3).reshape(channel_count, -1).astype(np.float64)
    output_importance = np.repeat(output_scales**2, kernel[0, 0].size)
    while len(kept_channels) > keep_count:
        # The reciprocal of a diagonal element is the channel's variance that the others do not explain.
        saliency = weights_by_input**2 @ output_importance / precision_matrix.diagonal().clip(1e-30)
        pruned = min(kept_channels, key=saliency.__getitem__)
        coefficients = precision_matrix[pruned] / precision_matrix[pruned, pruned]
        weights_by_input -= np.outer(coefficients, weights_by_input[pruned])
        precision_matrix -= np.outer(coefficients, precision_matrix[pruned])
        kept_channels.remove(pruned)
    pruned_kernel = weights_by_input[kept_channels].reshape(keep_count, len(kernel), *kernel.shape[2:])
    return kept_channels, pruned_kernel.transpose(1, 0, 2, 3)
