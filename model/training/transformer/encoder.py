"""Run a model's frozen vision transformer on its own, with its results cached on disk."""

import hashlib
import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.images import Pixels
from model.network.layers import TRANSFORMER_STRIDE, Layers, VisionTransformer
from model.network.transformer.forward import encode_patches
from model.network.transformer.torch_module import TransformerModule
from model.network.weights import Weights, get_layer_weights
from model.training.device import TrainingDevice
from model.training.tensor_cache import load_or_compute_tensors


def create_encoder(layers: Layers, weights: Weights, device: TrainingDevice) -> TransformerEncoder | None:
    """Return the encoder for the vision transformer in `layers`, or None if there is none."""
    for index, layer in enumerate(layers):
        if isinstance(layer, VisionTransformer):
            return TransformerEncoder(layer, get_layer_weights(weights, index), device)
    return None


class TransformerEncoder:
    """Computes (1, channels, rows, columns) float16 features on the CPU, with one cell for each patch."""

    def __init__(self, layer: VisionTransformer, parameters: Weights, device: TrainingDevice) -> None:
        self._layer = layer
        self._device = device
        self._module = TransformerModule(parameters).to(device.torch_device)
        # The biases identify the weights, and hashing the matrices too would cost as much as an image.
        vectors = [values.tobytes() for _, values in sorted(parameters.items()) if values.ndim == 1]
        self.digest = hashlib.sha256(b"".join([repr(layer).encode(), *vectors])).digest()

    def encode_image(self, pixels: Pixels) -> Tensor:
        """Return the features of a whole network input, from the cache if possible."""
        key = self.digest + repr(pixels.shape).encode() + pixels.tobytes()
        images = torch.from_numpy(pixels)[None].permute(0, 3, 1, 2)
        grid = self._module.compute_grid(images, TRANSFORMER_STRIDE, self._layer.max_grid_size)
        tensors = load_or_compute_tensors(key, lambda: [self._encode(images, grid)])
        assert tensors is not None
        return tensors[0]

    def encode_crop(self, pixels: Pixels, input_size: int) -> Tensor:
        """Return the features of a crop, with patches as large as those of an input of `input_size` px."""
        patch_size = max(input_size / self._layer.max_grid_size, TRANSFORMER_STRIDE)
        grid = (math.ceil(pixels.shape[0] / patch_size), math.ceil(pixels.shape[1] / patch_size))
        return self._encode(torch.from_numpy(pixels)[None].permute(0, 3, 1, 2), grid)

    def encode_batch(self, pixels: NDArray[np.uint8]) -> Tensor:
        """Return the layer's output on the device, for (N, height, width, 3) whole network inputs."""
        return self.to_layer_output(torch.cat([self.encode_image(image) for image in pixels]), pixels[0])

    def to_layer_output(self, features: Tensor, pixels: Pixels) -> Tensor:
        """Resize the `features` of `pixels` to the layer's stride, on the device and in its dtype."""
        grid = (pixels.shape[0] // TRANSFORMER_STRIDE, pixels.shape[1] // TRANSFORMER_STRIDE)
        features = features.to(self._device.torch_device, torch.float32, memory_format=torch.channels_last)
        return self._module.resize(features, grid, 1, "linear").to(self._device.dtype)

    @torch.no_grad()
    def _encode(self, images: Tensor, grid: tuple[int, int]) -> Tensor:
        # Always float32: on a CPU, bf16 took 1.7 times as long.
        features = encode_patches(images.to(self._device.torch_device) / 255, self._layer, grid, self._module)
        return features.to("cpu", torch.float16).contiguous()
