from dataclasses import replace

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from model.errors import FileError
from model.evaluation import int8_check
from model.evaluation.int8_check import calibrate_checkpoint
from model.images import read_image, write_image
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from model.network import checkpoint
from model.network.checkpoint import CheckpointMetadata, read_checkpoint, read_metadata, write_checkpoint
from model.training.data.sample import TrainingSample
from tests.support.small_models import create_noise_images, load_model_file, write_small_model


@pytest.fixture
def path(tmp_path):
    """An uncalibrated checkpoint of a small random model."""
    model = load_model_file(write_small_model(tmp_path / "model"))
    record = read_metadata(CATALOG["starter"].path).training
    metadata = CheckpointMetadata(model.layers, model.classes, model.preprocessing, record)
    write_checkpoint(tmp_path / "small.safetensors", metadata, model.weights, frozenset())
    return tmp_path / "small.safetensors"


@pytest.fixture
def samples(path):
    """Images whose labels are the model's own best FP32 detections."""
    detector = load_detector(DetectorConfig(str(path), precision="fp32"))
    samples = []
    for index, pixels in enumerate(create_noise_images(20)):
        image_path = path.with_name(f"{index}.png")
        write_image(image_path, pixels)
        boxes = non_max_suppression(detector.detect_candidates(read_image(image_path)), 0, 0.45)[:40]
        samples.append(TrainingSample(image_path.name, image_path, (64, 48), boxes))
    return samples


@pytest.fixture
def calibrated_path(path, samples, monkeypatch):
    # Labels that equal the FP32 boxes exaggerate the loss.
    monkeypatch.setattr(int8_check, "MAX_MAP_LOSS", 0.2)
    assert calibrate_checkpoint(path, samples[:-2], samples[-2:]).rejection_reason == ""
    return path


def load_info(path, **config_fields):
    return load_detector(DetectorConfig(str(path), **config_fields)).info


def test_calibrated_checkpoint_runs_in_int8_even_for_one_image(calibrated_path):
    assert load_info(calibrated_path, image_count=1).precision == "int8"
    assert load_info(calibrated_path, precision="fp32").precision == "fp32"
    assert load_info(calibrated_path, allow_int8=False).precision != "int8"
    # Twelve training images are left to supplement the two validation images.
    assert read_checkpoint(calibrated_path, "").int8_calibration.check.image_count == 14


def test_calibration_keeps_weights_and_metadata_and_is_reproducible(path, samples):
    tensors = load_file(path)
    metadata = read_metadata(path)
    calibrate_checkpoint(path, samples, samples)
    content = path.read_bytes()
    np.testing.assert_equal({key: load_file(path)[key] for key in tensors}, tensors)
    assert read_metadata(path) == metadata
    calibrate_checkpoint(path, samples, samples)
    assert path.read_bytes() == content


def test_model_that_loses_map_stays_in_floating_point_for_any_job(path, samples, monkeypatch):
    collect_statistics = int8_check.collect_activation_statistics
    monkeypatch.setattr(
        int8_check,
        "collect_activation_statistics",
        lambda model, inputs: collect_statistics(model, [pixels // 16 for pixels in inputs]),
    )
    check = calibrate_checkpoint(path, samples, samples)
    assert check.fp32_map50_95 > check.int8_map50_95 + 0.01
    info = load_info(path, image_count=10**9)
    assert info.precision != "int8"
    # The first 16 images failed, so the others were added.
    assert info.int8_rejection_reason.startswith("on 20 labeled images, it loses")


def test_unreadable_images_leave_checkpoint_unchanged(path, samples):
    content = path.read_bytes()
    missing = [replace(sample, path=sample.path.with_suffix(".jpg")) for sample in samples]
    assert calibrate_checkpoint(path, missing, samples) is None
    assert calibrate_checkpoint(path, samples[:2], missing) is None
    assert path.read_bytes() == content


def test_calibration_of_another_method_version_is_ignored(calibrated_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "METHOD_VERSION", checkpoint.METHOD_VERSION + 1)
    assert load_info(calibrated_path).precision != "int8"


def test_damaged_calibration_is_reported(calibrated_path):
    tensors = load_file(calibrated_path)
    with safe_open(calibrated_path, "numpy") as file:
        header = file.metadata()
    for key, values in [
        ("int8.ranges", tensors["int8.ranges"] * np.nan),
        ("int8.equalization_scales", tensors["int8.equalization_scales"] * 0),
        ("int8.input_means", tensors["int8.input_means"][1:]),
    ]:
        save_file(tensors | {key: values}, calibrated_path, header)
        with pytest.raises(FileError, match=key):
            read_checkpoint(calibrated_path, "")
