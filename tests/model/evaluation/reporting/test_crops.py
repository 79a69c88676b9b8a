import numpy as np
import pytest

from model.evaluation.reporting.crops import crop_around_boxes
from model.images import DecodedImage


@pytest.mark.parametrize(
    "xyxy", [(0, 0, 20, 20), (300, 40, 400, 200), (10, 10, 390, 190), (200, 100, 204, 104)]
)
def test_crop_returns_the_box_position_within_the_crop(xyxy):
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[xyxy[1] // 2 : xyxy[3] // 2, xyxy[0] // 2 : xyxy[2] // 2] = 255
    crop, normalized_xyxy = crop_around_boxes(DecodedImage(pixels, (400, 200)), np.array(xyxy), 64)
    rows, columns = np.nonzero(crop[..., 0] > 190)
    expected = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert normalized_xyxy[0] * 64 == pytest.approx(expected, abs=1.1)
