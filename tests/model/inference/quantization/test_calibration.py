from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from model.errors import BoxwrightError, OperationCancelledError, QuantizationRejectedError
from model.files import get_cache_directory
from model.images import DecodedImage, find_images, read_image, write_image
from model.inference.backends import openvino_runtime, selection
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.quantization import calibration
from model.inference.quantization.activation_statistics import collect_activation_statistics
from model.inference.quantization.calibration_data import CalibrationData
from tests.support.coco_reference import compute_coco_map
from tests.support.small_models import create_noise_images


@pytest.fixture(scope="module")
def int8_config(shared, tiny_weights):
    directory = shared / "data/voc2007-320"
    data = CalibrationData.from_images(directory, find_images(directory)[:40])
    return DetectorConfig(str(tiny_weights), precision="int8", calibration_data=data, force_calibration=True)


def test_int8_keeps_fp32_accuracy(shared, int8_config):
    detector = load_detector(int8_config)
    assert detector.info.precision == "int8"
    assert compute_coco_map(detector, shared / "data/coco128")[1] > 23.58 - 1


def test_cached_calibration_gives_same_boxes_in_throughput_mode(shared, int8_config, monkeypatch):
    directory = shared / "data/coco128/images/val"
    images = [read_image(directory / image_id) for image_id in find_images(directory)[:12]]
    detector = load_detector(int8_config)
    expected = [vars(detector.detect_candidates(image)) for image in images]
    monkeypatch.delattr(calibration, "collect_activation_statistics")
    # Also switch to static shapes during the test.
    monkeypatch.setattr(openvino_runtime, "_RUNS_BEFORE_STATIC_COMPILE", 3)
    cached_detector = load_detector(int8_config, throughput_mode=True)
    assert cached_detector.info == detector.info
    with ThreadPoolExecutor(3) as executor:
        actual = list(map(vars, executor.map(cached_detector.detect_candidates, images * 2)))
    np.testing.assert_equal(actual, expected * 2)


def test_fingerprint_changes_with_calibration_images_but_not_corrupt_cache(
    small_weights, tmp_path, monkeypatch
):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(calibration, "MAX_CACHE_ENTRIES", 1)
    for index, pixels in enumerate(create_noise_images(16)):
        write_image(tmp_path / f"{index}.png", pixels)
    data = CalibrationData.from_images(tmp_path, find_images(tmp_path))
    config = DetectorConfig(str(small_weights), precision="int8", calibration_data=data)
    fingerprint = load_detector(config).info.fingerprint
    [cache_path] = get_cache_directory("int8").iterdir()
    content = bytearray(cache_path.read_bytes())
    content[len(content) // 2] ^= 1
    cache_path.write_bytes(content)
    assert load_detector(config).info.fingerprint == fingerprint
    write_image(tmp_path / "0.png", create_noise_images(1)[0] // 2)
    assert load_detector(config).info.fingerprint != fingerprint
    assert len(list(get_cache_directory("int8").iterdir())) == 1


def test_calibration_on_dark_images_is_rejected(int8_config, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setattr(calibration, "MIN_BOX_COUNT", 10)
    dark_images = [pixels // 64 for pixels in create_noise_images(2, (320, 416, 3))]
    monkeypatch.setattr(
        calibration,
        "collect_activation_statistics",
        lambda model, _: collect_activation_statistics(model, dark_images),
    )
    with pytest.raises(QuantizationRejectedError, match=r"only \d\d? % of the boxes agree with FP32"):
        load_detector(int8_config)


def test_calibration_with_too_few_images_or_objects_is_rejected(int8_config):
    duplicates = (read_image(int8_config.calibration_data.files[0]),) * 20
    with pytest.raises(QuantizationRejectedError, match="16 different images or frames, and there is 1"):
        load_detector(replace(int8_config, calibration_data=CalibrationData(frames=duplicates)))
    blanks = tuple(DecodedImage.from_array(np.full((20, 200, 3), gray, np.uint8)) for gray in range(100, 116))
    with pytest.raises(QuantizationRejectedError, match="too few objects"):
        load_detector(replace(int8_config, calibration_data=CalibrationData(frames=blanks)))


def test_int8_requires_cpu_and_openvino(small_weights, monkeypatch):
    with pytest.raises(BoxwrightError, match="only on the CPU, not on CUDA"):
        load_detector(DetectorConfig(str(small_weights), device="cuda", precision="int8"))
    monkeypatch.setattr(selection, "is_openvino_installed", lambda: False)
    with pytest.raises(BoxwrightError, match="needs OpenVINO"):
        load_detector(DetectorConfig(str(small_weights), precision="int8"))


def test_calibration_can_be_cancelled(small_weights):
    def cancel_halfway(done, total):
        if done > total / 2:
            raise OperationCancelledError

    data = CalibrationData(frames=tuple(map(DecodedImage.from_array, create_noise_images(16))))
    with pytest.raises(OperationCancelledError):
        load_detector(
            DetectorConfig(str(small_weights), precision="int8", calibration_data=data), cancel_halfway
        )
