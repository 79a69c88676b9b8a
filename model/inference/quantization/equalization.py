"""Cross-layer equalization: rescales channels so that they can share one quantization range.

A convolution's filters are multiplied by the scales, and the kernels that read those channels are divided by
them, so the FP32 result is unchanged.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray
from model.inference.quantization.weight_quantization import split_groups
from model.network.layers import INPUT_FEATURE_MAP, Conv, Head, Layers, Route, Shortcut
from model.network.weights import Weights, get_weight_key

type ChannelIds = NDArray[np.intp]

MAX_LOW_LEVEL_CHANNELS = 64
"""Layers up to this width respond to edges and colors, which every image has. Wider layers respond to
objects, so unseen images can activate them far more than the calibration images did."""
_HOMOGENEOUS_ACTIVATIONS = ("linear", "leaky", "relu")
"""Those with f(s × x) = s × f(x) for s > 0, which equalization requires."""
_MAX_MAGNITUDE_RATIO = 32
"""A channel that is inactive on the calibration images may be active on others."""
_MIN_RELATIVE_WEIGHT = 1e-3
_EPSILON = 1e-12


def trace_channels(layers: Layers) -> dict[int, ChannelIds]:
    """Return an id for each output channel, by layer index. Index -1 is the network input.

    Channels with one id have one scale. A shortcut takes the ids of the previous layer, and its other term is
    rescaled: along a chain of shortcuts, different channels dominate the range at different depths.
    """
    channel_count = INPUT_FEATURE_MAP.channels
    channel_ids = {-1: np.arange(channel_count)}
    for index, layer in enumerate(layers):
        ids = channel_ids[index - 1]
        match layer:
            case Conv():
                ids = channel_count + np.arange(layer.filters)
                channel_count += layer.filters
            case Route():
                parts = [np.split(channel_ids[source], layer.groups) for source in layer.sources]
                ids = np.concatenate([chunks[layer.group_id] for chunks in parts])
        channel_ids[index] = ids
    return channel_ids


def compute_equalization_scales(
    layers: Layers, weights: Weights, magnitudes: Mapping[int, FloatArray]
) -> dict[int, FloatArray]:
    """Return each layer's (C,) output scales, which balance activation ranges against weight ranges.

    `weights` has batch norm fused. `magnitudes` holds each quantized output's (C,) largest absolute values.
    """
    channel_ids = trace_channels(layers)
    relative_magnitudes = _create_channel_array(channel_ids, 1 / _MAX_MAGNITUDE_RATIO)
    for index, values in magnitudes.items():
        np.maximum.at(relative_magnitudes, channel_ids[index], values / (values.max() + _EPSILON))
    relative_weights = np.zeros_like(relative_magnitudes)
    is_fixed = np.zeros(len(relative_weights), bool)
    is_fixed[channel_ids[-1]] = True
    is_sparse = np.zeros_like(is_fixed)
    for index, layer in enumerate(layers):
        ids = channel_ids[index]
        if isinstance(layer, Conv | Shortcut):
            is_fixed[ids] |= layer.activation not in _HOMOGENEOUS_ACTIVATIONS
            is_sparse[ids] |= layer.activation != "linear" and len(ids) > MAX_LOW_LEVEL_CHANNELS
        if isinstance(layer, Head):
            is_fixed[ids] = True
        if isinstance(layer, Conv):
            kernel = split_groups(weights[get_weight_key(index, "conv.weight")], layer.groups)
            # A depthwise filter has its own quantization scale, so it absorbs any factor without loss.
            if kernel.shape[2] > 1:
                np.maximum.at(relative_weights, channel_ids[index - 1], _compute_relative_weights(kernel))
    has_dense_consumer = relative_weights > 0
    scales = np.where(
        has_dense_consumer, np.sqrt(relative_weights / relative_magnitudes), 1 / relative_magnitudes
    )
    # The calibration images do not bound the magnitude of each channel of a wide, rectified layer.
    scales[is_fixed | (is_sparse & has_dense_consumer)] = 1
    return {index: scales[ids] for index, ids in channel_ids.items()}


def propagate_scales(layers: Layers, filter_scales: Mapping[int, list[float]]) -> dict[int, FloatArray]:
    """Return the (C,) scales of each layer's output, given those of each convolution's filters."""
    channel_ids = trace_channels(layers)
    scales = _create_channel_array(channel_ids, 1)
    for index, values in filter_scales.items():
        scales[channel_ids[index]] = values
    return {index: scales[ids] for index, ids in channel_ids.items()}


def _create_channel_array(channel_ids: Mapping[int, ChannelIds], value: float) -> FloatArray:
    return np.full(max(ids.max() for ids in channel_ids.values()) + 1, value, np.float32)


def _compute_relative_weights(kernel: FloatArray) -> FloatArray:
    """Return each input channel's largest fraction of a filter's range, for a (groups, O, I, K, K) kernel."""
    weight_ranges = np.abs(kernel).max(axis=(3, 4))
    filter_ranges = weight_ranges.max(axis=2, keepdims=True) + _EPSILON
    relative_weights: FloatArray = (weight_ranges / filter_ranges).max(axis=1).ravel() + _MIN_RELATIVE_WEIGHT
    return relative_weights
