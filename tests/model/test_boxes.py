import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from model.boxes import Boxes, box_area, box_iou, clip_boxes_to_image

intervals = st.lists(st.integers(0, 12), min_size=2, max_size=2).map(sorted)
integer_boxes = st.tuples(intervals, intervals).map(lambda xy: [xy[0][0], xy[1][0], xy[0][1], xy[1][1]])


def get_pixel_set(xyxy):
    return {(x, y) for x in range(xyxy[0], xyxy[2]) for y in range(xyxy[1], xyxy[3])}


@given(integer_boxes, integer_boxes)
def test_box_iou_equals_pixel_count_ratio(first, second):
    intersection = get_pixel_set(first) & get_pixel_set(second)
    union = get_pixel_set(first) | get_pixel_set(second)
    iou = box_iou(np.array([first], float), np.array([second], float))
    assert iou[0, 0] == pytest.approx(len(intersection) / max(len(union), 1))


def test_geometry_matches_torchvision():
    rng = np.random.default_rng(0)
    top_left = rng.uniform(-30, 100, (50, 2))
    xyxy = np.hstack([top_left, top_left + rng.uniform(0.1, 80, (50, 2))])
    tensor = torch.from_numpy(xyxy)
    np.testing.assert_allclose(box_iou(xyxy[:20], xyxy[20:]), ops.box_iou(tensor[:20], tensor[20:]))
    np.testing.assert_allclose(box_area(xyxy), ops.box_area(tensor))
    # torchvision takes (height, width).
    np.testing.assert_allclose(clip_boxes_to_image(xyxy, (90, 60)), ops.clip_boxes_to_image(tensor, (60, 90)))


def test_concatenate_index_and_replace_keep_columns_aligned():
    parts = [Boxes.from_arrays([0, 0, 1, 1], 3, 0.5), Boxes.from_arrays(), Boxes.from_arrays([2, 2, 4, 4], 7)]
    boxes = Boxes.concatenate(parts)
    last = boxes[boxes.class_ids == 7].replace(ids=5)
    assert (last.xyxy.tolist(), last.scores.tolist(), last.ids.tolist()) == ([[2, 2, 4, 4]], [1], [5])
    assert boxes[[]].xyxy.shape == (0, 4)


def test_constructor_names_column_with_wrong_shape():
    columns = vars(Boxes.from_arrays([0, 0, 1, 1])) | {"scores": np.ones(2)}
    with pytest.raises(ValueError, match=r"scores must have shape \(1,\), got \(2,\)"):
        Boxes(**columns)
