"""Convert the state dict of Hugging Face's `Dinov2Model` to the parameters of `VisionTransformer`."""

import numpy as np
from numpy.typing import NDArray

from model.network.layers import TRANSFORMER_DEPTH
from model.network.transformer.forward import POSITION_GRID_SIZE

type Arrays = dict[str, NDArray[np.float32]]

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


def convert_dinov2_weights(tensors: Arrays) -> Arrays:
    """Return the parameters by name, with every affine operation folded into an adjacent matrix."""
    kernel = tensors["embeddings.patch_embeddings.projection.weight"] / _IMAGENET_STD[:, None, None]
    bias = tensors["embeddings.patch_embeddings.projection.bias"] - kernel.sum(axis=(2, 3)) @ _IMAGENET_MEAN
    positions = tensors["embeddings.position_embeddings"]
    parameters = {
        "patch_weight": kernel,
        "patch_bias": bias,
        "class_token": tensors["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[0, 1:].T.reshape(1, -1, POSITION_GRID_SIZE, POSITION_GRID_SIZE).copy(),
        "output_gain": tensors["layernorm.weight"],
        "output_bias": tensors["layernorm.bias"],
    }
    for block in range(TRANSFORMER_DEPTH):
        prefix = f"encoder.layer.{block}."
        block_tensors = {key.removeprefix(prefix): tensors[key] for key in tensors if key.startswith(prefix)}
        for name, (linear_weight, linear_bias) in _convert_block(block_tensors).items():
            parameters[f"{name}{block}_weight"] = linear_weight
            parameters[f"{name}{block}_bias"] = linear_bias
    return parameters


def _convert_block(tensors: Arrays) -> dict[str, tuple[NDArray[np.float32], NDArray[np.float32]]]:
    """Return the weight and bias of each of a block's four linear layers."""

    def fold_norm(norm: str, *names: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        weight = np.concatenate([tensors[f"{name}.weight"] for name in names])
        bias = np.concatenate([tensors[f"{name}.bias"] for name in names])
        return weight * tensors[f"{norm}.weight"], bias + weight @ tensors[f"{norm}.bias"]

    def fold_scale(name: str, layer_scale: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        scale = tensors[f"{layer_scale}.lambda1"]
        return scale[:, None] * tensors[f"{name}.weight"], scale * tensors[f"{name}.bias"]

    return {
        "qkv": fold_norm("norm1", *(f"attention.attention.{name}" for name in ("query", "key", "value"))),
        "projection": fold_scale("attention.output.dense", "layer_scale1"),
        "expansion": fold_norm("norm2", "mlp.fc1"),
        "contraction": fold_scale("mlp.fc2", "layer_scale2"),
    }
