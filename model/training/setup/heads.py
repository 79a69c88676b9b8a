"""Adapt a model's detection heads to a dataset's classes, reusing the weights that still apply."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from model.class_names import match_class_ids
from model.errors import BoxwrightError
from model.network.layers import BOX_FIELD_COUNT, Conv, Head, Layers, compute_kernel_shapes, get_input_indices
from model.network.model import Model
from model.network.weights import Weights, get_weight_key

_OBJECTNESS_PRIOR = 0.01


def adapt_heads(base_model: Model, classes: Sequence[str], min_scale_xy: float) -> tuple[Layers, Weights]:
    """Return the layers and weights of `base_model`, with heads that predict `classes`.

    Box and objectness channels are reused, as are the channels of classes whose names match.
    A head whose `scale_xy` is below `min_scale_xy` is converted to that.
    """
    layers = list(base_model.layers)
    weights = dict(base_model.weights)
    base_class_ids = np.array(match_class_ids(classes, base_model.classes))
    is_new_class = base_class_ids < 0
    source_channels = np.concatenate([np.arange(BOX_FIELD_COUNT), base_class_ids + BOX_FIELD_COUNT])
    is_new_channel = np.concatenate([np.zeros(BOX_FIELD_COUNT, bool), is_new_class])
    # New classes start with a near-uniform prior, or a low one if they compete with pretrained classes.
    class_prior = (0.9 if is_new_class.all() else 0.1) / len(classes)
    kernel_shapes = compute_kernel_shapes(base_model.layers)
    for head_index, head in enumerate(base_model.layers):
        if not isinstance(head, Head):
            continue
        output_conv = _get_output_conv(base_model, head_index)
        conv_index = head_index - 1
        kernel_key = get_weight_key(conv_index, "conv.weight")
        bias_key = get_weight_key(conv_index, "conv.bias")
        channel_shape = (len(head.anchors), BOX_FIELD_COUNT + head.class_count)
        if kernel_key not in weights:
            weights[kernel_key] = np.zeros(kernel_shapes[conv_index], np.float32)
            weights[bias_key] = np.zeros(channel_shape, np.float32)
            weights[bias_key][:, BOX_FIELD_COUNT - 1] = _logit(_OBJECTNESS_PRIOR)
        kernel = weights[kernel_key].reshape(*channel_shape, -1)[:, source_channels]
        bias = weights[bias_key].reshape(channel_shape)[:, source_channels]
        kernel[:, is_new_channel] = 0
        bias[:, is_new_channel] = _logit(class_prior)
        new_scale_xy = max(head.scale_xy, min_scale_xy)
        # Rescaling the xy logits preserves the decoded center to first order around the cell's center.
        kernel[:, :2] *= head.scale_xy / new_scale_xy
        bias[:, :2] *= head.scale_xy / new_scale_xy
        weights[kernel_key] = kernel.reshape(-1, *kernel_shapes[conv_index][1:])
        weights[bias_key] = bias.ravel()
        layers[conv_index] = replace(output_conv, filters=bias.size)
        layers[head_index] = Head(head.anchors, len(classes), new_scale_xy)
    return tuple(layers), weights


def find_output_conv_indices(layers: Layers) -> list[int]:
    """Return the index of the convolution that feeds each head."""
    return [index - 1 for index, layer in enumerate(layers) if isinstance(layer, Head)]


def _get_output_conv(model: Model, head_index: int) -> Conv:
    """Return the convolution that feeds a head. Raise if its channel count cannot be changed."""
    layer = model.layers[head_index - 1]
    consumer_indices = [
        index
        for index, consumer in enumerate(model.layers)
        if {head_index - 1, head_index} & set(get_input_indices(consumer, index))
    ]
    is_exclusive = consumer_indices == [head_index]
    if not isinstance(layer, Conv) or layer.batch_norm or layer.groups > 1 or not is_exclusive:
        raise BoxwrightError(
            f"{model.name} cannot be adapted to new classes: [yolo] layer {head_index} must follow "
            "a convolution that has no batch norm or groups and feeds no other layer"
        )
    return layer


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
