import shutil

import pytest
from PIL import Image

from model.inference.config import DetectorConfig
from tests.support.window_driver import driver

__all__ = ["driver"]


@pytest.fixture
def tiny_config(shared):
    """The official YOLOv3-tiny at FP32."""
    return DetectorConfig(str(shared / "models/yolov3-tiny.weights"), precision="fp32")


@pytest.fixture
def photos_root(shared, tmp_path):
    """A directory of unlabelled photographs that have reference detections."""
    root = tmp_path / "photos"
    root.mkdir()
    for path in (shared / "reference/yolov3-tiny").glob("*.jpg"):
        shutil.copyfile(path, root / path.name)
    return root


@pytest.fixture
def pets_root(tmp_path):
    """A YOLO dataset of 200×100 images: a.png has a cat and a dog, b.png a dog, and c.png no labels."""
    root = tmp_path / "pets"
    root.mkdir()
    for stem, color in (("a", "#804020"), ("b", "#208040"), ("c", "#204080")):
        Image.new("RGB", (200, 100), color).save(root / f"{stem}.png")
    (root / "classes.txt").write_text("cat\ndog\n")
    (root / "a.txt").write_text("0 0.25 0.5 0.3 0.6\n1 0.7500 0.5000 0.2000 0.4000\n")
    (root / "b.txt").write_text("1 0.5 0.5 0.5 0.5\n")
    return root
