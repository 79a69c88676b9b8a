"""The forward pass, generic over each backend's tensor type."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from model.network.layers import (
    Activation,
    Conv,
    Head,
    Layers,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
    VisionTransformer,
    get_input_indices,
)


class BackendOps[T](Protocol):
    """The operations that a backend implements, on tensors of shape (N, C, H, W)."""

    def convolve(self, features: T, layer: Conv, index: int) -> T:
        """Apply layer `index`'s convolution and its batch norm or bias, but not its activation."""

    def run_transformer(self, images: T, layer: VisionTransformer, index: int) -> T:
        """Apply layer `index` to the network input."""

    def activate(self, features: T, activation: Activation) -> T: ...
    def max_pool(self, features: T, layer: MaxPool) -> T: ...
    def upsample(self, features: T, factor: int) -> T: ...
    def split(self, features: T, groups: int) -> Sequence[T]: ...
    def concatenate(self, parts: list[T]) -> T: ...
    def add(self, first: T, second: T) -> T: ...


def run_forward_pass[T](layers: Layers, images: T, ops: BackendOps[T]) -> list[T]:
    """Apply `layers` to `images` and return each head's raw output, in layer order."""
    return compute_layer_outputs(layers, {-1: images}, find_head_indices(layers), ops)


def find_head_indices(layers: Layers) -> list[int]:
    return [index for index, layer in enumerate(layers) if isinstance(layer, Head)]


def compute_layer_outputs[T](
    layers: Layers, known_outputs: Mapping[int, T], output_indices: Sequence[int], ops: BackendOps[T]
) -> list[T]:
    """Return the outputs of the layers `output_indices`, running only the layers that those depend on.

    `known_outputs` holds precomputed outputs by layer index. Index -1 is the network input.
    """
    last_consumers = dict.fromkeys(output_indices, len(layers))
    for index in reversed(range(len(layers))):
        if index in last_consumers and index not in known_outputs:
            for source in get_input_indices(layers[index], index):
                last_consumers.setdefault(source, index)
    outputs = dict(known_outputs)
    for index in sorted(last_consumers.keys() - known_outputs.keys()):
        layer = layers[index]
        inputs = [outputs[source] for source in get_input_indices(layer, index)]
        features = inputs[0]
        match layer:
            case Conv():
                features = ops.activate(ops.convolve(features, layer, index), layer.activation)
            case MaxPool():
                features = ops.max_pool(features, layer)
            case Upsample():
                features = ops.upsample(features, layer.factor)
            case Route():
                if layer.groups > 1:
                    inputs = [ops.split(part, layer.groups)[layer.group_id] for part in inputs]
                features = ops.concatenate(inputs) if len(inputs) > 1 else inputs[0]
            case Shortcut():
                features = ops.activate(ops.add(*inputs), layer.activation)
            case VisionTransformer():
                features = ops.run_transformer(features, layer, index)
        # Release the outputs that no later layer reads.
        outputs = {
            source: output for source, output in outputs.items() if last_consumers.get(source, -1) > index
        }
        outputs[index] = features
    return [outputs[index] for index in output_indices]
