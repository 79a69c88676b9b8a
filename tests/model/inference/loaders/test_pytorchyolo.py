import os
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from model.errors import FileError
from model.images import DecodedImage
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from tests.support.small_models import create_noise_images, load_model_file

DATA_DIRECTORY = Path(__file__).parent / "data"


WEIGHT_KEYS = {
    "module_list.0.conv_0.weight": "blocks.0.conv.weight",
    "module_list.0.batch_norm_0.weight": "blocks.0.norm.weight",
    "module_list.0.batch_norm_0.bias": "blocks.0.norm.bias",
    "module_list.0.batch_norm_0.running_mean": "blocks.0.norm.running_mean",
    "module_list.0.batch_norm_0.running_var": "blocks.0.norm.running_var",
    "module_list.2.conv_2.weight": "blocks.2.conv.weight",
    "module_list.2.conv_2.bias": "blocks.2.conv.bias",
}


@pytest.mark.parametrize("suffix", [".pth", ".pt"])
def test_state_dict_loads_unless_mismatched_or_truncated(small_weights, suffix):
    weights = load_model_file(small_weights).weights
    state_dict = {source_key: torch.tensor(weights[key]) for source_key, key in WEIGHT_KEYS.items()}
    path = small_weights.with_suffix(suffix)
    torch.save({**state_dict, "module_list.0.batch_norm_0.num_batches_tracked": torch.tensor(3)}, path)
    np.testing.assert_equal(load_model_file(path).weights, weights)
    torch.save({**state_dict, "module_list.2.conv_2.bias": torch.zeros(3)}, path)
    with pytest.raises(FileError, match=r"conv_2\.bias is \(3,\) where small\.cfg needs \(14,\)"):
        load_model_file(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(FileError, match="truncated"):
        load_model_file(path)


def test_file_written_by_pytorchyolo_gives_its_predictions():
    """The cfg has `scale_x_y`, ReLU and other anchors than the file, all of which pytorchyolo ignores."""
    expected = np.load(DATA_DIRECTORY / "pytorchyolo.npy")
    detector = load_detector(DetectorConfig(str(DATA_DIRECTORY / "pytorchyolo.pth"), precision="fp32"))
    [pixels] = create_noise_images(1, (64, 64, 3))
    actual = detector.detect_candidates(DecodedImage.from_array(pixels))[: len(expected)]
    assert actual.unclipped == pytest.approx(expected[:, :4], abs=0.01)
    assert actual.scores == pytest.approx(expected[:, 4], abs=1e-4)


@pytest.mark.parametrize(
    ("module_name", "command"),
    [("ultralytics", "yolo export model='{}' format=onnx"), ("models.yolo", "--weights '{}' --include onnx")],
)
def test_ultralytics_checkpoint_gets_the_export_command(tmp_path, monkeypatch, module_name, command):
    module = types.ModuleType(module_name)
    module.DetectionModel = type("DetectionModel", (), {"__module__": module_name})
    for name in (module_name, module_name.partition(".")[0]):
        monkeypatch.setitem(sys.modules, name, module)
    path = tmp_path / "my best.pt"
    torch.save({"model": module.DetectionModel()}, path)
    with pytest.raises(FileError) as error:
        load_model_file(path)
    assert str(error.value).endswith(command.format(path))


def test_pickled_code_is_not_executed(small_weights, tmp_path):
    class CreatesDirectoryWhenUnpickled:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    torch.save({"model": CreatesDirectoryWhenUnpickled()}, small_weights.with_suffix(".pth"))
    with pytest.raises(FileError, match="could run code"):
        load_model_file(small_weights.with_suffix(".pth"))
    assert not (tmp_path / "executed").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("create_tensor", "cause"),
    [
        (lambda: torch.ones(8, dtype=torch.complex64), "not floating-point"),
        (lambda: torch.nested.nested_tensor([torch.ones(8)]), "not a pytorchyolo state dict"),
        (lambda: torch.ones(8).to_sparse(), "not a pytorchyolo state dict"),
    ],
)
def test_unsupported_tensor_types_are_rejected(small_weights, create_tensor, cause):
    torch.save({"module_list.0.batch_norm_0.bias": create_tensor()}, small_weights.with_suffix(".pth"))
    with pytest.raises(FileError, match=cause):
        load_model_file(small_weights.with_suffix(".pth"))


def test_archive_that_would_leave_tensor_uninitialized_is_rejected(tmp_path):
    torch.save({"a": torch.ones(8)}, tmp_path / "a.pth")
    with zipfile.ZipFile(tmp_path / "a.pth") as valid, zipfile.ZipFile(tmp_path / "b.pth", "w") as corrupt:
        for member in valid.infolist():
            corrupt.writestr(member.filename, valid.read(member))
            corrupt.getinfo(member.filename).external_attr = 0x10 if member.filename.endswith("data/0") else 0
    with pytest.raises(FileError, match="marked as a directory"):
        load_model_file(tmp_path / "b.pth")
