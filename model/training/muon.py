"""Muon: momentum SGD whose update is orthogonalized, which converges in fewer steps than Adam."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
"""Those of `torch.optim.Muon`."""
_EPSILON = 1e-12


class Muon(torch.optim.Optimizer):
    """Muon for convolution kernels that batch norm follows. `torch.optim.Muon` takes only matrices.

    Batch norm makes a kernel's norm arbitrary, so `lr` is the norm of a step relative to the kernel's, and
    the kernel is rescaled to its previous norm. That replaces weight decay.
    """

    def __init__(self, groups: list[dict[str, Any]], *, momentum: float, iteration_count: int) -> None:
        super().__init__(groups, {"lr": 0.0})
        self._momentum = momentum
        self._iteration_count = iteration_count

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every kernel that has a gradient."""
        for group in self.param_groups:
            kernels_by_shape = defaultdict(list)
            for kernel in group["params"]:
                if kernel.grad is not None:
                    kernels_by_shape[kernel.shape].append(kernel)
            for kernels in kernels_by_shape.values():
                self._update_kernels(kernels, group["lr"])

    def _update_kernels(self, kernels: list[Tensor], learning_rate: float) -> None:
        """Update kernels of equal shape with batched matrix products."""
        gradients = []
        for kernel in kernels:
            assert kernel.grad is not None
            state = self.state[kernel]
            if not state:
                state["momentum"] = torch.zeros_like(kernel)
            state["momentum"].lerp_(kernel.grad, 1 - self._momentum)
            # Nesterov momentum.
            gradients.append(torch.lerp(kernel.grad, state["momentum"], self._momentum).flatten(1))
        updates = _normalize(orthogonalize(torch.stack(gradients), self._iteration_count))
        weights = torch.stack([kernel.flatten(1) for kernel in kernels])
        norms = torch.linalg.matrix_norm(weights, keepdim=True)
        weights = norms * _normalize(weights - learning_rate * norms * updates)
        for kernel, values in zip(kernels, weights, strict=True):
            kernel.copy_(values.view(kernel.shape))


def orthogonalize(matrices: Tensor, iteration_count: int) -> Tensor:
    """Move the singular values of (N, rows, columns) `matrices` towards 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT, iteration_count).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = _normalize(matrices)
    for _ in range(iteration_count):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


def _normalize(matrices: Tensor) -> Tensor:
    normalized: Tensor = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + _EPSILON)
    return normalized
