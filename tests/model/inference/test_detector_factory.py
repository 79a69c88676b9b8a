import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from model.errors import BoxwrightError
from model.images import DecodedImage, read_image
from model.inference.backends import openvino_runtime, selection
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from tests.support.small_models import SMALL_CFG, create_noise_images


@pytest.mark.parametrize("has_openvino", [True, False])
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolo-fastest-1.1-xl"])
def test_fp32_detections_match_opencv_reference(shared, monkeypatch, name, has_openvino):
    monkeypatch.setattr(selection, "is_openvino_installed", lambda: has_openvino)
    config = DetectorConfig(str(shared / f"models/{name}.weights"), device="cpu", precision="fp32")
    directory = shared / "reference" / name
    with closing(load_detector(config)) as detector:
        for image_id, expected in json.loads((directory / "expected.json").read_text()).items():
            candidates = detector.detect_candidates(read_image(directory / image_id))
            boxes = non_max_suppression(candidates, score_threshold=0.25, iou_threshold=0.45)
            assert boxes.class_ids.tolist() == [box["class_id"] for box in expected]
            np.testing.assert_allclose(boxes.scores, [box["score"] for box in expected], atol=0.01)
            expected_xyxy = np.reshape([box["xyxy"] for box in expected], (-1, 4))
            np.testing.assert_allclose(boxes.xyxy, expected_xyxy, atol=0.5)


def test_static_shape_compilation_does_not_change_boxes(shared, tiny_weights, monkeypatch):
    monkeypatch.setattr(openvino_runtime, "_RUNS_BEFORE_STATIC_COMPILE", 2)
    image = read_image(shared / "data/coco128/images/val/000000000139.jpg")
    with closing(load_detector(DetectorConfig(str(tiny_weights)))) as detector:
        first, *_, last = (detector.detect_candidates(image) for _ in range(3))
    assert len(first) > 10
    np.testing.assert_equal(vars(first), vars(last))


def test_frame_size_compiles_for_other_shapes_only_when_one_occurs(small_weights, monkeypatch):
    images = [
        DecodedImage.from_array(create_noise_images(1, shape)[0]) for shape in ((48, 64, 3), (64, 20, 3))
    ]
    config = DetectorConfig(str(small_weights), precision="fp32")
    expected = list(map(load_detector(config).detect_candidates, images))
    request_spy = Mock(wraps=openvino_runtime._InferRequest)
    monkeypatch.setattr(openvino_runtime, "_InferRequest", request_spy)
    detector = load_detector(replace(config, frame_size=images[0].size))
    for compile_count, (image, boxes) in enumerate(zip(images, expected, strict=True), 1):
        np.testing.assert_allclose(detector.detect_candidates(image).scores, boxes.scores, atol=1e-5)
        assert request_spy.call_count == compile_count


def test_boxes_of_downscaled_image_are_in_full_resolution_pixels(small_weights):
    [pixels] = create_noise_images(1)
    detector = load_detector(DetectorConfig(str(small_weights)))
    small, large = (detector.detect_candidates(DecodedImage(pixels, size)) for size in ((64, 48), (640, 480)))
    assert len(small) > 0
    np.testing.assert_allclose(large.xyxy, small.xyxy * 10)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 3000, 3), (3000, 2, 3)])
def test_extreme_aspect_ratios_give_boxes_inside_image(small_weights, shape):
    image = DecodedImage.from_array(np.zeros(shape, np.uint8))
    boxes = load_detector(DetectorConfig(str(small_weights))).detect_candidates(image)
    assert len(boxes) > 0
    assert (boxes.xyxy >= 0).all()
    assert (boxes.xyxy <= image.size * 2).all()


def test_fingerprint_changes_with_size_tiles_anchors_and_weights(small_weights):
    def get_fingerprint(**config_fields):
        return load_detector(DetectorConfig(str(small_weights), **config_fields)).info.fingerprint

    fingerprints = [get_fingerprint(), get_fingerprint(input_size=128), get_fingerprint(tile_count=2)]
    assert get_fingerprint() == fingerprints[0]
    small_weights.with_suffix(".cfg").write_text(SMALL_CFG.replace("10,14", "11,14"))
    fingerprints.append(get_fingerprint())
    small_weights.write_bytes(small_weights.read_bytes()[:-4] + bytes(4))
    assert len({*fingerprints, get_fingerprint()}) == 5


def test_unavailable_device_raises_error(small_weights, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(BoxwrightError, match="no CUDA device"):
        load_detector(DetectorConfig(str(small_weights), device="cuda"))


def test_cpu_detection_uses_no_torch_torchvision_network_or_home_directory(small_weights, tmp_path):
    script = """
import os
import sys

def audit(event, arguments):
    if event == "import" and arguments[0] == "openvino" and os.getenv("OPENVINO_TELEMETRY_OPTOUT") != "1":
        print("telemetry", flush=True)
    if event.startswith(("socket.", "urllib.", "subprocess.", "os.fork")):
        print(event, flush=True)
        raise OSError("forbidden")

def print_loaded_libraries():
    print([name for name in ("cv2", "openvino", "torch", "torchvision") if name in sys.modules])

sys.addaudithook(audit)
import numpy as np
from model.images import DecodedImage
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from model.inference.quantization.calibration_data import CalibrationData

print_loaded_libraries()
frames = np.random.default_rng(0).integers(0, 256, (16, 48, 64, 3), np.uint8)
images = tuple(map(DecodedImage.from_array, frames))
int8_fields = {"precision": "int8", "calibration_data": CalibrationData(frames=images)}
for fields in ({}, {"tile_count": 2}, int8_fields):
    detector = load_detector(DetectorConfig(sys.argv[1], device="cpu", **fields))
    assert len(non_max_suppression(detector.detect_candidates(images[0]), 0.1, 0.45))
print_loaded_libraries()
"""
    home = tmp_path / "home"
    home.mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment |= {"HOME": str(home), "LOCALAPPDATA": str(home), "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, "-c", script, small_weights], env=environment, capture_output=True, text=True
    )
    assert (result.stdout.splitlines(), result.stderr) == (["[]", "['cv2', 'openvino']"], "")
    assert not any(home.iterdir())
