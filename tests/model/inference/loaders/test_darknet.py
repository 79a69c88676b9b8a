import struct

import numpy as np
import pytest

from model.errors import CfgError, FileError
from model.network.architectures import build_yolov3_tiny
from tests.support.small_models import SMALL_CFG, load_model_file


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda data: data[:-4], "truncated"),
        (lambda data: data[:7], "truncated"),
        (lambda data: data + bytes(4), "belongs to another cfg"),
        (lambda data: b"\x89PNG" + data, "not a Darknet"),
        (lambda data: data[:-4] + struct.pack("<f", np.nan), "not finite"),
        (lambda data: data[:-4] + struct.pack("<f", 3e38), r"numbers over 1e\+12"),
    ],
)
def test_corrupt_weights_raise_error_naming_cause(small_weights, corrupt, cause):
    small_weights.write_bytes(corrupt(small_weights.read_bytes()))
    with pytest.raises(FileError, match=rf"small\.weights: .*{cause}"):
        load_model_file(small_weights)


def test_invalid_cfg_raises_cfg_error_naming_cfg_file(small_weights):
    small_weights.with_suffix(".cfg").write_text(SMALL_CFG.replace("leaky", "gelu"))
    with pytest.raises(CfgError, match=r"small\.cfg: .*gelu"):
        load_model_file(small_weights)


@pytest.mark.parametrize("header", [struct.pack("<4i", 0, 1, 0, 7), bytes(20)])
def test_legacy_headers_give_same_weights(small_weights, header):
    expected = load_model_file(small_weights).weights
    small_weights.write_bytes(header + small_weights.read_bytes()[20:])
    np.testing.assert_equal(load_model_file(small_weights).weights, expected)


def test_unknown_suffix_is_loaded_as_darknet_weights(small_weights):
    expected = load_model_file(small_weights).weights
    backup_path = small_weights.rename(small_weights.with_suffix(".backup"))
    np.testing.assert_equal(load_model_file(backup_path).weights, expected)


def test_official_tiny_weights_ignore_upstream_cfg(shared, tiny_weights):
    model = load_model_file(tiny_weights, cfg_path=shared / "models/yolov3-tiny.cfg")
    assert model.layers == build_yolov3_tiny()
    assert model.layers[-1].anchors == ((23, 27), (37, 58), (81, 82))


def test_modified_tiny_weights_use_their_cfg(shared, tiny_weights, tmp_path):
    (tmp_path / "custom.weights").write_bytes(tiny_weights.read_bytes()[:-4] + bytes(4))
    model = load_model_file(tmp_path / "custom.weights", cfg_path=shared / "models/yolov3-tiny.cfg")
    assert model.layers[-1].anchors == ((10, 14), (23, 27), (37, 58))


def test_partial_download_of_official_weights_is_reported_as_truncated(tmp_path):
    (tmp_path / "yolov3.weights").write_bytes(struct.pack("<3i", 0, 2, 0) + bytes(1000))
    with pytest.raises(FileError, match="1,012 of YOLOv3's 248,007,048 bytes: it is truncated"):
        load_model_file(tmp_path / "yolov3.weights")
