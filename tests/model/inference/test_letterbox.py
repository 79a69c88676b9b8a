import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from model.inference.letterbox import Letterbox
from model.network.model import Preprocessing


@given(st.integers(20, 900), st.integers(20, 900), st.booleans())
def test_letterbox_content_maps_back_to_full_image(width, height, stretch):
    letterbox = Letterbox.from_image_size((width, height), Preprocessing(128, 128, stretch), stride=32)
    canvas = letterbox.apply(np.full((height, width, 3), 255, np.uint8))
    rows, columns = np.nonzero(canvas[..., 0] == 255)
    content_box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    np.testing.assert_allclose(letterbox.to_image_coordinates(content_box), [[0, 0, width, height]])
    assert canvas.shape[0] % 32 == canvas.shape[1] % 32 == 0
    assert max(canvas.shape) == 128
    assert canvas.shape[0] - np.ptp(rows) <= 32
