"""Fit the heads' output convolutions to frozen features, in a whitened space where few steps suffice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch
from torch import Tensor

from model.network.layers import BOX_FIELD_COUNT, Conv, Layers, get_heads
from model.network.weights import Weights, get_weight_key
from model.training.loss.assignment import AnchorGrid, Targets
from model.training.loss.yolo_loss import YoloLoss
from model.training.setup.heads import find_output_conv_indices
from model.training.setup.weight_tying import find_tied_layers

MAX_STEP_COUNT = 30
_LEARNING_RATE = 0.005
"""A longer or faster fit overfits the unaugmented views, and the second stage does not recover from it."""
_ADAM_BETAS = (0.8, 0.99)
_BOX_STEP_SCALE = 0.1
_OBJECTNESS_STEP_SCALE = 0.5
"""Box and objectness outputs are pretrained, so they take smaller steps than the class outputs."""
_BIAS_STEP_SCALE = 3
_WHITENING_DAMPING = 0.1
"""As a fraction of the mean eigenvalue. It stops whitening from amplifying directions that hold noise."""
_MIN_BACKGROUND_CELLS = 16


@dataclass(frozen=True, eq=False)
class FeatureBatch:
    """The features of images of one size, with their targets."""

    features: Sequence[Tensor]
    """For each head, float32 with shape (N, rows, columns, channels)."""
    targets: Targets
    grid: AnchorGrid


def supports_linear_probe(layers: Layers) -> bool:
    """Return whether each head's output is a linear function of one cell's features."""
    convs = [layers[index] for index in find_output_conv_indices(layers)]
    return all(
        isinstance(conv, Conv) and (conv.kernel_size, conv.stride, conv.activation) == (1, 1, "linear")
        for conv in convs
    )


def fit_linear_probe(
    layers: Layers,
    weights: Weights,
    batches: Sequence[FeatureBatch],
    loss: YoloLoss,
    *,
    get_time_fraction: Callable[[], float],
) -> Weights:
    """Return `weights` with output convolutions trained on `batches`.

    Training ends after `MAX_STEP_COUNT` steps, or when `get_time_fraction()` reaches 1.
    """
    output_indices = find_output_conv_indices(layers)
    sources = find_tied_layers(layers, weights)
    samples_by_source: dict[int, list[Tensor]] = {}
    for head_index, index in enumerate(output_indices):
        samples_by_source.setdefault(sources[index], []).extend(
            _sample_cells(batch, head_index) for batch in batches
        )
    field_count = BOX_FIELD_COUNT + get_heads(layers)[0].class_count
    outputs = {
        index: _WhitenedOutput(weights, index, torch.cat(samples), field_count)
        for index, samples in samples_by_source.items()
    }
    optimizer = torch.optim.Adam(
        torch.nn.ModuleList(outputs.values()).parameters(), betas=_ADAM_BETAS, fused=True
    )
    for step, batch in enumerate(cycle(batches)):
        progress = max(step / MAX_STEP_COUNT, get_time_fraction())
        if progress >= 1:
            break
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - progress)
        parameters = {index: output() for index, output in outputs.items()}
        logits = [
            torch.nn.functional.linear(features, *parameters[sources[index]]).permute(0, 3, 1, 2)
            for index, features in zip(output_indices, batch.features, strict=True)
        ]
        torch.stack(loss.compute_terms(logits, batch.targets, batch.grid)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    fitted = dict(weights)
    for index in output_indices:
        kernel, bias = (tensor.detach().cpu().numpy() for tensor in outputs[sources[index]]())
        fitted[get_weight_key(index, "conv.weight")] = kernel[:, :, None, None]
        fitted[get_weight_key(index, "conv.bias")] = bias
    return fitted


class _WhitenedOutput(torch.nn.Module):
    """An output convolution whose update is a linear layer on partly ZCA-whitened features."""

    def __init__(self, weights: Weights, index: int, samples: Tensor, field_count: int) -> None:
        super().__init__()
        self._kernel = samples.new_tensor(weights[get_weight_key(index, "conv.weight")]).flatten(1)
        self._bias = samples.new_tensor(weights[get_weight_key(index, "conv.bias")])
        self._mean = samples.mean(dim=0)
        # MPS has no eigendecomposition.
        eigenvalues, eigenvectors = torch.linalg.eigh(torch.atleast_2d(samples.T.cov()).cpu())
        mean_eigenvalue = eigenvalues.mean() + 1e-6
        damped_eigenvalues = eigenvalues.clamp(min=0) + _WHITENING_DAMPING * mean_eigenvalue
        # Halfway between whitening and plain scaling. Full whitening overfits a few images.
        whitening = eigenvectors * (damped_eigenvalues * mean_eigenvalue) ** -0.25 @ eigenvectors.T
        self._whitening = whitening.to(samples.device)
        scales = samples.new_ones(field_count)
        scales[: BOX_FIELD_COUNT - 1] = _BOX_STEP_SCALE
        scales[BOX_FIELD_COUNT - 1] = _OBJECTNESS_STEP_SCALE
        self._step_scales = scales.repeat(len(self._bias) // field_count)
        self.kernel_update = torch.nn.Parameter(torch.zeros_like(self._kernel))
        self.bias_update = torch.nn.Parameter(torch.zeros_like(self._bias))

    def forward(self) -> tuple[Tensor, Tensor]:
        """Return the (outputs, channels) kernel and the (outputs,) bias for unwhitened features."""
        kernel_update = self._step_scales[:, None] * self.kernel_update @ self._whitening
        bias_update = _BIAS_STEP_SCALE * self._step_scales * self.bias_update - kernel_update @ self._mean
        return self._kernel + kernel_update, self._bias + bias_update


def _sample_cells(batch: FeatureBatch, head_index: int) -> Tensor:
    """Return the (M, channels) features of one head's positive cells, and of half as many others."""
    features = batch.features[head_index].flatten(1, 2)
    prior_counts = [
        maps.shape[1] * maps.shape[2] * len(head.anchors)
        for maps, (head, _) in zip(batch.features, batch.grid.heads, strict=True)
    ]
    prior_indices = batch.targets.prior_indices - sum(prior_counts[:head_index])
    is_in_head = (prior_indices >= 0) & (prior_indices < prior_counts[head_index])
    cell_indices = prior_indices[is_in_head] // len(batch.grid.heads[head_index][0].anchors)
    positives = features[batch.targets.image_indices[is_in_head], cell_indices]
    cells = features.flatten(0, 1)
    background_count = max(len(positives) // 2, _MIN_BACKGROUND_CELLS)
    return torch.cat([positives, cells[np.random.default_rng(0).integers(len(cells), size=background_count)]])
