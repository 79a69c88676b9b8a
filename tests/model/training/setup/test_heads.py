import torch

from model.inference.loading import load_model
from model.network.torch_module import Network
from model.training.setup.heads import adapt_heads


def test_adapt_heads_preserves_box_objectness_and_matching_class_outputs(toy_config):
    base_model = load_model(toy_config)
    images = torch.rand(1, 3, 64, 64)
    base_outputs = Network(base_model.layers, base_model.weights).eval()(images)
    adapted_outputs = Network(*adapt_heads(base_model, ["new", "OTHER", "red"], min_scale_xy=0)).eval()(
        images
    )
    for base_output, adapted_output in zip(base_outputs, adapted_outputs, strict=True):
        expected = base_output.unflatten(1, (2, 7))
        actual = adapted_output.unflatten(1, (2, 8))
        assert torch.allclose(actual[:, :, [0, 1, 2, 3, 4, 7, 6]], expected, atol=1e-5)
        assert actual[:, :, 5].sigmoid().max() < 0.1
