"""The vision transformer with DINOv2's real weights, in every backend."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file
from safetensors.torch import load_file as load_torch_file
from transformers import Dinov2Config, Dinov2Model

from model.errors import BoxwrightError, FileError
from model.inference.backends.openvino_graph import OpenVinoGraph, get_core
from model.inference.backends.openvino_runtime import OpenVinoRuntime
from model.inference.catalog import DINOV2, LIGHT_BASE_PATH, ModelNotDownloadedError
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loading import load_model
from model.network.darknet.export import serialize_cfg
from model.network.layers import VisionTransformer, find_transformer_index
from model.network.onnx_export import OnnxOptions, build_onnx_model
from model.network.torch_module import Network
from model.network.transformer.conversion import convert_dinov2_weights
from model.network.transformer.torch_module import TransformerModule
from tests.support.dinov2_weights import dinov2_weights
from tests.support.toy_factories import use_one_torch_thread

__all__ = ["dinov2_weights"]


@pytest.fixture(autouse=True)
def one_torch_thread():
    with use_one_torch_thread():
        yield


def create_pixels(height, width):
    """Return random 8 px blocks of color."""
    blocks = np.random.default_rng(0).integers(256, size=(height // 8, width // 8, 3), dtype=np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


def to_tensor(pixels):
    return torch.from_numpy(pixels)[None].permute(0, 3, 1, 2) / 255


@torch.no_grad()
def run_torch(model, pixels):
    outputs = Network(model.layers, model.weights).eval()(to_tensor(pixels))
    return [output[0].permute(1, 2, 0).numpy() for output in outputs]


def load_base(source=DINOV2.name):
    return load_model(DetectorConfig(str(source)), for_training=True)


@torch.no_grad()
def test_features_equal_those_of_the_transformers_library(dinov2_weights):
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    reference = Dinov2Model.from_pretrained(None, config=config, state_dict=load_torch_file(dinov2_weights))
    images = to_tensor(create_pixels(64, 96))
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    resized = torch.nn.functional.interpolate(images, (4 * 14, 6 * 14), mode="bilinear")
    expected = reference((resized - mean) / std).last_hidden_state[0, 1:]

    module = TransformerModule(convert_dinov2_weights(load_file(dinov2_weights)))
    features = module(images, VisionTransformer(output_blocks=(11,), max_grid_size=28))
    torch.testing.assert_close(features[0].flatten(1).T, expected, atol=2e-3, rtol=0)


def test_base_predicts_what_the_light_base_does(dinov2_weights):
    pixels = create_pixels(64, 96)
    renamed_path = dinov2_weights.rename(dinov2_weights.with_name("model.safetensors"))
    outputs = run_torch(load_base(renamed_path), pixels)
    for output, expected in zip(outputs, run_torch(load_base(LIGHT_BASE_PATH), pixels), strict=True):
        np.testing.assert_allclose(output, expected, atol=1e-4)


def test_openvino_and_onnx_agree_with_torch(dinov2_weights):
    base = load_base()
    rng = np.random.default_rng(0)
    # The kernels that read the transformer start at zero, which would hide its errors.
    weights = {
        key: np.where(values, values, rng.normal(0, 0.02, values.shape)).astype(np.float32)
        if key.endswith("conv.weight")
        else values
        for key, values in base.weights.items()
    }
    layers = list(base.layers)
    index = find_transformer_index(base.layers)
    layers[index] = VisionTransformer(output_blocks=(1,), max_grid_size=7)
    model = replace(base, layers=tuple(layers), weights=weights)
    runtime = OpenVinoRuntime(OpenVinoGraph(model, full_precision=True))
    proto = build_onnx_model(model, OnnxOptions(layout="yolov5"))
    onnx.checker.check_model(proto)
    onnx_model = get_core().compile_model(
        get_core().read_model(proto.SerializeToString()), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    # The second size exceeds `max_grid_size`.
    for pixels in (create_pixels(64, 96), create_pixels(160, 96)):
        expected_outputs = run_torch(model, pixels)
        for output, expected in zip(runtime.run(pixels), expected_outputs, strict=True):
            np.testing.assert_allclose(output, expected, atol=2e-3)
        logits = np.concatenate([output.reshape(-1, output.shape[2]) for output in expected_outputs])
        rows = onnx_model(to_tensor(np.ascontiguousarray(pixels)).repeat(2, 1, 1, 1).numpy())[0]
        np.testing.assert_allclose(rows[1, :, 4:], 1 / (1 + np.exp(-logits[:, 4:])), atol=1e-3)
    with pytest.raises(BoxwrightError, match="export to ONNX"):
        serialize_cfg(model)


def test_backbone_cannot_detect_and_damaged_weights_are_refused(dinov2_weights):
    for source in (DINOV2.name, str(dinov2_weights)):
        with pytest.raises(BoxwrightError, match="train from it"):
            load_detector(DetectorConfig(source))
    with dinov2_weights.open("r+b") as file:
        file.seek(50_000_000)
        file.write(b"damage")
    with pytest.raises(ModelNotDownloadedError):
        load_base()
    with pytest.raises(FileError, match="checksum"):
        load_base(dinov2_weights)
