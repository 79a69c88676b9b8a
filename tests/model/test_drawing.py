import colorsys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import Boxes
from model.drawing import assign_distinct_colors, draw_boxes, get_class_color
from model.images import DecodedImage
from model.network.architectures import COCO_CLASSES


def get_hue(color):
    return colorsys.rgb_to_hsv(*bytes.fromhex(color[1:]))[0]


@given(st.lists(st.text(min_size=1), min_size=2, max_size=4, unique=True))
def test_assign_distinct_colors_separates_hues_and_is_stable_under_append(names):
    colors = assign_distinct_colors(names)
    for first, second in combinations(map(get_hue, colors), 2):
        assert 0.15 < abs(first - second) < 0.85
    assert assign_distinct_colors([*names, "new"])[:-1] == colors


def test_class_colors_ignore_spelling_and_are_light():
    assert get_class_color("Motorbike") == get_class_color("motorcycle")
    assert len({get_class_color(name) for name in ("person", "car", "bicycle", "bus", "truck")}) == 5
    for name in COCO_CLASSES:
        assert np.dot(list(bytes.fromhex(get_class_color(name)[1:])), (0.299, 0.587, 0.114)) > 135


def test_draw_boxes_scales_to_downscaled_pixels_and_leaves_input_unchanged():
    image = DecodedImage(np.zeros((100, 200, 3), np.uint8), (400, 200))
    pixels = draw_boxes(image, Boxes.from_arrays([[100, 80, 300, 180], [7, 7, 7.1, 7.1]]), ["two\nlines"])
    assert "#" + pixels[70, 50].tobytes().hex() == get_class_color("two\nlines")
    assert not pixels[70, 100].any()
    assert not image.pixels.any()


@pytest.mark.parametrize("names", ["éä", "жя", "αβ", "猫狗", "ねこ", "개말", "אב", ("א猫", "א狗")], ids=ascii)
def test_captions_have_distinct_glyphs_in_any_script(names):
    image = DecodedImage.from_array(np.zeros((60, 90, 3), np.uint8))
    boxes = Boxes.from_arrays([[10, 30, 80, 50]])
    first, second, placeholder = (draw_boxes(image, boxes, [name], ["white"]) for name in (*names, "\ue123"))
    assert not np.array_equal(first, second)
    assert not np.array_equal(first, placeholder)
