import gc

import numpy as np
import pytest
from PIL import Image
from PySide6.QtGui import QImage

from app.workers import image_loader
from model.errors import OperationCancelledError, ignore_progress
from model.images import raster


def convert_to_pixels(image):
    rgba = image.convertToFormat(QImage.Format.Format_RGBA8888)
    return np.array(rgba.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


@pytest.fixture
def image_path(tmp_path, monkeypatch):
    monkeypatch.setattr(image_loader, "_MIN_MAPPED_PIXELS", 1)
    monkeypatch.setattr(raster, "_STRIP_PIXELS", 1000)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (67, 91, 3), np.uint8)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def test_mapped_mipmaps_match_halving_the_whole_image(image_path):
    preview = image_loader.load_display_image(image_path)
    mipmaps = image_loader.load_full_resolution_image(preview, image_path, ignore_progress).mipmaps
    gc.collect()
    expected = Image.open(image_path)
    assert len(mipmaps) == 3
    for mipmap in mipmaps:
        assert np.array_equal(convert_to_pixels(mipmap), expected)
        expected = expected.reduce(2)


def test_cancelled_load_does_not_open_the_file(image_path):
    def cancel(*_):
        raise OperationCancelledError

    preview = image_loader.load_display_image(image_path)
    image_path.unlink()
    with pytest.raises(OperationCancelledError):
        image_loader.load_full_resolution_image(preview, image_path, cancel)
