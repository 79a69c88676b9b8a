"""The vision transformer's operations as ONNX nodes of opset 13, which has no LayerNormalization or Gelu."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from model.network.layers import TRANSFORMER_WIDTH
from model.network.onnx_nodes import OnnxNodeBuilder
from model.network.transformer.forward import (
    HEAD_COUNT,
    HEAD_WIDTH,
    LAYER_NORM_EPSILON,
    PATCH_SIZE,
    ResizeMode,
)

_END_INDEX = np.iinfo(np.int64).max


class OnnxTransformerOps:
    """Implements `TransformerOps` on the names of ONNX values. A grid is an int64 vector."""

    def __init__(self, builder: OnnxNodeBuilder, parameters: Mapping[str, NDArray[np.float32]]) -> None:
        self._parameters = parameters
        self._add_node = builder.add_node
        self._add_multi_output_node = builder.add_multi_output_node
        self._add_floats = builder.add_floats
        self._add_integers = builder.add_integers

    def get_parameter_value(self, name: str) -> str:
        return self._add_floats(self._parameters[name])

    def compute_grid(self, images: str, stride: int, max_size: int | None) -> str:
        size = self._slice(self._add_node("Shape", images), axis=0, start=2)
        grid = self._divide_rounding_up(size, self._add_integers(stride))
        if max_size is None:
            return grid
        scaled_size = self.multiply(size, self._add_integers(max_size))
        max_grid = self._divide_rounding_up(scaled_size, self._add_node("ReduceMax", size))
        return self._add_node("Min", grid, max_grid)

    def resize(self, maps: str, grid: str, factor: int, mode: ResizeMode) -> str:
        leading_sizes = self._slice(self._add_node("Shape", maps), axis=0, end=2)
        sizes = self._add_node(
            "Concat", leading_sizes, self.multiply(grid, self._add_integers(factor)), axis=0
        )
        return self._add_node("Resize", maps, "", "", sizes, mode=mode)

    def embed_patches(self, images: str, kernel: str, bias: str) -> str:
        return self._add_node(
            "Conv", images, kernel, bias, kernel_shape=[PATCH_SIZE] * 2, strides=[PATCH_SIZE] * 2
        )

    def flatten(self, maps: str, class_token: str) -> str:
        tokens = self._transpose(self._reshape(maps, 0, TRANSFORMER_WIDTH, -1), 0, 2, 1)
        batch_size = self._slice(self._add_node("Shape", maps), axis=0, end=1)
        shape = self._add_node("Concat", batch_size, self._add_integers([1, 1]), axis=0)
        return self.concatenate([self._add_node("Expand", class_token, shape), tokens])

    def unflatten(self, tokens: str, grid: str) -> str:
        channels_first = self._transpose(self._slice(tokens, axis=1, start=1), 0, 2, 1)
        shape = self._add_node("Concat", self._add_integers([0, TRANSFORMER_WIDTH]), grid, axis=0)
        return self._add_node("Reshape", channels_first, shape)

    def attend(self, qkv: str) -> str:
        heads = self._transpose(self._reshape(qkv, 0, 0, 3 * HEAD_COUNT, HEAD_WIDTH), 0, 2, 1, 3)
        queries, keys, values = self._add_multi_output_node("Split", 3, heads, axis=1)
        queries = self.multiply(queries, self._add_floats(HEAD_WIDTH**-0.5))
        logits = self._add_node("MatMul", queries, self._transpose(keys, 0, 1, 3, 2))
        attended = self._add_node("MatMul", self._add_node("Softmax", logits, axis=3), values)
        return self._reshape(self._transpose(attended, 0, 2, 1, 3), 0, 0, TRANSFORMER_WIDTH)

    def apply_linear(self, tokens: str, name: str) -> str:
        product = self._add_node("MatMul", tokens, self._add_floats(self._parameters[f"{name}_weight"].T))
        return self.add(product, self.get_parameter_value(f"{name}_bias"))

    def normalize(self, tokens: str) -> str:
        centered = self._add_node("Sub", tokens, self._add_node("ReduceMean", tokens, axes=[2]))
        variance = self._add_node(
            "ReduceMean", self._add_node("Pow", centered, self._add_floats(2)), axes=[2]
        )
        std = self._add_node("Sqrt", self.add(variance, self._add_floats(LAYER_NORM_EPSILON)))
        return self._add_node("Div", centered, std)

    def apply_gelu(self, tokens: str) -> str:
        gate = self._add_node("Erf", self._add_node("Div", tokens, self._add_floats(math.sqrt(2))))
        return self.multiply(
            self.multiply(tokens, self.add(gate, self._add_floats(1))), self._add_floats(0.5)
        )

    def add(self, first: str, second: str) -> str:
        return self._add_node("Add", first, second)

    def multiply(self, first: str, second: str) -> str:
        return self._add_node("Mul", first, second)

    def concatenate(self, parts: list[str]) -> str:
        return self._add_node("Concat", *parts, axis=1)

    def _divide_rounding_up(self, dividend: str, divisor: str) -> str:
        padding = self._add_node("Sub", divisor, self._add_integers(1))
        return self._add_node("Div", self.add(dividend, padding), divisor)

    def _reshape(self, values: str, *shape: int) -> str:
        return self._add_node("Reshape", values, self._add_integers(shape))

    def _transpose(self, values: str, *axes: int) -> str:
        return self._add_node("Transpose", values, perm=axes)

    def _slice(self, values: str, *, axis: int, start: int = 0, end: int = _END_INDEX) -> str:
        return self._add_node("Slice", values, *(self._add_integers([bound]) for bound in (start, end, axis)))
