"""Divide a network's trainable parameters between Muon and Adam, and set their peak learning rates."""

from collections import defaultdict
from typing import Any

import torch

from model.network.layers import Conv, Head, Upsample
from model.network.torch_module import Network
from model.network.weights import get_layer_index
from model.training.muon import Muon
from model.training.setup.hyperparameters import Hyperparameters

_MOMENTUM = 0.85
_ADAM_BETAS = (_MOMENTUM, 0.99)
_NEWTON_SCHULZ_ITERATIONS = 3
_MAX_MUON_RANK = 256
"""Orthogonalizing a kernel of higher rank costs more than its convolution does on a small batch."""
_MIN_KERNEL_RMS = 1e-3
# Multiples of the run's learning rate.
_BACKBONE_SCALE = 0.5
_ADAM_KERNEL_SCALE = 2
_BATCH_NORM_SCALE = 0.25
_OUTPUT_SCALE = 0.4


def create_optimizers(network: Network, hyperparameters: Hyperparameters) -> list[torch.optim.Optimizer]:
    """Return the optimizers of `network`. Each parameter group has a `peak_lr`."""
    layers = hyperparameters.layers
    backbone_layer_count = hyperparameters.backbone_layer_count or next(
        index for index, layer in enumerate(layers) if isinstance(layer, Head | Upsample)
    )
    muon_parameters = defaultdict(list)
    adam_parameters = defaultdict(list)
    for key, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        index = get_layer_index(key)
        layer = layers[index]
        assert isinstance(layer, Conv)
        learning_rate = hyperparameters.learning_rate
        if isinstance(layers[index + 1], Head):
            adam_parameters[_OUTPUT_SCALE * learning_rate].append(parameter)
            continue
        # Adam is as accurate on the backbone, whose many parameters make orthogonalization expensive.
        is_backbone = index < backbone_layer_count
        if is_backbone:
            learning_rate *= _BACKBONE_SCALE
        if parameter.ndim == 1:
            adam_parameters[_BATCH_NORM_SCALE * learning_rate].append(parameter)
        elif (
            not is_backbone
            and layer.batch_norm
            and layer.groups == 1
            and min(parameter.flatten(1).shape) <= _MAX_MUON_RANK
        ):
            muon_parameters[learning_rate].append(parameter)
        else:
            # Batch norm makes a kernel's scale arbitrary, so its rate is relative to its RMS value.
            rms = max(float(parameter.detach().square().mean().sqrt()), _MIN_KERNEL_RMS)
            adam_parameters[_ADAM_KERNEL_SCALE * learning_rate * rms].append(parameter)

    def to_groups(parameters_by_rate: dict[float, list[torch.nn.Parameter]]) -> list[dict[str, Any]]:
        return [{"params": parameters, "peak_lr": rate} for rate, parameters in parameters_by_rate.items()]

    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.Adam(to_groups(adam_parameters), betas=_ADAM_BETAS, fused=True)
    ]
    if muon_parameters:
        optimizers.append(
            Muon(to_groups(muon_parameters), momentum=_MOMENTUM, iteration_count=_NEWTON_SCHULZ_ITERATIONS)
        )
    return optimizers
