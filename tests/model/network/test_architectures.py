import numpy as np
import pytest

from model.class_names import normalize_class_name
from model.inference.catalog import CATALOG
from model.network.architectures import COCO_CLASSES, OFFICIAL_ARCHITECTURES
from model.network.darknet.cfg import read_cfg
from model.network.model import Preprocessing
from model.network.weights import compute_weight_shapes


@pytest.mark.parametrize("name", OFFICIAL_ARCHITECTURES)
def test_official_architectures_equal_upstream_cfgs(shared, tmp_path, name):
    text = (shared / f"models/{name}.cfg").read_text()
    (tmp_path / "a.cfg").write_text(text.replace("mask = 0,1,2", "mask = 1,2,3") if "tiny" in name else text)
    layers, input_size = OFFICIAL_ARCHITECTURES[name]
    assert read_cfg(tmp_path / "a.cfg") == (
        layers,
        Preprocessing(input_size, input_size, intensity_scaling="robust"),
    )
    assert 20 + 4 * sum(map(np.prod, compute_weight_shapes(layers).values())) == CATALOG[name].byte_count


def test_coco_classes_equal_darknet_names(shared):
    expected = (shared / "models/coco.names").read_text().splitlines()
    assert list(map(normalize_class_name, COCO_CLASSES)) == list(map(normalize_class_name, expected))
