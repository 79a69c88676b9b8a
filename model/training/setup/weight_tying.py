"""Find the convolutions that share their weights. Model files store each layer's own copy."""

from model.network.layers import Conv, Layers
from model.network.weights import Weights, get_weight_key


def find_tied_layers(layers: Layers, weights: Weights) -> dict[int, int]:
    """Map each convolution's index to that of the first convolution with an identical kernel and bias.

    Training keeps such layers identical, so a few examples at one scale teach the heads of all scales.
    """
    first_indices: dict[tuple[Conv, bytes, bytes], int] = {}
    sources = {}
    for index, layer in enumerate(layers):
        if not isinstance(layer, Conv):
            continue
        kernel = weights.get(get_weight_key(index, "conv.weight"))
        bias = weights.get(get_weight_key(index, "conv.bias"))
        if kernel is None or not kernel.any():
            sources[index] = index
        else:
            key = (layer, kernel.tobytes(), b"" if bias is None else bias.tobytes())
            sources[index] = first_indices.setdefault(key, index)
    return sources
