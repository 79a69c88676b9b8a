"""The vision transformer as a PyTorch module."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from model.network.layers import VisionTransformer
from model.network.transformer.forward import (
    HEAD_COUNT,
    LAYER_NORM_EPSILON,
    PATCH_SIZE,
    ResizeMode,
    run_transformer,
)

type Grid = tuple[int, int]


class TransformerModule(nn.Module):
    """Implements `TransformerOps` on tensors. Its weights are buffers that share the arrays' memory."""

    def __init__(self, parameters: Mapping[str, NDArray[np.float32]]) -> None:
        super().__init__()
        for name, values in parameters.items():
            self.register_buffer(name, torch.from_numpy(values))

    def forward(self, images: Tensor, layer: VisionTransformer) -> Tensor:
        return run_transformer(images, layer, self)

    def get_parameter_value(self, name: str) -> Tensor:
        return self.get_buffer(name)

    def compute_grid(self, images: Tensor, stride: int, max_size: int | None) -> Grid:
        height, width = images.shape[2:]
        if max_size is None or max(height, width) <= stride * max_size:
            return math.ceil(height / stride), math.ceil(width / stride)
        long_side = max(height, width)
        return math.ceil(height * max_size / long_side), math.ceil(width * max_size / long_side)

    def resize(self, maps: Tensor, grid: Grid, factor: int, mode: ResizeMode) -> Tensor:
        resized: Tensor = functional.interpolate(maps, (grid[0] * factor, grid[1] * factor), mode=f"bi{mode}")
        return resized

    def embed_patches(self, images: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
        return functional.conv2d(images, kernel, bias, stride=PATCH_SIZE)

    def flatten(self, maps: Tensor, class_token: Tensor) -> Tensor:
        return torch.cat([class_token.expand(len(maps), -1, -1), maps.flatten(2).mT], dim=1)

    def unflatten(self, tokens: Tensor, grid: Grid) -> Tensor:
        return tokens[:, 1:].reshape(len(tokens), *grid, -1).permute(0, 3, 1, 2)

    def attend(self, qkv: Tensor) -> Tensor:
        queries, keys, values = qkv.reshape(*qkv.shape[:2], 3, HEAD_COUNT, -1).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)

    def apply_linear(self, tokens: Tensor, name: str) -> Tensor:
        return functional.linear(tokens, self.get_buffer(f"{name}_weight"), self.get_buffer(f"{name}_bias"))

    def normalize(self, tokens: Tensor) -> Tensor:
        return functional.layer_norm(tokens, tokens.shape[-1:], eps=LAYER_NORM_EPSILON)

    def apply_gelu(self, tokens: Tensor) -> Tensor:
        return functional.gelu(tokens)

    def add(self, first: Tensor, second: Tensor) -> Tensor:
        return first + second

    def multiply(self, first: Tensor, second: Tensor) -> Tensor:
        return first * second

    def concatenate(self, parts: list[Tensor]) -> Tensor:
        return torch.cat(parts, dim=1)
