import pytest
import torch

from model.training.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(2, 8, 24), (2, 24, 8)])
def test_orthogonalize_approximates_the_polar_factor_from_svd(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize(matrices, 5) - left @ right, 2).max() < 0.35


def test_step_has_the_direction_of_torch_muon_and_preserves_the_norm():
    generator = torch.Generator().manual_seed(0)
    initial = torch.randn(16, 4, 3, 3, generator=generator)
    kernel = torch.nn.Parameter(initial.clone())
    matrix = torch.nn.Parameter(initial.flatten(1).clone())
    kernel.grad = torch.randn(initial.shape, generator=generator)
    matrix.grad = kernel.grad.flatten(1).clone()
    Muon([{"params": [kernel], "lr": 0.01}], momentum=0.95, iteration_count=5).step()
    torch.optim.Muon([matrix], lr=0.01, weight_decay=0).step()
    update = (kernel.detach() - initial).flatten()
    assert torch.cosine_similarity(update, matrix.detach().flatten() - initial.flatten(), dim=0) > 0.99
    assert kernel.detach().norm() == pytest.approx(initial.norm().item())
    assert update.norm() / initial.norm() == pytest.approx(0.01, rel=0.05)
