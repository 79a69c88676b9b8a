import numpy as np
import pytest

from model.boxes import Boxes, elementwise_iou
from model.images import DecodedImage
from model.review.propagated_boxes import merge_propagated_boxes
from model.video.tracking import track_boxes
from tests.support.synthetic_frames import create_frame, create_texture

START_BOX = (120, 90, 180, 150)


def track_pixels(before, after, *boxes):
    return track_boxes(
        DecodedImage.from_array(before), DecodedImage.from_array(after), Boxes.from_arrays(boxes, 3)
    )


@pytest.mark.parametrize("seed", range(8))
def test_track_boxes_follows_translation_and_scale(seed):
    rng = np.random.default_rng(seed)
    left, top = (np.array(START_BOX[:2]) + rng.integers(-45, 45, 2)).tolist()
    side = int(rng.integers(54, 68))
    expected = (left, top, left + side, top + side)
    tracked = track_pixels(create_frame(START_BOX), create_frame(expected), START_BOX)
    assert tracked.class_ids.tolist() == [3]
    assert elementwise_iou(tracked.xyxy[0], np.array(expected, float)) > 0.8


def test_track_boxes_returns_full_resolution_coordinates_for_downscaled_frames():
    before, after = (
        DecodedImage(create_frame(box), (3200, 2400)) for box in (START_BOX, (130, 85, 190, 145))
    )
    tracked = track_boxes(before, after, Boxes.from_arrays(np.array(START_BOX) * 10))
    assert tracked.xyxy[0] == pytest.approx([1300, 850, 1900, 1450], abs=15)


def test_track_boxes_returns_nothing_after_an_exit_shot_boundary_or_size_change():
    assert not len(track_pixels(create_frame(START_BOX), create_frame(None), START_BOX))
    assert not len(
        track_pixels(create_frame(START_BOX), create_frame(START_BOX, background_seed=1), START_BOX)
    )
    assert not len(track_pixels(create_frame(START_BOX), create_frame(START_BOX)[:200], START_BOX))


@pytest.mark.parametrize("rotation_count", range(4))
@pytest.mark.parametrize(
    ("left", "next_left"),
    [(-20, -8), (-20, 15), (0, 30)],
    ids=["still truncated", "fully visible", "touching border"],
)
def test_track_boxes_extends_the_box_of_an_entering_object(left, next_left, rotation_count):
    frames = []
    boxes = []
    for x in (left, next_left):
        mask = np.zeros((240, 320), bool)
        mask[90:170, max(x, 0) : x + 80] = True
        ys, xs = np.rot90(mask, rotation_count).nonzero()
        boxes.append([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
        frames.append(np.rot90(create_frame((x, 90, x + 80, 170)), rotation_count).copy())
    assert track_pixels(*frames, boxes[0]).xyxy[0] == pytest.approx(boxes[1], abs=2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(320, 240), (32, 32), (3000, 33), (8, 8)])
def test_track_boxes_keeps_arbitrary_boxes_inside_the_frame(size):
    rng = np.random.default_rng(0)
    corners = np.sort(rng.uniform(-0.2, 1.2, (25, 2, 2)), axis=1) * size
    boxes = [*corners.reshape(-1, 4), (0, 0, *size), (5, 5, 5, 5), (0, 0, 2, size[1])]
    pixels = create_texture(0, *size)
    for before, after in ((pixels, np.roll(pixels, 2, axis=1)), (pixels * 0, pixels * 0)):
        tracked = track_pixels(before, after, *boxes).xyxy
        assert ((tracked >= 0) & (tracked <= np.array(size * 2) + 1e-6)).all()
        assert (tracked[:, 2:] > tracked[:, :2]).all()


def test_merge_propagated_boxes_keeps_one_box_per_object_with_the_labeled_class():
    propagated = Boxes.from_arrays([[0, 0, 50, 50], [100, 0, 150, 50]], [0, 1], [0.95, 0.6])
    detected = Boxes.from_arrays(
        [[2, 2, 55, 55], [2, 2, 55, 55], [104, 0, 156, 52], [200, 0, 250, 50]], [4, 5, 1, 4]
    )
    merged = merge_propagated_boxes(propagated, detected)
    assert merged.class_ids.tolist() == [0, 1, 4]
    assert merged.xyxy.tolist() == [[0, 0, 50, 50], [104, 0, 156, 52], [200, 0, 250, 50]]
