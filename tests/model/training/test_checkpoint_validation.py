import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from model.errors import FileError
from model.inference.config import DetectorConfig
from model.inference.loading import load_model

KERNEL_KEY = "blocks.0.conv.weight"


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda header, arrays: header.update(format_version=2, layers=None), "newer Boxwright"),
        (lambda header, arrays: header.pop("classes"), "metadata is damaged"),
        (lambda header, arrays: header["classes"].append("extra"), "names 3 classes"),
        (lambda header, arrays: header["layers"][0].update(filters=0), "metadata is damaged"),
        (lambda header, arrays: header["layers"].pop(-2), "filters"),
        (lambda header, arrays: arrays.pop(KERNEL_KEY), KERNEL_KEY),
        (lambda header, arrays: arrays.update({KERNEL_KEY: arrays[KERNEL_KEY][:1]}), "architecture needs"),
        (lambda header, arrays: arrays.update({KERNEL_KEY: arrays[KERNEL_KEY] * np.nan}), "not finite"),
        (lambda header, arrays: arrays.update(trained_on=np.zeros(3)), "list of training images"),
    ],
)
def test_corrupt_checkpoint_error_names_file_and_cause(completed_run, tmp_path, corrupt, expected_message):
    with safe_open(completed_run.result.path, "numpy") as file:
        header = json.loads(file.metadata()["boxwright"])
    arrays = load_file(completed_run.result.path)
    corrupt(header, arrays)
    path = tmp_path / "corrupt.safetensors"
    save_file(arrays, path, {"boxwright": json.dumps(header)})
    with pytest.raises(FileError, match=f"corrupt.safetensors: .*{expected_message}"):
        load_model(DetectorConfig(str(path)))


@pytest.mark.parametrize(
    ("length", "expected_message"), [(0, "is empty"), (5, "truncated"), (100, "truncated"), (-1, "truncated")]
)
def test_load_model_rejects_a_truncated_checkpoint(completed_run, tmp_path, length, expected_message):
    path = tmp_path / "short.SAFETENSORS"
    path.write_bytes(completed_run.result.path.read_bytes()[:length])
    with pytest.raises(FileError, match=expected_message):
        load_model(DetectorConfig(str(path)))


def test_load_model_rejects_a_third_party_safetensors_file(tmp_path):
    save_file({"weight": np.zeros(2)}, tmp_path / "other.safetensors")
    with pytest.raises(FileError, match="not made by Boxwright"):
        load_model(DetectorConfig(str(tmp_path / "other.safetensors")))
