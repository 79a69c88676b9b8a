"""A detector split into frozen layers, whose features can be cached, and heads that are trained on them."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from model.boxes import Boxes, FloatArray, Size
from model.network.forward import compute_layer_outputs, find_head_indices
from model.network.layers import VisionTransformer, get_input_indices
from model.network.torch_module import Network
from model.network.weights import Weights, fuse_conv_batch_norm, get_layer_index
from model.training.loss.assignment import assign_targets, build_anchor_grid
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.optimizers import create_optimizers
from model.training.setup.hyperparameters import Hyperparameters
from model.training.setup.weight_tying import find_tied_layers

type Features = Sequence[Tensor]
"""The outputs of frozen layers that trainable layers read, each with shape (N, channels, rows, columns)."""

_WARMUP_STEP_COUNT = 6
_EMA_WINDOW_FRACTION = 0.15
"""The EMA's time constant as a fraction of the steps taken, until it reaches `_MAX_EMA_WINDOW` steps."""
_MAX_EMA_WINDOW = 16
_MAX_GRADIENT_NORM = 1


def to_input_tensor(pixels: NDArray[np.uint8]) -> Tensor:
    """Convert (N, height, width, 3) pixels to an (N, 3, height, width) tensor in [0, 1]."""
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


class SplitNetwork:
    """Trains at a constant learning rate, and predicts with an exponential moving average (EMA) of weights.

    Batch norm keeps its stored statistics, because a batch of crops from few images misrepresents them.
    """

    def __init__(self, hyperparameters: Hyperparameters, weights: Weights) -> None:
        self.hyperparameters = hyperparameters
        self._initial_weights = weights
        self._step_count = 0
        layers = hyperparameters.layers
        self._frozen_indices = {
            index
            for index, layer in enumerate(layers)
            if index < hyperparameters.frozen_layer_count or isinstance(layer, VisionTransformer)
        }
        read_indices = {
            source
            for index, layer in enumerate(layers)
            if index not in self._frozen_indices
            for source in get_input_indices(layer, index)
        }
        self._feature_indices = sorted(read_indices & self._frozen_indices)

        self._network = Network(*fuse_conv_batch_norm(layers, weights, hyperparameters.frozen_layer_count))
        self._network.eval().to(memory_format=torch.channels_last)
        blocks = self._network.blocks
        frozen_blocks = [blocks[index].requires_grad_(False) for index in self._frozen_indices]
        for index, source in find_tied_layers(layers, weights).items():
            if source not in self._frozen_indices:
                blocks[index].conv = blocks[source].conv
        self._optimizers = create_optimizers(self._network, hyperparameters)
        self._ema_network = copy.deepcopy(self._network, memo={id(block): block for block in frozen_blocks})
        self._parameters, self._ema_parameters = (
            [parameter for parameter in network.parameters() if parameter.requires_grad]
            for network in (self._network, self._ema_network)
        )

    @torch.no_grad()
    def extract_features(self, pixels: NDArray[np.uint8]) -> Features:
        """Run the frozen layers on (N, height, width, 3) `pixels`."""
        network = self._network
        inputs = {-1: to_input_tensor(pixels)}
        return compute_layer_outputs(network.layers, inputs, self._feature_indices, network)

    @torch.no_grad()
    def predict(self, features: Features) -> list[FloatArray]:
        """Return each head's (rows, columns, channels) output for the `features` of one input."""
        return [output[0].permute(1, 2, 0).numpy() for output in self._run_heads(self._ema_network, features)]

    def run_step(self, features: Features, boxes: Sequence[Boxes], input_size: Size, loss: YoloLoss) -> None:
        """Train on one batch. `boxes` holds each input's labels, in input pixels."""
        grid = build_anchor_grid(self.hyperparameters.layers, input_size)
        targets = assign_targets(boxes, grid, LOSS_CONFIGS[self.hyperparameters.loss_name])
        terms = loss.compute_terms(self._run_heads(self._network, features), targets, grid)
        torch.stack(terms).sum().backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
        self._step_count += 1
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * min(self._step_count / _WARMUP_STEP_COUNT, 1)
            optimizer.step()
        self._network.zero_grad()
        window = min(max(_EMA_WINDOW_FRACTION * self._step_count, 1), _MAX_EMA_WINDOW)
        update_ema = torch.optim.swa_utils.get_ema_multi_avg_fn(decay=1 - 1 / window)
        update_ema(self._ema_parameters, self._parameters, None)

    def get_weights(self) -> Weights:
        """Return a copy of the EMA weights. Frozen layers have their initial weights, with no fusion."""
        state_dict = self._ema_network.state_dict()
        return {
            key: values if get_layer_index(key) in self._frozen_indices else state_dict[key].numpy().copy()
            for key, values in self._initial_weights.items()
        }

    def _run_heads(self, network: Network, features: Features) -> list[Tensor]:
        known_outputs = dict(zip(self._feature_indices, features, strict=True))
        return compute_layer_outputs(
            network.layers, known_outputs, find_head_indices(network.layers), network
        )
