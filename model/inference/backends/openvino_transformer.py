"""The vision transformer's operations as OpenVINO nodes."""

from typing import Any

import numpy as np

from model.inference.backends.openvino_import import opset
from model.network.layers import TRANSFORMER_WIDTH
from model.network.transformer.forward import (
    HEAD_COUNT,
    HEAD_WIDTH,
    LAYER_NORM_EPSILON,
    PATCH_SIZE,
    ResizeMode,
)
from model.network.weights import Weights

Node = Any

_SPATIAL_AXES = np.array([2, 3])
_SWAP_HEADS_AND_TOKENS = np.array([0, 2, 1, 3])
_SWAP_CHANNELS_AND_TOKENS = np.array([0, 2, 1])


class OpenVinoTransformerOps:
    """Implements `TransformerOps` for one image with values from 0 to 255. A grid is an int64 vector."""

    def __init__(self, parameters: Weights) -> None:
        self._parameters = parameters

    def get_parameter_value(self, name: str) -> Node:
        return opset.constant(np.ascontiguousarray(self._parameters[name]), shared_memory=True)

    def compute_grid(self, images: Node, stride: int, max_size: int | None) -> Node:
        size = opset.gather(opset.shape_of(images), _SPATIAL_AXES, 0)
        grid = _divide_rounding_up(size, np.int64(stride))
        if max_size is None:
            return grid
        max_grid = _divide_rounding_up(opset.multiply(size, np.int64(max_size)), opset.reduce_max(size, 0))
        return opset.minimum(grid, max_grid)

    def resize(self, maps: Node, grid: Node, factor: int, mode: ResizeMode) -> Node:
        sizes = opset.multiply(grid, np.int64(factor))
        openvino_mode = "linear_onnx" if mode == "linear" else mode
        return opset.interpolate(maps, sizes, openvino_mode, "sizes", axes=_SPATIAL_AXES)

    def embed_patches(self, images: Node, kernel: Node, bias: Node) -> Node:
        kernel = opset.divide(kernel, np.float32(255))
        patches = opset.convolution(images, kernel, [PATCH_SIZE] * 2, [0, 0], [0, 0], [1, 1])
        return opset.add(patches, _reshape(bias, 1, -1, 1, 1))

    def flatten(self, maps: Node, class_token: Node) -> Node:
        tokens = opset.transpose(_reshape(maps, 1, TRANSFORMER_WIDTH, -1), _SWAP_CHANNELS_AND_TOKENS)
        return self.concatenate([class_token, tokens])

    def unflatten(self, tokens: Node, grid: Node) -> Node:
        _, patch_tokens = opset.variadic_split(tokens, 1, np.array([1, -1])).outputs()
        shape = opset.concat([opset.constant(np.array([1, TRANSFORMER_WIDTH])), grid], 0)
        return opset.reshape(opset.transpose(patch_tokens, _SWAP_CHANNELS_AND_TOKENS), shape, False)

    def attend(self, qkv: Node) -> Node:
        queries, keys, values = (
            opset.transpose(_reshape(part, 1, -1, HEAD_COUNT, HEAD_WIDTH), _SWAP_HEADS_AND_TOKENS)
            for part in opset.split(qkv, 2, 3).outputs()
        )
        attended = opset.scaled_dot_product_attention(queries, keys, values)
        return _reshape(opset.transpose(attended, _SWAP_HEADS_AND_TOKENS), 1, -1, TRANSFORMER_WIDTH)

    def apply_linear(self, tokens: Node, name: str) -> Node:
        product = opset.matmul(tokens, self.get_parameter_value(f"{name}_weight"), False, True)
        return opset.add(product, self.get_parameter_value(f"{name}_bias"))

    def normalize(self, tokens: Node) -> Node:
        return opset.mvn(tokens, np.array([2]), True, LAYER_NORM_EPSILON, "inside_sqrt")

    def apply_gelu(self, tokens: Node) -> Node:
        return opset.gelu(tokens, "erf")

    def add(self, first: Node, second: Node) -> Node:
        return opset.add(first, second)

    def multiply(self, first: Node, second: Node) -> Node:
        return opset.multiply(first, second)

    def concatenate(self, parts: list[Node]) -> Node:
        return opset.concat(parts, 1)


def _reshape(values: Node, *shape: int) -> Node:
    return opset.reshape(values, np.array(shape), False)


def _divide_rounding_up(dividend: Node, divisor: Node) -> Node:
    return opset.divide(opset.add(opset.subtract(dividend, np.int64(1)), divisor), divisor)
