import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import DIFFICULT, Boxes
from model.training.data.augmentation import AffineTransform

IMAGE_SIZE = (160, 120)
OUTPUT_SIZE = (128, 96)


def sample_transform(horizontal_flip, rng):
    return AffineTransform.sample_random(
        IMAGE_SIZE, OUTPUT_SIZE, OUTPUT_SIZE, horizontal_flip=horizontal_flip, strength=1, rng=rng
    )


@given(st.integers(0, 10**6), st.sampled_from([1, 2]), st.booleans())
def test_transformed_box_matches_transformed_pixels(seed, downscale_factor, horizontal_flip):
    rng = np.random.default_rng(seed)
    left, top = 2 * rng.integers(30, size=2)
    right, bottom = (left, top) + 2 * rng.integers(10, 30, size=2)
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[top:bottom, left:right, 0] = 255
    downscaled = pixels[::downscale_factor, ::downscale_factor].copy()
    transform = sample_transform(horizontal_flip, rng)
    output = transform.apply_to_image(downscaled, IMAGE_SIZE, OUTPUT_SIZE).astype(int)
    boxes = transform.apply_to_boxes(Boxes.from_arrays([left, top, right, bottom]), OUTPUT_SIZE)
    object_mask = (output[..., 0] - output[..., 1]) / 255
    if len(boxes) and not boxes.flags[0]:
        rows = np.flatnonzero(object_mask.max(axis=1) > 0.5)
        columns = np.flatnonzero(object_mask.max(axis=0) > 0.5)
        assert boxes.xyxy[0] == pytest.approx([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1], abs=0.6)
    else:
        assert object_mask.sum() < 0.35 * (right - left) * (bottom - top) * abs(np.prod(transform.scale))


def test_horizontal_flip_applies_to_half_of_the_samples_only_if_enabled():
    def count_flips(horizontal_flip):
        rng = np.random.default_rng(0)
        return sum(sample_transform(horizontal_flip, rng).scale[0] < 0 for _ in range(100))

    assert count_flips(horizontal_flip=False) == 0
    assert 35 < count_flips(horizontal_flip=True) < 65


def test_apply_to_boxes_flags_mostly_clipped_boxes_and_drops_invisible_ones():
    boxes = Boxes.from_arrays([[0, 0, 22, 10], [15, 0, 35, 10], [0, 0, 10, 10]], [0, 1, 2])
    transformed = AffineTransform(scale=(1, 1), offset=(-20, 0)).apply_to_boxes(boxes, (50, 50))
    assert transformed.xyxy.tolist() == [[0, 0, 2, 10], [0, 0, 15, 10]]
    assert transformed.flags.tolist() == [DIFFICULT, 0]
