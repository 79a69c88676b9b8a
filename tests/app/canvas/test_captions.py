import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QRect
from PySide6.QtGui import QImage, QPainter

from app.canvas.captions import get_caption_colors, paint_captions
from app.state.display.scene import Scene
from model.boxes import Boxes


def compute_luminance(color):
    channels = (value / 255 for value in color.getRgb()[:3])
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return np.dot(linear, [0.2126, 0.7152, 0.0722])


@given(st.integers(0, 0xFFFFFF), st.booleans())
def test_caption_contrast_meets_wcag_for_any_color(rgb, is_prediction):
    darker, lighter = sorted(map(compute_luminance, get_caption_colors(f"#{rgb:06x}", is_prediction)))
    assert (lighter + 0.05) / (darker + 0.05) >= 7


@pytest.mark.parametrize(
    ("small_box_tops", "expected_sides"), [([], ["above"]), ([88], ["below"]), ([88, 122], [])]
)
def test_caption_avoids_small_boxes(qapp, small_box_tops, expected_sides):
    rects = [QRect(100, 100, 20, 20), *(QRect(102, top, 10, 10) for top in small_box_tops)]
    scene = Scene(
        Boxes.from_arrays(np.zeros((len(rects), 4))), np.zeros(len(rects), np.int8), ["cell"], ["#f00"]
    )
    image = QImage(300, 300, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        caption_rects = paint_captions(painter, scene, dict(enumerate(rects)), (300, 300))
    assert ["above" if rect.y() < 100 else "below" for rect in caption_rects.values()] == expected_sides


def test_captions_can_be_hidden_without_boxes(driver, pets_root):
    driver.launch(pets_root)
    image_color = driver.get_canvas_color(100, 5)
    outline_color = driver.get_canvas_color(50, 80)
    assert driver.get_canvas_color(20.5, 18) != image_color
    driver.press_keys("Shift+H")
    assert driver.get_canvas_color(20.5, 18) == image_color
    assert driver.get_canvas_color(50, 80) == outline_color != image_color
