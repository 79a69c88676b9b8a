import numpy as np
import pytest
import torch

from model.network.layers import Conv, MaxPool
from model.network.torch_module import Network
from model.network.weights import fuse_conv_batch_norm
from tests.support.small_models import MIXED_LAYERS, create_random_weights


@pytest.mark.parametrize(("kernel_size", "stride"), [(2, 1), (2, 2), (3, 2), (4, 2), (5, 1)])
def test_max_pool_pads_like_darknet(kernel_size, stride):
    values = -torch.rand(1, 1, 8, 8, generator=torch.Generator().manual_seed(0))
    before = (kernel_size - 1) // 2
    windows = [slice(max(start - before, 0), start - before + kernel_size) for start in range(0, 8, stride)]
    expected = [[values[0, 0, rows, columns].max().item() for columns in windows] for rows in windows]
    layer = MaxPool(kernel_size, stride, (before, kernel_size - 1 - before))
    assert Network((), {}).max_pool(values, layer)[0, 0].tolist() == expected


def test_partially_fused_network_has_gradients_and_returns_its_weights():
    layers, weights = fuse_conv_batch_norm(MIXED_LAYERS, create_random_weights(MIXED_LAYERS), layer_count=3)
    assert [layer.batch_norm for layer in layers[:4] if isinstance(layer, Conv)] == [False, False, True]
    network = Network(layers, weights)
    np.testing.assert_equal(network.get_weights(), weights)
    network(torch.rand(2, 3, 32, 32))[0].sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
