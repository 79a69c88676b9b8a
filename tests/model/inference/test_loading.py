import shutil

import pytest

from model.errors import BoxwrightError, FileError
from model.inference.catalog import CATALOG, ModelNotDownloadedError
from model.network.model import Preprocessing
from tests.support.small_models import SMALL_CFG, load_model_file


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_failed_download_raises_error_naming_cause(small_weights, content, cause):
    small_weights.write_bytes(content)
    with pytest.raises(FileError, match=rf"small\.weights: .*{cause}"):
        load_model_file(small_weights)


def test_onnx_file_cannot_be_exported(small_weights):
    with pytest.raises(FileError, match="cannot be exported"):
        load_model_file(small_weights.rename(small_weights.with_suffix(".onnx")))


def test_catalog_name_requires_download_with_correct_checksum(tiny_weights, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path))
    entry = CATALOG["yolov3-tiny"]
    with pytest.raises(ModelNotDownloadedError):
        load_model_file(entry.name)
    entry.path.parent.mkdir()
    entry.path.write_bytes(bytes(entry.byte_count))
    with pytest.raises(ModelNotDownloadedError):
        load_model_file(entry.name)
    shutil.copyfile(tiny_weights, entry.path)
    assert load_model_file(entry.name).classes[16] == "dog"


def test_input_size_keeps_aspect_ratio_and_must_be_multiple_of_stride(small_weights):
    small_weights.with_suffix(".cfg").write_text(SMALL_CFG.replace("height=64", "height=32"))
    assert load_model_file(small_weights, input_size=128).preprocessing == Preprocessing(
        128, 64, intensity_scaling="robust"
    )
    for input_size in (0, -4, 130, 4096):
        with pytest.raises(BoxwrightError, match="multiple of 4 up to 2048"):
            load_model_file(small_weights, input_size=input_size)
