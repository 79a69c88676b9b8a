import platform

import pytest

from model.errors import ignore_progress
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.inference.quantization.policy import select_int8_statistics


@pytest.fixture(scope="module")
def tiny_model(tiny_weights):
    return load_model(DetectorConfig(str(tiny_weights)))


@pytest.mark.parametrize(
    ("config", "machine", "is_int8"),
    [
        (DetectorConfig(), "x86_64", True),
        (DetectorConfig(image_count=32), "AMD64", True),
        (DetectorConfig(image_count=31), "x86_64", False),
        (DetectorConfig(image_count=1, precision="int8"), "x86_64", True),
        (DetectorConfig(precision="fp32"), "x86_64", False),
        (DetectorConfig(allow_int8=False), "x86_64", False),
        (DetectorConfig(device="cuda"), "x86_64", False),
        (DetectorConfig(), "aarch64", False),
    ],
)
def test_bundled_calibration_is_used_where_int8_is_faster(tiny_model, monkeypatch, config, machine, is_int8):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert (select_int8_statistics(tiny_model, config, ignore_progress) is not None) == is_int8
