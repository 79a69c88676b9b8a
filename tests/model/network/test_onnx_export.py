import ast
import os
import runpy
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest

from app.cli import main
from benchmarks.common.paths import REPOSITORY_ROOT
from model.images import DecodedImage, read_image, write_image
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.postprocessing import DetectionFilter
from model.network.onnx_export import OnnxOptions, build_onnx_model
from tests.support.small_models import create_noise_images, load_model_file, write_small_model

EXAMPLE_PATH = REPOSITORY_ROOT / "tests/support/onnx_example.py"


@pytest.fixture
def weights_path(tmp_path):
    path = write_small_model(tmp_path / "model")
    path.with_suffix(".names").write_text('it\'s "a"\n猫 🐈\n', encoding="utf-8")
    return path


def export_onnx(source, output_path, *options):
    assert main(["export", "--model", str(source), "--to", "onnx", "--out", str(output_path), *options]) == 0
    onnx.checker.check_model(output_path, full_check=True)
    return output_path


def detect_rows(source, image, score_threshold=0.25):
    detector = load_detector(DetectorConfig(str(source), precision="fp32"))
    detection_filter = DetectionFilter.from_detector_info(
        detector.info, score_threshold=score_threshold, iou_threshold=0.45
    )
    boxes = detection_filter.apply(detector.detect_candidates(image))
    return detector.info.classes, np.column_stack([boxes.xyxy, boxes.scores, boxes.class_ids])


def run_in_opencv(path, batch):
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(batch)
    return network.forward()


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ((), ["batch", 6, "predictors"]),
        (("--layout", "yolov5"), ["batch", "predictors", 7]),
        (("--size", "64"), [1, 6, 512]),
        (("--nms",), ["batch", 300, 6]),
    ],
)
def test_every_export_loads_with_the_same_detections(weights_path, tmp_path, options, shape):
    path = export_onnx(weights_path, tmp_path / "a.onnx", *options)
    dimensions = onnx.load(path).graph.output[0].type.tensor_type.shape.dim
    assert [dimension.dim_param or dimension.dim_value for dimension in dimensions] == shape
    image = DecodedImage.from_array(create_noise_images(1, (64, 64, 3))[0])
    expected_classes, expected_rows = detect_rows(weights_path, image)
    classes, rows = detect_rows(path, image)
    assert classes == expected_classes
    assert len(rows) > 10
    assert rows == pytest.approx(expected_rows[:300], abs=0.01)


def test_default_export_has_ultralytics_layout_and_metadata(weights_path, tmp_path):
    batch = np.float32(create_noise_images(2, (3, 32, 64))) / 255
    columns = run_in_opencv(export_onnx(weights_path, tmp_path / "a.onnx"), batch)
    rows = run_in_opencv(export_onnx(weights_path, tmp_path / "b.onnx", "--layout", "yolov5"), batch)
    expected = np.concatenate([rows[..., :4], rows[..., 5:] * rows[..., 4:5]], axis=2)
    assert columns.transpose(0, 2, 1) == pytest.approx(expected, abs=1e-4)
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "a.onnx").metadata_props}
    assert ast.literal_eval(metadata["names"]) == {0: 'it\'s "a"', 1: "猫 🐈"}
    assert (metadata["task"], metadata["imgsz"], metadata["stride"]) == ("detect", "[64, 64]", "4")


def test_nms_export_without_detections_returns_none(weights_path, tmp_path):
    path = export_onnx(weights_path, tmp_path / "a.onnx", "--nms", "--conf", "1")
    assert not len(detect_rows(path, DecodedImage.from_array(create_noise_images(1)[0]), 0)[1])


def test_thresholds_are_stored_with_the_export(weights_path, tmp_path):
    model = replace(load_model_file(weights_path), best_threshold=0.3, class_thresholds=(0.4, None))
    onnx.save(build_onnx_model(model, OnnxOptions()), tmp_path / "a.onnx")
    info = load_detector(DetectorConfig(str(tmp_path / "a.onnx"))).info
    assert (info.best_threshold, info.class_thresholds) == (0.3, (0.4, None))


def test_example_script_prints_the_detections(shared, tmp_path, monkeypatch, capsys):
    """ONNX Runtime has no Python 3.15 build, so OpenCV stands in unless `$ONNXRUNTIME_PYTHON` is set."""

    def create_session(path):
        metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
        return SimpleNamespace(
            get_modelmeta=lambda: SimpleNamespace(custom_metadata_map=metadata),
            run=lambda _, inputs: [run_in_opencv(path, inputs["images"])],
        )

    path = export_onnx(shared / "models/yolov3-tiny.weights", tmp_path / "a.onnx", "--size", "320")
    photo = read_image(min((shared / "reference/yolov3-tiny").glob("*.jpg")))
    write_image(tmp_path / "a.png", cv2.resize(photo.pixels, (640, 480)))
    argv = [str(EXAMPLE_PATH), str(path), str(tmp_path / "a.png")]
    capsys.readouterr()
    if python := os.environ.get("ONNXRUNTIME_PYTHON"):
        environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
        output = subprocess.check_output([python, *argv], text=True, env=environment)
    else:
        monkeypatch.setitem(sys.modules, "onnxruntime", SimpleNamespace(InferenceSession=create_session))
        monkeypatch.setattr(sys, "argv", argv)
        runpy.run_path(argv[0])
        output = capsys.readouterr().out
    classes, expected_rows = detect_rows(path, read_image(tmp_path / "a.png"))
    fields = [line.split("\t") for line in output.splitlines()]
    assert len(fields) > 1
    assert [row[0] for row in fields] == [classes[int(class_id)] for class_id in expected_rows[:, 5]]
    assert np.float64([row[2:] for row in fields]) == pytest.approx(expected_rows[:, :4], abs=0.1)
