from dataclasses import replace
from fnmatch import fnmatch

import numpy as np
import pytest

from model.boxes import Boxes
from model.errors import BoxwrightError, FileError
from model.images import DecodedImage
from model.inference import registry
from model.inference.config import Capabilities, DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loaders.base import ModelLoader
from model.inference.loading import load_model
from tests.support.fake_detector import FakeDetector


def matches_dialog_filter(name, for_training=False):
    return any(fnmatch(name, pattern) for pattern in registry.get_model_name_patterns(for_training))


@pytest.mark.parametrize("name", ["a.weights", "a.safetensors", "a.pth", "a.pt"])
def test_every_loadable_suffix_is_accepted_by_dialogs_and_drag_and_drop(name):
    assert registry.is_model_file(name)
    assert registry.is_model_file(name.upper())
    assert matches_dialog_filter(name)
    assert matches_dialog_filter(name, for_training=True)


def test_backbones_are_offered_only_for_training():
    assert matches_dialog_filter("darknet53.conv.74", for_training=True)
    assert not matches_dialog_filter("darknet53.conv.74")


@pytest.mark.parametrize("name", ["a.jpg", "a.cfg", "data.yaml", "weights"])
def test_other_files_are_not_model_files(name):
    assert not registry.is_model_file(name)


class InferenceOnlyLoader(ModelLoader):
    suffixes = (".fake",)
    capabilities = Capabilities(
        can_train=False, can_export=False, can_quantize=False, can_tile=False, can_resize=False
    )

    def load_detector(self, path, config, progress, throughput_mode):
        return FakeDetector(path.read_text().split(), Boxes.from_arrays([1, 2, 3, 4]))


def test_registered_loader_is_used_and_its_capabilities_are_enforced(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "MODEL_LOADERS", (*registry.MODEL_LOADERS, InferenceOnlyLoader()))
    (tmp_path / "a.fake").write_text("cat dog")
    config = DetectorConfig(str(tmp_path / "a.fake"))
    detector = load_detector(config)
    boxes = detector.detect_candidates(DecodedImage.from_array(np.zeros((9, 9, 3), np.uint8)))
    assert (detector.info.classes, boxes.xyxy.tolist()) == (("cat", "dog"), [[1, 2, 3, 4]])
    assert registry.is_model_file("a.fake")
    assert matches_dialog_filter("a.fake")
    assert not matches_dialog_filter("a.fake", for_training=True)
    for change, cause in (
        ({"precision": "int8"}, "cannot be quantized"),
        ({"tile_count": 2}, "cannot run on tiles"),
        ({"input_size": 320}, "fixed image size"),
    ):
        with pytest.raises(BoxwrightError, match=cause):
            load_detector(replace(config, **change))
    with pytest.raises(FileError, match="cannot be trained"):
        load_model(config, for_training=True)
    with pytest.raises(FileError, match="cannot be exported"):
        load_model(config)
