import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from model.inference.backends.openvino_graph import OpenVinoGraph
from model.inference.backends.openvino_runtime import OpenVinoRuntime
from model.inference.quantization.activation_statistics import collect_activation_statistics
from model.inference.quantization.int8_graph import Int8Graph
from model.network.darknet.cfg import read_cfg
from model.network.layers import Conv, Head, MaxPool, Route, Shortcut
from model.network.torch_module import Network
from tests.support.small_models import create_noise_images, create_random_model

RESIDUAL_LAYERS = (
    Conv(16, 7, stride=2, activation="relu"),
    MaxPool(3, 2, (1, 1)),
    Conv(16, 3, stride=2, activation="relu"),
    Conv(16, 3, groups=16),
    Conv(16, 3, groups=4, activation="swish"),
    Conv(16, 3, activation="linear"),
    Route((1,)),
    Conv(16, 1, stride=2, activation="linear"),
    Shortcut(5, "relu"),
    Conv(6, 1, batch_norm=False, activation="linear"),
    Head(((8.0, 8.0),), 1),
)
LAYERS_WITH_UNUSED_BRANCH = (
    Conv(16, 3),
    Conv(16, 1, activation="logistic"),
    Shortcut(0),
    Route((0,)),
    Conv(16, 1, activation="linear"),
    Shortcut(0),
    Conv(6, 1, batch_norm=False, activation="linear"),
    Head(((8.0, 8.0),), 1),
)


@pytest.mark.parametrize("name", ["residual", "unused", "yolov3-tiny", "yolov4-tiny"])
def test_int8_outputs_approximate_torch_module_at_every_shape(request, name):
    layers = {"residual": RESIDUAL_LAYERS, "unused": LAYERS_WITH_UNUSED_BRANCH}.get(name)
    if layers is None:
        layers, _ = read_cfg(request.getfixturevalue("shared") / f"models/{name}.cfg")
    model = create_random_model(layers)
    network = Network(layers, model.weights).eval()
    statistics = collect_activation_statistics(model, create_noise_images(4, (64, 96, 3)))
    runtime = OpenVinoRuntime(Int8Graph(model, statistics))
    for shape in ((64, 96, 3), (96, 32, 3), (32, 32, 3), (32, 160, 3)):
        [pixels] = create_noise_images(1, shape)
        with torch.no_grad():
            torch_outputs = network(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
        for actual, torch_output in zip(runtime.run(pixels), torch_outputs, strict=True):
            expected = torch_output[0].permute(1, 2, 0).numpy()
            assert 0 < np.abs(actual - expected).mean() < 0.05 * expected.std()


def test_outlier_channel_in_residual_connection_does_not_erase_the_others():
    linear = Conv(8, 1, batch_norm=False, activation="linear")
    layers = (
        linear,
        linear,
        Shortcut(0),
        Conv(6, 1, batch_norm=False, activation="linear"),
        RESIDUAL_LAYERS[-1],
    )
    model = create_random_model(layers)
    model.weights["blocks.1.conv.weight"][0] *= 200
    model.weights["blocks.3.conv.weight"][:, 0] /= 200
    images = create_noise_images(4)
    statistics = collect_activation_statistics(model, images)
    [expected] = OpenVinoRuntime(OpenVinoGraph(model, full_precision=True)).run(images[0])
    [actual] = OpenVinoRuntime(Int8Graph(model, statistics)).run(images[0])
    assert np.abs(actual - expected).mean() < 0.03 * expected.std()


def test_maximum_products_do_not_saturate_without_vnni():
    script = """
import numpy as np
from model.inference.backends.openvino_runtime import OpenVinoRuntime
from model.inference.quantization.activation_statistics import collect_activation_statistics
from model.inference.quantization.int8_graph import Int8Graph
from model.network.layers import Conv, Head
from model.network.model import Model, Preprocessing
from model.network.weights import compute_weight_shapes

layers = (Conv(16, 3, batch_norm=False), Conv(6, 3, batch_norm=False), Head(((8.0, 8.0),), 1))
shapes = compute_weight_shapes(layers)
weights = {key: np.full(shape, len(shape) > 1, np.float32) for key, shape in shapes.items()}
model = Model("", layers, weights, (), Preprocessing(32, 32), "")
white_image = np.full((32, 32, 3), 255, np.uint8)
runtime = OpenVinoRuntime(Int8Graph(model, collect_activation_statistics(model, [white_image])))
print(runtime.run(white_image)[0][16, 16, 0])
"""
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert float(output) == pytest.approx(3 * 9 * 16 * 9, rel=0.01)
