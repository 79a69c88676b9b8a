import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import Boxes
from model.inference.tiling import compute_tiling, suggest_tile_count
from model.network.model import MAX_TILE_COUNT, Preprocessing


@given(st.integers(2, MAX_TILE_COUNT), st.integers(1, 9000), st.integers(1, 9000))
def test_tiles_span_long_side_with_minimum_overlap(tile_count, width, height):
    levels = compute_tiling((width, height), Preprocessing(416, 416, tile_count=tile_count), stride=32).levels
    assert max(len(set(offsets)) for offsets in zip(*levels[0].tile_origins, strict=True)) == tile_count
    assert levels[-1].tile_origins == ((0, 0),)
    for level in levels:
        for axis, offsets in enumerate(zip(*level.tile_origins, strict=True)):
            starts = sorted(set(offsets))
            assert (starts[0], starts[-1] + level.tile.image_size[axis]) == (0, level.scaled_size[axis])
            assert max(np.diff(starts), default=0) <= 0.75 * 416 + 1


@pytest.mark.parametrize(
    ("size", "box_side", "expected"),
    [((6000, 4000), 900, 1), ((6000, 4000), 115, 5), ((6000, 4000), 3, 16), ((416, 312), 6, 1)],
)
def test_tiles_are_suggested_only_for_small_objects_in_large_images(size, box_side, expected):
    labeled_images = [(size, Boxes.from_arrays([0, 0, box_side, box_side])), (size, Boxes.from_arrays())]
    assert suggest_tile_count(labeled_images, input_size=416) == expected
