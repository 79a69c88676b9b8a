"""Add the vision transformer to a convolutional detector with a feature pyramid, such as the light base."""

from dataclasses import replace

import msgspec
import numpy as np

from model.network.layers import (
    Head,
    Layer,
    Layers,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
    VisionTransformer,
    compute_feature_maps,
    compute_kernel_shapes,
)
from model.network.model import Model
from model.network.transformer.forward import compute_parameter_shapes
from model.network.weights import Weights, get_layer_index, get_weight_key


def attach_transformer(model: Model, transformer: VisionTransformer, parameters: Weights) -> Model:
    """Return `model` with the transformer's features fed to its pyramid and to its output convolutions.

    The kernels that read them start at zero, so the result predicts what `model` does.
    `model` has heads at strides 8, 16 and 32, whose output convolutions follow a `Route`.
    """
    layers = model.layers
    # The first upsampling is followed by the `Route` to the backbone's stride 16 features.
    lateral_index = 1 + next(index for index, layer in enumerate(layers) if isinstance(layer, Upsample))
    inserted: Layers = (transformer, Upsample(), Route((lateral_index,)), MaxPool(1, 2, (0, 0)))
    sources_by_stride = {16: lateral_index, 8: lateral_index + 1, 32: lateral_index + 3}
    route_indices = {lateral_index}
    route_indices |= {index - 2 for index, layer in enumerate(layers) if isinstance(layer, Head)}

    def shift_index(index: int) -> int:
        return index + len(inserted) if index >= lateral_index else index

    new_layers: list[Layer] = []
    for index, (layer, feature_map) in enumerate(zip(layers, compute_feature_maps(layers), strict=True)):
        match layer:
            case Route():
                sources = tuple(map(shift_index, layer.sources))
                if index in route_indices:
                    sources += (sources_by_stride[feature_map.stride],)
                new_layers.append(msgspec.structs.replace(layer, sources=sources))
            case Shortcut():
                new_layers.append(msgspec.structs.replace(layer, source=shift_index(layer.source)))
            case _:
                new_layers.append(layer)
    new_layers[lateral_index:lateral_index] = inserted

    weights = {
        get_weight_key(lateral_index, name): parameters[name]
        for name in compute_parameter_shapes(transformer)
    }
    for key, values in model.weights.items():
        index = get_layer_index(key)
        weights[get_weight_key(shift_index(index), key.removeprefix(get_weight_key(index, "")))] = values
    for index, shape in compute_kernel_shapes(tuple(new_layers)).items():
        key = get_weight_key(index, "conv.weight")
        weights[key] = np.pad(weights[key], ((0, 0), (0, shape[1] - weights[key].shape[1]), (0, 0), (0, 0)))
    return replace(model, layers=tuple(new_layers), weights=weights)
