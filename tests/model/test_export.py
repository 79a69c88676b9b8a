import json

import cv2
import numpy as np
import onnx
import pytest

import resources
from app.cli import main
from model.boxes import Boxes, clip_boxes_to_image
from model.data.discovery.open import open_dataset
from model.export import export_model
from model.images import DecodedImage, read_image
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loading import load_model
from model.inference.nms import non_max_suppression
from model.network.darknet.cfg import read_cfg
from model.network.onnx_export import OnnxOptions
from model.training.data.snapshot import create_snapshot
from model.training.options import TrainingOptions
from model.training.train import train
from tests.support.toy_factories import (
    create_toy_dataset,
    create_toy_model,
    use_one_torch_thread,
    write_random_weights,
)

DARKNET_HEADER_BYTES = 20


@pytest.fixture(scope="module")
def toy_snapshot(tmp_path_factory):
    root = create_toy_dataset(tmp_path_factory.mktemp("shapes"), splits={"train": 32, "val": 12})
    return create_snapshot(open_dataset(root))


@pytest.fixture(scope="module")
def checkpoint_path(toy_snapshot, tmp_path_factory):
    """A fine-tuned toy model, whose heads have `scale_xy` 2."""
    directory = tmp_path_factory.mktemp("run")
    base_model = DetectorConfig(str(create_toy_model(directory)), device="cpu")
    with use_one_torch_thread():
        return train(toy_snapshot, TrainingOptions(directory / "a.safetensors", base_model, epochs=60)).path


def detect_with_opencv(onnx_path, pixels, score_threshold):
    """Run an ONNX file in OpenCV, which shares no code with Boxwright's backends."""
    network = cv2.dnn.readNetFromONNX(str(onnx_path))
    network.setInput(pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255)
    [rows] = network.forward()
    scores = rows[:, 4:5] * rows[:, 5:]
    indices, class_ids = np.nonzero(scores >= score_threshold)
    centers = rows[indices, :2]
    half_sizes = rows[indices, 2:4] / 2
    xyxy = np.hstack([centers - half_sizes, centers + half_sizes])
    candidates = Boxes.from_arrays(xyxy, class_ids, scores[indices, class_ids])
    boxes = non_max_suppression(candidates, score_threshold=score_threshold, iou_threshold=0.45)
    return boxes.replace(xyxy=clip_boxes_to_image(boxes.xyxy, pixels.shape[1::-1]))


def assert_onnx_matches_detector(source, pixels, score_threshold, output_directory):
    """Export `source` to ONNX, compare the detections, and return the file's metadata."""
    config = DetectorConfig(str(source), input_size=max(pixels.shape), precision="fp32")
    [path] = export_model(config, "onnx", output_directory / "model.onnx", OnnxOptions(layout="yolov5"))
    onnx.checker.check_model(path, full_check=True)
    candidates = load_detector(config).detect_candidates(DecodedImage.from_array(pixels), score_threshold)
    expected = non_max_suppression(candidates, score_threshold=score_threshold, iou_threshold=0.45)
    actual = detect_with_opencv(path, pixels, score_threshold)
    assert len(expected)
    assert actual.class_ids.tolist() == expected.class_ids.tolist()
    assert actual.xyxy == pytest.approx(expected.xyxy, abs=0.05)
    assert actual.scores == pytest.approx(expected.scores, abs=1e-3)
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def assert_darknet_round_trip(config, output_path):
    """Export to Darknet files, compare the reloaded model, and return the paths."""
    paths = export_model(config, "darknet", output_path)
    expected = load_model(config)
    actual = load_model(DetectorConfig(str(paths[0])))
    assert actual.layers == expected.layers
    assert actual.classes == expected.classes
    assert actual.preprocessing == expected.preprocessing
    assert all(np.array_equal(actual.weights[key], array) for key, array in expected.weights.items())
    return paths


@pytest.mark.parametrize("size", [(64, 64), (96, 32)])
def test_onnx_export_matches_at_any_size_and_stores_class_names(
    checkpoint_path, toy_snapshot, tmp_path, size
):
    pixels = cv2.resize(read_image(toy_snapshot.validation[0].path).pixels, size)
    assert assert_onnx_matches_detector(checkpoint_path, pixels, 0.05, tmp_path)["names"] == ["red", "blue"]


def test_onnx_export_of_official_weights_matches_detector(shared, tmp_path):
    image_path = min((shared / "data/raccoon/images").iterdir())
    pixels = cv2.resize(read_image(image_path).pixels, (320, 224))
    metadata = assert_onnx_matches_detector(shared / "models/yolov3-tiny.weights", pixels, 0.05, tmp_path)
    assert len(metadata["names"]) == 80


def test_darknet_export_loads_as_the_same_model(checkpoint_path, tmp_path):
    paths = assert_darknet_round_trip(DetectorConfig(str(checkpoint_path)), tmp_path / "v1.2")
    assert [path.name for path in paths] == ["v1.2.weights", "v1.2.cfg", "v1.2.names"]


def test_darknet_export_preserves_a_third_party_architecture(shared, tmp_path):
    cfg_path = shared / "models/yolov4-tiny.cfg"
    weights_path = tmp_path / "random.weights"
    write_random_weights(weights_path, read_cfg(cfg_path)[0])
    config = DetectorConfig(str(weights_path), cfg_path)
    exported_weights, exported_cfg, _ = export_model(config, "darknet", tmp_path / "out" / "copy.cfg")
    assert read_cfg(exported_cfg) == read_cfg(cfg_path)
    expected_payload = weights_path.read_bytes()[DARKNET_HEADER_BYTES:]
    assert exported_weights.read_bytes()[DARKNET_HEADER_BYTES:] == expected_payload


def test_starter_exports_match_the_starter(tmp_path):
    """The starter is a ResNet, with ReLU after its shortcuts, padded pooling and int8 stored kernels."""
    pixels = cv2.resize(read_image(resources.RESOURCE_DIRECTORY / "samples/astronaut.jpg").pixels, (288, 224))
    assert "person" in assert_onnx_matches_detector("starter", pixels, 0.02, tmp_path)["names"]
    assert_darknet_round_trip(DetectorConfig(), tmp_path / "starter")


def test_exports_preserve_the_tile_count(checkpoint_path, tmp_path):
    config = DetectorConfig(str(checkpoint_path), tile_count=6)
    [path] = export_model(config, "onnx", tmp_path / "tiled")
    assert load_detector(DetectorConfig(str(path))).info.tile_count == 6
    assert {entry.key: entry.value for entry in onnx.load(path).metadata_props}["tiles"] == "6"
    paths = assert_darknet_round_trip(config, tmp_path / "tiled")
    # Hank.ai's Darknet exits on an option that it does not know.
    assert [line for line in paths[1].read_text().splitlines() if "tiles" in line] == ["# boxwright: tiles=6"]
    assert read_cfg(paths[1])[1].tile_count == 6


def test_export_command_overwrites_no_file_without_force(tmp_path, capsys):
    weights_path = create_toy_model(tmp_path / "model")
    output_directory = tmp_path / "exported"
    output_directory.mkdir()
    (output_directory / "out.names").write_text("existing")
    output_path = output_directory / "out.weights"
    argv = ["export", "--model", str(weights_path), "--to", "darknet", "--out", str(output_path)]
    assert main(argv) == 1
    assert "out.names: the output path already exists" in capsys.readouterr().err
    assert [path.name for path in output_directory.iterdir()] == ["out.names"]
    assert main([*argv, "--force"]) == 0
    assert (output_directory / "out.names").read_text() == "red\nother\n"
