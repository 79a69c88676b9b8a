import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from model.data.discovery.open import open_dataset
from model.evaluation.runner import EvaluationRequest, evaluate
from model.inference.catalog import DINOV2
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.network.layers import VisionTransformer
from model.network.weights import get_weight_key
from model.training.data.augmentation import AffineTransform
from model.training.data.snapshot import create_snapshot
from model.training.options import TrainingOptions
from model.training.train import train
from model.training.transformer.augmented_features import FeatureView
from model.training.transformer.cost import select_grid_size
from model.training.transformer.encoder import TransformerEncoder
from tests.support.dinov2_weights import dinov2_weights
from tests.support.toy_factories import create_toy_dataset, stop_after_steps

__all__ = ["dinov2_weights"]

DETECT_SCRIPT = """
import sys
from pathlib import Path
from model.images import read_image
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector

detector = load_detector(DetectorConfig(sys.argv[1], device="cpu"))
print(len(detector.detect_candidates(read_image(Path(sys.argv[2])))) > 0, "torch" in sys.modules)
"""


@pytest.fixture
def encoded_shapes(monkeypatch):
    """The (height, width) of each input that the transformer runs on during training."""
    shapes = []
    encode = TransformerEncoder._encode

    def record_shape(encoder, images, grid):
        shapes.append(tuple(images.shape[2:]))
        return encode(encoder, images, grid)

    monkeypatch.setattr(TransformerEncoder, "_encode", record_shape)
    return shapes


@pytest.mark.parametrize("seed", range(4))
def test_warped_features_follow_the_augmented_image(seed):
    image_size = (640, 320)
    view_transform = AffineTransform((0.5, 0.5), (0, 16))
    # Each cell of a grid coarser than the layer's stride holds its center, in image coordinates.
    columns, rows = np.meshgrid((np.arange(10) + 0.5) * 64, (np.arange(6) + 0.5) * 64 - 32)
    view = FeatureView(torch.tensor(np.array([[columns, rows]])), view_transform, (320, 192))
    transform = AffineTransform.sample_random(
        image_size, (640, 320), (96, 64), horizontal_flip=True, strength=1, rng=np.random.default_rng(seed)
    ).translate_to_include(np.array([320, 160]), image_size, (96, 64), np.random.default_rng(seed))
    points = view.warp(transform, (96, 64))[0].permute(1, 2, 0).numpy()
    expected = np.stack(np.meshgrid(np.arange(8, 96, 16), np.arange(8, 64, 16)), axis=-1)
    np.testing.assert_allclose(points * transform.scale + transform.offset, expected, atol=1e-2)


def test_patch_grid_is_coarser_where_the_images_would_not_be_encoded_in_time(snapshot):
    layers = (VisionTransformer(output_blocks=(11,), max_grid_size=28),)
    grid_sizes = [
        select_grid_size(layers, snapshot.training, input_size=640, mac_budget=budget)[0].max_grid_size
        for budget in (np.inf, 2.25e12, 1)
    ]
    assert grid_sizes == [28, 20, 16]


def test_resumed_run_encodes_each_image_once_and_detects_without_torch_or_the_download(
    dinov2_weights, encoded_shapes, tmp_path, monkeypatch
):
    root = create_toy_dataset(tmp_path / "shapes", splits={"train": 6, "val": 4})
    snapshot = create_snapshot(open_dataset(root))
    config = DetectorConfig(DINOV2.name, input_size=96, device="cpu", precision="fp32")
    options = TrainingOptions(tmp_path / "dinov2-small.safetensors", config, epochs=10)
    assert train(snapshot, options, should_stop=stop_after_steps(monkeypatch, 3)).was_stopped
    dinov2_weights.unlink()
    result = train(snapshot, replace(options, resume=True))
    assert result.after.map50 > 0.7
    assert len(encoded_shapes) == 10

    trained_config = DetectorConfig(str(result.path), precision="fp32")
    model = load_model(trained_config)
    output_kernel = model.weights[get_weight_key(len(model.layers) - 2, "conv.weight")]
    assert output_kernel[:, -384:].all()
    [evaluation] = evaluate(open_dataset(root), EvaluationRequest([trained_config]), on_error=pytest.fail)
    assert evaluation.metrics.map50_95 == pytest.approx(result.after.map50_95, abs=0.02)
    command = [sys.executable, "-c", DETECT_SCRIPT, result.path, snapshot.validation[0].path]
    assert subprocess.check_output(command, text=True).split() == ["True", "False"]


def test_tiled_run_encodes_its_crops(dinov2_weights, encoded_shapes, tmp_path):
    root = create_toy_dataset(tmp_path / "shapes", splits={"train": 2, "val": 1})
    config = DetectorConfig(DINOV2.name, input_size=64, tile_count=2, device="cpu", precision="fp32")
    options = TrainingOptions(tmp_path / "tiled.safetensors", config, epochs=1)
    result = train(create_snapshot(open_dataset(root)), options)
    assert load_model(DetectorConfig(str(result.path))).preprocessing.tile_count == 2
    assert max(map(max, encoded_shapes)) == 64
