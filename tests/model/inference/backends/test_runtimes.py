import numpy as np
import pytest
import torch

from model.inference.backends.openvino_graph import OpenVinoGraph
from model.inference.backends.selection import create_openvino_backend
from model.inference.backends.torch_runtime import TorchBackend
from model.inference.decoding import compute_sigmoid
from model.network.darknet.cfg import read_cfg
from model.network.layers import validate_detector_layers
from model.network.torch_module import Network
from tests.support.small_models import MIXED_LAYERS, create_noise_images, create_random_model


@pytest.mark.parametrize("name", ["mixed", "yolov4-tiny"])
def test_runtimes_match_unfused_torch_module(request, name):
    layers = MIXED_LAYERS
    if name != "mixed":
        layers, _ = read_cfg(request.getfixturevalue("shared") / f"models/{name}.cfg")
    validate_detector_layers(layers)
    model = create_random_model(layers)
    network = Network(layers, model.weights).eval()
    backends = (
        create_openvino_backend(model, OpenVinoGraph(model, full_precision=True), stream_count=1),
        TorchBackend(model, torch.device("cpu"), full_precision=True),
    )
    for shape in ((64, 96, 3), (96, 32, 3), (64, 96, 3)):
        [pixels] = create_noise_images(1, shape)
        with torch.no_grad():
            expected_outputs = network(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)
        expected = torch.cat([output[0].permute(1, 2, 0).flatten() for output in expected_outputs])
        for backend in backends:
            actual = backend.predict_anchors(pixels, score_threshold=0).logits.ravel()
            np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.abs().max())


def test_batch_selects_same_anchors_as_openvino_does_for_each_image():
    model = create_random_model(MIXED_LAYERS)
    reference = create_openvino_backend(model, OpenVinoGraph(model, full_precision=True), stream_count=1)
    images = [pixels >> shift for shift, pixels in enumerate(create_noise_images(4, (64, 96, 3)))]
    objectness = compute_sigmoid(reference.predict_anchors(images[0], 0).logits[:, 4])
    threshold = float(np.sort(objectness)[-21:-19].mean())
    backend = TorchBackend(model, torch.device("cpu"), full_precision=True)
    results = backend.predict_batch([(pixels, threshold) for pixels in images])
    assert len(results[0].indices) == 20
    for actual, pixels in zip(results, images, strict=True):
        expected = reference.predict_anchors(pixels, threshold)
        assert (actual.indices.tolist(), actual.grid_shapes) == (
            expected.indices.tolist(),
            expected.grid_shapes,
        )
        np.testing.assert_allclose(actual.logits, expected.logits, atol=1e-4)
    assert [len(result.indices) for result in backend.predict_batch([(images[0], 1.0)] * 2)] == [0, 0]
