"""The features that a frozen network feeds to its output convolutions, cached on disk between runs."""

import hashlib
from collections.abc import Callable

import torch
from torch import Tensor

from model.images import Pixels
from model.network.layers import Conv, Layers
from model.network.torch_module import Network
from model.network.weights import Weights, fuse_conv_batch_norm, get_layer_index
from model.training.device import TrainingDevice
from model.training.setup.heads import find_output_conv_indices
from model.training.tensor_cache import load_or_compute_tensors
from model.training.transformer.encoder import create_encoder


class FeatureCache:
    """Computes features, or loads those of an earlier run with the same image and backbone.

    The output convolutions are not part of the key, so an entry outlives changes to the labels and classes.
    """

    def __init__(self, layers: Layers, weights: Weights, device: TrainingDevice) -> None:
        self._device = device
        self._encoder = create_encoder(layers, weights, device)
        self._network = Network(*fuse_conv_batch_norm(layers, weights))
        device.move_for_inference(self._network)
        output_indices = find_output_conv_indices(layers)
        for index in output_indices:
            self._network.blocks[index] = torch.nn.Identity()
        excluded_indices = {*output_indices, *(index + 1 for index in output_indices)}
        hasher = hashlib.sha256(device.precision.encode())
        hasher.update(
            repr([layer for index, layer in enumerate(layers) if index not in excluded_indices]).encode()
        )
        for key in sorted(weights):
            if (index := get_layer_index(key)) not in excluded_indices and isinstance(layers[index], Conv):
                hasher.update(weights[key].tobytes())
        if self._encoder:
            hasher.update(self._encoder.digest)
        self._backbone_digest = hasher.digest()

    def get_features(self, view_key: str, load_pixels: Callable[[], Pixels | None]) -> list[Tensor] | None:
        """Return each head's float16 (rows, columns, channels) features, or None for an unreadable image.

        `view_key` identifies the content of the pixels that `load_pixels` returns.
        """
        return load_or_compute_tensors(
            self._backbone_digest + view_key.encode(), lambda: self._compute_features(load_pixels())
        )

    @torch.no_grad()
    def _compute_features(self, pixels: Pixels | None) -> list[Tensor] | None:
        if pixels is None:
            return None
        transformer_features = self._encoder and self._encoder.encode_batch(pixels[None])
        outputs = self._network(self._device.to_input_tensor(pixels[None]), transformer_features)
        return [output[0].permute(1, 2, 0).to("cpu", torch.float16).contiguous() for output in outputs]
